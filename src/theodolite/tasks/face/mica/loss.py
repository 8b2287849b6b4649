"""MICA's loss: the weighted distance between two neutral heads, without any alignment."""

import numpy as np
from torch import Tensor

from theodolite.tasks.face.head_models.linear import HeadModel


def vertex_weights(head: HeadModel) -> np.ndarray:
    """The (V,) loss weights: 150 on the face, 0.01 on eyeballs and ears outside it, else 1."""
    slight = head.eyeball_mask if head.ear_mask is None else head.eyeball_mask | head.ear_mask
    return np.select([head.face_mask, slight], [150, 0.01], 1).astype(np.float32)


def vertex_loss(predicted: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """Compute MICA's L1 loss, in millimetres, between (..., V, 3) vertices in metres.

    Each vertex's error is multiplied by its entry in the (V,) `weights`, which are not normalised.
    """
    error = 1000 * (predicted - target).abs()
    return (error if weights is None else error * weights[:, None]).mean()
