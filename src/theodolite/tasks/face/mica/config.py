"""The settings of MICA, under the authors' names where they have any."""

from dataclasses import dataclass, field

from theodolite.core.config import BaseConfig, NonNegative, Positive


@dataclass(frozen=True, kw_only=True)
class MicaConfig(BaseConfig):
    """MICA's network, loss and data. The defaults are the published values."""

    blocks: Positive[tuple[int, int, int, int]] = (3, 13, 30, 3)
    """Residual blocks in each stage of the encoder. The default is iResNet-100."""
    width: Positive[int] = 64
    """Channels of the encoder's first stage. Each later stage doubles them."""
    mapping_layers: NonNegative[int] = 3
    """Hidden layers of the mapping network, after its first."""
    n_shape: Positive[int] = 300
    """The maximum number of the head model's modes to predict."""
    frozen_statistics: bool = True
    """Freeze the batch norm statistics of the frozen stages. The authors' code updates them."""
    use_mask: bool = True
    """Weight the loss by 150 on the face, and by 0.01 on the eyeballs and ears."""
    k: Positive[int] = 2
    """Photos of each person in a batch. `batch.size` counts people."""
    training_sets: tuple[str, ...] = ()
    """The folders of `data.root` to train on. Unset: all but `validation_sets`."""
    validation_sets: tuple[str, ...] = ("FLORENCE",)
    """The folders to validate on. If none of them exists, every tenth person is held out."""
    validation_photos: Positive[int] = 200
    """The maximum per person. All people in a set use as many as the one who has the fewest."""
    running_average: Positive[int] = 7
    """The span of the moving average `smoothed_loss`, in validations."""
    min_scores: dict[str, float] = field(
        default_factory=lambda: {"FLORENCE": 0.85, "STIRLING": 0.75}
    )
    """The detector's threshold for each data set. Photos with a lower score are left out."""
