"""Run DSINE on a photo."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from math import sqrt
from typing import Any

import cv2
import numpy as np
import torch

from theodolite.core.errors import TheodoliteWarning
from theodolite.geometry.camera import Camera, describe_size
from theodolite.io.model_file import Part, load_exactly
from theodolite.tasks.normals.networks.dsine import STRIDE, Dsine
from theodolite.tasks.normals.networks.rays import expected_error
from theodolite.tasks.normals.published_config import DsineConfig
from theodolite.training.settings import override


class DsineRunner:
    """The network that `part` describes, less what `settings` change, folded for speed."""

    def __init__(
        self, part: Part, device: torch.device, settings: Mapping[str, Any], source: object
    ) -> None:
        architecture = {key: value for key, value in part.architecture.items() if key != "name"}
        with torch.device("meta"):
            network = Dsine(override(DsineConfig(), architecture, settings))
        load_exactly(network.to_empty(device="cpu"), part.weights, source)
        self.network, self._device = network.fold().to(device), device

    def __call__(self, image: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray | None]:
        """(H, W, 3) normals that point away and, given a kappa, their expected error in radians."""
        height, width = image.shape[:2]
        scale = sqrt(self.network.config.max_pixels / (height * width))
        if scale >= 1:
            return self._run(image, camera)
        size = max(int(height * scale), 1), max(int(width * scale), 1)
        warnings.warn(
            f"DSINE saw the photo at {describe_size(size)}; the setting max_pixels allows more.",
            TheodoliteWarning,
            stacklevel=2,
        )
        normals, error = self._run(
            cv2.resize(image, size[::-1], interpolation=cv2.INTER_AREA),
            replace(camera, size=(height, width)).resized(size),
        )
        normals = cv2.resize(normals, (width, height))
        lengths = np.sqrt(np.einsum("...i,...i", normals, normals)).clip(1e-12)
        np.divide(normals, lengths[..., None], out=normals)
        return normals, None if error is None else cv2.resize(error, (width, height))

    @torch.inference_mode()
    def _run(self, image: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray | None]:
        height, width = image.shape[:2]
        rows, columns = -height % STRIDE, -width % STRIDE
        top, left = rows // 2, columns // 2
        padded = np.pad(image, ((top, rows - top), (left, columns - left), (0, 0)))
        images = torch.from_numpy(padded)[None].to(self._device).permute(0, 3, 1, 2) / 255
        shifted = replace(camera, cx=camera.cx + left, cy=camera.cy + top)
        [answer] = self.network(images, images.new_tensor(shifted.matrix[None]), every=False)
        answer = answer[0, :, top : top + height, left : left + width]
        normals = answer[:3].permute(1, 2, 0).contiguous().cpu().numpy()
        return normals, expected_error(answer[3]).cpu().numpy() if len(answer) == 4 else None
