"""The settings of CRD-Fusion and of its losses, with the published names and values."""

from dataclasses import dataclass
from typing import Literal

from theodolite.core.config import BaseConfig, Positive


@dataclass(frozen=True, kw_only=True)
class CrdFusionConfig(BaseConfig):
    """The settings of the CRD-Fusion network and of its pre- and post-processing."""

    baseline: bool = False
    """Use the StereoNet-like variant, which predicts no visibility."""
    multi_step_upsample: bool = True
    """Refine at every level. If false, refine only at the coarsest and the finest."""
    feature_downscale: Literal[1, 2, 3] = 3
    """How many times the features are halved before the cost volume is built."""
    fusion: bool = True
    """Blend the raw disparity into the first estimate, weighted by its confidence."""
    max_disp: Positive[int] = 192
    """The disparity range, in pixels of the original images."""
    downscale: Positive[int] = 1
    """The factor by which the images are shrunk for the network."""
    imagenet_norm: bool = True
    """Standardise the images with ImageNet's mean and standard deviation."""
    raw: Literal["sgbm", "bm"] = "sgbm"
    """The OpenCV matcher that makes the raw disparity."""
    block_size: Positive[int | None] = None
    """Block size of that matcher. Unset: 3 for SGBM, and 5 (its minimum) for BM."""
    full_zsad: bool = True
    """Use all 3 x 3 pixels for the raw confidence. If false, use the centre and the corners."""
    conf_threshold: float = 0.8
    """Raw confidences below this become 0."""
    post_processing: bool = False
    """Fill occluded pixels from the pixels to their left."""
    occ_threshold: float = 0.8
    """Pixels with a visibility below this count as occluded."""

    def __post_init__(self) -> None:
        super().__post_init__()
        unit = self.downscale << self.feature_downscale
        if self.max_disp % unit or self.max_disp % 16:
            raise ValueError(
                f"crd_fusion.max_disp={self.max_disp} must be a multiple of 16 and of {unit} "
                "(downscale x 2^feature_downscale)."
            )
        low = 5 if self.raw == "bm" else 1
        if self.block_size is not None and (self.block_size < low or self.block_size % 2 == 0):
            raise ValueError(f"crd_fusion.block_size={self.block_size} must be odd, {low} or more.")

    @property
    def disparities(self) -> int:
        """The disparity range after downscaling, which the paper calls D."""
        return self.max_disp // self.downscale

    def padded_size(self, height: int, width: int) -> tuple[int, int]:
        """Round a size up to the next that the network accepts."""
        stride = 2**self.feature_downscale
        return height + -height % stride, width + -width % stride


@dataclass(frozen=True, kw_only=True)
class LossConfig(BaseConfig):
    """The settings of CRD-Fusion's losses. The default weights are those for Scene Flow."""

    supervised: bool = False
    """Train on ground truth, in place of the four self-supervised terms."""
    raw: float = 0.7
    """Weight of the distance to the raw disparity."""
    photo: float = 3.0
    """Weight of the photometric error."""
    smooth: float = 0.45
    """Weight of the edge-aware smoothness term."""
    occ: float = 0.75
    """Weight of the penalty for marking pixels as occluded."""
    loss_conf: bool = True
    """Weight the raw and photometric terms by the raw confidence."""
    occ_detection: bool = True
    """Weight the photometric term by the predicted visibility."""
    occ_epoch: int | None = None
    """After this many epochs, visibility also weights the raw and smoothness terms."""
