"""`theodolite pose`."""

from typing import Annotated, Literal

from tyro.conf import arg

from theodolite.cli import options


def pose(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    format: Literal["overlay", "coco", "openpose", "controlnet", "json"] = "overlay",
    joints: Literal[18, 25] = 18,
    smooth: bool = False,
    min_score: Annotated[float, arg(metavar="S")] = 0.1,
    max_people: options.Count = None,
    detect_every: options.Count = None,
    skip_existing: bool = False,
    weights: options.Weights = None,
    detector: Annotated[str | None, options.shown_as("MODEL")] = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Find everyone's joints in photos and videos.

    Args:
        inputs: Photos, videos, or folders of them.
        output: A folder, or one input's .png, .json or .mp4 file. For coco, a .json file.
        format: overlay draws the skeletons on the input, and also writes OpenPose's JSON. openpose
            writes only that JSON, controlnet skeletons on black (as a video, with -o NAME.mp4),
            json each joint by its name, and coco one list of COCO results.
        joints: The number of joints in OpenPose's JSON. 25 adds the mid-hip and the feet.
        smooth: Smooth the joints over time in a video.
        min_score: Leave out people with a lower score, from 0 to 1.
        max_people: Keep only the N largest and clearest people. In a video this saves time.
        detect_every: In a video, run the person detector every N frames, not only when needed.
        skip_existing: Skip inputs whose outputs exist, to resume a batch.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint. Also ViTPose
            as hf://OWNER/REPO, and RTMPose, DWPose or YOLO-pose as an ONNX file.
        detector: Another person detector: a YOLO or RT-DETR in ONNX, or a DETR as hf://OWNER/REPO.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of OpenPose, such as decoder=torch or scales=[0.5,1].
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.pose.batch import PoseJob
    from theodolite.tasks.pose.predictor import Pose

    tracking = {"smooth": smooth, "detect_every": detect_every}
    job = PoseJob(inputs, output, format, joints, tracking, skip_existing)
    settings = parse_assignments(assignments)
    predictor = Pose(
        weights=weights,
        detector=detector,
        min_score=min_score,
        max_people=max_people,
        device=device,
        settings=settings,
    )
    return 1 if job.run(predictor, print).failed else 0
