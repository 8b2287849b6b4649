"""Stereo depth: the parts for research. For a result, use `theodolite.Stereo`."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports

if TYPE_CHECKING:
    from theodolite.tasks.stereo.config import PRESETS, CrdFusionConfig, StereoConfig
    from theodolite.tasks.stereo.datasets import find_frames
    from theodolite.tasks.stereo.evaluation import evaluate
    from theodolite.tasks.stereo.guides import network_inputs
    from theodolite.tasks.stereo.losses import selector_loss
    from theodolite.tasks.stereo.metrics import disparity_errors
    from theodolite.tasks.stereo.networks.crd_fusion import CrdFusion
    from theodolite.tasks.stereo.networks.selector import Selector
    from theodolite.tasks.stereo.published_losses import self_supervised_loss, supervised_loss
    from theodolite.tasks.stereo.published_recipe import CrdFusionRecipe
    from theodolite.tasks.stereo.recipe import SelectorRecipe

__all__ = [
    "PRESETS",
    "CrdFusion",
    "CrdFusionConfig",
    "CrdFusionRecipe",
    "Selector",
    "SelectorRecipe",
    "StereoConfig",
    "disparity_errors",
    "evaluate",
    "find_frames",
    "network_inputs",
    "selector_loss",
    "self_supervised_loss",
    "supervised_loss",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".config": ["PRESETS", "CrdFusionConfig", "StereoConfig"],
        ".datasets": ["find_frames"],
        ".evaluation": ["evaluate"],
        ".guides": ["network_inputs"],
        ".losses": ["selector_loss"],
        ".metrics": ["disparity_errors"],
        ".networks.crd_fusion": ["CrdFusion"],
        ".networks.selector": ["Selector"],
        ".published_losses": ["self_supervised_loss", "supervised_loss"],
        ".published_recipe": ["CrdFusionRecipe"],
        ".recipe": ["SelectorRecipe"],
    },
)
