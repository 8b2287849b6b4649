"""Which recipe a surface config asks for."""

from theodolite.tasks.surface.config import SurfaceConfig
from theodolite.tasks.surface.recipe import SurfaceRecipe


def make_recipe(config: SurfaceConfig) -> SurfaceRecipe:
    """There is one."""
    return SurfaceRecipe(config)
