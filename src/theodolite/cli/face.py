"""`theodolite face`."""

from pathlib import Path
from typing import Annotated

from theodolite.cli import options


def face(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    same_person: bool = False,
    all_faces: bool = False,
    track: bool = False,
    pupil_distance: Annotated[float | None, options.shown_as("MM")] = None,
    depth: Annotated[Path | None, options.shown_as("FILE")] = None,
    every: options.Count = None,
    skip_existing: bool = False,
    intrinsics: options.Intrinsics = None,
    head_model: options.HeadModel = None,
    weights: options.Weights = None,
    device: options.Device = "auto",
) -> int:
    """Make a neutral 3D head, in millimetres, from a photo of a face or a scan of a head.

    Args:
        inputs: Photos, videos, scans (point clouds or meshes), or folders of them.
        output: A folder, in which each input gets its own folder; or one head's mesh file.
        same_person: Fuse all the inputs into one head, named after the first.
        all_faces: Make a head for every face in a photo, not only the most central.
        track: Make one head for each video, with a table of pose and expression, and an overlay.
        pupil_distance: The distance between the person's pupils. Without it, size is an estimate.
        depth: The photo's depth map, in metres or millimetres. It gives true size and shape.
        every: Use every N-th frame of a video. Unset: all frames, or about 50 when fusing.
        skip_existing: Skip inputs whose outputs exist, to resume a batch.
        intrinsics: Camera intrinsics in pixels. Unset: from EXIF, or else estimated.
        head_model: realistic or anny; or FLAME's file or folder, or an .npz, if the weights were
            trained for one. Unset: the one that --weights records, or realistic.
        weights: A model file, a run, hf://OWNER/REPO/FILE or mica.tar.
        device: auto, cpu, cuda, cuda:N or mps.
    """
    from theodolite.tasks.face.batch import FaceJob
    from theodolite.tasks.face.predictor import Face

    job = FaceJob(
        inputs,
        output,
        same_person=same_person,
        all_faces=all_faces,
        pupil_distance_mm=pupil_distance,
        every=every,
        skip_existing=skip_existing,
        depth=depth,
        track=track,
    )
    predictor = Face(weights=weights, head_model=head_model, device=device, intrinsics=intrinsics)
    report = job.run(predictor, print)
    if job.guesses_size:
        print("Size is an estimate: no photo can measure it. --pupil-distance MM sets true scale.")
    return 1 if report.failed else 0
