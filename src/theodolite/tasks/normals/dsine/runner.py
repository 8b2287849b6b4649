"""Run DSINE on a photo."""

import warnings
from dataclasses import dataclass, replace
from math import sqrt

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteWarning
from theodolite.geometry.camera import Camera, describe_size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.normals.dsine.config import DsineConfig
from theodolite.tasks.normals.maps import NormalMaps


@dataclass(frozen=True)
class DsineRunner:
    """Pads a photo for DSINE, and shrinks one that has more than `max_pixels`."""

    runtime: Runtime
    config: DsineConfig
    multiple: int

    @property
    def has_expected_error(self) -> bool:
        return self.config.has_kappa

    def __call__(self, image: np.ndarray, camera: Camera) -> NormalMaps:
        height, width = image.shape[:2]
        scale = sqrt(self.config.max_pixels / (height * width))
        if scale >= 1:
            return self._run(image, camera)
        size = max(int(height * scale), 1), max(int(width * scale), 1)
        warnings.warn(
            f"DSINE used the photo reduced to {describe_size(size)}; see the setting max_pixels.",
            TheodoliteWarning,
            stacklevel=2,
        )
        normals, error, _ = self._run(
            cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA),
            replace(camera, size=(height, width)).resized(size),
        )
        normals = cv2.resize(normals, (width, height))
        lengths = np.sqrt(np.einsum("...i,...i", normals, normals)).clip(1e-12)
        np.divide(normals, lengths[..., None], out=normals)
        return NormalMaps(normals, None if error is None else cv2.resize(error, (width, height)))

    def _run(self, image: np.ndarray, camera: Camera) -> NormalMaps:
        height, width = image.shape[:2]
        rows, columns = -height % self.multiple, -width % self.multiple
        top, left = rows // 2, columns // 2
        padded = np.pad(image, ((top, rows - top), (left, columns - left), (0, 0)))
        shifted = replace(camera, cx=camera.cx + left, cy=camera.cy + top)
        outputs = self.runtime(padded[None], shifted.matrix[None].astype(np.float32))
        normals, *error = (maps[0, top : top + height, left : left + width] for maps in outputs)
        return NormalMaps(-normals, np.ascontiguousarray(error[0]) if error else None)
