"""Run the default network on a photo: resize it, predict, and upsample the result."""

from dataclasses import dataclass, replace
from math import sqrt

import cv2
import numpy as np

from theodolite.geometry.camera import Camera, Size
from theodolite.inference.runtime import Runtime
from theodolite.networks.config import STRIDE
from theodolite.tasks.normals.ray_head.config import MULTIPLE, RayHeadConfig
from theodolite.tasks.normals.ray_head.upsampling import guided_upsample


@dataclass(frozen=True)
class RayHeadRunner:
    """Resizes every photo to about `config.tokens` patches for the network."""

    runtime: Runtime
    config: RayHeadConfig
    has_expected_error = True

    def __call__(self, image: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """Return (H, W, 3) normals that point away from the camera, and their error in degrees."""
        height, width = image.shape[:2]
        size = working_size(width / height, self.config.tokens)
        small = resize_photo(image, size)
        intrinsics = replace(camera, size=(height, width)).resized(size).matrix
        [normals], [error] = self.runtime(small[None], intrinsics[None].astype(np.float32))
        return guided_upsample(-normals, error, small, image, camera)


def working_size(aspect: float, tokens: int) -> Size:
    """The network's input size for a width-to-height ratio, with about `tokens` patches."""
    cells = max(tokens * STRIDE**2 // MULTIPLE**2, 1)
    rows = min(max(round(sqrt(cells / aspect)), 1), cells)
    return rows * MULTIPLE, round(cells / rows) * MULTIPLE


def resize_photo(image: np.ndarray, size: Size) -> np.ndarray:
    """Resize an image without aliasing."""
    smaller = size[0] * size[1] < image.shape[0] * image.shape[1]
    return cv2.resize(
        image, size[::-1], interpolation=cv2.INTER_AREA if smaller else cv2.INTER_CUBIC
    )
