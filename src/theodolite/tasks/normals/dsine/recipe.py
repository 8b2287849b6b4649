"""How DSINE is trained."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from torch import Tensor, nn
from torch.utils.data import default_collate

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import Part
from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.data.datasets import training_frames
from theodolite.tasks.normals.data.frame import Frame
from theodolite.tasks.normals.data.view import View
from theodolite.tasks.normals.dsine.augment import augment
from theodolite.tasks.normals.dsine.loss import sequence_loss
from theodolite.tasks.normals.dsine.network import STRIDE, Dsine
from theodolite.tasks.normals.loading import WEIGHTS
from theodolite.tasks.normals.metrics import angular_errors, summed_errors, with_rmse
from theodolite.tasks.normals.previews import preview_sheet, to_pixels
from theodolite.training.network_recipe import NetworkRecipe
from theodolite.training.recipe import Draw, Progress

logger = logging.getLogger(__name__)

Batch = dict[str, Tensor]

_LEAST_LABELLED = 0.01
_MOST_DRAWS = 100


class DsineRecipe(NetworkRecipe[NormalsConfig]):
    """The published recipe. Its parameter groups are `encoder` and `decoder`."""

    task, weights_reader = "normals", WEIGHTS

    def __init__(self, config: NormalsConfig) -> None:
        super().__init__(config)
        self.training, self.validation = training_frames(config.data)

    def build_model(self) -> nn.Module:
        if self.config.init is None:
            logger.warning("the encoder starts at random; give its ImageNet weights with --init")
        return Dsine(self.config.dsine)

    def transform(self, item: Frame, draw: Draw | None) -> View:
        """In training, a sample with hardly any labels gives way to one of a random frame."""
        for _ in range(_MOST_DRAWS):
            view = augment(item.load(), self.config.augment, draw)
            if draw is None or view.normals.any(axis=2).mean() >= _LEAST_LABELLED:
                return view.padded(STRIDE)
            item = self.training[int(draw.rng.integers(len(self.training)))]
            draw = replace(draw, sample=(*draw.sample, "again"))
        raise TheodoliteError(
            f"under {_LEAST_LABELLED:.0%} of the pixels have a label in frame after frame, such as "
            f"{item.labels}."
        )

    def collate(self, samples: list[View]) -> Batch:
        """Samples of several sizes are padded to the largest."""
        height, width = np.max([view.size for view in samples], axis=0).tolist()
        views = [view.cropped(0, 0, (height, width)) for view in samples]
        return default_collate(
            [
                {
                    "image": view.image.transpose(2, 0, 1),
                    "normals": view.normals.transpose(2, 0, 1),
                    "intrinsics": view.camera.matrix.astype(np.float32),
                }
                for view in views
            ]
        )

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        predictions, loss = model(batch["image"], batch["intrinsics"]), self.config.loss
        return {
            loss.name: sequence_loss(predictions, batch["normals"], loss.name, gamma=loss.gamma)
        }

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        [answer] = model(batch["image"], batch["intrinsics"], every=False)
        return summed_errors(angular_errors(to_pixels(answer[:, :3]), to_pixels(batch["normals"])))

    def summarise(self, means: dict[str, float], memory: dict[str, Any]) -> dict[str, float]:
        return with_rmse(means)

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        predictions = model(batch["image"], batch["intrinsics"])
        image = (255 * to_pixels(batch["image"])[0]).astype(np.uint8)
        return {"normals": preview_sheet(image, batch["normals"], predictions)}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        groups: dict[str, list[nn.Parameter]] = {"encoder": [], "decoder": []}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                groups["encoder" if name.startswith("encoder.") else "decoder"].append(parameter)
        return groups

    def describe(self, model: nn.Module) -> Part:
        architecture = {"name": "dsine", **asdict(self.config.dsine)}
        return Part(weights=model.state_dict(), architecture=architecture)
