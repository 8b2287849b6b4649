"""`theodolite pose`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError

if TYPE_CHECKING:
    from theodolite.inference.inputs import Frame


def pose(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    format: Literal["overlay", "coco", "openpose", "controlnet", "json"] = "overlay",
    joints: Literal[18, 25] = 18,
    smooth: bool = False,
    detect_every: Annotated[int, arg(metavar="N")] = 8,
    skip_existing: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Find everyone's joints in photos and videos.

    Args:
        inputs: Photos, videos, or folders of them.
        output: A folder, or one input's .png, .json or .mp4 file. For coco, a .json file.
        format: overlay gives a picture or a video, and openpose's files too. openpose is CMU's
            JSON, controlnet a skeleton on black, and json names each joint.
        joints: In CMU's JSON: its 18, or its 25 with the feet left empty.
        smooth: Steady the joints in a video.
        detect_every: Frames between searches for people who have just come into view.
        skip_existing: Pass over what has its results already, to resume a batch.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of OpenPose, such as decoder=torch or scales=[0.5,1].
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.inference.inputs import find_inputs
    from theodolite.inference.ranks import Ranks
    from theodolite.inference.writing import process_frames
    from theodolite.tasks.pose.batch import CocoWriter, FolderWriter
    from theodolite.tasks.pose.predictor import Pose

    sources = find_inputs(inputs)
    writer: CocoWriter | FolderWriter
    if format != "coco":
        writer = FolderWriter(output, sources, format, joints, keep=skip_existing)
    elif skip_existing:
        raise TheodoliteError("--skip-existing needs a file for each input, and coco writes one.")
    else:
        writer = CocoWriter(output, sources)
    predictor = Pose(weights=weights, device=device, settings=parse_assignments(assignments))
    follow = predictor.tracker(detect_every=detect_every, smooth=smooth)
    seen: dict[Path, set[int]] = {}

    def find(_: str, frame: "Frame") -> None:
        nonlocal follow
        source = frame.source
        if source.video is None:
            result = predictor.predict(frame.picture)
            writer.write(frame, result)
            return print(f"{source.path}: {summarise(len(result))}")
        image = frame.read()
        if not frame.index:
            follow = predictor.tracker(
                detect_every=detect_every, smooth=smooth, rate=source.video.rate
            )
        writer.write(frame, result := follow(image))
        return seen.setdefault(source.path, set()).update(() if result.ids is None else result.ids)

    with Ranks() as ranks:
        own = [*ranks.share(sources)]
        if isinstance(writer, CocoWriter):
            writer.begin(ranks)
        elif skip_existing:
            own = [source for source in own if not writer.has_all_of(source)]
        with writer:
            tally = process_frames(own, find, partial=skip_existing or ranks.count > 1)
    for path, numbers in seen.items():
        print(f"{path}: {summarise(len(numbers))}")
    return 1 if tally.failed else 0


def summarise(people: int) -> str:
    """How many were found, in words."""
    return {0: "nobody was found", 1: "1 person"}.get(people, f"{people} people")
