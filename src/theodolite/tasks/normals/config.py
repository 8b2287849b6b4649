"""The training settings and presets for normals."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated, Literal

from theodolite.core.config import BaseConfig, NonNegative, Positive, Range, Share
from theodolite.networks.config import BackboneConfig
from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.dsine.config import DsineAugmentConfig, DsineConfig, DsineLossConfig
from theodolite.tasks.normals.ray_head.config import RayHeadConfig
from theodolite.training.config import (
    BatchConfig,
    GroupConfig,
    OptimizerConfig,
    ScheduleConfig,
    TrainConfig,
)

if TYPE_CHECKING:
    from theodolite.training.recipe import Recipe

DepthMethod = Literal["fit", "plane", "cross"]


@dataclass(frozen=True, kw_only=True)
class DepthConfig(BaseConfig):
    """How normals are computed from a depth map. `fit` uses only the unit and the depth range."""

    method: DepthMethod = "fit"
    """`fit` is robust to sensor noise, `plane` made DSINE's labels, and `cross` is the sharpest."""
    counts_per_metre: Positive[float] = 1000.0
    """The unit of an integer depth map: 1000 for millimetres. Float maps are always in metres."""
    min_depth: NonNegative[float] = 0.0
    """Depths up to this many metres are treated as unknown."""
    max_depth: Positive[float | None] = None
    """So are depths from this on. Unset: no limit for `fit`, and the published 10 m otherwise."""
    window: int | None = None
    """Side of the square window, in samples. Unset: 5 for `plane` and 3 for `cross`."""
    dilation: Positive[int] = 1
    """Spacing of the samples of `plane`, in pixels."""
    tolerance: Positive[float] = 0.05
    """`plane` uses only samples whose depth differs from the centre's by under this fraction."""
    min_points: Annotated[int, Range(3)] = 4
    """`plane` gives no normal where the window has fewer usable samples than this."""
    waive_tolerance: bool = False
    """Ignore `tolerance` where it leaves too few samples, as on distant ground."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is not None and (self.window < 3 or self.window % 2 == 0):
            raise ValueError(f"window={self.window} must be odd, and at least 3.")
        if self.window is not None and self.method == "fit":
            raise ValueError("the method fit chooses its own window; use plane or cross.")
        for name in ("dilation", "tolerance", "min_points", "waive_tolerance"):
            if self.method != "plane" and getattr(self, name) != getattr(DepthConfig, name):
                raise ValueError(f"{name} is a setting of the method plane, not of {self.method}.")


@dataclass(frozen=True, kw_only=True)
class NormalsDataConfig(BaseConfig):
    """The training and validation data."""

    root: str | None = None
    """A folder of photos with normals or depth. If it has a `train` folder, only that is used."""
    validation: str | None = None
    """A folder to validate on. Unset: validate on the held-out training frames."""
    held_out: Share[float] = 0.05
    """Without `validation`, this fraction of the frames (the last ones) is kept for validation."""
    convention: Convention | None = None
    """The convention of the normal maps. Unset: the one that each file names, or else `dsine`."""
    depth: DepthConfig = field(default_factory=DepthConfig)
    """How depth maps are converted to labels."""
    generated: NonNegative[int] = 0
    """How many views of random scenes to render for the default network."""
    generated_size: Positive[tuple[int, int]] = (336, 448)
    """The (height, width) of the rendered views."""
    people: NonNegative[float] = 0.0
    """The fraction of rendered scenes that contain people. They need the `face` extra."""
    close_ups: Share[float] = 0.0
    """The fraction of scenes that are a product, a house front or, with `people`, a portrait."""
    galleries: NonNegative[int] = 0
    """How many more views to render, of sculptures and carved panels. They teach fine relief."""
    real_share: Share[float] = 0.25
    """Real frames are repeated to fill this fraction of an epoch. For all, set `generated=0`."""


@dataclass(frozen=True, kw_only=True)
class NormalsConfig(TrainConfig):
    """The settings of a training run for normals."""

    network: Literal["ray_head", "dsine"] = "ray_head"
    """Which network to train: the default one (`ray_head`) or DSINE."""
    data: NormalsDataConfig = field(default_factory=NormalsDataConfig)
    """The training and validation data."""
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    """The backbone of the default network."""
    ray_head: RayHeadConfig = field(default_factory=RayHeadConfig)
    """The head of the default network."""
    dsine: DsineConfig = field(default_factory=DsineConfig)
    """DSINE's architecture."""
    loss: DsineLossConfig = field(default_factory=DsineLossConfig)
    """DSINE's loss. The default network ignores it."""
    augment: DsineAugmentConfig = field(default_factory=DsineAugmentConfig)
    """DSINE's augmentations. The default network ignores them."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.backbone.check_out_layers(self.ray_head.out_layers, "ray_head.out_layers")
        if self.network == "ray_head" and self.batch.validation != 1:
            raise ValueError("batch.validation must be 1, since photos differ in shape.")
        if self.network == "dsine" and "NLL" in self.loss.name and not self.dsine.has_kappa:
            raise ValueError(
                f"loss.name={self.loss.name} needs a kappa; set dsine.architecture=v02_kappa, or "
                "dsine.kappa=true for v00 and v01."
            )


def tiny() -> NormalsConfig:
    """A smoke test: seconds of training on a few small rendered views."""
    return NormalsConfig(
        steps=60,
        data=NormalsDataConfig(generated=12, generated_size=(48, 64)),
        backbone=BackboneConfig(depth=1, random_init=True),
        ray_head=RayHeadConfig(
            training_tokens=16, tokens=16, out_layers=(1,), widths=(16, 8, 8, 4)
        ),
        batch=BatchConfig(size=4),
        optimizer=OptimizerConfig(lr=3e-3, clip=1.0),
        best=("lowest mean",),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> NormalsConfig:
    """The recipe of the shipped weights, which start from those of `frozen`."""
    first = frozen()
    return replace(
        first,
        steps=2100,
        data=NormalsDataConfig(generated=1800, people=0.15, close_ups=0.45, real_share=0.45),
        backbone=BackboneConfig(lora_rank=64, frozen_blocks=6),
        ray_head=RayHeadConfig(
            training_tokens=252, tokens=600, widths=(128, 48, 32, 16), detail=True
        ),
        optimizer=OptimizerConfig(
            name="muon",
            lr=1e-3,
            betas=(0.9, 0.98),
            weight_decay=0.02,
            clip=1.0,
            groups={"backbone": GroupConfig(multiplier=0.3, delay=100)},
        ),
        schedule=ScheduleConfig(kind="cosine", warmup=50),
    )


def frozen() -> NormalsConfig:
    """A quicker recipe, which trains a small head on the cached features of a frozen backbone."""
    return NormalsConfig(
        steps=4000,
        data=NormalsDataConfig(generated=2400, people=0.2),
        batch=BatchConfig(size=4),
        optimizer=OptimizerConfig(lr=1e-3, betas=(0.9, 0.98), weight_decay=0.05, clip=1.0),
        schedule=ScheduleConfig(kind="cosine", warmup=150),
        best=("lowest mean",),
        checkpoint_every=250,
        validate_every=(1000,),
        log_every=100,
    )


def tuned() -> NormalsConfig:
    """A recipe for a GPU, with a wider head, larger samples and LoRA in every block."""
    first = frozen()
    return replace(
        first,
        steps=5000,
        data=replace(default().data, generated=12000, generated_size=(576, 768)),
        backbone=BackboneConfig(lora_rank=64, drop_path=0.1),
        ray_head=RayHeadConfig(
            training_tokens=672,
            tokens=672,
            out_layers=(3, 6, 9, 12),
            widths=(192, 96, 48, 24),
            detail=True,
        ),
        batch=BatchConfig(size=32),
        optimizer=replace(first.optimizer, groups={"backbone": GroupConfig(multiplier=0.4)}),
        checkpoint_every=1000,
    )


def published() -> NormalsConfig:
    """DSINE's recipe, which starts from the ImageNet EfficientNet-B5 given as `init`."""
    return NormalsConfig(
        network="dsine",
        epochs=5,
        augment=DsineAugmentConfig(random_intrinsics=True, mirror=True, appearance=2),
        batch=BatchConfig(size=16, accumulate=4),
        optimizer=OptimizerConfig(lr=3e-4, weight_decay=0.01, clip=1.0),
        schedule=ScheduleConfig(kind="one_cycle"),
        best=("lowest mean",),
        validate_every=("20000 samples", "1 epoch"),
    )


def published_kappa() -> NormalsConfig:
    """DSINE's recipe for the variant that also predicts its uncertainty."""
    return replace(
        published(),
        dsine=DsineConfig(architecture="v02_kappa"),
        loss=DsineLossConfig(name="NLL_angmf"),
    )


PRESETS = {
    "tiny": tiny,
    "default": default,
    "frozen": frozen,
    "tuned": tuned,
    "published": published,
    "published-kappa": published_kappa,
}


def make_recipe(config: NormalsConfig) -> "Recipe[NormalsConfig]":
    """Build the recipe for this config's network. Calling it imports torch."""
    from theodolite.tasks.normals.dsine.recipe import DsineRecipe
    from theodolite.tasks.normals.ray_head.recipe import RayHeadRecipe

    return DsineRecipe(config) if config.network == "dsine" else RayHeadRecipe(config)
