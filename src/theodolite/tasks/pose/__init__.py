"""Multi-person pose: the parts for research. For a result, use `theodolite.Pose`."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports

if TYPE_CHECKING:
    from theodolite.tasks.pose.config import PRESETS, PoseConfig
    from theodolite.tasks.pose.datasets import find_pictures
    from theodolite.tasks.pose.evaluation import evaluate
    from theodolite.tasks.pose.grouping import decode
    from theodolite.tasks.pose.networks.joint_network import JointNetwork
    from theodolite.tasks.pose.networks.openpose import OpenPose
    from theodolite.tasks.pose.published_config import OpenPoseConfig
    from theodolite.tasks.pose.published_recipe import OpenPoseRecipe
    from theodolite.tasks.pose.recipe import JointRecipe
    from theodolite.tasks.pose.skeleton import JOINTS

__all__ = [
    "JOINTS",
    "PRESETS",
    "JointNetwork",
    "JointRecipe",
    "OpenPose",
    "OpenPoseConfig",
    "OpenPoseRecipe",
    "PoseConfig",
    "decode",
    "evaluate",
    "find_pictures",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".config": ["PRESETS", "PoseConfig"],
        ".datasets": ["find_pictures"],
        ".evaluation": ["evaluate"],
        ".grouping": ["decode"],
        ".networks.joint_network": ["JointNetwork"],
        ".networks.openpose": ["OpenPose"],
        ".published_config": ["OpenPoseConfig"],
        ".published_recipe": ["OpenPoseRecipe"],
        ".recipe": ["JointRecipe"],
        ".skeleton": ["JOINTS"],
    },
)
