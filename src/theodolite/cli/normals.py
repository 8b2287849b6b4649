"""`theodolite normals`."""

from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options


def normals(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    format: Literal["png", "npy", "exr", "mp4"] = "png",
    bits: Literal[8, 16] = 8,
    convention: Literal["opencv", "opengl", "dsine", "controlnet"] = "opencv",
    intrinsics: Annotated[str | None, arg(metavar="FX,FY,CX,CY", help_behavior_hint="")] = None,
    fov: Annotated[float | None, arg(metavar="DEGREES", help_behavior_hint="")] = None,
    expected_error: bool = False,
    picture: bool = False,
    from_depth: bool = False,
    method: Annotated[
        Literal["fit", "plane", "cross"] | None,
        arg(metavar="{fit,plane,cross}", help_behavior_hint=""),
    ] = None,
    skip_existing: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Turn photos, or depth maps, into maps of surface normals.

    Args:
        inputs: Photos, videos, or folders of them.
        output: A folder for NAME.FORMAT, where a video's frames get their own; or one input's file.
        format: npy and exr hold floats. With mp4 a video gives a video, and a photo a PNG.
        bits: Of a PNG.
        convention: A wall ahead is (0, 0, -1) in opencv, whose y is down. It is (0, 0, 1) in the
            others, whose y is up; x is right in opengl, and left in dsine and controlnet.
        intrinsics: In pixels, or a file of them. Unset: from a file beside each photo, its EXIF,
            or 60 degrees.
        fov: The field of view along the longer side, in place of --intrinsics.
        expected_error: Also write NAME-error.FORMAT, in degrees; a PNG has hundredths of one.
        picture: Also write a picture to look at, NAME-picture.png.
        from_depth: The inputs are depth maps, in 16-bit millimetres or float metres.
        method: For depth maps. Unset: fit, which bears a sensor's noise best.
        skip_existing: Pass over what has its results already, to resume a batch.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of DSINE or of --method, such as rounds=2 or window=7.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.normals.batch import NormalsJob
    from theodolite.tasks.normals.conventions import MEANINGS
    from theodolite.tasks.normals.predictor import Normals

    job = NormalsJob(
        inputs,
        output,
        from_depth=from_depth,
        format=format,
        bits=bits,
        expected_error=expected_error,
        picture=picture,
        skip_existing=skip_existing,
    )
    predictor = Normals(
        weights=weights,
        device=device,
        intrinsics=intrinsics,
        fov_deg=fov,
        convention=convention,
        from_depth=from_depth,
        method=method,
        settings=parse_assignments(assignments),
    )
    report = job.run(predictor, print)
    print(f"convention {convention}: {MEANINGS[convention]}")
    return 1 if report.failed else 0
