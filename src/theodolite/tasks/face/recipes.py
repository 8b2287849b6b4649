"""Which recipe a face config asks for."""

from theodolite.tasks.face.config import FaceConfig
from theodolite.tasks.face.published_recipe import MicaRecipe
from theodolite.tasks.face.recipe import HeadRecipe
from theodolite.training.recipe import Recipe


def make_recipe(config: FaceConfig) -> Recipe[FaceConfig]:
    """The recipe for `config.network`."""
    return MicaRecipe(config) if config.network == "mica" else HeadRecipe(config)
