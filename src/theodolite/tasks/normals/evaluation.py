"""Score a predictor on a data set."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.inference.batch import process_each
from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.data.datasets import find_frames
from theodolite.tasks.normals.data.facing import FacingCheck
from theodolite.tasks.normals.data.frame import Frame
from theodolite.tasks.normals.dsine.config import DepthConfig
from theodolite.tasks.normals.metrics import ErrorPool, angular_errors
from theodolite.tasks.normals.predictor import Normals


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Errors by the names in `METRICS`: degrees, and percentages under so many degrees."""

    pooled: dict[str, float]
    """Over all labelled pixels."""
    sets: dict[str, dict[str, float]]
    """The same for each benchmark, or each folder directly in the data's."""
    frames: dict[str, float]
    """The mean of each frame that has labels."""
    failed: dict[str, str]
    """Why frames could not be scored."""


def evaluate(
    normals: Normals,
    data: PathLike,
    *,
    split: Literal["all", "train", "val", "test"] | None = None,
    convention: Convention | None = None,
    depth: DepthConfig | None = None,
) -> Evaluation:
    """Predict and score the labelled photos under the folder `data`, each at its own size.

    Args:
        split: which of them. Unset: all but those in a `train` folder, if there are others.
        convention, depth: how labels are read, as in `find_frames`.
    """
    frames = find_frames(data, convention=convention, depth=depth)
    if split is None:
        frames = [frame for frame in frames if frame.split != "train"] or frames
    elif not (frames := [frame for frame in frames if split in ("all", frame.split)]):
        raise TheodoliteError(f"{data} has no labelled photo in a folder '{split}'.")
    whole = ErrorPool()
    pools: dict[str, ErrorPool] = defaultdict(ErrorPool)
    checks: dict[str, FacingCheck] = defaultdict(FacingCheck)

    def score(_: str, frame: Frame) -> float | None:
        view = frame.load()
        result = normals.predict(view.image, intrinsics=view.camera).in_convention("dsine")
        errors = angular_errors(result.normals, view.normals)
        whole.add(errors)
        pools[frame.group].add(errors)
        checks[frame.group].add(view)
        return float(errors.mean()) if errors.size else None

    tally = process_each(((frame.name, frame) for frame in frames), score, total=len(frames))
    if not whole.count:
        raise TheodoliteError(f"no pixel in {data} has a label to score against.")
    for group, check in checks.items():
        check.warn(group, convention, "--convention ")
    return Evaluation(
        pooled=whole.scores(),
        sets={group: pool.scores() for group, pool in pools.items() if pool.count},
        frames={name: mean for name, mean in tally.done.items() if mean is not None},
        failed=tally.failed,
    )
