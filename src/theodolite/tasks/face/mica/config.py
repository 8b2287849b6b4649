"""The settings of the published MICA, under the published names where it has any."""

from dataclasses import dataclass, field

from theodolite.core.config import (
    BaseConfig,
    NonNegative,
    Positive,
)


@dataclass(frozen=True, kw_only=True)
class MicaConfig(BaseConfig):
    """The published network, its loss and its data. The values are the published recipe's."""

    blocks: Positive[tuple[int, int, int, int]] = (3, 13, 30, 3)
    """In each stage of the encoder. These make iResNet-100."""
    width: Positive[int] = 64
    """Channels of the encoder's first stage. Each later one doubles them."""
    mapping_layers: NonNegative[int] = 3
    n_shape: Positive[int] = 300
    """How many of the head model's modes are predicted, at most."""
    frozen_statistics: bool = True
    """Without it the frozen stages' norms go on following the batches, as in the authors' code."""
    use_mask: bool = True
    """Weigh the face by 150, and eyeballs and ears by 0.01."""
    k: Positive[int] = 2
    """Photos of each person in a batch. `batch.size` counts people."""
    training_sets: tuple[str, ...] = ()
    """Folders of `data.root`. Unset: all but `validation_sets`."""
    validation_sets: tuple[str, ...] = ("FLORENCE",)
    """If none of them is there, every tenth person is held out."""
    validation_photos: Positive[int] = 200
    """Of each person, at most, and no more than anyone in the same set has."""
    running_average: Positive[int] = 7
    """The span of `smoothed_loss`, in validations."""
    least_scores: dict[str, float] = field(
        default_factory=lambda: {"FLORENCE": 0.85, "STIRLING": 0.75}
    )
    """In making a set's crops, faces that the finder is less sure of are dropped."""
