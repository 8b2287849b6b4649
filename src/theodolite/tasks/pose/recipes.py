"""Which recipe a pose config asks for."""

from theodolite.tasks.pose.config import PoseConfig
from theodolite.tasks.pose.published_recipe import OpenPoseRecipe
from theodolite.tasks.pose.recipe import JointRecipe
from theodolite.training.recipe import Recipe


def make_recipe(config: PoseConfig) -> Recipe[PoseConfig]:
    """The recipe for `config.network`."""
    return OpenPoseRecipe(config) if config.network == "openpose" else JointRecipe(config)
