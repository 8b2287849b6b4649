"""CRD-Fusion's pre- and post-processing: raw disparity, its confidence, and occlusion filling."""

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from theodolite.networks import imagenet
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig
from theodolite.tasks.stereo.crd_fusion.filters import box, published_warp, sobel
from theodolite.tasks.stereo.pair import Pair

UNMATCHED = -1.0


def raw_maps(pair: Pair, config: CrdFusionConfig) -> tuple[np.ndarray, np.ndarray]:
    """The raw disparity, from the pair's depth camera or else from OpenCV, and its confidence."""
    if pair.raw is None:
        raw = raw_disparity(pair.left, pair.right, config)
    else:
        raw = np.nan_to_num(pair.raw, nan=UNMATCHED)
    return raw, raw_confidence(pair.left, pair.right, raw, full_zsad=config.full_zsad)


def raw_disparity(left: np.ndarray, right: np.ndarray, config: CrdFusionConfig) -> np.ndarray:
    """Match two uint8 RGB images with OpenCV. Returns (H, W) float32, with -1 where unmatched.

    As in the published code, the `max_disp` leftmost columns are always unmatched.
    """
    block = config.block_size or (5 if config.raw == "bm" else 3)
    if left.shape[1] <= config.max_disp + block or left.shape[0] <= block:
        return np.full(left.shape[:2], UNMATCHED, np.float32)
    matcher: cv2.StereoMatcher
    if config.raw == "bm":
        matcher = cv2.StereoBM.create(config.max_disp, block)
        left, right = (cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (left, right))
    else:
        matcher = cv2.StereoSGBM.create(
            minDisparity=0,
            numDisparities=config.max_disp,
            blockSize=block,
            P1=8 * block**2,
            P2=64 * block**2,
            disp12MaxDiff=1,
            preFilterCap=15,
            uniquenessRatio=20,
            speckleWindowSize=150,
            speckleRange=1,
            mode=cv2.STEREO_SGBM_MODE_HH,
        )
    return matcher.compute(left, right).astype(np.float32) / 16


def raw_confidence(
    left: np.ndarray, right: np.ndarray, raw: np.ndarray, *, full_zsad: bool = True
) -> np.ndarray:
    """Rate `raw` from 0 to 1: by its smoothness in plain areas, and by its match elsewhere."""
    images = torch.from_numpy(np.stack([left, right])).permute(0, 3, 1, 2) / 255
    disparity = torch.tensor(raw)[None, None]
    mismatch = zsad(images[:1] - published_warp(images[1:], disparity), full=full_zsad)
    roughness = (disparity - box(disparity, 5)).abs()
    plainness = torch.exp(-0.01 * gradient_size(255 * images[:1]))
    score = plainness * torch.exp(-2 * roughness) + (1 - plainness) * torch.exp(-0.24 * mismatch)
    return (score * (disparity >= 0.001))[0, 0].numpy()


def zsad(difference: Tensor, *, full: bool) -> Tensor:
    """ZSAD in a 3 x 3 window (unless `full`, its centre and corners), divided by its mean."""
    height, width = difference.shape[-2:]
    padded = F.pad(difference, (1, 1, 1, 1))
    places = [(y, x) for y in range(3) for x in range(3) if full or (y + x) % 2 == 0]
    window = [padded[..., y : y + height, x : x + width] for y, x in places]
    mean = sum(window, torch.zeros(())) / len(window)
    spread = sum(((part - mean).abs() for part in window), torch.zeros(())) / len(window)
    size = spread.square().sum(dim=1, keepdim=True).sqrt()
    # NumPy's sum does not depend on the number of threads. The floor is for identical views.
    return size / max(float(size.numpy().mean(dtype=np.float64)), 1e-12)


def gradient_size(image: Tensor) -> Tensor:
    """The norm of the Sobel responses, over both axes and all channels."""
    return torch.cat(sobel(image), dim=1).square().sum(dim=1, keepdim=True).sqrt()


def network_inputs(
    left: np.ndarray,
    right: np.ndarray,
    raw: np.ndarray,
    confidence: np.ndarray,
    config: CrdFusionConfig,
) -> dict[str, np.ndarray]:
    """The (C, H, W) arguments of `CrdFusion`, from RGB in [0, 1] and maps already downscaled."""
    if config.imagenet_norm:
        mean, std = np.array([imagenet.MEAN, imagenet.STD], np.float32)
        left, right = ((view - mean) / std for view in (left, right))
    inputs = {
        "left": np.moveaxis(left, 2, 0),
        "right": np.moveaxis(right, 2, 0),
        "raw": (raw / config.max_disp).clip(0, 1)[None],
        "confidence": np.where(confidence < config.conf_threshold, 0, confidence)[None],
    }
    return {name: np.ascontiguousarray(array, np.float32) for name, array in inputs.items()}


def shrink(array: np.ndarray, factor: int) -> np.ndarray:
    """Downscale an (H, W, ...) array by nearest neighbours, without scaling its values."""
    size = max(array.shape[1] // factor, 1), max(array.shape[0] // factor, 1)
    return array if factor == 1 else cv2.resize(array, size, interpolation=cv2.INTER_NEAREST)


def pad_top_left(
    array: np.ndarray, size: tuple[int, int], *, fill: float | None = None
) -> np.ndarray:
    """Pad an (H, W, ...) array to at least `size`, with `fill` or else by repeating its edge."""
    margins = [(max(wanted - side, 0), 0) for wanted, side in zip(size, array.shape, strict=False)]
    margins += [(0, 0)] * (array.ndim - 2)
    if fill is None:
        return np.pad(array, margins, "edge")
    return np.pad(array, margins, constant_values=fill)


def fill_occlusions(disparity: np.ndarray, visibility: np.ndarray, threshold: float) -> np.ndarray:
    """Replace each occluded pixel, from left to right, by the mean of the ten before it."""
    filled, hidden = disparity.copy(), visibility < threshold
    for x in range(1, filled.shape[-1]):
        rows = hidden[..., x]
        filled[..., x][rows] = filled[..., max(x - 10, 0) : x][rows].mean(axis=-1)
    return filled
