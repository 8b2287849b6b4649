"""Score a predictor on a data set."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.inference.batch import process_each
from theodolite.tasks.normals.config import DepthConfig
from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.data.convention_check import ConventionCheck
from theodolite.tasks.normals.data.datasets import find_frames
from theodolite.tasks.normals.data.frame import NormalsFrame
from theodolite.tasks.normals.metrics import ErrorPool, angular_errors
from theodolite.tasks.normals.predictor import Normals


@dataclass(frozen=True, kw_only=True)
class NormalsEvaluation:
    """Angular errors: `mean`, `median` and `rmse` in degrees, and `under_N` in percent."""

    pooled: dict[str, float]
    """The metrics over all labelled pixels."""
    sets: dict[str, dict[str, float]]
    """The metrics for each benchmark, or for each top-level folder of the data."""
    frames: dict[str, float]
    """The mean error of each frame that has labels."""
    failed: dict[str, str]
    """The error message for each frame that could not be scored."""


def evaluate(
    normals: Normals,
    data: PathLike,
    *,
    split: Literal["all", "train", "val", "test"] | None = None,
    convention: Convention | None = None,
    depth: DepthConfig | None = None,
) -> NormalsEvaluation:
    """Predict and score labelled photos, each at its own size.

    Args:
        normals: the predictor to score.
        data: a folder that `find_frames` can read.
        split: which frames to score. Unset: those outside a `train` folder, or else all.
        convention: the convention of the normal maps, as in `find_frames`.
        depth: how depth maps are converted to labels, as in `find_frames`.
    """
    frames = find_frames(data, convention=convention, depth=depth)
    if split is None:
        frames = [frame for frame in frames if frame.split != "train"] or frames
    elif not (frames := [frame for frame in frames if split in ("all", frame.split)]):
        raise TheodoliteError(f"{data} has no labelled photo in a folder '{split}'.")
    whole = ErrorPool()
    pools: dict[str, ErrorPool] = defaultdict(ErrorPool)
    checks: dict[str, ConventionCheck] = defaultdict(ConventionCheck)

    def score(_: str, frame: NormalsFrame) -> float | None:
        sample = frame.load()
        result = normals.predict(sample.image, intrinsics=sample.camera).in_convention("dsine")
        errors = angular_errors(result.normals, sample.normals)
        whole.add(errors)
        pools[frame.group].add(errors)
        checks[frame.group].add(sample)
        return float(errors.mean()) if errors.size else None

    report = process_each(((frame.name, frame) for frame in frames), score, total=len(frames))
    if not whole.count:
        raise TheodoliteError(f"no pixel in {data} has a label to score against.")
    for group, check in checks.items():
        check.warn(group, convention, "--convention ")
    return NormalsEvaluation(
        pooled=whole.scores(),
        sets={group: pool.scores() for group, pool in pools.items() if pool.count},
        frames={name: mean for name, mean in report.done.items() if mean is not None},
        failed=report.failed,
    )
