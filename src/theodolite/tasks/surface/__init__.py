"""Surfaces: the parts for research. For a result, use `theodolite.Surface`."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports

if TYPE_CHECKING:
    from theodolite.tasks.surface.config import PRESETS, NetworkConfig, SurfaceConfig
    from theodolite.tasks.surface.datasets import find_shapes
    from theodolite.tasks.surface.evaluation import evaluate
    from theodolite.tasks.surface.losses import chamfer_loss, field_loss, normal_loss
    from theodolite.tasks.surface.metrics import surface_errors
    from theodolite.tasks.surface.networks.sap import ShapeAsPoints
    from theodolite.tasks.surface.poisson import extract_mesh, solve_poisson
    from theodolite.tasks.surface.recipe import SurfaceRecipe

__all__ = [
    "PRESETS",
    "NetworkConfig",
    "ShapeAsPoints",
    "SurfaceConfig",
    "SurfaceRecipe",
    "chamfer_loss",
    "evaluate",
    "extract_mesh",
    "field_loss",
    "find_shapes",
    "normal_loss",
    "solve_poisson",
    "surface_errors",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".config": ["PRESETS", "SurfaceConfig", "NetworkConfig"],
        ".datasets": ["find_shapes"],
        ".evaluation": ["evaluate"],
        ".losses": ["chamfer_loss", "field_loss", "normal_loss"],
        ".metrics": ["surface_errors"],
        ".networks.sap": ["ShapeAsPoints"],
        ".poisson": ["extract_mesh", "solve_poisson"],
        ".recipe": ["SurfaceRecipe"],
    },
)
