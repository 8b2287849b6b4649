"""The settings of pose training, and its presets."""

from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Literal

from theodolite.core.config import BaseConfig, NonNegative, Positive, PositiveShare, Share
from theodolite.core.settings import override
from theodolite.networks.config import STRIDE, BackboneConfig
from theodolite.tasks.pose.openpose.config import OpenPoseConfig, OpenPoseTrainingConfig
from theodolite.tasks.pose.skeleton import WITH_FEET, stored_skeleton
from theodolite.tasks.pose.third_party.vitpose.config import VitPoseConfig
from theodolite.training.config import (
    BatchConfig,
    GroupConfig,
    OptimizerConfig,
    ScheduleConfig,
    TrainConfig,
)

if TYPE_CHECKING:
    from theodolite.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class JointHeadConfig(BaseConfig):
    """The settings of the default joint network, apart from its backbone."""

    crop: Positive[tuple[int, int]] = (252, 196)
    """(height, width) of each person's crop, in multiples of 14 pixels."""
    small_scale: PositiveShare[float | None] = None
    """The relative size of a cheaper crop, for small people. Every second step trains on it."""
    out_layers: Positive[tuple[int, ...]] = (8, 12)
    """The backbone's blocks whose tokens the head reads, counted from 1."""
    widths: Positive[tuple[int, int]] = (192, 96)
    """The head's channels at strides 14 and 7."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(side % STRIDE for side in self.crop):
            raise ValueError(f"joint_head.crop={list(self.crop)} must be multiples of 14.")

    @property
    def small_crop(self) -> tuple[int, int] | None:
        """(height, width) of the cheaper crop, if the network is trained on one."""
        if (scale := self.small_scale) is None:
            return None
        height, width = (STRIDE * max(1, round(scale * side / STRIDE)) for side in self.crop)
        return height, width


@dataclass(frozen=True, kw_only=True)
class PoseDataConfig(BaseConfig):
    """The training and validation data."""

    root: str | None = None
    """A COCO keypoint file, or a folder of them. A folder's val and test splits are not used."""
    validation: str | None = None
    """A folder or file to validate on: its val split, or all of it if it has none."""
    held_out: Share[float] = 0.1
    """Without `validation`, this fraction of the training pictures is held out to validate on."""
    max_validation: Positive[int | None] = None
    """The default network validates on at most this many people."""
    generated: NonNegative[int] = 0
    """How many synthetic people to render for the default network. 0 uses only real ones."""
    figures: Literal["bodies", "sticks"] = "bodies"
    """The kind of synthetic people. Bodies need the `face` extra; stick figures are for tests."""
    feet: bool = False
    """Whether to add toes and heels to COCO's joints. Renders and `foot_kpts` label them."""
    real_share: PositiveShare[float] = 0.55
    """Real people are repeated until they are this fraction of an epoch."""
    augment_strength: NonNegative[float] = 1.0
    """Scales the probability of occlusion, bystanders and blur. Use less for short runs."""


@dataclass(frozen=True, kw_only=True)
class PoseConfig(TrainConfig):
    """The settings of a pose training run."""

    network: Literal["joint_head", "openpose", "vitpose"] = "joint_head"
    """Which network to train: the default joint network, OpenPose or ViTPose."""
    data: PoseDataConfig = field(default_factory=PoseDataConfig)
    """The training and validation data."""
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    """The default network's backbone."""
    joint_head: JointHeadConfig = JointHeadConfig()
    """The default network's head."""
    openpose: OpenPoseConfig = field(default_factory=OpenPoseConfig)
    """OpenPose's architecture and decoder."""
    openpose_training: OpenPoseTrainingConfig = field(default_factory=OpenPoseTrainingConfig)
    """OpenPose's samples, initialisation and optimiser."""
    vitpose: VitPoseConfig = field(default_factory=VitPoseConfig)
    """ViTPose's architecture."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.backbone.check_out_layers(self.joint_head.out_layers, "joint_head.out_layers")


def tiny() -> PoseConfig:
    """A few seconds of training on stick figures, to check that training works."""
    return PoseConfig(
        steps=60,
        data=PoseDataConfig(generated=24, figures="sticks"),
        backbone=BackboneConfig(depth=1, lora_rank=4, random_init=True),
        joint_head=JointHeadConfig(crop=(84, 56), out_layers=(1,), widths=(32, 16)),
        batch=BatchConfig(size=4, validation=8),
        optimizer=OptimizerConfig(lr=3e-3, clip=1.0),
        best=("highest oks",),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> PoseConfig:
    """The recipe of the shipped weights. Give the model card's pictures as `data.root`."""
    return PoseConfig(
        steps=3300,
        data=PoseDataConfig(generated=4000, feet=True, real_share=0.68, augment_strength=0.6),
        backbone=BackboneConfig(depth=10, lora_rank=96, frozen_blocks=5),
        joint_head=JointHeadConfig(
            crop=(224, 168), small_scale=0.75, out_layers=(8, 10), widths=(160, 64)
        ),
        batch=BatchConfig(size=16, validation=16),
        optimizer=OptimizerConfig(
            name="muon",
            lr=1.2e-3,
            betas=(0.9, 0.98),
            weight_decay=0.02,
            clip=1.0,
            groups={"backbone": GroupConfig(multiplier=0.4, delay=30)},
        ),
        schedule=ScheduleConfig(kind="cosine", warmup=50),
        best=("highest oks",),
        validate_every=(1100,),
        checkpoint_every=100,
        log_every=50,
    )


