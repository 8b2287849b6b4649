"""Read and check one COCO keypoint file."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.text import read_text
from theodolite.geometry.camera import describe_size
from theodolite.io.images import open_image, read_image
from theodolite.tasks.pose.data.categories import read_skeleton
from theodolite.tasks.pose.skeleton import COCO, FEET, JOINTS, WITH_FEET, Skeleton, bounding_box

KIND = "COCO keypoint annotations"
MAX_FILE_BYTES = 2 << 30
AREA_PER_BOX = 0.53
"""The mean fraction of its box that a person fills in COCO. It is used if an area is missing."""

Record = Mapping[str, Any]


@dataclass(frozen=True, kw_only=True, eq=False)
class Picture:
    """One image of a COCO keypoint file. Its N people are in the file's order, crowds included."""

    path: Path
    """The image file."""
    id: int | str
    """The image's ID in the annotation file."""
    size: tuple[int, int] | None
    """(height, width), if the file states it."""
    source: Path
    """The annotation file."""
    split: str
    """The split that it belongs to: "train", "val" or "test"."""
    joints: np.ndarray
    """(N, 17, 3) float32 x, y and a flag: 0 unlabelled, 1 hidden, 2 visible. Crowds have none."""
    keypoints: np.ndarray
    """(N, K, 3) likewise, for all the keypoints of the file's own `skeleton`."""
    skeleton: Skeleton
    """The file's K keypoints."""
    boxes: np.ndarray
    """(N, 4) bounding boxes as x0, y0, x1, y1."""
    areas: np.ndarray
    """(N,) areas in square pixels."""
    crowds: np.ndarray
    """(N,) bool: whether an annotation marks a crowd and not one person."""
    segmentations: tuple[Any, ...]
    """COCO's polygons or run lengths for each person, or None."""
    labelled: np.ndarray
    """(17,) bool: the joints that this data set labels at all. Leave the others out of a loss."""

    def load(self) -> np.ndarray:
        """Read the (H, W, 3) uint8 RGB image, in the orientation that the labels refer to."""
        image = read_image(self.path)
        if self.size in (None, image.shape[:2]):
            return image
        with open_image(self.path) as stored:
            # Some labelling tools ignore the EXIF orientation, which the stated size reveals.
            if stored.size[::-1] == self.size:
                return np.array(stored.convert("RGB"))
        raise TheodoliteError(
            f"{self.path} is {describe_size(image.shape[:2])}, but {self.source} labels it at "
            f"{describe_size(self.size or (0, 0))}; give the picture that was labelled."
        )


def read_annotations(path: Path, split: str) -> list[Picture] | None:
    """Read the pictures that a JSON file lists. Return None if it holds no keypoints.

    Raises:
        TheodoliteError: naming the first picture that is missing or annotation that is malformed.
    """
    with reading(path, KIND, ValueError, KeyError, TypeError, AttributeError, IndexError):
        document = json.loads(read_text(path, KIND, limit=MAX_FILE_BYTES))
        if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
            return None
        records, categories = document["annotations"], document.get("categories") or []
        if not any(c.get("keypoints") for c in categories + records):
            return None
        skeleton, orders = read_skeleton(categories, records, path)
        feet = skeleton == COCO and any("foot_kpts" in record for record in records)

        people: dict[Any, list[Record]] = {image["id"]: [] for image in document["images"]}
        if len(people) < len(document["images"]):
            raise TheodoliteError(f"{path} gives two pictures the same id; renumber them.")
        ids = {category["id"] for category in categories}
        others = ids - orders.keys() if ids & orders.keys() else set()
        for record in records:
            if record["image_id"] not in people:
                raise TheodoliteError(
                    f"{path}: annotation {record.get('id')} refers to the picture with id "
                    f"{record['image_id']}, which is not listed under images."
                )
            if record.get("category_id") not in others:
                people[record["image_id"]].append(record)

        unlabelled = (document.get("info") or {}).get("unlabelled_keypoints", [])
        names = set(skeleton.names) - {skeleton.names[index] for index in unlabelled}
        labelled = np.array([name in names for name in JOINTS])
        skeleton = WITH_FEET if feet else skeleton
        files = _locate(path, [image["file_name"] for image in document["images"]])
        return [
            Picture(
                path=file,
                id=image["id"],
                size=(int(image["height"]), int(image["width"])) if image.get("width") else None,
                source=path,
                split=split,
                labelled=labelled,
                skeleton=skeleton,
                **_people(people[image["id"]], skeleton, orders, path, image["file_name"]),
            )
            for image, file in zip(document["images"], files, strict=True)
        ]


