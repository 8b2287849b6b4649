"""The settings of the published OpenPose: its network, how it is run, and how it is trained."""

from dataclasses import dataclass
from typing import Literal

from theodolite.core.config import BaseConfig, Positive

FIELDS, HEATMAPS = 38, 19
"""The channels of the part affinity fields, and of the heatmaps."""
STRIDE = 8
"""Input pixels per cell of the network's output maps."""
MAX_INPUT_SIDE = 4096
"""The largest height or width of the network's input, in pixels."""


@dataclass(frozen=True, kw_only=True)
class OpenPoseConfig(BaseConfig):
    """OpenPose's architecture, and how its maps are decoded. A model file stores these."""

    lineage: Literal["torch", "mindspore"] = "mindspore"
    """The implementation that the weights come from. It sets input scaling and the last ReLU."""
    stages: Positive[int] = 6
    """The number of stages, each of which refines the maps of the one before."""
    width: Positive[float] = 1.0
    """Multiplies the channels of every hidden layer."""
    batch_norm: bool = False
    """Add batch normalisation after each VGG convolution."""

    decoder: Literal["fine", "torch", "controlnet", "mindspore"] = "fine"
    """Our sub-pixel decoder is "fine". The others resize and decode as that program does."""
    size: Positive[int] = 368
    """Input size at scale 1: the height for "torch" and "controlnet", else the short side."""
    scales: Positive[tuple[float, ...] | None] = None
    """Scales whose maps are averaged. By default 0.5 for "torch" and "controlnet", else 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scales == ():
            raise ValueError("openpose.scales is empty; give one or more, such as [0.5, 1].")
        if not all(STRIDE <= self.size * scale <= MAX_INPUT_SIDE for scale in self.scales or (1,)):
            raise ValueError(f"openpose.size x each scale must be {STRIDE} to {MAX_INPUT_SIDE} px.")


@dataclass(frozen=True, kw_only=True)
class OpenPoseTrainingConfig(BaseConfig):
    """What the published recipe adds to the trainer's settings."""

    crop: Positive[int] = 368
    """The side of a square training sample, in pixels."""
    augment: bool = True
    """Augment the samples. If false, each sample is a whole picture resized to fit the crop."""
    ignore_masks: Literal["auto", "annotations", "none"] = "auto"
    """The source of ignore masks. "auto" reads `ignore_mask_train`, or else the annotations."""
    draw: Literal["auto", "cmu", "he"] = "auto"
    """Weight initialisation: CMU's N(0, 0.01^2) or He's. "auto" is He's unless `init` is set."""
    fit_milestones: bool = True
    """In a run too short for its learning-rate milestones, scale them so the last is at 80%."""
    sgd_clip: Positive[float | None] = None
    """Use SGD with momentum 0.9, and clip each tensor's gradient to this norm."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop % STRIDE:
            raise ValueError(f"openpose_training.crop={self.crop} must be a multiple of {STRIDE}.")
