"""Which recipe a config for normals asks for."""

from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.published_recipe import DsineRecipe
from theodolite.tasks.normals.recipe import RayHeadRecipe
from theodolite.training.recipe import Recipe


def make_recipe(config: NormalsConfig) -> Recipe[NormalsConfig]:
    """The recipe for `config.network`."""
    return DsineRecipe(config) if config.network == "dsine" else RayHeadRecipe(config)
