"""The settings of DSINE's network, loss and augmentations."""

from dataclasses import dataclass
from typing import Annotated, Literal

from theodolite.core.config import BaseConfig, NonNegative, Positive, Range

LossName = Literal["L1", "L2", "AL", "NLL_vonmf", "NLL_angmf"]
_FOV_DEG = Range(0, 180, include_low=False, include_high=False)


@dataclass(frozen=True, kw_only=True)
class DsineConfig(BaseConfig):
    """DSINE's architecture. The defaults are those of the published model."""

    architecture: Literal["v00", "v01", "v02", "v02_kappa"] = "v02"
    """v00 is a plain decoder, v01 adds the rays, v02 the refinement, v02_kappa the uncertainty."""
    encoder: Annotated[int, Range(0, 7)] = 5
    """Which EfficientNet, from B0 to B7."""
    width: Positive[int] = 2048
    """Number of channels at the start of the decoder (`NF` in the original code)."""
    decoder_down: Literal[2, 4, 8] = 8
    """The stride at which normals are predicted."""
    decoder_bn: bool = False
    """Use batch norm instead of group norm with weight standardisation."""
    kappa: bool = False
    """Give v00 or v01 a fourth output: the concentration kappa, which measures confidence."""
    learned_upsampling: bool = True
    """Use learned convex upsampling instead of bilinear. v02 requires it."""
    feature_width: Positive[int] = 64
    """Number of channels of the context features that the refinement's GRU receives."""
    hidden_width: Positive[int] = 64
    """Number of channels of the GRU's hidden state."""
    prop_ps: Positive[int] = 5
    """The side of the refinement's neighbourhood, and of its GRU's kernel."""
    training_rounds: Positive[int] = 5
    """Number of refinement iterations in training."""
    rounds: NonNegative[int] = 5
    """Number of refinement iterations in prediction and validation."""
    ray_relu: bool = True
    """Apply the ray ReLU during refinement, which keeps every normal visible to the camera."""
    max_pixels: Positive[int] = 2_100_000
    """A photo with more pixels is downscaled for prediction. The original has no limit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % (unit := 256 // self.decoder_down):
            raise ValueError(f"dsine.width={self.width} must be a multiple of {unit}.")
        if self.prop_ps % 2 == 0:
            raise ValueError(f"dsine.prop_ps={self.prop_ps} must be odd.")
        if self.refines and not self.learned_upsampling:
            raise ValueError(f"{self.architecture} needs dsine.learned_upsampling=true.")
        if self.architecture == "v02" and self.kappa:
            raise ValueError("v02 has no kappa; set dsine.architecture=v02_kappa.")

    @property
    def refines(self) -> bool:
        """Whether iterative refinement follows the first prediction."""
        return self.architecture in ("v02", "v02_kappa")

    @property
    def has_kappa(self) -> bool:
        """Whether predictions have a fourth channel."""
        return self.kappa or self.architecture == "v02_kappa"


@dataclass(frozen=True, kw_only=True)
class DsineLossConfig(BaseConfig):
    """DSINE's training loss."""

    name: LossName = "AL"
    """Which loss to use. `normal_loss` describes the choices."""
    gamma: NonNegative[float] = 0.8
    """Each iteration's loss has `gamma` times the weight of the next one's."""


@dataclass(frozen=True, kw_only=True)
class DsineAugmentConfig(BaseConfig):
    """DSINE's augmentations, in the order in which they are applied. Sizes are (height, width)."""

    random_intrinsics: bool = False
    """Scale and crop each batch to one of eleven shapes. This replaces `size`."""
    size: Positive[tuple[int, int] | None] = None
    """Resize to this size, also in validation. Unset: keep each frame's size."""
    same_fov_deg: Annotated[float | None, _FOV_DEG] = None
    """Warp to this field of view instead of resizing, also in validation."""
    crop: Positive[tuple[int, int] | None] = None
    """The size of a random crop. The published one is (416, 544)."""
    nyu_crop: bool = False
    """Cut off the white border of a 640 x 480 frame of NYUv2."""
    yaw_deg: NonNegative[float] = 0.0
    """The largest random rotation of the camera to the left or right."""
    pitch_deg: NonNegative[float] = 0.0
    """The largest random rotation up or down."""
    roll_deg: NonNegative[float] = 0.0
    """The largest random rotation about the optical axis."""
    fov_deg: Annotated[tuple[float, float] | None, _FOV_DEG] = None
    """The range of the rotated camera's random field of view. The published one is (60, 90)."""
    mirror: bool = False
    """Flip half of the samples left to right."""
    colour: bool = False
    """Change the gamma, exposure and white balance of half of the samples."""
    appearance: Literal[0, 1, 2] = 0
    """1 adds blur, compression, noise and colour jitter. 2 also adds motion blur and more noise."""
