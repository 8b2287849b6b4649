"""A labelled image in memory, and geometric transforms that update its labels and camera too."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import cv2
import numpy as np
import torch
from torch.nn import functional

from theodolite.geometry.camera import Camera, Size


@dataclass(frozen=True, kw_only=True, eq=False)
class NormalsSample:
    """An image with its normals and camera. Every transform keeps the image's data type."""

    image: np.ndarray
    """(H, W, 3) RGB: uint8, or float32 from 0 to 1."""
    normals: np.ndarray
    """(H, W, 3) float32, pointing away from the camera. Zeros where unlabelled."""
    camera: Camera
    sky: np.ndarray | None = None
    """(H, W) int8: 1 for the sky, 0 for a surface, and -1 where it may be either."""

    @property
    def size(self) -> Size:
        """The image's (height, width)."""
        return self.image.shape[0], self.image.shape[1]

    def resized(self, size: Size) -> Self:
        """Resize to `size`. Each new pixel takes the label nearest to its centre."""
        if size == self.size:
            return self
        rows, columns = (
            ((np.arange(new) + 0.5) * old / new).astype(int)
            for old, new in zip(self.size, size, strict=True)
        )
        camera = replace(self.camera, size=self.size).resized(size)
        sample = self._map(lambda array: array.take(rows, 0).take(columns, 1), camera)
        return replace(sample, image=resize_image(self.image, size))

    def cropped(self, top: int, left: int, size: Size) -> Self:
        """Crop a window. Any part outside the image is black and unlabelled."""

        def cut(array: np.ndarray) -> np.ndarray:
            window = np.zeros(size + array.shape[2:], array.dtype)
            part = array[max(top, 0) : max(top + size[0], 0), max(left, 0) : max(left + size[1], 0)]
            window[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
            return window

        cx, cy = self.camera.cx - left, self.camera.cy - top
        return self._map(cut, replace(self.camera, cx=cx, cy=cy, size=size))

    def padded(self, multiple: int) -> Self:
        """Pad all sides evenly until the height and width are multiples of `multiple`."""
        (height, width), (rows, columns) = self.size, (-side % multiple for side in self.size)
        return self.cropped(-(rows // 2), -(columns // 2), (height + rows, width + columns))

    def mirrored(self) -> Self:
        """Flip left and right."""
        camera = replace(self.camera, cx=self.size[1] - 1 - self.camera.cx)
        sample = self._map(lambda array: cv2.flip(array, 1), camera)
        sample.normals[..., 0] *= -1
        return sample

    def warped(self, camera: Camera, new_from_old: np.ndarray | None = None) -> Self:
        """Warp to another `camera` at the same position, with an optional (3, 3) rotation.

        The result has that camera's size, if it has one. Unseen parts are black and unlabelled.
        """
        size = camera.size or self.size
        turn = np.eye(3, dtype=np.float32) if new_from_old is None else new_from_old.astype("f4")
        x, y, z = np.moveaxis(camera.unproject(np.ones(size, np.float32)) @ turn, 2, 0)
        ahead = z > 1e-6
        z = np.where(ahead, z, 1)
        columns = np.where(ahead, self.camera.fx * x / z + self.camera.cx, -2)
        rows = self.camera.fy * y / z + self.camera.cy
        grid = np.stack([(2 * columns + 1) / self.size[1], (2 * rows + 1) / self.size[0]], -1) - 1

        def remap(array: np.ndarray, mode: str) -> np.ndarray:
            places = torch.from_numpy(grid[None]).float()
            return _resample(array, functional.grid_sample, places, mode, align_corners=False)

        return replace(
            self,
            image=remap(self.image, "bilinear"),
            normals=remap(self.normals, "nearest") @ turn.T,
            camera=replace(camera, size=size),
            sky=None if self.sky is None else remap(self.sky, "nearest"),
        )

    def _map(self, change: Callable[[np.ndarray], np.ndarray], camera: Camera) -> Self:
        sky = None if self.sky is None else change(self.sky)
        image, normals = change(self.image), change(self.normals)
        return replace(self, image=image, normals=normals, camera=camera, sky=sky)


def resize_image(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize an (H, W, C) image bilinearly, with antialiasing."""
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
