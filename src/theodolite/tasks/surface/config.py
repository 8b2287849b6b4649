"""What `theodolite train surface` reads. Only Shape As Points has settings: see `sap.config`."""

from typing import TYPE_CHECKING

from theodolite.tasks.surface.sap.config import PRESETS as PRESETS
from theodolite.tasks.surface.sap.config import SurfaceConfig

if TYPE_CHECKING:
    from theodolite.training.recipe import Recipe


def make_recipe(config: SurfaceConfig) -> "Recipe[SurfaceConfig]":
    """Make the recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.surface.sap.recipe import SurfaceRecipe

    return SurfaceRecipe(config)
