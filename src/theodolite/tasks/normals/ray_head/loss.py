"""The loss of the default network."""

import torch
from torch import Tensor
from torch.nn import functional

from theodolite.tasks.normals.ops import angular_nll, masked_cosines, masked_mean


def ray_head_loss(prediction: Tensor, labels: Tensor, measured: Tensor) -> dict[str, Tensor]:
    """Three terms: the angle, a likelihood that trains only kappa, and image gradients ("steps").

    Args:
        prediction: (N, 4, H, W) normals and kappa.
        labels: (N, 3, H, W), with zeros where unlabelled.
        measured: (N,) whether the labels were fitted to sensor depth, which blurs sharp edges. For
            those samples the prediction is blurred before the comparison, so it can stay sharp.
    """
    normals, exact = prediction[:, :3], ~measured[:, None, None, None]
    coarse = functional.avg_pool2d(normals, 4)
    blurred = functional.avg_pool2d(coarse, 3, 1, 1, count_include_pad=False)
    blurred = functional.interpolate(blurred, normals.shape[2:], mode="bilinear")
    cosines, mask = masked_cosines(torch.where(exact, normals, blurred), labels)
    angles = cosines.acos()

    trusted = (labels != 0).any(dim=1, keepdim=True) & exact
    steps = []
    for spacing in (1, 4):
        error, known = (a[..., ::spacing, ::spacing] for a in (normals - labels, trusted))
        for axis in (2, 3):
            both_known = (known & known.roll(1, axis)).narrow(axis, 1, known.shape[axis] - 1)
            steps.append((error.diff(dim=axis).abs() * both_known).mean())
    return {
        "angle": masked_mean(angles, mask),
        "kappa": 0.05 * masked_mean(angular_nll(angles.detach(), prediction[:, 3]), mask),
        "steps": torch.stack(steps).sum(),
    }
