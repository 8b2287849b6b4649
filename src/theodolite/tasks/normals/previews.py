"""Pictures of a network's answers during training."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from theodolite.io.maps.normals import normal_colours
from theodolite.render.colours import colourise, contact_sheet
from theodolite.tasks.normals.metrics import angular_errors
from theodolite.tasks.normals.rays import expected_error


def preview_sheet(image: np.ndarray, labels: Tensor, predictions: Sequence[Tensor]) -> np.ndarray:
    """The photo and its labels, each prediction, the last one's error, and any expected error."""
    truth, *rounds = (to_pixels(maps[:, :3])[0] for maps in (labels, *predictions))
    errors = [np.full(truth.shape[:2], np.nan)]
    errors[0][truth.any(axis=2)] = angular_errors(rounds[-1], truth)
    if predictions[-1].shape[1] == 4:
        errors.append(torch.rad2deg(expected_error(predictions[-1][0, 3])).float().cpu().numpy())
    pictures = [
        image,
        *(normal_colours(normals) for normals in (truth, *rounds)),
        *(colourise(error, (0, 60), "hot") for error in errors),
    ]
    return contact_sheet(pictures, columns=min(len(pictures), 5))


def to_pixels(maps: Tensor) -> np.ndarray:
    """From (N, C, H, W) to an (N, H, W, C) array."""
    return maps.permute(0, 2, 3, 1).float().cpu().numpy()
