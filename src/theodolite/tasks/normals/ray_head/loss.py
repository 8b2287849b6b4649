"""The loss of the default network."""

import torch
from torch import Tensor
from torch.nn import functional

from theodolite.tasks.normals.ops import angular_nll, masked_mean, unit

_COARSE = 4
"""The stride at which a sensor's labels, and kappa, are compared."""
_EDGE_WEIGHT = 2.0


def ray_head_loss(
    prediction: Tensor, labels: Tensor, measured: Tensor, sky: Tensor
) -> dict[str, Tensor]:
    """The angle, image gradients ("steps"), a likelihood that trains only kappa, and the sky.

    Args:
        prediction: (N, 4 or 5, H, W) normals, kappa and any logit of the sky.
        labels: (N, 3, H, W), with zeros where unlabelled.
        measured: (N,) whether the labels were fitted to sensor depth, which blurs sharp edges. For
            those samples the prediction is blurred before the comparison, so it can stay sharp.
        sky: (N, H, W) 1 for the sky, 0 for a surface and -1 where that is unknown.
    """
    normals, kappa, logits = prediction.split([3, 1, prediction.shape[1] - 4], dim=1)
    sampled = ..., slice(1, None, _COARSE), slice(1, None, _COARSE)
    known = (labels != 0).any(dim=1)

    pooled = functional.avg_pool2d(normals[measured], _COARSE)
    blurred = unit(functional.avg_pool2d(pooled, 3, 1, 1))
    coarse_labels = functional.avg_pool2d(labels[measured], _COARSE)
    coarse_angles = _angles(blurred - unit(coarse_labels))
    total = (coarse_angles * known[sampled][measured]).sum() * _COARSE**2

    exact, trusted = labels[~measured], known[~measured]
    errors = normals[~measured] - exact
    total = total + (_angles(errors) * trusted * (1 + _EDGE_WEIGHT * _edges(exact))).sum()
    steps = []
    for spacing in (1, 4):
        error, mask = (a[..., ::spacing, ::spacing] for a in (errors, trusted[:, None]))
        for axis in (2, 3):
            both = (mask & mask.roll(1, axis)).narrow(axis, 1, mask.shape[axis] - 1)
            steps.append((error.diff(dim=axis).abs() * both).sum() * spacing**2 / labels.numel())

    angles = _angles(normals.detach()[sampled] - labels[sampled])
    terms = {
        "angle": total / known.sum().clamp_min(1),
        "kappa": 0.05 * masked_mean(angular_nll(angles, kappa[:, 0][sampled]), known[sampled]),
        "steps": 1.5 * torch.stack(steps).sum(),
    }
    if logits.shape[1]:
        misses = functional.softplus(logits[:, 0]) - logits[:, 0] * sky
        terms["sky"] = 0.5 * masked_mean(misses, sky >= 0)
    return terms


def _angles(differences: Tensor) -> Tensor:
    """The chords between unit vectors. They are nearly their angles, and smooth at zero."""
    return ((differences * differences).sum(dim=1) + 1e-4).sqrt()


def _edges(labels: Tensor) -> Tensor:
    """(N, H, W) from 0 where the labels are flat to 1 near a crease, an outline or relief."""
    spread = 1 - functional.avg_pool2d(labels, 4).square().sum(dim=1, keepdim=True)
    spread = functional.max_pool2d((20 * spread).clamp(0, 1), 3, 1, 1)
    return functional.interpolate(spread, labels.shape[2:])[:, 0]
