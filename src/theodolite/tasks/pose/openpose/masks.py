"""Ignore masks: the people and crowds that have no targets, and are left out of the loss."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.optional import require
from theodolite.io.images import read_image
from theodolite.tasks.pose.data.annotations import Picture


def usable(picture: Picture) -> np.ndarray:
    """Select, as (N,) bool, the people with at least 5 joints and an area over 32 x 32 pixels."""
    joint_counts = (picture.joints[..., 2] > 0).sum(axis=1)
    return (joint_counts >= 5) & (picture.areas > 1024) & ~picture.crowds


def mask_file(picture: Picture) -> Path | None:
    """Find the picture's mask in `ignore_mask_SPLIT`, beside its annotations or their folder."""
    name = f"ignore_mask_{picture.split}/{picture.id:0>12}.png"
    files = (folder / name for folder in picture.source.absolute().parents[:2])
    return next((file for file in files if file.is_file()), None)


def read_mask(path: Path, size: tuple[int, int]) -> np.ndarray:
    """Read an (H, W) bool mask, and check that it has the picture's `size`."""
    mask = read_image(path)[..., 0] > 127
    if mask.shape != size:
        raise TheodoliteError(f"{path} is not the size of its picture; delete it or remake it.")
    return mask


def needs_pycocotools(picture: Picture) -> bool:
    """Whether `make_mask` will need pycocotools."""
    return any(picture.segmentations[index] for index in np.flatnonzero(~usable(picture)))


def make_mask(picture: Picture, size: tuple[int, int]) -> np.ndarray:
    """Draw an (H, W) bool mask of the people who are not usable, and of the crowds.

    People who are listed before a crowd are cut out of it. Without a segmentation, the box is used.
    """
    ignored, people, wanted = np.zeros(size, bool), np.zeros(size, bool), usable(picture)
    for index in range(len(wanted)):
        if picture.crowds[index]:
            ignored |= _region(picture, index, size) & ~people
        elif not wanted[index] or picture.crowds[index:].any():
            region = _region(picture, index, size)
            people |= region
            ignored |= region & ~wanted[index]
    return ignored


def _region(picture: Picture, index: int, size: tuple[int, int]) -> np.ndarray:
    if (segmentation := picture.segmentations[index]) is not None:
        try:
            return _rasterise(segmentation, size)
        except (ValueError, TypeError, LookupError) as error:
            raise TheodoliteError(
                f"{picture.source}: a segmentation in {picture.path.name} is malformed ({error})."
            ) from error
    region = np.zeros(size, bool)
    left, top, right, bottom = np.rint(picture.boxes[index]).clip(0).astype(int)
    region[top:bottom, left:right] = True
    return region


def _rasterise(segmentation: Any, size: tuple[int, int]) -> np.ndarray:
    coco = require("pycocotools.mask", extra="coco")
    if isinstance(segmentation, list):
        polygons = [[*map(float, polygon)] for polygon in segmentation if len(polygon) >= 6]
        if not polygons:
            return np.zeros(size, bool)
        rle = coco.merge(coco.frPyObjects(polygons, *size))
    elif tuple(segmentation["size"]) != size:
        raise ValueError("it is not the size of the picture")
    else:
        compressed = not isinstance(segmentation["counts"], list)
        rle = segmentation if compressed else coco.frPyObjects(segmentation, *size)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # From NumPy 2.
        return coco.decode(rle) > 0
