"""Surface normals: the parts for research. For a result, use `theodolite.Normals`."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports

if TYPE_CHECKING:
    from theodolite.tasks.normals.config import PRESETS, NormalsConfig
    from theodolite.tasks.normals.datasets import find_frames
    from theodolite.tasks.normals.evaluation import evaluate
    from theodolite.tasks.normals.losses import normal_loss, sequence_loss
    from theodolite.tasks.normals.metrics import angular_errors
    from theodolite.tasks.normals.networks.dsine import Dsine
    from theodolite.tasks.normals.published_config import DepthConfig, DsineConfig
    from theodolite.tasks.normals.published_recipe import DsineRecipe

__all__ = [
    "PRESETS",
    "DepthConfig",
    "Dsine",
    "DsineConfig",
    "DsineRecipe",
    "NormalsConfig",
    "angular_errors",
    "evaluate",
    "find_frames",
    "normal_loss",
    "sequence_loss",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".config": ["PRESETS", "NormalsConfig"],
        ".datasets": ["find_frames"],
        ".evaluation": ["evaluate"],
        ".losses": ["normal_loss", "sequence_loss"],
        ".metrics": ["angular_errors"],
        ".networks.dsine": ["Dsine"],
        ".published_config": ["DepthConfig", "DsineConfig"],
        ".published_recipe": ["DsineRecipe"],
    },
)
