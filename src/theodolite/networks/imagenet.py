"""ImageNet's colour statistics, which pretrained networks expect their input to be scaled by."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)


def normalise(images: "Tensor") -> "Tensor":
    """Standardise (N, 3, H, W) RGB images whose values run from 0 to 1."""
    mean, std = (images.new_tensor(values)[:, None, None] for values in (MEAN, STD))
    return (images - mean) / std
