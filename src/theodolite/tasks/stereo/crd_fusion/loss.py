"""CRD-Fusion's losses. Every level is upsampled to full size first.

Terms are means over all pixels and levels, labelled or not. So a batch without labels has zero
supervised loss, and gradient accumulation gives the whole batch's gradient, apart from batch norm.
"""

from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor

from theodolite.tasks.stereo.crd_fusion.config import LossConfig
from theodolite.tasks.stereo.crd_fusion.filters import box, enlarge, published_warp, sobel
from theodolite.tasks.stereo.crd_fusion.network import Pyramid


def self_supervised_loss(
    pyramid: Pyramid,
    inputs: Mapping[str, Tensor],
    config: LossConfig,
    *,
    disparities: int,
    late: bool = False,
) -> dict[str, Tensor]:
    """CRD-Fusion's self-supervised loss, as four weighted terms: `raw`, `photo`, `smooth`, `occ`.

    Args:
        pyramid: the network's output.
        inputs: the network's four inputs, by the names of its arguments.
        config: the terms' weights and switches.
        disparities: the disparity range, by which `inputs["raw"]` was divided.
        late: whether the epoch `config.occ_epoch` has been reached.
    """
    left, raw, confidence = inputs["left"], inputs["raw"], inputs["confidence"]
    trusted = confidence if config.loss_conf else (raw > 0).float()
    doubted = 1 - confidence if config.loss_conf else 1
    flat_x, flat_y = (torch.exp(-edges.abs().sum(dim=1, keepdim=True)) for edges in sobel(left))

    terms: dict[str, Tensor] = {}
    for level, coarse in pyramid.disparity.items():
        disparity = 2**level * enlarge(coarse, 2**level)
        visible = torch.ones_like(disparity)
        if config.occ_detection:
            visible = enlarge(pyramid.visibility[level], 2**level)
        slope_x, slope_y = sobel(disparity)
        maps = {
            "raw": trusted * F.smooth_l1_loss(disparity, disparities * raw, reduction="none"),
            "photo": doubted
            * visible
            * photometric_error(left, published_warp(inputs["right"], disparity)),
            "smooth": slope_x.abs() * flat_x + slope_y.abs() * flat_y,
            # The floor caps the term at 100; applying it first keeps the gradient finite at 0.
            "occ": torch.where(visible > 1e-38, -visible.clamp(min=1e-38).log(), 100),
        }
        if late and config.occ_detection:
            maps["raw"], maps["smooth"] = maps["raw"] * visible, maps["smooth"] * (1 - visible)
        for name, values in maps.items():
            weight = getattr(config, name) / 2**level / len(pyramid.disparity)
            terms[name] = weight * values.mean() + terms.get(name, 0)
    return terms


def supervised_loss(pyramid: Pyramid, truth: Tensor) -> Tensor:
    """CRD-Fusion's supervised loss: smooth L1 to (B, 1, H, W) truth, NaN or 0 where unknown."""
    known, truth = truth > 0, truth.nan_to_num(0)
    errors = [
        F.smooth_l1_loss(2**level * enlarge(coarse, 2**level), truth, reduction="none") * known
        for level, coarse in pyramid.disparity.items()
    ]
    return torch.stack([error.mean() for error in errors]).mean()


def photometric_error(first: Tensor, second: Tensor) -> Tensor:
    """0.85 times the SSIM dissimilarity plus 0.15 times the L1 error, summed over channels."""
    mean_a, mean_b = box(first, 3), box(second, 3)
    variances = box(first**2, 3) - mean_a**2 + box(second**2, 3) - mean_b**2
    covariance = box(first * second, 3) - mean_a * mean_b
    similarity = (2 * mean_a * mean_b + 0.01**2) * (2 * covariance + 0.03**2)
    similarity = similarity / ((mean_a**2 + mean_b**2 + 0.01**2) * (variances + 0.03**2))
    error = 0.85 * (1 - similarity.clamp(0, 1)) / 2 + 0.15 * (first - second).abs()
    return error.sum(dim=1, keepdim=True)
