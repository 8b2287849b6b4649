"""The interface between a task's head and its backbone.

A backbone is any `nn.Module` with an integer attribute `out_channels`, which maps (N, 3, H, W) RGB
images from 0 to 1 to (N, out_channels, h, w) features at any stride. It normalises its own input.
H and W are multiples of 14, or else of its optional attribute `size_multiple`.
"""

import warnings
from collections.abc import Sequence
from dataclasses import asdict

import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.arrays import dinov2_arrays
from theodolite.networks.config import STRIDE, BackboneConfig
from theodolite.networks.dinov2 import Dinov2, random_weights
from theodolite.networks.hub import DINOV2


def build_backbone(config: BackboneConfig, out_layers: Sequence[int]) -> Dinov2:
    """Build the default backbone. Its pretrained weights are downloaded on first use."""
    if config.random_init:
        return Dinov2(config, out_layers, random_weights(config.depth))
    weights = {name: torch.from_numpy(x) for name, x in dinov2_arrays(config.depth).items()}
    return Dinov2(config, out_layers, weights)


def out_channels(backbone: object) -> int:
    """The number of channels in a backbone's features. Raises if it is no backbone."""
    if not isinstance(backbone, nn.Module):
        raise TheodoliteError(f"a backbone is an instance of nn.Module, which {backbone} is not.")
    if not isinstance(channels := getattr(backbone, "out_channels", None), int):
        raise TheodoliteError(
            f"the backbone {type(backbone).__name__} needs an integer attribute out_channels."
        )
    return channels


def extract_features(backbone: nn.Module, images: Tensor) -> Tensor:
    """Compute (N, out_channels, H / 14, W / 14) features. Other strides are resized to that."""
    if isinstance(backbone, Dinov2):
        return backbone(images)
    size, multiple = images.shape[2:], getattr(backbone, "size_multiple", 1)
    if multiple > 1:
        rounded = [(side + multiple - 1) // multiple * multiple for side in size]
        images = functional.interpolate(images, rounded, mode="bilinear")
    features, channels = backbone(images), out_channels(backbone)
    if not isinstance(features, Tensor) or features.ndim != 4 or features.shape[1] != channels:
        found = tuple(features.shape) if isinstance(features, Tensor) else type(features).__name__
        raise TheodoliteError(
            f"the backbone {type(backbone).__name__} returned {found}; it must return one tensor "
            f"of shape (N, {channels}, h, w), as its out_channels says."
        )
    # Antialiasing lets every cell of a fine feature map contribute.
    grid = [side // STRIDE for side in size]
    return functional.interpolate(features.float(), grid, mode="bilinear", antialias=True)


def describe_backbone(backbone: nn.Module) -> dict[str, str] | None:
    """What a model file records as its `Part.backbone`."""
    if not isinstance(backbone, Dinov2):
        return {"custom": type(backbone).__name__}
    return None if backbone.config.random_init else asdict(DINOV2)


def backbone_for(
    part: Part, config: BackboneConfig, out_layers: Sequence[int], given: nn.Module | None = None
) -> nn.Module:
    """The backbone that the weights in `part` were trained with: `given`, or else the default."""
    custom = (part.backbone or {}).get("custom")
    if given is not None and custom is None:
        raise TheodoliteError(
            "these weights were trained with DINOv2; give the weights that were trained with your "
            "backbone, or leave it out."
        )
    if given is None and custom is not None:
        raise TheodoliteError(
            f"these weights were trained with a custom backbone; in Python, give "
            f"backbone={custom}(...)."
        )
    if given is None and part.backbone not in (None, asdict(DINOV2)):
        raise TheodoliteError(
            f"these weights need the backbone {part.backbone}; update Theodolite."
        )
    if given is None:
        return build_backbone(config, out_layers)
    if isinstance(given, nn.Module) and type(given).__name__ != custom:
        message = f"these weights were trained with {custom}, not with {type(given).__name__}."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return given


def load_for_inference(network: nn.Module, part: Part, source: object) -> None:
    """Load the weights of a network that has a backbone, and merge any LoRA updates."""
    load_exactly(network, part.weights, source)
    if isinstance(network.backbone, Dinov2):
        network.backbone.merge_lora()


def backbone_and_head(network: nn.Module) -> dict[str, list[nn.Parameter]]:
    """Split a network's parameters into the groups "backbone" and "head"."""
    groups: dict[str, list[nn.Parameter]] = {"backbone": [], "head": []}
    for name, parameter in network.named_parameters():
        groups["backbone" if name.startswith("backbone.") else "head"].append(parameter)
    return groups
