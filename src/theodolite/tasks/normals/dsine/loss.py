"""The five losses of DSINE, and the default network's."""

from collections.abc import Sequence
from math import pi

import torch
from torch import Tensor
from torch.nn import functional

from theodolite.tasks.normals.dsine.config import LossName
from theodolite.tasks.normals.rays import unit

_MOST_COSINE = 1 - 1e-7
"""From here on the gradient of the arc cosine is too steep to use."""


def normal_loss(prediction: Tensor, labels: Tensor, name: LossName = "AL") -> Tensor:
    """A loss averaged over the labelled pixels of the whole batch; zero if there are none.

    Args:
        prediction: (N, 3, ...) unit normals. The two `NLL` losses need kappa as a fourth channel.
        labels: (N, 3, ...) unit normals, and zeros where unlabelled.
        name: `L1` and `L2` of the difference, `AL` for the angle in radians, or the negative log
            likelihood under the von Mises-Fisher distribution or its angular form.
    """
    prediction = prediction.to(labels.dtype)
    normals, used = prediction[:, :3], (labels != 0).any(dim=1)
    if name in ("L1", "L2"):
        losses = (normals - labels).abs().pow(1 if name == "L1" else 2).sum(1)
    else:
        cosine = (unit(normals) * unit(labels)).sum(1)
        used = used & (cosine.abs() < _MOST_COSINE)
        cosine = cosine * used
        losses = cosine.acos() if name == "AL" else _likelihood_loss(cosine, prediction[:, 3], name)
    return (losses * used).sum() / used.sum().clamp_min(1)


def sequence_loss(
    predictions: Sequence[Tensor], labels: Tensor, name: LossName = "AL", *, gamma: float = 0.8
) -> Tensor:
    """The sum of `normal_loss` over predictions, each weighing `gamma` of the one after it."""
    terms = [
        gamma**age * normal_loss(prediction, labels, name)
        for age, prediction in enumerate(reversed(predictions))
    ]
    return torch.stack(terms).sum()


def ray_head_loss(prediction: Tensor, labels: Tensor, measured: Tensor) -> dict[str, Tensor]:
    """The angle, the likelihood that trains kappa alone, and the steps between pixels.

    Args:
        prediction: (N, 4, H, W).
        labels: (N, 3, H, W), and zeros where unlabelled.
        measured: (N,) whether the labels were fitted to a sensor's depth. That rounds every crease,
            so the prediction is rounded alike before the two are compared, and stays sharp itself.
    """
    normals, exact = prediction[:, :3], ~measured[:, None, None, None]
    coarse = functional.avg_pool2d(normals, 4)
    rounded = functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)
    rounded = functional.interpolate(rounded, normals.shape[2:], mode="bilinear")
    compared = torch.where(exact, normals, rounded)
    trusted = (labels != 0).any(dim=1, keepdim=True) & exact
    steps = []
    for spacing in (1, 4):
        error, known = ((a[..., ::spacing, ::spacing]) for a in (normals - labels, trusted))
        for axis in (2, 3):
            both = known & known.roll(1, axis)
            steps.append(
                (error.diff(dim=axis).abs() * both.narrow(axis, 1, both.shape[axis] - 1)).mean()
            )
    settled = torch.cat([compared.detach(), prediction[:, 3:]], dim=1)
    return {
        "angle": normal_loss(compared, labels),
        "kappa": 0.05 * normal_loss(settled, labels, "NLL_angmf"),
        "steps": torch.stack(steps).sum(),
    }


def _likelihood_loss(cosine: Tensor, kappa: Tensor, name: LossName) -> Tensor:
    if name == "NLL_angmf":
        return kappa * cosine.acos() - torch.log1p(kappa * kappa) + functional.softplus(-pi * kappa)
    kappa = kappa.clamp_min(1e-8)  # ELU + 1 rounds to zero.
    return kappa * (1 - cosine) + torch.log(-torch.expm1(-2 * kappa) / kappa)
