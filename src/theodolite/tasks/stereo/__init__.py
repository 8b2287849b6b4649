"""Depth from two cameras. `theodolite.Stereo` predicts; the parts here are for research."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports
from theodolite.tasks.stereo.config import PRESETS, CrdFusionConfig, SelectorConfig, StereoConfig

if TYPE_CHECKING:
    from theodolite.tasks.stereo.evaluation import Evaluation, evaluate
    from theodolite.tasks.stereo.metrics import disparity_errors
    from theodolite.tasks.stereo.networks.crd_fusion import CrdFusion
    from theodolite.tasks.stereo.published_recipe import CrdFusionRecipe
    from theodolite.tasks.stereo.recipe import SelectorRecipe

__all__ = [
    "PRESETS",
    "CrdFusion",
    "CrdFusionConfig",
    "CrdFusionRecipe",
    "Evaluation",
    "SelectorConfig",
    "SelectorRecipe",
    "StereoConfig",
    "disparity_errors",
    "evaluate",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".evaluation": ["Evaluation", "evaluate"],
        ".metrics": ["disparity_errors"],
        ".networks.crd_fusion": ["CrdFusion"],
        ".published_recipe": ["CrdFusionRecipe"],
        ".recipe": ["SelectorRecipe"],
    },
)
