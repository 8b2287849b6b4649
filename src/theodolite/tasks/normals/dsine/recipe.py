"""The training recipe of DSINE."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace

import numpy as np
from torch import Tensor, nn
from torch.utils.data import default_collate

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import Part
from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.data.datasets import training_frames
from theodolite.tasks.normals.data.frame import NormalsFrame
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.dsine.augment import augment
from theodolite.tasks.normals.dsine.loss import sequence_loss
from theodolite.tasks.normals.dsine.network import STRIDE, Dsine
from theodolite.tasks.normals.recipe import Batch, NormalsRecipe, Predicted
from theodolite.training.recipe import Draw, Progress

logger = logging.getLogger(__name__)

_MIN_LABELLED = 0.01
_MAX_DRAWS = 100


class DsineRecipe(NormalsRecipe):
    """The published recipe. Its parameter groups are `encoder` and `decoder`."""

    def __init__(self, config: NormalsConfig) -> None:
        super().__init__(config)
        self.training, self.validation = training_frames(config.data)

    def build_model(self) -> nn.Module:
        if self.config.init is None:
            logger.warning("the encoder has random weights; give its ImageNet weights with --init")
        return Dsine(self.config.dsine)

    def transform(self, item: NormalsFrame, draw: Draw | None) -> NormalsSample:
        """Load and augment a frame. In training, another replaces it if it has few labels."""
        for _ in range(_MAX_DRAWS):
            sample = augment(item.load(), self.config.augment, draw)
            if draw is None or sample.normals.any(axis=2).mean() >= _MIN_LABELLED:
                return sample.padded(STRIDE)
            item = self.training[int(draw.rng.integers(len(self.training)))]
            draw = replace(draw, sample=(*draw.sample, "again"))
        raise TheodoliteError(
            f"under {_MIN_LABELLED:.0%} of pixels are labelled in {_MAX_DRAWS} frames in a row, "
            f"such as {item.labels}."
        )

    def collate(self, samples: list[NormalsSample]) -> Batch:
        """Stack the samples into a batch, padding each to the largest size."""
        height, width = np.max([sample.size for sample in samples], axis=0).tolist()
        padded = [sample.cropped(0, 0, (height, width)) for sample in samples]
        return default_collate(
            [
                {
                    "image": sample.image.transpose(2, 0, 1),
                    "normals": sample.normals.transpose(2, 0, 1),
                    "intrinsics": sample.camera.matrix.astype(np.float32),
                }
                for sample in padded
            ]
        )

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        predictions, loss = model(batch["image"], batch["intrinsics"]), self.config.loss
        total = sequence_loss(predictions, batch["normals"], loss.name, gamma=loss.gamma)
        return {loss.name: total}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        groups: dict[str, list[nn.Parameter]] = {"encoder": [], "decoder": []}
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                groups["encoder" if name.startswith("encoder.") else "decoder"].append(parameter)
        return groups

    def describe(self, model: nn.Module) -> Part:
        architecture = {"name": "dsine", **asdict(self.config.dsine)}
        return Part(weights=model.state_dict(), architecture=architecture)

    def _predict(self, model: nn.Module, batch: Batch, *, every: bool) -> Predicted:
        predictions = model(batch["image"], batch["intrinsics"], every=every)
        return batch["image"], batch["normals"], predictions
