"""`theodolite normals`."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError

if TYPE_CHECKING:
    from theodolite.tasks.normals.result import NormalsResult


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
    from theodolite.inference.batch import process_frames
    from theodolite.inference.inputs import Frame
    from theodolite.inference.ranks import Ranks
    from theodolite.io.intrinsics import intrinsics_beside
    from theodolite.tasks.normals.conventions import MEANINGS
    from theodolite.tasks.normals.predict import Normals
    from theodolite.tasks.normals.result import NO_EXPECTED_ERROR
    from theodolite.tasks.normals.writing import Outputs, Writer, find_sources
    from theodolite.training.settings import parse_assignments

    sources = find_sources(inputs, from_depth=from_depth)
    outputs = Outputs(
        folder=output, format=format, bits=bits, expected_error=expected_error, picture=picture
    ).into_file(sources)
    outputs.check(sources)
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
    if expected_error and not predictor.tells_expected_error:
        raise TheodoliteError(NO_EXPECTED_ERROR)
    video_intrinsics = cache(intrinsics_beside)

    def convert(name: str, frame: Frame) -> None:
        if frame.index is None:
            result = predictor.predict(frame.picture)
        else:
            own = video_intrinsics(frame.source.path) if (intrinsics, fov) == (None, None) else None
            result = predictor.predict(frame.read(), intrinsics=own)
        path = writer.write(name, frame, result)
        if not frame.index:
            print(f"{path}: {summarise(result)}")

    with Ranks() as ranks, Writer(outputs, sources) as writer:
        is_done = outputs.finished(sources) if skip_existing else None
        tally = process_frames(
            [*ranks.share(sources)], convert, is_done=is_done, decode=not from_depth
        )
    print(f"convention {convention}: {MEANINGS[convention]}")
    return 1 if tally.failed else 0


def summarise(result: "NormalsResult") -> str:
    """A line with the size, and with the field of view and how it is known."""
    from theodolite.geometry.camera import describe_size
    from theodolite.io.intrinsics import field_of_view_deg

    origin = {
        "given": "intrinsics as given",
        "file": f"intrinsics from {result.camera_file}",
        "exif": "intrinsics from EXIF",
        "guess": "a guess, for want of intrinsics",
    }[result.camera_origin]
    size, fov_deg = describe_size(result.normals.shape), field_of_view_deg(result.camera)
    return f"{size}, field of view {fov_deg:.3g} degrees ({origin})"
