"""The settings of the published OpenPose: its network, how it is run, and how it is trained."""

from dataclasses import dataclass
from typing import Literal

from theodolite.core.config import (
    BaseConfig,
    Positive,
)

STRIDE = 8
"""Pixels of the network's input to a cell of its maps."""
LONGEST_INPUT = 4096
"""Pixels along either side of the network's input."""


@dataclass(frozen=True, kw_only=True)
class OpenPoseConfig(BaseConfig):
    """The published network, and how its maps become people. A model file records it."""

    lineage: Literal["torch", "mindspore"] = "mindspore"
    """Whose input scaling, last ReLU and resizing the weights expect."""
    stages: Positive[int] = 6
    width: Positive[float] = 1.0
    """Multiplies the channels of every hidden layer."""
    batch_norm: bool = False
    """After each VGG convolution."""

    decoder: Literal["fine", "torch", "controlnet", "mindspore"] = "fine"
    """Ours, or a lineage's own with its way of resizing. controlnet is Torch's, resized anew."""
    size: Positive[int] = 368
    """Pixels at scale 1: of the picture's height for Torch's decoder, else of its short side."""
    scales: Positive[tuple[float, ...] | None] = None
    """The maps of these are averaged. Unset: 0.5 for Torch's decoder, else 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scales == ():
            raise ValueError("openpose.scales is empty; give one or more, such as [0.5, 1].")
        if not all(STRIDE <= self.size * scale <= LONGEST_INPUT for scale in self.scales or (1,)):
            raise ValueError(f"openpose.size x each scale must be {STRIDE} to {LONGEST_INPUT} px.")


@dataclass(frozen=True, kw_only=True)
class OpenPoseTrainingConfig(BaseConfig):
    """What the published recipe adds to the trainer's settings."""

    crop: Positive[int] = 368
    augment: bool = True
    """Without it, a sample is the whole picture fitted into the crop."""
    ignore_masks: Literal["auto", "annotations", "none"] = "auto"
    """Where they come from. auto: a picture's file in `ignore_mask_train`, else its annotations."""
    draw: Literal["auto", "cmu", "he"] = "auto"
    """New weights. auto: CMU's N(0, 0.01^2) beside `init`, else He's, which can learn from none."""
    fit_milestones: bool = True
    """In a run that would end before the last milestone, move them all: that one to 4/5 of it."""
    sgd_clip: Positive[float | None] = None
    """Use SGD with momentum 0.9, and clip each tensor's gradient to this norm."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.crop % STRIDE:
            raise ValueError(f"openpose_training.crop={self.crop} must be a multiple of {STRIDE}.")
