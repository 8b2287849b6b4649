"""COCO's keypoint precision and recall, by pycocotools."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np

from theodolite.core.optional import require
from theodolite.tasks.pose.data.annotations import Picture
from theodolite.tasks.pose.skeleton import COCO, WITH_FEET, Skeleton

METRICS = (
    *("ap", "ap50", "ap75", "ap_medium", "ap_large"),
    *("ar", "ar50", "ar75", "ar_medium", "ar_large"),
)


def scored_skeleton(picture: Picture) -> Skeleton:
    """The keypoints that count. As in COCO's own benchmark, feet do not."""
    return COCO if picture.skeleton == WITH_FEET else picture.skeleton


def average_precision(
    pictures: Sequence[Picture], found: Sequence[tuple[np.ndarray, np.ndarray]]
) -> dict[str, float]:
    """Compute `METRICS` in percent. A size class that has no people is left out.

    Args:
        pictures: pictures of one annotation file.
        found: for each picture, the (N, K, 3) keypoints of `scored_skeleton` and (N,) scores. As in
            COCO, confidences are ignored, and only the 20 people with the highest scores count.
    """
    skeleton = scored_skeleton(pictures[0]) if pictures else COCO
    truths: list[dict[str, Any]] = []
    detections: list[dict[str, Any]] = []
    for number, (picture, (people, scores)) in enumerate(zip(pictures, found, strict=True)):
        keypoints = picture.skeleton.select(picture.keypoints, skeleton.names)
        labels = zip(keypoints, picture.boxes, picture.areas, picture.crowds, strict=True)
        for joints, box, area, crowd in labels:
            truths.append(
                _annotation(number, joints, box, area)
                | {"iscrowd": int(crowd), "num_keypoints": int((joints[:, 2] > 0).sum())}
            )
        for joints, score in zip(people, scores, strict=True):
            box = np.concatenate([joints[:, :2].min(axis=0), joints[:, :2].max(axis=0)])
            area = np.prod(box[2:] - box[:2])
            detections.append(_annotation(number, joints, box, area) | {"score": float(score)})

    with contextlib.redirect_stdout(io.StringIO()):
        evaluation = require("pycocotools.cocoeval", extra="coco").COCOeval(
            _coco_index(truths, len(pictures)), _coco_index(detections, len(pictures)), "keypoints"
        )
        evaluation.params.kpt_oks_sigmas = np.array(skeleton.sigmas)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    values = zip(METRICS, evaluation.stats, strict=True)
    return {name: 100 * float(value) for name, value in values if value >= 0}


def _annotation(picture: int, joints: np.ndarray, box: np.ndarray, area: float) -> dict[str, Any]:
    return {
        "image_id": picture,
        "category_id": 1,
        "keypoints": joints.ravel().tolist(),
        "bbox": [*box[:2], *(box[2:] - box[:2])],
        "area": float(area),
    }


def _coco_index(records: list[dict[str, Any]], pictures: int) -> Any:
    index = require("pycocotools.coco", extra="coco").COCO()
    index.dataset = {
        "images": [{"id": number} for number in range(pictures)],
        "categories": [{"id": 1}],
        "annotations": [record | {"id": number} for number, record in enumerate(records, 1)],
    }
    index.createIndex()
    return index
