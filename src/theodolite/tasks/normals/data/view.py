"""A photo with its labels and its camera, and the changes that keep the three in step."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from theodolite.geometry.camera import Camera, Size


@dataclass(frozen=True, kw_only=True, eq=False)
class View:
    """What one camera saw. Every change keeps the image's type."""

    image: np.ndarray
    """(H, W, 3) RGB: uint8, or float32 from 0 to 1."""
    normals: np.ndarray
    """(H, W, 3) float32, pointing away from the camera. Zeros where unlabelled."""
    camera: Camera
    depth: np.ndarray | None = None
    """(H, W) float32 along z, for those who train on it too. Zero where unknown."""

    @property
    def size(self) -> Size:
        """(height, width)."""
        return self.image.shape[0], self.image.shape[1]

    def resized(self, size: Size) -> "View":
        """At another size. A label is the one nearest to the new pixel's centre."""
        if size == self.size:
            return self
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(self.size, size, strict=True)
        )
        camera = replace(self.camera, size=self.size).resized(size)
        view = self._each(lambda array: array.take(rows, 0).take(columns, 1), camera)
        return replace(view, image=resize_image(self.image, size))

    def cropped(self, top: int, left: int, size: Size) -> "View":
        """A window, which may reach beyond the picture. There it is black and unlabelled."""

        def cut(array: np.ndarray) -> np.ndarray:
            window = np.zeros(size + array.shape[2:], array.dtype)
            part = array[max(top, 0) : max(top + size[0], 0), max(left, 0) : max(left + size[1], 0)]
            window[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
            return window

        cx, cy = self.camera.cx - left, self.camera.cy - top
        return self._each(cut, replace(self.camera, cx=cx, cy=cy, size=size))

    def padded(self, multiple: int) -> "View":
        """Padded on all sides until its height and width divide by `multiple`."""
        (height, width), (rows, columns) = self.size, (-side % multiple for side in self.size)
        return self.cropped(-(rows // 2), -(columns // 2), (height + rows, width + columns))

    def mirrored(self) -> "View":
        """With left and right exchanged."""
        camera = replace(self.camera, cx=self.size[1] - 1 - self.camera.cx)
        view = self._each(lambda array: array[:, ::-1].copy(), camera)
        view.normals[..., 0] *= -1
        return view

    def warped(self, camera: Camera, new_from_old: np.ndarray | None = None) -> "View":
        """As another `camera` at the same place sees it, turned by a (3, 3) rotation.

        The result has that camera's size, or else this one's. What this view lacks is black and
        unlabelled.
        """
        size = camera.size or self.size
        turn = np.eye(3, dtype=np.float32) if new_from_old is None else new_from_old.astype("f4")
        x, y, z = np.moveaxis(camera.unproject(np.ones(size, np.float32)) @ turn, 2, 0)
        ahead = z > 1e-6
        z = np.where(ahead, z, 1)
        columns = np.where(ahead, self.camera.fx * x / z + self.camera.cx, -2)
        rows = self.camera.fy * y / z + self.camera.cy
        grid = np.stack([(2 * columns + 1) / self.size[1], (2 * rows + 1) / self.size[0]], -1) - 1

        def sample(array: np.ndarray, mode: str) -> np.ndarray:
            places = torch.from_numpy(grid[None]).float()
            return _resample(array, functional.grid_sample, places, mode, align_corners=False)

        return View(
            image=sample(self.image, "bilinear"),
            normals=sample(self.normals, "nearest") @ turn.T,
            camera=replace(camera, size=size),
            # A point keeps its distance, and its ray at new depth 1 has the old depth z.
            depth=None if self.depth is None else sample(self.depth, "nearest") / z,
        )

    def _each(self, change: Callable[[np.ndarray], np.ndarray], camera: Camera) -> "View":
        depth = None if self.depth is None else change(self.depth)
        image, normals = change(self.image), change(self.normals)
        return View(image=image, normals=normals, camera=camera, depth=depth)


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """An (H, W, C) picture at another size: bilinear, with antialiasing."""
    return _resample(image, functional.interpolate, size, mode="bilinear", antialias=True)


def _resample(
    array: np.ndarray, function: Callable[..., torch.Tensor], *args: Any, **keywords: Any
) -> np.ndarray:
    planes = torch.from_numpy(np.atleast_3d(array).astype(np.float32)).permute(2, 0, 1)
    values = function(planes[None], *args, **keywords)[0].permute(1, 2, 0)
    values = values.round() if array.dtype == np.uint8 else values
    return np.ascontiguousarray(values.numpy(), array.dtype).reshape(
        values.shape[:2] + array.shape[2:]
    )