def _people(
    records: list[Record],
    skeleton: Skeleton,
    orders: Mapping[Any, list[int]],
    path: Path,
    name: str,
) -> dict[str, Any]:
    """Parse one image's annotations into the fields of a `Picture`."""
    joints = np.zeros((len(records), len(skeleton), 3), np.float32)
    boxes, areas = np.zeros((len(records), 4)), np.zeros(len(records))
    for index, record in enumerate(records):
        where = f"{path}: annotation {record.get('id')} of {name}"
        if record.get("keypoints"):
            order = orders.get(record.get("category_id"), orders[None])
            joints[index, : len(order)] = _keypoints(record["keypoints"], len(order), where)[order]
        if skeleton == WITH_FEET and record.get("foot_kpts"):
            joints[index, len(JOINTS) :] = _keypoints(record["foot_kpts"], len(FEET), where)
        if record.get("bbox"):
            x, y, width, height = _numbers(record["bbox"], 4, f"{where} has a bbox that")
            boxes[index] = x, y, x + width, y + height
        else:
            boxes[index] = bounding_box(joints[index])
        area = record.get("area") or AREA_PER_BOX * np.prod(boxes[index, 2:] - boxes[index, :2])
        (areas[index],) = _numbers([area], 1, f"{where} has an area that")
    return {
        "joints": skeleton.select(joints, JOINTS),
        "keypoints": joints,
        "boxes": boxes,
        "areas": areas,
        "crowds": np.array([bool(int(record.get("iscrowd") or 0)) for record in records], bool),
        "segmentations": tuple(record.get("segmentation") or None for record in records),
    }


def _keypoints(values: list[Any], count: int, where: str) -> np.ndarray:
    if all(isinstance(value, list) for value in values):
        values = [number for triple in values for number in triple]
    if len(values) != 3 * count:
        raise TheodoliteError(
            f"{where} has {len(values) / 3:.4g} keypoints ({len(values)} numbers); "
            f"give {count}, each as x, y and a flag."
        )
    joints = _numbers(values, len(values), f"{where} has a list of keypoints that").reshape(-1, 3)
    return np.where(joints[:, 2:] > 0, joints, 0)


def _numbers(values: list[Any], count: int, what: str) -> np.ndarray:
    try:
        numbers = np.array(values, float)
    except (ValueError, TypeError):
        numbers = np.array(np.nan)
    if numbers.shape != (count,) or not np.isfinite(numbers).all():
        wanted = "a finite number" if count == 1 else f"{count} finite numbers"
        raise TheodoliteError(f"{what} is not {wanted}.")
    return numbers


def _locate(path: Path, names: list[str]) -> list[Path]:
    """Find the image files, in whichever of the usual folders holds most of them."""
    names = [name.replace("\\", "/") for name in names]
    split = re.sub(r"^.*keypoints[_-]?", "", path.stem, flags=re.IGNORECASE)
    splits = dict.fromkeys([split, re.split(r"[_-]", path.stem)[-1], ""])
    bases = path.parent, path.absolute().parent.parent
    folders = [base / at / name for name in splits for base in bases for at in ("", "images")]
    sampled = names[:: max(1, len(names) // 20)]
    folder = max(folders, key=lambda f: (sum((f / name).is_file() for name in sampled), f.is_dir()))
    if missing := [name for name in names if not (folder / name).is_file()]:
        more = f", nor are {len(missing) - 1} more" if len(missing) > 1 else ""
        raise TheodoliteError(
            f"{path} lists the picture {missing[0]}, which is not in {folder}{more}; "
            "add what is missing, or remove it from the list."
        )
    return [folder / name for name in names]
