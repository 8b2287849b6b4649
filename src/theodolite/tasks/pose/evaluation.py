"""Score a predictor on labelled pictures."""

from dataclasses import dataclass

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.optional import require
from theodolite.inference.batch import process_each
from theodolite.tasks.pose.data.annotations import Picture
from theodolite.tasks.pose.data.datasets import SPLITS, find_pictures, validation_pictures
from theodolite.tasks.pose.metrics import average_precision, scored_skeleton
from theodolite.tasks.pose.predictor import Pose


@dataclass(frozen=True, kw_only=True)
class PoseEvaluation:
    """COCO's keypoint scores of a predictor."""

    sets: dict[str, dict[str, float]]
    """Metrics in percent, for each annotation file: data sets may label different joints."""
    pictures: int
    """The number of pictures that were scored."""
    failed: dict[str, str]
    """The error message for each picture that could not be read. Its people count as missed."""


def evaluate(
    pose: Pose, data: PathLike, *, split: str | None = None, true_boxes: bool = False
) -> PoseEvaluation:
    """Run a predictor on labelled pictures, and compute COCO's keypoint AP and AR.

    Args:
        pose: the predictor.
        data: a COCO keypoint file, or a folder with such files.
        split: "all", "train", "val" or "test". By default val, or all if there is no val.
        true_boxes: use the labelled boxes, and not the detector's.
    """
    require("pycocotools", extra="coco")
    if split is None:
        pictures = validation_pictures(data)
    else:
        pictures = find_pictures(data, splits=SPLITS if split == "all" else [split])
    if not any(picture.keypoints[..., 2].any() for picture in pictures):
        raise TheodoliteError(f"{data} has no labelled joints{f' in {split}' if split else ''}.")

    for picture in {picture.source: picture for picture in pictures}.values():
        if missing := [n for n in scored_skeleton(picture).names if n not in pose.skeleton.names]:
            raise TheodoliteError(
                f"{picture.source} labels '{missing[0]}', which this model does not predict; "
                "give weights that were trained for that skeleton."
            )

    def predict(_: str, picture: Picture) -> tuple[np.ndarray, np.ndarray]:
        result = pose.predict(picture.load(), boxes=_boxes(picture) if true_boxes else None)
        names = scored_skeleton(picture).names
        return result.skeleton.select(result.keypoints, names), result.scores

    report = process_each(((str(p.path), p) for p in pictures), predict, total=len(pictures))
    nobody, sets = (np.zeros((0, 17, 3)), np.zeros(0)), {}
    for source in dict.fromkeys(picture.source for picture in pictures):
        own = [picture for picture in pictures if picture.source == source]
        found = [report.done.get(str(picture.path), nobody) for picture in own]
        sets[str(source)] = average_precision(own, found)
    return PoseEvaluation(sets=sets, pictures=len(pictures), failed=report.failed)


def _boxes(picture: Picture) -> np.ndarray:
    boxes = picture.boxes[picture.keypoints[..., 2].any(1)]
    return boxes[(boxes[:, 2:] > boxes[:, :2]).all(1)]
