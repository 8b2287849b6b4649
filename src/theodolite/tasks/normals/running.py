"""Run the default network on a photo."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.config import BackboneConfig
from theodolite.networks.dinov2 import require_known_backbone
from theodolite.tasks.normals.config import RayHeadConfig
from theodolite.tasks.normals.enlarging import enlarge
from theodolite.tasks.normals.networks.ray_head import RayNetwork
from theodolite.tasks.normals.networks.rays import expected_error
from theodolite.tasks.normals.samples import shrunk, working_size
from theodolite.training.settings import override


class DefaultRunner:
    """The network sees every photo at about one size, the setting `tokens`."""

    def __init__(
        self, part: Part, device: torch.device, settings: Mapping[str, Any], source: object
    ) -> None:
        if unknown := settings.keys() - {"tokens"}:
            raise TheodoliteError(f"this network has no setting {min(unknown)}, only tokens.")
        require_known_backbone(part.backbone)
        head = {key: value for key, value in part.architecture.items() if key != "name"}
        backbone = override(BackboneConfig(), head.pop("backbone"))
        network = RayNetwork(backbone, override(RayHeadConfig(), head, settings))
        load_exactly(network, part.weights, source)
        network.backbone.merge()
        self.network, self._device = network.to(device).eval(), device

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """(H, W, 3) normals that point away, and their expected error in radians."""
        height, width = image.shape[:2]
        size = working_size(width / height, self.network.config.tokens)
        small, lens = shrunk(image, size), replace(camera, size=(height, width)).resized(size)
        images = torch.from_numpy(small[None]).to(self._device).permute(0, 3, 1, 2) / 255
        [answer] = self.network(images, images.new_tensor(lens.matrix[None]))
        normals = answer[:3].permute(1, 2, 0).contiguous().cpu().numpy()
        error = expected_error(answer[3]).cpu().numpy()
        return enlarge(normals, error, small, image, camera)
