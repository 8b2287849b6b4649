"""The settings of training for normals, and its presets."""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal

from theodolite.core.config import (
    BaseConfig,
    NonNegative,
    Positive,
)
from theodolite.networks.config import BackboneConfig
from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.dsine.config import (
    AugmentConfig,
    DepthConfig,
    DsineConfig,
    LossConfig,
)
from theodolite.training.config import (
    BatchConfig,
    GroupConfig,
    OptimizerConfig,
    ScheduleConfig,
    TrainConfig,
)

MOST_TOKENS = 5000

if TYPE_CHECKING:
    from theodolite.training.recipe import Recipe


@dataclass(frozen=True, kw_only=True)
class RayHeadConfig(BaseConfig):
    """The default network, less its backbone."""

    training_tokens: Positive[int] = 320
    """About how many squares of 14 pixels a sample holds."""
    tokens: int = 480
    """And a photo in prediction. It gains from somewhat more than were trained on."""
    out_layers: Positive[tuple[int, ...]] = (6, 9, 12)
    """The backbone's blocks whose tokens the head reads, counted from 1."""
    widths: Positive[tuple[int, int, int, int]] = (128, 48, 24, 8)
    """Channels at strides 14, 7, 4 and 2."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 4 <= self.tokens <= MOST_TOKENS:
            raise ValueError(f"tokens={self.tokens} must be from 4 to {MOST_TOKENS}.")


@dataclass(frozen=True, kw_only=True)
class DataConfig(BaseConfig):
    """What is trained on."""

    root: str | None = None
    """A folder of photos with normals or depth. If it has a `train` folder, that alone is used."""
    validation: str | None = None
    """A folder to validate on. Unset: the frames that are held out."""
    held_out: float = 0.05
    """Without `validation`, this share of the training frames, the last ones, is validated on."""
    convention: Convention | None = None
    """Of the normal maps. Unset: what each file says, or else DSINE's."""
    depth: DepthConfig = field(default_factory=DepthConfig)
    """How depth maps become labels."""
    generated: NonNegative[int] = 0
    """How many views of random worlds to render for the default network."""
    generated_size: Positive[tuple[int, int]] = (336, 448)
    people: NonNegative[float] = 0.0
    """The share of those worlds with people in them, who need the `face` extra."""
    real_share: NonNegative[float] = 0.25
    """Beside rendered views, real frames are repeated to make about this much of an epoch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.real_share >= 1:
            raise ValueError("data.real_share must be under 1; set data.generated=0 for all real.")
        if not 0 <= self.held_out < 1:
            raise ValueError(f"data.held_out={self.held_out} must be from 0 to under 1.")


@dataclass(frozen=True, kw_only=True)
class NormalsConfig(TrainConfig):
    """A run for normals. `dsine`, `loss` and `augment` are for the published network."""

    network: Literal["ray_head", "dsine"] = "ray_head"
    data: DataConfig = field(default_factory=DataConfig)
    backbone: BackboneConfig = field(default_factory=BackboneConfig)
    ray_head: RayHeadConfig = RayHeadConfig()
    dsine: DsineConfig = field(default_factory=DsineConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)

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
    """Seconds of training on a few small views, to try the machinery."""
    return NormalsConfig(
        steps=60,
        data=DataConfig(generated=12, generated_size=(48, 64)),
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
    """Makes the shipped weights: the head alone, on the kept tokens of a frozen backbone."""
    return NormalsConfig(
        steps=4000,
        data=DataConfig(generated=2400, people=0.2),
        batch=BatchConfig(size=4),
        optimizer=OptimizerConfig(lr=1e-3, betas=(0.9, 0.98), weight_decay=0.05, clip=1.0),
        schedule=ScheduleConfig(kind="cosine", warmup=150),
        best=("lowest mean",),
        checkpoint_every=250,
        validate_every=(1000,),
        log_every=100,
    )


def tuned() -> NormalsConfig:
    """For a GPU: a wider head and larger samples, and the backbone is tuned too."""
    frozen = default()
    return replace(
        frozen,
        steps=5000,
        data=DataConfig(generated=6000, people=0.2),
        backbone=BackboneConfig(lora_rank=64, drop_path=0.1),
        ray_head=RayHeadConfig(
            training_tokens=672, tokens=672, out_layers=(3, 6, 9, 12), widths=(192, 96, 48, 24)
        ),
        batch=BatchConfig(size=32),
        optimizer=replace(frozen.optimizer, groups={"backbone": GroupConfig(multiplier=0.4)}),
        checkpoint_every=1000,
    )


def published() -> NormalsConfig:
    """DSINE's recipe, which starts from the ImageNet EfficientNet-B5 given as `init`."""
    return NormalsConfig(
        network="dsine",
        epochs=5,
        augment=AugmentConfig(random_intrinsics=True, mirror=True, appearance=2),
        batch=BatchConfig(size=16, accumulate=4),
        optimizer=OptimizerConfig(lr=3e-4, weight_decay=0.01, clip=1.0),
        schedule=ScheduleConfig(kind="one_cycle"),
        best=("lowest mean",),
        validate_every=("20000 samples", "1 epoch"),
    )


def published_kappa() -> NormalsConfig:
    """DSINE's recipe for the network that also tells its uncertainty."""
    return replace(
        published(),
        dsine=DsineConfig(architecture="v02_kappa"),
        loss=LossConfig(name="NLL_angmf"),
    )


PRESETS = {
    "tiny": tiny,
    "default": default,
    "tuned": tuned,
    "published": published,
    "published-kappa": published_kappa,
}


def make_recipe(config: NormalsConfig) -> "Recipe[NormalsConfig]":
    """The recipe that trains this config's network. Calling it imports torch."""
    from theodolite.tasks.normals.dsine.recipe import DsineRecipe
    from theodolite.tasks.normals.ray_head.recipe import RayHeadRecipe

    return DsineRecipe(config) if config.network == "dsine" else RayHeadRecipe(config)