def adapt() -> PoseConfig:
    """Fine-tune the shipped weights on the pictures in `data.root`, briefly and gently."""
    return replace(
        default(),
        steps=400,
        init="default",
        data=PoseDataConfig(max_validation=200, feet=True, augment_strength=0.4),
        batch=BatchConfig(size=8, validation=16),
        optimizer=replace(default().optimizer, lr=4e-4, weight_decay=0.0),
        schedule=ScheduleConfig(kind="cosine", warmup=20),
        validate_every=(100,),
        validate_first=True,
        log_every=20,
        early_log_every=1,
        early_steps=5,
    )


def large() -> PoseConfig:
    """A recipe for a GPU: larger crops, stronger augmentation, and LoRA in every block."""
    return PoseConfig(
        steps=7000,
        data=PoseDataConfig(generated=14000, feet=True),
        backbone=BackboneConfig(lora_rank=64, drop_path=0.15),
        batch=BatchConfig(size=96, validation=64),
        optimizer=OptimizerConfig(
            lr=1e-3,
            betas=(0.9, 0.98),
            weight_decay=0.05,
            clip=1.0,
            groups={"backbone": GroupConfig(multiplier=0.5)},
        ),
        schedule=ScheduleConfig(kind="cosine", warmup=200),
        best=("highest oks",),
        checkpoint_every=1000,
        validate_every=(1000,),
        log_every=100,
    )


def published(devices: int = 1) -> PoseConfig:
    """The MindSpore model zoo's recipe for COCO, which starts from the VGG file given as `init`."""
    milestones = (100_000, 200_000, 250_000) if devices == 1 else (250_000, 300_000)
    return PoseConfig(
        network="openpose",
        epochs=60,
        data=PoseDataConfig(held_out=0),
        batch=BatchConfig(size=10 * devices),
        optimizer=OptimizerConfig(
            name="adam",
            lr=1e-4 * devices,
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
    """The MindSpore model zoo's later recipe, with SGD on eight devices.

    The original leaves its gradients multiplied by the loss scale, and we do not. To give the same
    updates, the learning rate and the clipping norm here include that factor.
    """
    return replace(
        published(8),
        epochs=80,
        optimizer=OptimizerConfig(lr=8e-4 * 8192),
        schedule=ScheduleConfig(kind="cosine", warmup="5 epochs", start=1 / 3, end=0),
        openpose_training=OpenPoseTrainingConfig(sgd_clip=10 / 8192),
    )


PRESETS = {
    "tiny": tiny,
    "default": default,
    "adapt": adapt,
    "large": large,
    "published": published,
    "published-8": partial(published, 8),
    "published-8-sgd": published_sgd,
}


def with_architecture_of(config: PoseConfig, weights: str) -> PoseConfig:
    """Change a config's network to the one in `weights`, so that all of them can be loaded."""
    from theodolite.tasks.pose.loading import WEIGHTS

    part = WEIGHTS.network(weights)
    stored = part.settings
    if part.name == "openpose":
        return override(config, {"network": "openpose", "openpose": stored, "best": []})
    feet = stored_skeleton(part.settings) == WITH_FEET
    head = {name: value for name, value in stored.items() if name not in ("backbone", "skeleton")}
    if part.name == "vitpose":
        # All of its weights are trained, so the steps are smaller than for our LoRA updates.
        groups = {"backbone": GroupConfig(multiplier=0.1)}
        return replace(
            config,
            network="vitpose",
            data=replace(config.data, feet=feet),
            vitpose=override(VitPoseConfig(), head),
            optimizer=OptimizerConfig(lr=2e-4, clip=1.0, groups=groups),
        )
    return replace(
        config,
        data=replace(config.data, feet=feet),
        backbone=override(BackboneConfig(), stored.get("backbone", {})),
        joint_head=override(JointHeadConfig(), head),
    )


def make_recipe(config: PoseConfig) -> "Recipe[PoseConfig]":
    """The recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.pose.openpose.recipe import OpenPoseRecipe
    from theodolite.tasks.pose.third_party.vitpose.recipe import VitPoseRecipe
    from theodolite.tasks.pose.top_down.recipe import JointRecipe

    if config.network == "vitpose":
        return VitPoseRecipe(config)
    return OpenPoseRecipe(config) if config.network == "openpose" else JointRecipe(config)
