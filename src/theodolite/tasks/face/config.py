"""The settings of face training, and its presets."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

from theodolite.core.config import BaseConfig, Positive, Range, Share
from theodolite.networks.config import STRIDE, BackboneConfig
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
class DetectorConfig(BaseConfig):
    """The settings of the face detector."""

    backbone: BackboneConfig = field(default_factory=lambda: BackboneConfig(depth=8))
    """Its DINOv2 backbone."""
    width: Positive[int] = 160
    """Channels of the convolutions after the backbone."""
    blocks: Positive[int] = 3
    """Number of residual blocks."""

    @property
    def out_layers(self) -> list[int]:
        """The backbone's blocks whose features are used: the middle one and the last."""
        return sorted({(self.backbone.depth + 1) // 2, self.backbone.depth})


@dataclass(frozen=True, kw_only=True)
class MapperConfig(BaseConfig):
    """The settings of the default mapper, which predicts a head from an aligned face."""

    backbone: BackboneConfig = field(default_factory=lambda: BackboneConfig(depth=10))
    """Its DINOv2 backbone."""
    side: Positive[int] = 168
    """Side of the input crop, in pixels."""
    channels: Positive[int] = 32
    """Channels that each token is reduced to."""
    width: Positive[int] = 384
    """Width of the embedding and of the mapping network."""
    dropout: Share[float] = 0.2
    """Dropout rate before the embedding."""
    trust: Positive[float] = 0.5
    """Shrinkage towards the mean head: predicted coefficients are multiplied by this. The mapper
    learns from renders, and on real faces about half of the predicted variation is correct."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.side % STRIDE:
            raise ValueError(f"mapper.side={self.side} must be a multiple of {STRIDE}.")

    @property
    def out_layers(self) -> list[int]:
        """The backbone's blocks whose features are used: the last of each third."""
        return sorted({-(-self.backbone.depth * third // 3) for third in (1, 2, 3)})


@dataclass(frozen=True, kw_only=True)
class LandmarksConfig(BaseConfig):
    """The settings of the network that finds dense landmarks."""

    backbone: BackboneConfig = field(default_factory=lambda: BackboneConfig(depth=8))
    """Its DINOv2 backbone."""
    grid: Positive[int] = 12
    """Tokens along each side of the crop."""
    width: Positive[int] = 96
    """Channels of each landmark's features."""
    spread: Positive[int] = 180
    """How many landmarks are spread over the face, besides those on its features and outline."""

    @property
    def out_layers(self) -> list[int]:
        """The backbone's blocks whose features are used: the middle one and the last."""
        return sorted({(self.backbone.depth + 1) // 2, self.backbone.depth})


@dataclass(frozen=True, kw_only=True)
class FaceDataConfig(BaseConfig):
    """The training data."""

    root: str | None = None
    """A folder with one folder of photos for each person. For MICA, the folder of its data sets."""
    held_out: Annotated[float, Range(0, 0.5)] = 0.2
    """The fraction of those people that is held out for validation."""
    generated: Positive[int] = 4800
    """How many heads to render. A sample has eight of them, and two photos of one person."""
    views: Positive[int] = 2
    """With frozen backbones: how many augmented crops of each head are cached with their tokens."""
    backdrops: Positive[int] = 240
    """How many background images to render."""
    side: Positive[int] = 196
    """Side of a rendered image, in pixels."""
    photo_views: Positive[int] = 24
    """For landmarks: how many augmented crops are made of each photo that has labels."""
    smiles: str | None = None
    """For landmarks: the labels of the London set's smiles, from `tools/label_smiles.py`."""


@dataclass(frozen=True, kw_only=True)
class FaceConfig(TrainConfig):
    """The settings of a training run for faces."""

    network: Literal["token_mapper", "landmarks", "mica"] = "token_mapper"
    """What to train: our mapper and detector, our dense landmarks, or the published MICA."""
    head_model: str | None = None
    """FLAME's file or folder, an `.npz` file, "realistic" or "mannequin". Unset: "anny"."""
    data: FaceDataConfig = field(default_factory=FaceDataConfig)
    """The training data."""
    mapper: MapperConfig = field(default_factory=MapperConfig)
    """The default method's mapper."""
    agreement: float = 0.1
    """Weight of the loss that makes two photos of one person give the same head."""
    detector: DetectorConfig = field(default_factory=DetectorConfig)
    """The face detector."""
    train_detector: bool | None = None
    """Whether to train the detector too. Unset: only if `head_model` is unset. Weights without a
    detector use the shipped one."""
    landmarks: LandmarksConfig = field(default_factory=LandmarksConfig)
    """The network that finds dense landmarks. They lie on the head model "realistic"."""
    mica: MicaConfig = field(default_factory=MicaConfig)
    """MICA's network, loss and data."""


def tiny() -> FaceConfig:
    """A few seconds of training on rendered mannequins, as a smoke test."""
    backbone = BackboneConfig(depth=1, random_init=True)
    return FaceConfig(
        steps=40,
        head_model="mannequin",
        data=FaceDataConfig(generated=32, backdrops=4, side=64),
        mapper=MapperConfig(backbone=backbone, side=56, channels=8, width=32),
        detector=DetectorConfig(backbone=backbone, width=16, blocks=1),
        batch=BatchConfig(size=2),
        optimizer=OptimizerConfig(lr=3e-3, clip=1.0),
        best=("lowest error_mm",),
        checkpoint_every=20,
        validate_every=(20,),
        log_every=1,
        previews=1,
    )


def default() -> FaceConfig:
    """The recipe of the shipped mapper and detector. They need the London set as `data.root`."""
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


def landmarks() -> FaceConfig:
    """The recipe of the shipped landmarks, which also need `data.root` and `data.smiles`."""
    return FaceConfig(
        network="landmarks",
        steps=4000,
        data=FaceDataConfig(generated=3200, backdrops=120, side=224),
        batch=BatchConfig(size=16, validation=20),
        optimizer=OptimizerConfig(lr=2e-3, betas=(0.9, 0.98), weight_decay=0.05, clip=2.0),
        schedule=ScheduleConfig(kind="cosine", warmup=100),
        ema_decay=0.99,
        best=("lowest render_px",),
        checkpoint_every=250,
        validate_every=(500,),
        log_every=50,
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


PRESETS = {"tiny": tiny, "default": default, "landmarks": landmarks, "published": published}


def make_recipe(config: FaceConfig) -> "Recipe[FaceConfig]":
    """The recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.face.landmarks.recipe import LandmarksRecipe
    from theodolite.tasks.face.mica.recipe import MicaRecipe
    from theodolite.tasks.face.token_mapper.recipe import TokenMapperRecipe

    if config.network == "landmarks":
        return LandmarksRecipe(config)
    return MicaRecipe(config) if config.network == "mica" else TokenMapperRecipe(config)
