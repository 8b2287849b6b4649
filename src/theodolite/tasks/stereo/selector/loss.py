"""The default network's loss."""

import torch
import torch.nn.functional as F
from torch import Tensor

from theodolite.tasks.stereo.selector.network import Choice

ROUND_WEIGHTS = (1.0, 0.5, 0.7, 0.7)


def selector_loss(choices: list[Choice], truth: Tensor) -> dict[str, Tensor]:
    """The default network's loss terms, for candidate choice, disparity and confidence.

    Terms are means over all pixels, and unlabelled pixels add zero. So a batch without labels has
    zero loss, and gradient accumulation gives the gradient of the whole batch.

    Args:
        choices: what `Selector` returns.
        truth: (B, 1, H, W) disparities; NaN where unknown.
    """
    *rounds, of_matcher = choices
    target = truth[..., ::8, ::8]
    terms = {"certainty": (_confidence_loss(of_matcher, target) * target.isfinite()).mean()}
    for level, (choice, weight) in enumerate(zip(rounds, ROUND_WEIGHTS, strict=True)):
        target = truth[..., :: 2**level, :: 2**level]
        known, target = target.isfinite() * weight, target.nan_to_num(0, 0, 0)
        correct = ((choice.candidates - target) / 1.5).square_().square_().add_(1).reciprocal_()
        odds = (choice.scores - choice.scores.detach().amax(1, keepdim=True)).exp()
        found = (odds * correct).sum(1, keepdim=True) / odds.sum(1, keepdim=True)
        each = F.binary_cross_entropy_with_logits(choice.scores, correct, reduction="none")
        per_pixel = {
            "choice": -torch.log((found + 0.05) / 1.05),
            "candidates": 0.3 * each.mean(1, keepdim=True),
            "disparity": 0.7 * torch.log1p((choice.disparity - target).abs()),
            "certainty": 0.3 * _confidence_loss(choice, target),
        }
        terms = {name: (v * known).mean() + terms.get(name, 0) for name, v in per_pixel.items()}
    return terms


def _confidence_loss(choice: Choice, truth: Tensor) -> Tensor:
    right = ((choice.disparity - truth).abs() < 2).float()
    return F.binary_cross_entropy_with_logits(choice.certainty, right, reduction="none")
