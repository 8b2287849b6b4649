"""What the two training recipes share: metrics, previews and the weights reader."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.io.maps.normals import normal_colours
from theodolite.render.colours import colourise, contact_sheet
from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.loading import WEIGHTS
from theodolite.tasks.normals.metrics import angular_errors, summed_errors, with_rmse
from theodolite.tasks.normals.ops import expected_error
from theodolite.training.recipe import NetworkRecipe

Batch = dict[str, Tensor]
Predicted = tuple[Tensor, Tensor, list[Tensor]]


class NormalsRecipe(NetworkRecipe[NormalsConfig]):
    """The base of `RayHeadRecipe` and `DsineRecipe`."""

    task, weights_reader = "normals", WEIGHTS

    @abstractmethod
    def _predict(self, model: nn.Module, batch: Batch, *, every: bool) -> Predicted:
        """Return the images (0 to 1), the labels and the predictions, each as (N, C, H, W).

        Without `every`, a network that refines its prediction may return only the last one.
        """

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        _, labels, predictions = self._predict(model, batch, every=False)
        return summed_errors(angular_errors(_to_array(predictions[-1]), _to_array(labels)))

    def summarise(self, means: dict[str, float], memory: dict[str, Any]) -> dict[str, float]:
        return with_rmse(means)

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        """Show the photo, its labels, each prediction, the final error and any expected error."""
        images, labels, predictions = self._predict(model, batch, every=True)
        image, truth, *rounds = (_to_array(maps)[0] for maps in (images, labels, *predictions))
        errors = [np.full(truth.shape[:2], np.nan)]
        errors[0][truth.any(axis=2)] = angular_errors(rounds[-1], truth)
        if predictions[-1].shape[1] >= 4:
            kappa = predictions[-1][0, 3]
            errors.append(torch.rad2deg(expected_error(kappa)).float().cpu().numpy())
        panels = [
            np.rint(255 * image).astype(np.uint8),
            *(normal_colours(normals) for normals in (truth, *rounds)),
            *(colourise(error, (0, 60), "hot") for error in errors),
        ]
        return {"normals": contact_sheet(panels, columns=min(len(panels), 5))}


def _to_array(maps: Tensor) -> np.ndarray:
    """The first three channels of (N, C, H, W) maps, as an (N, H, W, 3) array."""
    return maps[:, :3].permute(0, 2, 3, 1).float().cpu().numpy()
