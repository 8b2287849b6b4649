"""Which recipe a stereo config asks for."""

from theodolite.tasks.stereo.config import StereoConfig
from theodolite.tasks.stereo.published_recipe import CrdFusionRecipe
from theodolite.tasks.stereo.recipe import SelectorRecipe, StereoRecipe


def make_recipe(config: StereoConfig) -> StereoRecipe:
    """The recipe for `config.network`."""
    return CrdFusionRecipe(config) if config.network == "crd_fusion" else SelectorRecipe(config)
