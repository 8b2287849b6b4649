"""Run the default network on a photo: resize it, predict, and upsample the result."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.geometry.camera import Camera
from theodolite.inference.runtime import Runtime
from theodolite.tasks.normals.config import RayHeadConfig
from theodolite.tasks.normals.ray_head.samples import shrunk, working_size
from theodolite.tasks.normals.ray_head.upsampling import enlarge


@dataclass(frozen=True)
class RayHeadRunner:
    """The network sees every photo at about the same size, which the setting `tokens` gives."""

    runtime: Runtime
    config: RayHeadConfig
    has_expected_error = True

    def __call__(self, image: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """(H, W, 3) normals that point away from the camera, and the expected error in degrees."""
        height, width = image.shape[:2]
        size = working_size(width / height, self.config.tokens)
        small, lens = shrunk(image, size), replace(camera, size=(height, width)).resized(size)
        [normals], [error] = self.runtime(small[None], lens.matrix[None].astype(np.float32))
        return enlarge(-normals, error, small, image, camera)
