"""The settings of face training, and its presets."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from theodolite.core.config import (
    BaseConfig,
    Positive,
)
from theodolite.networks.config import BackboneConfig
from theodolite.tasks.face.mica.config import MicaConfig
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
class FinderConfig(BaseConfig):
    """The face finder."""

    backbone: BackboneConfig = field(default_factory=lambda: BackboneConfig(depth=8))
    width: Positive[int] = 160
    blocks: Positive[int] = 3


@dataclass(frozen=True, kw_only=True)
class MapperConfig(BaseConfig):
    """The default network from a face to a head."""

    backbone: BackboneConfig = field(default_factory=lambda: BackboneConfig(depth=10))
    side: Positive[int] = 168
    """Of its crop, in pixels."""
    channels: Positive[int] = 32
    """That are kept of each token."""
    width: Positive[int] = 384
    """Of the embedding and the mapping network."""
    dropout: float = 0.2
    trust: Positive[float] = 0.5
    """The share of its departure from the mean head that a prediction keeps. It learns from
    renders, and real faces bear out about this much of what it says; see the model card."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.side % 14:
            raise ValueError(f"mapper.side={self.side} must be a multiple of 14.")
        if not 0 <= self.dropout < 1:
            raise ValueError(f"mapper.dropout={self.dropout} must be from 0 to under 1.")


@dataclass(frozen=True, kw_only=True)
class DataConfig(BaseConfig):
    """What is trained on."""

    root: str | None = None
    """A folder with a folder of photos for each person or, for MICA, its data sets."""
    held_out: float = 0.2
    """The share of those people who are kept back to validate on."""
    generated: Positive[int] = 4800
    """How many heads to render. A sample is eight of them and two photos of one person."""
    views: Positive[int] = 2
    """With frozen backbones, so many crops of each head are kept with their tokens."""
    backdrops: Positive[int] = 240
    """How many pictures to make for behind them."""
    side: Positive[int] = 196
    """Of a render, in pixels."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.held_out <= 0.5:
            raise ValueError(f"data.held_out={self.held_out} must be from 0 to 0.5.")


@dataclass(frozen=True, kw_only=True)
class FaceConfig(TrainConfig):
    """A face run. `mica` is for the published network, and the other sections for the default."""

    network: Literal["token_mapper", "mica"] = "token_mapper"
    head_model: str | None = None
    """FLAME's file or folder, an `.npz` file, or "mannequin". Unset: the default head."""
    data: DataConfig = field(default_factory=DataConfig)
    mapper: MapperConfig = field(default_factory=MapperConfig)
    agreement: float = 0.1
    """The weight of the term that makes two photos of one person give one head."""
    detector: FinderConfig = field(default_factory=FinderConfig)
    train_detector: bool | None = None
    """Unset: only with the default head. Weights without a finder use the shipped one."""
    mica: MicaConfig = field(default_factory=MicaConfig)


def tiny() -> FaceConfig:
    """Seconds of training on a few rendered mannequins, to try the machinery."""
    backbone = BackboneConfig(depth=1, random_init=True)
    return FaceConfig(
        steps=40,
        head_model="mannequin",
        data=DataConfig(generated=32, backdrops=4, side=64),
        mapper=MapperConfig(backbone=backbone, side=56, channels=8, width=32),
        detector=FinderConfig(backbone=backbone, width=16, blocks=1),
        batch=BatchConfig(size=2),
        optimizer=OptimizerConfig(lr=3e-3, clip=1.0),
        best=("lowest error_mm",),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> FaceConfig:
    """Makes the shipped weights, given the London set's photos as `data.root`."""
    return FaceConfig(
        steps=2000,
        batch=BatchConfig(size=4, validation=10),
        optimizer=OptimizerConfig(
            lr=6e-4,
            betas=(0.9, 0.98),
            weight_decay=0.05,
            clip=2.0,
            groups={"finder": GroupConfig(multiplier=2.5), "backbone": GroupConfig(multiplier=0.5)},
        ),
        schedule=ScheduleConfig(kind="cosine", warmup=150),
        ema_decay=0.995,
        best=("lowest error_mm",),
        validate_every=(250,),
        log_every=100,
    )


def published() -> FaceConfig:
    """MICA's recipe. It needs FLAME as `head_model`, and starts from ArcFace given as `init`."""
    return FaceConfig(
        network="mica",
        steps=160_000,
        batch=BatchConfig(size=8, validation=2),
        optimizer=OptimizerConfig(name="adamw", lr=1e-5, weight_decay=2e-4),
        workers=4,
        best=("lowest loss", "lowest smoothed_loss"),
        checkpoint_every=1000,
        keep_every=10_000,
        validate_every=(300,),
        log_every=50,
        previews=4,
    )


PRESETS = {"tiny": tiny, "default": default, "published": published}


def make_recipe(config: FaceConfig) -> "Recipe[FaceConfig]":
    """The recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.face.mica.recipe import MicaRecipe
    from theodolite.tasks.face.token_mapper.recipe import HeadRecipe

    return MicaRecipe(config) if config.network == "mica" else HeadRecipe(config)
