"""The settings of DSINE, and of the ways to make normals from depth."""

from dataclasses import dataclass
from typing import Literal

from theodolite.core.config import (
    BaseConfig,
    NonNegative,
    Positive,
)

LossName = Literal["L1", "L2", "AL", "NLL_vonmf", "NLL_angmf"]
DepthMethod = Literal["fit", "plane", "cross"]


@dataclass(frozen=True, kw_only=True)
class DsineConfig(BaseConfig):
    """The published networks, with the values of the published model."""

    architecture: Literal["v00", "v01", "v02", "v02_kappa"] = "v02"
    """v00 is a plain decoder, v01 adds the rays, v02 the refinement, v02_kappa the uncertainty."""
    encoder: int = 5
    """Which EfficientNet, from B0 to B7."""
    width: Positive[int] = 2048
    """Channels at the top of the decoder: NF."""
    decoder_down: Literal[2, 4, 8] = 8
    """The stride at which normals are predicted."""
    decoder_bn: bool = False
    """Batch norm, in place of group norm and standardised weights."""
    kappa: bool = False
    """Give v00 or v01 a fourth output, the concentration."""
    learned_upsampling: bool = True
    """Convex, or else bilinear. v02 always learns it."""
    feature_width: Positive[int] = 64
    hidden_width: Positive[int] = 64
    prop_ps: Positive[int] = 5
    """The side of the refinement's neighbourhood, and of its GRU's kernel."""
    training_rounds: Positive[int] = 5
    rounds: NonNegative[int] = 5
    """Of refinement, outside training."""
    ray_relu: bool = True
    max_pixels: Positive[int] = 2_100_000
    """A larger photo is shrunk to predict, which the original never does."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.encoder <= 7:
            raise ValueError(f"dsine.encoder={self.encoder} must be from 0 to 7.")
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
        """Whether rounds of rotation follow the first prediction."""
        return self.architecture in ("v02", "v02_kappa")

    @property
    def has_kappa(self) -> bool:
        """Whether predictions have a fourth channel."""
        return self.kappa or self.architecture == "v02_kappa"


@dataclass(frozen=True, kw_only=True)
class LossConfig(BaseConfig):
    """The published losses."""

    name: LossName = "AL"
    gamma: NonNegative[float] = 0.8
    """Each prediction weighs this much of the one after it."""


@dataclass(frozen=True, kw_only=True)
class AugmentConfig(BaseConfig):
    """The published augmentations, in their order. Sizes are (height, width)."""

    random_intrinsics: bool = False
    """Scale and crop to one of eleven shapes for each batch, in place of `size`."""
    size: Positive[tuple[int, int] | None] = None
    """Resize to this, in validation too. Unset: each frame's own."""
    same_fov_deg: Positive[float | None] = None
    """Warp to this field of view in place of resizing, in validation too."""
    crop: Positive[tuple[int, int] | None] = None
    """A random crop. The published one is (416, 544)."""
    nyu_crop: bool = False
    """Cut off the white border of a 640 x 480 frame of NYUv2."""
    yaw_deg: NonNegative[float] = 0.0
    """Turn the camera by up to this much either way."""
    pitch_deg: NonNegative[float] = 0.0
    roll_deg: NonNegative[float] = 0.0
    fov_deg: Positive[tuple[float, float] | None] = None
    """Give the turned camera a field of view in this range. The published one is (60, 90)."""
    mirror: bool = False
    colour: bool = False
    appearance: Literal[0, 1, 2] = 0
    """Blur, compression, noise and jitter. 2 adds motion blur, and more noise."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.same_fov_deg or 0, *(self.fov_deg or (0,))) >= 180:
            raise ValueError("augment.same_fov_deg and augment.fov_deg must be under 180.")


@dataclass(frozen=True, kw_only=True)
class DepthConfig(BaseConfig):
    """How normals are made from a depth map. `fit` takes only the unit and the range."""

    method: DepthMethod = "fit"
    """`fit` bears a sensor's noise, `plane` made DSINE's labels, and `cross` is the sharpest."""
    counts_per_metre: Positive[float] = 1000.0
    """Of a map of integers. Floats are metres."""
    min_depth: NonNegative[float] = 0.0
    max_depth: Positive[float | None] = None
    """Metres. Unset: 10 for `plane` and `cross`, as published, and no limit for `fit`."""
    window: int | None = None
    """Samples across. Unset: 5 for `plane` and 3 for `cross`."""
    dilation: Positive[int] = 1
    """Pixels between the samples of `plane`."""
    tolerance: Positive[float] = 0.05
    """`plane` takes the samples whose depth is within this share of the centre's."""
    min_points: int = 4
    waive_tolerance: bool = False
    """Take all samples where the tolerance leaves too few, as on distant ground."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.window is not None and (self.window < 3 or self.window % 2 == 0):
            raise ValueError(f"window={self.window} must be odd, from 3.")
        if self.window is not None and self.method == "fit":
            raise ValueError("the method fit chooses its own window; use plane or cross.")
        for name in ("dilation", "tolerance", "min_points", "waive_tolerance"):
            if self.method != "plane" and getattr(self, name) != getattr(DepthConfig, name):
                raise ValueError(f"{name} is a setting of the method plane, not of {self.method}.")
        if self.min_points < 3:
            raise ValueError(f"min_points={self.min_points} fix no plane; give 3 or more.")
