"""Run the default network on a photo: resize it, predict, and upsample the result."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.normals.maps import Detail, NormalMaps
from theodolite.tasks.normals.ray_head.config import RayHeadConfig
from theodolite.tasks.normals.ray_head.upsampling import guided_upsample

_LOW, _HIGH = 0.4, 2.1
"""The tokens of those levels of detail, as a multiple of the setting."""
_MAX_TOKENS = 5000


@dataclass(frozen=True)
class RayHeadRunner:
    """Resizes every photo to about `config.tokens` patches for the network."""

    runtime: Runtime
    config: RayHeadConfig
    detail: Detail = "medium"
    has_expected_error = True

    def __call__(self, image: np.ndarray, camera: Camera) -> NormalMaps:
        tokens = self.config.tokens * (_LOW if self.detail == "low" else 1)
        small, (normals, error, *sky) = self._run(image, camera, tokens)
        if self.detail == "high":
            small, (fine, error, *_) = self._run(image, camera, min(_HIGH * tokens, _MAX_TOKENS))
            normals = _with_layout_of(fine, normals, self.config.cell)
        normals, error = guided_upsample(-normals, error, small, image, camera)
        if not sky:
            return NormalMaps(normals, error)
        odds = cv2.resize(cv2.convertScaleAbs(sky[0], alpha=255), image.shape[1::-1])
        return NormalMaps(normals, error, odds > 127)

    def _run(
        self, image: np.ndarray, camera: Camera, tokens: float
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        height, width = image.shape[:2]
        size = self.config.input_size(width / height, tokens)
        small = resize_photo(image, size)
        intrinsics = replace(camera, size=(height, width)).resized(size).matrix
        return small, [maps[0] for maps in self.runtime(small[None], intrinsics[None].astype("f4"))]


def _with_layout_of(fine: np.ndarray, coarse: np.ndarray, cell: int) -> np.ndarray:
    """Take the low frequencies from `coarse`, whose size is nearer to that of training."""
    cells = [max(2 * side // cell, 1) for side in coarse.shape[1::-1]]
    wanted, found = (cv2.resize(x, cells, interpolation=cv2.INTER_AREA) for x in (coarse, fine))
    correction = cv2.GaussianBlur(wanted - found, (0, 0), 1.5)
    return fine + cv2.resize(correction, fine.shape[1::-1], interpolation=cv2.INTER_CUBIC)


def resize_photo(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize an image without aliasing."""
    smaller = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(
        image, size[::-1], interpolation=cv2.INTER_AREA if smaller else cv2.INTER_CUBIC
    )
