"""The settings of stereo training, and its presets."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from theodolite.core.config import BaseConfig, NonNegative, Positive, PositiveShare
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig, LossConfig
from theodolite.training.config import BatchConfig, OptimizerConfig, ScheduleConfig, TrainConfig

if TYPE_CHECKING:
    from theodolite.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class SelectorConfig(BaseConfig):
    """The size of the default network, and how it predicts."""

    widths: Positive[tuple[int, int, int, int, int, int]] = (16, 32, 48, 64, 64, 64)
    """Channels at strides 1, 2, 4, 8, 16 and 32."""
    blocks: NonNegative[tuple[int, int, int, int]] = (0, 1, 2, 3)
    """Residual blocks in the rounds at strides 1, 2, 4 and 8. With 0, a round has one layer."""
    edges_only: bool = False
    """Predict at strides 2 and 1 only near depth edges. Training and consensus ignore this."""


@dataclass(frozen=True, kw_only=True)
class StereoDataConfig(BaseConfig):
    """The training and validation data of a stereo run."""

    root: str | None = None
    """A folder of real pairs, in any supported layout."""
    validation: str | None = None
    """A folder to validate on. Unset: `root`'s own split, or else generated scenes."""
    calibration: tuple[str, ...] = ()
    """The one or two calibration files of `root`'s cameras. Its frames are then rectified."""
    raw_depth: str | None = None
    """A folder with a depth camera's map for each frame of `root`, in place of the matcher's."""
    depth_scale: Positive[float | None] = None
    """Those maps' value for one metre. Unset: 1000 for integers, and 1 for floats."""
    max_unlabelled: Positive[int] = 100
    """The most frames without ground truth that the default network uses, evenly spaced."""
    full: bool = False
    """Also train on KITTI's validation frames, which are then not used for validation."""
    generated: NonNegative[int] = 0
    """How many scenes to render."""
    scene_size: Positive[tuple[int, int]] = (288, 512)
    """(height, width) of a generated scene."""
    real_share: PositiveShare[float] = 0.3
    """Real pairs are repeated until they are this share of an epoch, beside generated scenes."""
    crop: Positive[tuple[int, int]] = (256, 512)
    """(height, width) of a training sample."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.raw_depth is not None and not self.calibration:
            raise ValueError("data.raw_depth needs data.calibration, to become disparity.")
        if self.depth_scale is not None and self.raw_depth is None:
            raise ValueError("data.depth_scale is the unit of data.raw_depth, which is not set.")


@dataclass(frozen=True, kw_only=True)
class StereoConfig(TrainConfig):
    """The settings of a stereo training run."""

    network: Literal["selector", "crd_fusion"] = "selector"
    """Which network to train: the default, or the published CRD-Fusion."""
    data: StereoDataConfig = field(default_factory=StereoDataConfig)
    """The training and validation data."""
    selector: SelectorConfig = SelectorConfig()
    """The default network's size. CRD-Fusion ignores it."""
    crd_fusion: CrdFusionConfig = field(default_factory=CrdFusionConfig)
    """CRD-Fusion's settings. The default network ignores them."""
    loss: LossConfig = field(default_factory=LossConfig)
    """CRD-Fusion's losses. The default network ignores them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network != "crd_fusion":
            return
        if self.crd_fusion.baseline and self.loss.occ_detection:
            raise ValueError(
                "crd_fusion.baseline predicts no visibility; set loss.occ_detection=false."
            )
        stride = 1 << self.crd_fusion.feature_downscale
        if any(side % stride for side in self.data.crop):
            raise ValueError(f"data.crop={list(self.data.crop)} must be multiples of {stride}.")


def tiny() -> StereoConfig:
    """A few seconds of training on generated scenes, to check that everything runs."""
    return StereoConfig(
        steps=60,
        data=StereoDataConfig(generated=12, scene_size=(72, 128), crop=(64, 96)),
        selector=SelectorConfig(widths=(8, 8, 8, 16, 16, 16), blocks=(0, 0, 0, 0)),
        batch=BatchConfig(size=4),
        optimizer=OptimizerConfig(lr=3e-3, clip=1.0),
        best=("lowest bad2",),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> StereoConfig:
    """The recipe of the shipped weights. It needs Middlebury's pairs as `data.root`."""
    return StereoConfig(
        steps=5500,
        data=StereoDataConfig(generated=1200, crop=(160, 320)),
        selector=SelectorConfig(edges_only=True),
        batch=BatchConfig(size=4),
        optimizer=OptimizerConfig(
            name="muon", lr=4e-3, betas=(0.9, 0.99), weight_decay=0.03, clip=1.0
        ),
        schedule=ScheduleConfig(kind="cosine", warmup=50),
        ema_decay=0.995,
        best=("lowest bad2",),
        checkpoint_every=100,
        validate_every=(500,),
    )


def adapt() -> StereoConfig:
    """Fine-tune the shipped weights on the footage in `data.root`, without ground truth."""
    return replace(
        default(),
        steps=1000,
        init="default",
        data=StereoDataConfig(crop=(160, 320)),
        optimizer=replace(default().optimizer, lr=1e-3, weight_decay=0.0),
        schedule=ScheduleConfig(kind="cosine", warmup=10),
        ema_decay=0.98,
        best=(),
    )


def published() -> StereoConfig:
    """CRD-Fusion's recipe for Scene Flow."""
    return StereoConfig(
        network="crd_fusion",
        epochs=15,
        seed=75,
        optimizer=OptimizerConfig(name="adam", lr=1e-3),
        schedule=ScheduleConfig(kind="step", every="10 epochs", factor=0.1),
        best=("lowest epe",),
        keep_every="5 epochs",
        validate_every=("1 epoch",),
        log_every=2000,
        early_log_every=200,
        early_steps=4000,
        measure_training=True,
    )


def published_kitti() -> StereoConfig:
    """CRD-Fusion's recipe for KITTI, which starts from Scene Flow weights given as `init`."""
    return replace(
        published(),
        epochs=1000,
        data=StereoDataConfig(full=True),
        loss=LossConfig(raw=8.5, photo=0.8, smooth=0.05, occ=0.3),
        optimizer=OptimizerConfig(name="adam", lr=1e-4),
        schedule=ScheduleConfig(kind="step", every="200 epochs", factor=0.5),
        keep_every="200 epochs",
        validate_every=("20 epochs",),
        log_every=200,
        early_log_every=20,
        early_steps=1000,
    )


PRESETS = {
    "tiny": tiny,
    "default": default,
    "adapt": adapt,
    "published": published,
    "published-kitti": published_kitti,
}


def make_recipe(config: StereoConfig) -> "Recipe[StereoConfig]":
    """The recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.stereo.crd_fusion.recipe import CrdFusionRecipe
    from theodolite.tasks.stereo.selector.recipe import SelectorRecipe

    return CrdFusionRecipe(config) if config.network == "crd_fusion" else SelectorRecipe(config)
