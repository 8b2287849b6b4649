"""`theodolite normals`."""

from typing import Annotated, Literal

from theodolite.cli import options


def normals(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    format: Literal["png", "npy", "exr", "mp4"] = "png",
    bits: Literal[8, 16] = 8,
    convention: Literal["opencv", "opengl", "dsine", "controlnet"] = "opencv",
    intrinsics: options.Intrinsics = None,
    fov: Annotated[float | None, options.shown_as("DEGREES")] = None,
    detail: Annotated[
        Literal["low", "medium", "high"] | None, options.shown_as("{low,medium,high}")
    ] = None,
    fill: bool = False,
    mask: bool = False,
    expected_error: bool = False,
    picture: bool = False,
    from_depth: bool = False,
    method: Annotated[
        Literal["fit", "plane", "cross"] | None, options.shown_as("{fit,plane,cross}")
    ] = None,
    skip_existing: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Estimate surface normals from photos, videos or depth maps.

    Args:
        inputs: Photos, videos, or folders of them.
        output: A folder for NAME.FORMAT, with a subfolder for each video; or a file for one input.
        format: npy and exr hold floats. With mp4, a video gives a video and a photo gives a PNG.
        bits: Bit depth of PNG output.
        convention: The axes of the normals. opencv: x right, y down, z forward. opengl: x right,
            y up, z back. dsine and controlnet: x left, y up, z back.
        intrinsics: Four numbers in pixels, or a file of them. Unset: a file beside each photo, else
            its EXIF, else a field of view of 60 degrees.
        fov: The field of view along the longer side, instead of --intrinsics.
        detail: How much of the photo's resolution is used. Unset: medium. High takes longest.
        fill: Where the normal is unknown, as in the sky, write that of a wall facing the camera.
        mask: Also write NAME-mask.png, which is white where there is a surface.
        expected_error: Also write NAME-error.FORMAT, in degrees (in a PNG, hundredths of a degree).
        picture: Also write a preview, NAME-picture.png.
        from_depth: The inputs are depth maps, in 16-bit millimetres or float metres.
        method: The method for depth maps. Unset: fit, which is the most robust to sensor noise.
        skip_existing: Skip inputs whose outputs exist, to resume a batch.
        weights: A model file, a run folder, hf://OWNER/REPO/FILE, or DSINE's or MoGe-2's file.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of the network or of --method, such as tokens=1000.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.normals.batch import NormalsJob
    from theodolite.tasks.normals.conventions import DESCRIPTIONS
    from theodolite.tasks.normals.predictor import Normals

    job = NormalsJob(
        inputs,
        output,
        from_depth=from_depth,
        format=format,
        bits=bits,
        expected_error=expected_error,
        mask=mask,
        picture=picture,
        skip_existing=skip_existing,
    )
    predictor = Normals(
        weights=weights,
        detail=detail,
        fill=fill,
        device=device,
        intrinsics=intrinsics,
        fov_deg=fov,
        convention=convention,
        from_depth=from_depth,
        method=method,
        settings=parse_assignments(assignments),
    )
    report = job.run(predictor, print)
    print(f"convention {convention}: {DESCRIPTIONS[convention]}")
    return 1 if report.failed else 0
