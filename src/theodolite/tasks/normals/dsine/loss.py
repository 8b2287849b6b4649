"""The five losses of DSINE."""

from collections.abc import Sequence

import torch
from torch import Tensor

from theodolite.tasks.normals.dsine.config import LossName
from theodolite.tasks.normals.ops import angular_nll, masked_cosines, masked_mean


def normal_loss(prediction: Tensor, labels: Tensor, name: LossName = "AL") -> Tensor:
    """Compute a loss, averaged over the batch's labelled pixels. It is zero if there are none.

    Args:
        prediction: (N, 3, ...) unit normals. The two `NLL` losses need kappa as a fourth channel.
        labels: (N, 3, ...) unit normals, with zeros where unlabelled.
        name: `L1` or `L2` of the difference, `AL` for the angle in radians, or the negative log
            likelihood under the von Mises-Fisher distribution (`NLL_vonmf`) or its angular form.
    """
    prediction = prediction.to(labels.dtype)
    if name in ("L1", "L2"):
        losses = (prediction[:, :3] - labels).abs().pow(1 if name == "L1" else 2).sum(1)
        return masked_mean(losses, (labels != 0).any(dim=1))
    cosines, mask = masked_cosines(prediction[:, :3], labels)
    if name == "AL":
        losses = cosines.acos()
    elif name == "NLL_angmf":
        losses = angular_nll(cosines.acos(), prediction[:, 3])
    else:
        kappa = prediction[:, 3].clamp_min(1e-8)  # ELU + 1 can round to zero.
        losses = kappa * (1 - cosines) + torch.log(-torch.expm1(-2 * kappa) / kappa)
    return masked_mean(losses, mask)


def sequence_loss(
    predictions: Sequence[Tensor], labels: Tensor, name: LossName = "AL", *, gamma: float = 0.8
) -> Tensor:
    """Sum `normal_loss` over predictions. Each has `gamma` times the weight of the next one."""
    terms = [
        gamma**age * normal_loss(prediction, labels, name)
        for age, prediction in enumerate(reversed(predictions))
    ]
    return torch.stack(terms).sum()
