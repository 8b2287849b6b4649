"""`theodolite face`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError

if TYPE_CHECKING:
    from theodolite.inference.inputs import Frame
    from theodolite.tasks.face.result import FaceResult


def face(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    same_person: bool = False,
    all_faces: bool = False,
    pupil_distance: Annotated[float | None, arg(metavar="MM", help_behavior_hint="")] = None,
    every: options.Count = None,
    skip_existing: bool = False,
    intrinsics: Annotated[str | None, arg(metavar="FX,FY,CX,CY", help_behavior_hint="")] = None,
    head_model: options.HeadModel = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
) -> int:
    """Make a neutral 3D head, in millimetres, from a photo of a face.

    Args:
        inputs: Photos, videos, or folders of them.
        output: Each head gets a folder here, named as its input. Or one head's mesh file.
        same_person: Fuse all the inputs into one head, named as the first.
        all_faces: A head for every face in a photo, not only the most central.
        pupil_distance: Between the person's pupils. Without it, the size is an estimate.
        every: Take one in so many of a video's frames. Unset: all, or about 50 to fuse.
        skip_existing: Pass over what has its results already, to resume a batch.
        intrinsics: The camera, in pixels, for the head's pose. Unset: from EXIF, or a guess.
        head_model: FLAME's file or folder, or an .npz, if the weights were trained for one.
        weights: A model file, a run, hf://OWNER/REPO/FILE or mica.tar.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from theodolite.inference.inputs import find_inputs
    from theodolite.inference.ranks import Ranks
    from theodolite.inference.writing import process_frames
    from theodolite.tasks.face.predictor import Face, check_pupil_distance
    from theodolite.tasks.face.result import names_mesh

    if all_faces and (same_person or pupil_distance is not None):
        other = "--same-person" if same_person else "--pupil-distance"
        raise TheodoliteError(f"{other} is for one person and --all-faces for many; drop one.")
    check_pupil_distance(pupil_distance)
    sources = find_inputs(inputs)
    if mesh_alone := names_mesh(output):
        if all_faces or not (same_person or (len(sources), sources[0].video) == (1, None)):
            raise TheodoliteError(f"{output} can hold one head only; name a folder.")
    elif output.is_file():
        raise TheodoliteError(f"{output} is a file; give a folder for the heads.")
    predictor = Face(weights=weights, head_model=head_model, device=device, intrinsics=intrinsics)

    def save(result: "FaceResult", folder: Path) -> None:
        write, path = (result.save, output) if mesh_alone else (result.save_folder, folder)
        write(path)
        print(f"{path}: {summarise(result)}")

    def make(name: str, frame: "Frame") -> None:
        if not all_faces:
            return save(predictor.predict(frame, pupil_distance_mm=pupil_distance), output / name)
        for number, result in enumerate(predictor.predict_all(frame), start=1):
            save(result, output / name / f"face-{number}")
        return None

    def has_head(name: str, _: object = None) -> bool:
        last = output / name / ("face-1" if all_faces else "") / "preview.png"
        return (output if mesh_alone else last).exists()

    with Ranks() as ranks:
        if same_person:
            name = inputs[0].resolve().name if inputs[0].is_dir() else sources[0].name
            if ranks.rank or (skip_existing and has_head(name)):
                return 0
            fused = predictor.fuse(inputs, pupil_distance_mm=pupil_distance, every=every)
            save(fused, output / name)
            failed = fused.skipped
        else:
            failed = process_frames(
                [*ranks.share(sources)],
                make,
                is_done=has_head if skip_existing else None,
                every=1 if every is None else every,
            ).failed
    if pupil_distance is None:
        print("Size is an estimate: no photo can measure it. --pupil-distance MM sets true scale.")
    return 1 if failed else 0


def summarise(result: "FaceResult") -> str:
    """A head's size, and its pose or how well its photos agree."""
    how = "as given" if result.size_is_measured else "estimated"
    size, view = f"pupils {result.pupil_distance_mm:.1f} mm apart ({how})", result.views[0]
    if result.spread_mm is not None:
        return f"{size}; {len(result.views)} pictures, which agree within {result.spread_mm:.1f} mm"
    yaw, pitch, roll = (round(angle) for angle in (view.yaw_deg, view.pitch_deg, view.roll_deg))
    return f"{size}; yaw {yaw}, pitch {pitch}, roll {roll} degrees"
