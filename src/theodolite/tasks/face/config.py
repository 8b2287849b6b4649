"""The settings of face training, and its presets."""

from dataclasses import dataclass, field
from typing import Literal

from theodolite.tasks.face.published_config import MicaConfig
from theodolite.training.config import BatchConfig, OptimizerConfig, TrainConfig


@dataclass(frozen=True, kw_only=True)
class DataConfig:
    """What is trained on."""

    root: str | None = None
    """A folder with a folder of photos for each person or, for MICA, its data sets."""


@dataclass(frozen=True, kw_only=True)
class FaceConfig(TrainConfig):
    """A face run. `mica` is for the published network."""

    network: Literal["token_mapper", "mica"] = "token_mapper"
    head_model: str | None = None
    """FLAME's file or folder, or an `.npz` file. Unset: the default head."""
    data: DataConfig = field(default_factory=DataConfig)
    mica: MicaConfig = field(default_factory=MicaConfig)


def published() -> FaceConfig:
    """MICA's recipe. It needs FLAME as `head_model`, and starts from ArcFace given as `init`."""
    return FaceConfig(
        network="mica",
        steps=160_000,
        batch=BatchConfig(size=8, validation=2),
        optimizer=OptimizerConfig(name="adamw", rate=1e-5, weight_decay=2e-4),
        workers=4,
        best=("lowest loss", "lowest smoothed_loss"),
        checkpoint_every=1000,
        keep_every=10_000,
        validate_every=(300,),
        log_every=50,
        previews=4,
    )


PRESETS = {"published": published}
