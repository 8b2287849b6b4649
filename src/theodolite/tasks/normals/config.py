"""The settings of training for normals, and its presets."""

from dataclasses import dataclass, field, replace
from typing import Literal

from theodolite.tasks.normals.conventions import Convention
from theodolite.tasks.normals.published_config import (
    AugmentConfig,
    DepthConfig,
    DsineConfig,
    LossConfig,
)
from theodolite.training.config import BatchConfig, OptimizerConfig, ScheduleConfig, TrainConfig


@dataclass(frozen=True, kw_only=True)
class DataConfig:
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

    def __post_init__(self) -> None:
        if not 0 <= self.held_out < 1:
            raise ValueError(f"data.held_out={self.held_out} must be from 0 to under 1.")


@dataclass(frozen=True, kw_only=True)
class NormalsConfig(TrainConfig):
    """A run for normals. `dsine`, `loss` and `augment` are for the published network."""

    network: Literal["ray_head", "dsine"] = "ray_head"
    data: DataConfig = field(default_factory=DataConfig)
    dsine: DsineConfig = field(default_factory=DsineConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    augment: AugmentConfig = field(default_factory=AugmentConfig)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.network == "dsine" and "NLL" in self.loss.name and not self.dsine.has_kappa:
            raise ValueError(
                f"loss.name={self.loss.name} needs a kappa; set dsine.architecture=v02_kappa, or "
                "dsine.kappa=true for v00 and v01."
            )


def published() -> NormalsConfig:
    """DSINE's recipe, which starts from the ImageNet EfficientNet-B5 given as `init`."""
    return NormalsConfig(
        network="dsine",
        epochs=5,
        augment=AugmentConfig(random_intrinsics=True, mirror=True, appearance=2),
        batch=BatchConfig(size=16, accumulate=4),
        optimizer=OptimizerConfig(rate=3e-4, weight_decay=0.01, clip=1.0),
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
    "published": published,
    "published-kappa": published_kappa,
}
