"""Score a predictor on a data set."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.inference.batch import process_each
from theodolite.tasks.stereo.data.datasets import find_frames
from theodolite.tasks.stereo.data.pair_files import PairFiles
from theodolite.tasks.stereo.metrics import METRICS, disparity_errors
from theodolite.tasks.stereo.predictor import Stereo


@dataclass(frozen=True, kw_only=True)
class StereoEvaluation:
    """Scores on a data set, named as in `disparity_errors`. `noc_` means non-occluded pixels."""

    mean: dict[str, float]
    """The mean of each metric over the frames."""
    frames: dict[str, dict[str, float]]
    """Each frame's metrics, by its name."""
    failed: dict[str, str]
    """The error message for each frame that could not be scored."""


def evaluate(
    stereo: Stereo,
    data: PathLike,
    *,
    split: Literal["all", "train", "val", "test"] | None = None,
    below: float | None = None,
) -> StereoEvaluation:
    """Predict the labelled pairs in a folder, and score them against their ground truth.

    Args:
        stereo: the predictor to score.
        data: a folder in any layout that `find_frames` supports.
        split: which pairs to score. Unset: the test split of Scene Flow, or all of other data.
        below: score only true disparities below this. The published figures use 192.
    """
    frames = [frame for frame in find_frames(data) if frame.truth is not None]
    split = split or ("test" if any(frame.split == "test" for frame in frames) else "all")
    frames = [frame for frame in frames if split in ("all", frame.split)]
    if not frames:
        where = "" if split == "all" else f" in its split '{split}'"
        raise TheodoliteError(f"{data} has no pair with true disparities{where}.")

    def score(_: str, frame: PairFiles) -> dict[str, float]:
        pair = frame.load()
        assert pair.truth is not None
        stereo.reset()
        disparity = stereo.predict(pair.left, pair.right).disparity
        truth = np.where(pair.truth < (below or np.inf), pair.truth, np.nan)
        errors = disparity_errors(disparity, truth)
        if pair.visible is not None:
            unoccluded = disparity_errors(disparity, np.where(pair.visible, truth, np.nan))
            errors |= {f"noc_{name}": value for name, value in unoccluded.items()}
        return errors

    report = process_each(((frame.name, frame) for frame in frames), score, total=len(frames))
    rows = {name: row for name, row in report.done.items() if row}
    if not rows:
        raise TheodoliteError(f"no pixel in {data} has a true disparity to score against.")
    # Average only the metrics that every frame has, so that the means can be compared.
    names = [*METRICS, *(f"noc_{name}" for name in METRICS)]
    shared = [name for name in names if all(name in row for row in rows.values())]
    mean = {name: float(np.mean([row[name] for row in rows.values()])) for name in shared}
    return StereoEvaluation(mean=mean, frames=rows, failed=report.failed)
