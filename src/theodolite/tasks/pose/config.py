"""The settings of pose training, and its presets."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import Literal

from theodolite.tasks.pose.published_config import OpenPoseConfig, OpenPoseTrainingConfig
from theodolite.training.config import (
    BatchConfig,
    GroupConfig,
    OptimizerConfig,
    ScheduleConfig,
    TrainConfig,
    require_positive,
)


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """What is trained on."""

    root: str | None = None
    """A folder with COCO keypoint files, whose splits named val or test are left alone, or one
    such file."""
    validation: str | None = None
    """A folder or file to validate on: its split named val, or else all of it."""
    held_out: float = 0.1
    """Without `validation`, this share of the training pictures is kept back to validate on."""

    def __post_init__(self) -> None:
        require_positive(self, "data.", "held_out", or_zero=True)
        if self.held_out >= 1:
            raise ValueError(f"data.held_out={self.held_out} must be under 1.")


@dataclass(frozen=True, kw_only=True)
class PoseConfig(TrainConfig):
    """A pose run. `openpose` and `openpose_training` are for the published network."""

    network: Literal["joint_head", "openpose"] = "joint_head"
    data: DataConfig = field(default_factory=DataConfig)
    openpose: OpenPoseConfig = field(default_factory=OpenPoseConfig)
    openpose_training: OpenPoseTrainingConfig = field(default_factory=OpenPoseTrainingConfig)


def published(devices: int = 1) -> PoseConfig:
    """The MindSpore model zoo's recipe for COCO, which starts from the VGG file given as `init`."""
    milestones = (100_000, 200_000, 250_000) if devices == 1 else (250_000, 300_000)
    return PoseConfig(
        network="openpose",
        epochs=60,
        data=DataConfig(held_out=0),
        batch=BatchConfig(size=10 * devices),
        optimizer=OptimizerConfig(
            name="adam",
            rate=1e-4 * devices,
            groups={
                "vgg": GroupConfig(multiplier=0.25, delay=2000 // devices),
                "adapter": GroupConfig(multiplier=0.25),
            },
        ),
        schedule=ScheduleConfig(
            kind="milestones", milestones=tuple(step // devices for step in milestones)
        ),
        loss_scale=16384 if devices == 1 else 8192,
        autotune=True,
        max_non_finite=1,
        checkpoint_every=5304,
        validate_every=(5304,),
        log_every=100,
    )


def published_sgd() -> PoseConfig:
    """The zoo's later recipe for eight devices.

    Its gradients stay multiplied by the loss scale. Ours do not, so the rate and the clipping
    norm carry that factor, and the updates are the same.
    """
    return replace(
        published(8),
        epochs=80,
        optimizer=OptimizerConfig(rate=8e-4 * 8192),
        schedule=ScheduleConfig(kind="cosine", warmup="5 epochs", start=1 / 3, end=0),
        openpose_training=OpenPoseTrainingConfig(sgd_clip=10 / 8192),
    )


PRESETS = {
    "published": published,
    "published-8": partial(published, 8),
    "published-8-sgd": published_sgd,
}
