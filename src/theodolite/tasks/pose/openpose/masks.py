"""Ignore masks: the people and crowds that give OpenPose no targets, and so no loss."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.optional import require
from theodolite.io.images import read_image
from theodolite.tasks.pose.data.picture import Picture


def usable(picture: Picture) -> np.ndarray:
    """(N,) bool: the people who give targets, with 5 joints or more and over 32 x 32 pixels."""
    return (
        ((picture.joints[..., 2] > 0).sum(axis=1) >= 5) & (picture.areas > 1024) & ~picture.crowds
    )


def mask_file(picture: Picture) -> Path | None:
    """The picture's mask in `ignore_mask_SPLIT`, beside its annotations or their folder."""
    name = f"ignore_mask_{picture.split}/{picture.id:0>12}.png"
    files = (folder / name for folder in picture.source.absolute().parents[:2])
    return next((file for file in files if file.is_file()), None)


def read_mask(path: Path, size: tuple[int, int]) -> np.ndarray:
    """(H, W) bool, for a picture of that size."""
    mask = read_image(path)[..., 0] > 127
    if mask.shape != size:
        raise TheodoliteError(f"{path} is not the size of its picture; delete it or make it anew.")
    return mask


def needs_outlines(picture: Picture) -> bool:
    """Whether `make_mask` will need pycocotools."""
    return any(picture.segmentations[index] for index in np.flatnonzero(~usable(picture)))


def make_mask(picture: Picture, size: tuple[int, int]) -> np.ndarray:
    """(H, W) bool: whoever is not usable, and each crowd less the people listed before it.

    The box stands in for a segmentation that the file lacks.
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
    if (outline := picture.segmentations[index]) is not None:
        try:
            return _rasterise(outline, size)
        except (ValueError, TypeError, LookupError) as error:
            raise TheodoliteError(
                f"{picture.source}: a segmentation in {picture.path.name} is malformed ({error})."
            ) from error
    region = np.zeros(size, bool)
    left, top, right, bottom = np.rint(picture.boxes[index]).clip(0).astype(int)
    region[top:bottom, left:right] = True
    return region


def _rasterise(outline: Any, size: tuple[int, int]) -> np.ndarray:
    coco = require("pycocotools.mask", extra="coco")
    if isinstance(outline, list):
        polygons = [[*map(float, polygon)] for polygon in outline if len(polygon) >= 6]
        if not polygons:
            return np.zeros(size, bool)
        runs = coco.merge(coco.frPyObjects(polygons, *size))
    elif tuple(outline["size"]) != size:
        raise ValueError("it is not the size of the picture")
    else:
        runs = coco.frPyObjects(outline, *size) if isinstance(outline["counts"], list) else outline
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # NumPy's, of it.
        return coco.decode(runs) > 0
