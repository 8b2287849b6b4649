"""Read and check one COCO keypoint file."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.text import read_text
from theodolite.tasks.pose.data.picture import Picture
from theodolite.tasks.pose.skeleton import JOINTS, extent

KIND = "COCO keypoint annotations"
LARGEST_FILE = 2 << 30
BODY_SHARE = 0.53
"""How much of its box a person fills, on average over COCO. It stands in for a missing area."""

Record = Mapping[str, Any]


def read_annotations(path: Path, split: str) -> list[Picture] | None:
    """The pictures that a JSON file lists, or None if it holds something other than keypoints.

    Raises:
        TheodoliteError: naming the first picture that is missing or annotation that is malformed.
    """
    with reading(path, KIND, ValueError, KeyError, TypeError, AttributeError, IndexError):
        document = json.loads(read_text(path, KIND, limit=LARGEST_FILE))
        if not isinstance(document, dict) or not {"images", "annotations"} <= document.keys():
            return None
        records, categories = document["annotations"], document.get("categories") or []
        orders = {c["id"]: _order(c["keypoints"]) for c in categories if c.get("keypoints")}
        if not orders and not any("keypoints" in record for record in records):
            return None

        people: dict[Any, list[Record]] = {image["id"]: [] for image in document["images"]}
        if len(people) < len(document["images"]):
            raise TheodoliteError(f"{path} gives two pictures the same id; number them anew.")
        others = {category["id"] for category in categories} - orders.keys() if orders else set()
        for record in records:
            if record["image_id"] not in people:
                raise TheodoliteError(
                    f"{path}: annotation {record.get('id')} is of the picture with id "
                    f"{record['image_id']}, which is not listed under images."
                )
            if record.get("category_id") not in others:
                people[record["image_id"]].append(record)

        labelled = np.ones(len(JOINTS), bool)
        labelled[(document.get("info") or {}).get("unlabelled_keypoints", [])] = False
        files = _locate(path, [image["file_name"] for image in document["images"]])
        return [
            Picture(
                path=file,
                id=image["id"],
                size=(int(image["height"]), int(image["width"])) if image.get("width") else None,
                source=path,
                split=split,
                labelled=labelled,
                **_people(people[image["id"]], orders, path, image["file_name"]),
            )
            for image, file in zip(document["images"], files, strict=True)
        ]


def _order(names: list[str]) -> list[int]:
    """Where each of COCO's joints stands in a category. Unknown names are taken in their order."""
    given = [re.sub(r"[\W_]", "", str(name).lower()) for name in names]
    wanted = [name.replace("_", "") for name in JOINTS]
    if sorted(given) == sorted(wanted):
        return [given.index(name) for name in wanted]
    return list(range(len(wanted)))


def _people(
    records: list[Record], orders: Mapping[Any, list[int]], path: Path, name: str
) -> dict[str, Any]:
    """The fields of a `Picture` that describe its people."""
    joints = np.zeros((len(records), len(JOINTS), 3), np.float32)
    boxes, areas = np.zeros((len(records), 4)), np.zeros(len(records))
    for index, record in enumerate(records):
        who = f"{path}: annotation {record.get('id')} of {name}"
        if record.get("keypoints"):
            order = orders.get(record.get("category_id"), slice(None))
            joints[index] = _keypoints(record["keypoints"], who)[order]
        if record.get("bbox"):
            x, y, width, height = _numbers(record["bbox"], 4, f"{who} has a bbox that")
            boxes[index] = x, y, x + width, y + height
        else:
            boxes[index] = extent(joints[index])
        area = record.get("area") or BODY_SHARE * np.prod(boxes[index, 2:] - boxes[index, :2])
        (areas[index],) = _numbers([area], 1, f"{who} has an area that")
    return {
        "joints": joints,
        "boxes": boxes,
        "areas": areas,
        "crowds": np.array([bool(int(record.get("iscrowd") or 0)) for record in records], bool),
        "segmentations": tuple(record.get("segmentation") or None for record in records),
    }


def _keypoints(values: list[Any], who: str) -> np.ndarray:
    if all(isinstance(value, list) for value in values):
        values = [number for triple in values for number in triple]
    if len(values) != 3 * len(JOINTS):
        raise TheodoliteError(
            f"{who} has {len(values) / 3:.4g} keypoints ({len(values)} numbers); "
            f"give COCO's {len(JOINTS)}, each as x, y and a flag."
        )
    joints = _numbers(values, len(values), f"{who} has a list of keypoints that").reshape(-1, 3)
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
    """The files behind `names`, in whichever of the usual folders holds most of them."""
    names = [name.replace("\\", "/") for name in names]
    split = re.sub(r"^.*keypoints[_-]?", "", path.stem, flags=re.IGNORECASE)
    splits = dict.fromkeys([split, re.split(r"[_-]", path.stem)[-1], ""])
    bases = path.parent, path.absolute().parent.parent
    folders = [base / at / name for name in splits for base in bases for at in ("", "images")]
    some = names[:: max(1, len(names) // 20)]
    folder = max(folders, key=lambda f: (sum((f / name).is_file() for name in some), f.is_dir()))
    if missing := [name for name in names if not (folder / name).is_file()]:
        more = f", nor are {len(missing) - 1} more" if len(missing) > 1 else ""
        raise TheodoliteError(
            f"{path} lists the picture {missing[0]}, which is not in {folder}{more}; "
            "add what is missing, or remove it from the list."
        )
    return [folder / name for name in names]
