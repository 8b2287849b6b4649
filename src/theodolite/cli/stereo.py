"""`theodolite stereo`."""

import sys
from typing import Annotated, Literal

from theodolite.cli import options
from theodolite.core.errors import TheodoliteError


def stereo(
    left: options.LeftInput,
    right: options.RightInput = None,
    /,
    *,
    output: options.Output,
    method: Literal["network", "matcher"] = "network",
    quantity: Literal["disparity", "depth", "confidence"] = "disparity",
    format: Literal["pfm", "npy", "png", "ply"] = "pfm",
    calibration: options.Calibration = (),
    min_disparity: options.Count = None,
    max_disparity: options.Count = None,
    min_confidence: options.Number = None,
    max_depth: Annotated[float | None, options.shown_as("METRES")] = None,
    raw_depth: options.File = None,
    depth_scale: options.Number = None,
    scale: float = 1.0,
    adapt: bool = False,
    consensus: bool = False,
    single_pass: bool = False,
    picture: bool = False,
    skip_existing: bool = False,
    weights: options.Weights = None,
    device: options.Device = "auto",
    assignments: options.Assignments = (),
) -> int:
    """Turn stereo pairs into disparity, depth or point clouds.

    Args:
        left: The left image, folder or video. Without RIGHT, it holds both views.
        right: The right image, folder or video.
        output: A .pfm, .npy, .png or .ply file, or a folder. Many frames need a folder.
        method: The matcher alone is several times faster than the network, but less accurate.
        quantity: What the maps hold: disparity in pixels, depth in metres, or confidence (0 to 1).
        format: The type of the files in an output folder.
        calibration: The cameras' calibration, needed for metres. Repeat it for a second file.
        min_disparity: The lowest disparity to search. Unset: estimated from each pair.
        max_disparity: The highest disparity to search. Set it if a small, near object is missed.
        min_confidence: Mark less confident pixels as unknown. Unset: 0 in maps, 0.3 in clouds.
        max_depth: Mark more distant pixels as unknown. Unset: clouds end at 5 px of disparity.
        raw_depth: A depth camera's map, or a folder of them, to use instead of the matcher's.
        depth_scale: Those maps' value for one metre. Unset: 1000 for integers, and 1 for floats.
        scale: Work at this share of the size, such as 0.5, for speed. Results keep the full size.
        adapt: First tune the network to these frames. It takes seconds and needs no ground truth.
        consensus: Combine six predictions of each pair: more accurate, but 15 times slower.
        single_pass: Turn off the consensus, which --adapt otherwise turns on.
        picture: Also write a preview, NAME-picture.png.
        skip_existing: Skip pairs whose outputs exist, to resume a batch.
        weights: A model file, a run, hf://OWNER/REPO/FILE or a published checkpoint's folder.
        device: auto, cpu, cuda, cuda:N or mps.
        assignments: Change a setting of the network, such as edges_only=false.
    """
    from theodolite.core.settings import parse_assignments
    from theodolite.tasks.stereo.batch import StereoJob
    from theodolite.tasks.stereo.predictor import Stereo
    from theodolite.tasks.stereo.preprocess import PairReader

    if depth_scale is not None and raw_depth is None:
        raise TheodoliteError("--depth-scale is the unit of --raw-depth, which was not given.")
    job = StereoJob(
        [left] if right is None else [left, right],
        output,
        PairReader(calibration),
        quantity=quantity,
        format=format,
        raw_depth=raw_depth,
        adapt=adapt,
        picture=picture,
        skip_existing=skip_existing,
        note=lambda line: print(f"note: {line}", file=sys.stderr),
    )
    predictor = Stereo(
        calibration=calibration,
        method=method,
        weights=weights,
        device=device,
        min_disparity=min_disparity,
        max_disparity=max_disparity,
        min_confidence=min_confidence,
        max_depth=max_depth,
        depth_scale=depth_scale,
        settings=parse_assignments(assignments),
        consensus=False if single_pass else consensus or None,
        scale=scale,
    )
    return 1 if job.run(predictor, print).failed else 0
