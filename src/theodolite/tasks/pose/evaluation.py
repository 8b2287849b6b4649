"""Score a predictor on labelled pictures."""

from dataclasses import dataclass

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.optional import require
from theodolite.inference.batch import process_each
from theodolite.tasks.pose.data.datasets import SPLITS, find_pictures, scoring_pictures
from theodolite.tasks.pose.data.picture import Picture
from theodolite.tasks.pose.metrics import average_precision
from theodolite.tasks.pose.predictor import Pose


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """COCO's keypoint scores in percent, by the names in `METRICS`."""

    sets: dict[str, dict[str, float]]
    """For each annotation file. Data sets label different joints, so they are not pooled."""
    pictures: int
    failed: dict[str, str]
    """Why pictures could not be read. Their people count as missed."""


def evaluate(pose: Pose, data: PathLike, *, split: str | None = None) -> Evaluation:
    """Predict and score the pictures of the COCO keypoint files in the folder `data`, or of one.

    Args:
        split: "all", "train", "val" or "test". Unset: val, or all if there is none.
    """
    require("pycocotools", extra="coco")
    if split is None:
        pictures = scoring_pictures(data)
    else:
        pictures = find_pictures(data, splits=SPLITS if split == "all" else [split])
    if not any(picture.joints[..., 2].any() for picture in pictures):
        raise TheodoliteError(f"{data} has no labelled joints{f' in {split}' if split else ''}.")

    def find(_: str, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        result = pose.predict(picture.load())
        return result.joints, result.scores

    tally = process_each(((str(p.path), p) for p in pictures), find, total=len(pictures))
    nobody, sets = (np.zeros((0, 17, 3)), np.zeros(0)), {}
    for source in dict.fromkeys(picture.source for picture in pictures):
        own = [picture for picture in pictures if picture.source == source]
        found = [tally.done.get(str(picture.path), nobody) for picture in own]
        sets[str(source)] = average_precision(own, found)
    return Evaluation(sets=sets, pictures=len(pictures), failed=tally.failed)
