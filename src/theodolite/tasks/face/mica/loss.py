"""MICA's loss: the weighted distance between two neutral heads, without any alignment."""

import numpy as np
from torch import Tensor

from theodolite.tasks.face.head_models.linear import HeadModel


def vertex_weights(head: HeadModel) -> np.ndarray:
    """(V,): 150 on the face, 0.01 on eyeballs and ears outside it, and 1 elsewhere."""
    slight = head.eyeball_mask if head.ear_mask is None else head.eyeball_mask | head.ear_mask
    return np.select([head.face_mask, slight], [150, 0.01], 1).astype(np.float32)


def vertex_loss(predicted: Tensor, target: Tensor, weights: Tensor | None = None) -> Tensor:
    """The mean absolute error of (..., V, 3) metres, in mm, each vertex times its weight.

    The weights are not normalised.
    """
    error = 1000 * (predicted - target).abs()
    return (error if weights is None else error * weights[:, None]).mean()
