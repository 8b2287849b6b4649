"""`theodolite pose`."""

from typing import Annotated, Any, Literal

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError

Format = Literal["overlay", "coco", "openpose", "controlnet", "json", "csv", "trc", "bvh"]


def pose(
    inputs: options.Inputs,
    /,
    *,
    output: options.Output,
    format: Format = "overlay",
    calibration: options.Calibration = (),
    offsets: Annotated[tuple[float, ...], options.shown_as("N [N ...]")] = (),
    cutoff: Annotated[float | None, options.shown_as("HZ")] = None,
    max_gap: Annotated[float | None, options.shown_as("SECONDS")] = None,
    joints: Literal[18, 25] = 18,
    smooth: bool = False,
    precise: bool = False,
    min_score: Annotated[float | None, options.shown_as("S")] = None,
    max_people: options.Count = None,
    detect_every: options.Count = None,
    skip_existing: bool = False,
    weights: options.Weights = None,
    detector: Annotated[str | None, options.shown_as("MODEL")] = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Find everyone's joints in photos and videos, or in 3D from calibrated cameras.

    Args:
        inputs: Photos, videos, or folders of them. In 3D, one video for each camera.
        output: A folder, or one input's .png, .json, .mp4 or .csv file. For coco, a .json file.
        format: overlay draws the skeletons on the input, and also writes OpenPose's JSON. openpose
            writes only that JSON, controlnet skeletons on black (as a video, with -o NAME.mp4),
            json each joint by its name, and coco one list of COCO results. csv writes joints and
            angles over time, with a plot. In 3D, choose csv, trc or bvh; the default is all three.
        calibration: For 3D: the TOML of Anipose, FreeMoCap or Pose2Sim, or a stereo rig's file.
        offsets: How many frames after the first video each one starts. Default: found from motion.
        cutoff: Smooth csv, trc and bvh with a zero-lag low-pass filter, such as 6 for walking.
        max_gap: In csv, fill and mark gaps that are at most this long. Default: 0.2.
        joints: The number of joints in OpenPose's JSON. 25 adds the mid-hip and the feet.
        smooth: Smooth the joints over time in a video.
        precise: Also run on each person's mirror image, which is slower. It is always on in 3D.
        min_score: Leave out people with a lower score, from 0 to 1. Default: 0.1, or 0.001 for
            photos in the coco format, which is for scoring.
        max_people: Keep only the N largest and clearest people. In 2D video this saves time.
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
    from theodolite.tasks.pose.selection import MIN_SCORE, MIN_SCORE_FOR_AP

    def load(max_people: int | None, default_score: float = MIN_SCORE) -> Pose:
        return Pose(
            weights=weights,
            detector=detector,
            min_score=default_score if min_score is None else min_score,
            max_people=max_people,
            precise=precise or bool(calibration),
            device=device,
            settings=parse_assignments(assignments),
        )

    tracking: dict[str, Any] = {"smooth": smooth, "detect_every": detect_every}
    given = {"cutoff_hz": cutoff, "max_gap_s": max_gap}
    cleaning: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    if not calibration:
        if format in ("trc", "bvh") or offsets:
            raise TheodoliteError(
                f"{'--offsets' if offsets else f'--format {format}'} is for 3D; give a video from "
                "each of two or more cameras, and their --calibration."
            )
        if cleaning and format != "csv":
            raise TheodoliteError("--cutoff and --max-gap need --format csv, or a --calibration.")
        job = PoseJob(inputs, output, format, joints, tracking, skip_existing, cleaning)
        scoring = format == "coco" and all(source.video is None for source in job.sources)
        predictor = load(max_people, MIN_SCORE_FOR_AP if scoring else MIN_SCORE)
        return 1 if job.run(predictor, print).failed else 0

    from theodolite.pipelines.mocap.predictor import MotionCapture
    from theodolite.pipelines.mocap.result import check_output

    kind: Any = None if format == "overlay" else format
    if check_output(output, kind) == "mp4" or skip_existing:
        raise TheodoliteError(
            f"{'--skip-existing' if skip_existing else output} is for 2D; leave out --calibration."
        )
    # The largest people may differ between the views, so they are chosen only in 3D.
    capture = MotionCapture(
        calibration=calibration, pose=load(None), max_people=max_people, **cleaning
    )
    result = capture.predict(inputs, offsets_frames=offsets or None, progress=True, **tracking)
    print(result.summary())
    print(f"Open {result.save(output, format=kind)[-1]}")
    return 1 if result.failed else 0
