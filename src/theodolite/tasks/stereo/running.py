"""Run either network on one pair of arrays. Importing this imports torch."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from theodolite.tasks.stereo.crd_fusion import raw_disparity as raw
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.matcher.matching import Matches
from theodolite.tasks.stereo.selector.inputs import make_guides
from theodolite.tasks.stereo.selector.network import Selector


def batch_of_one(arrays: dict[str, np.ndarray], network: nn.Module) -> dict[str, Tensor]:
    """Arrays as a batch on the network's device."""
    device = next(network.parameters()).device
    return {name: torch.from_numpy(array)[None].to(device) for name, array in arrays.items()}


@torch.inference_mode()
def run_selector(
    network: Selector, image: np.ndarray, matches: Matches
) -> tuple[np.ndarray, np.ndarray]:
    """The (H, W) disparity and confidence of a matched pair."""
    disparity, confidence = network.predict(batch_of_one(make_guides(image, matches), network))
    return cv2.medianBlur(disparity[0, 0].cpu().numpy(), 5), confidence[0, 0].cpu().numpy()


def crd_fusion_inputs(
    network: CrdFusion, left: np.ndarray, right: np.ndarray, given: np.ndarray | None = None
) -> dict[str, Tensor]:
    """The network's arguments for a whole pair, padded at the top and left.

    Args:
        given: a raw map in place of OpenCV's, with NaN in its holes.
    """
    config = network.config
    rough = (
        raw.raw_disparity(left, right, config)
        if given is None
        else np.nan_to_num(given, nan=raw.UNMATCHED)
    )
    trust = raw.raw_confidence(left, right, rough, full_zsad=config.full_zsad)
    arrays = [
        raw.shrink(array, config.downscale) for array in (left / 255, right / 255, rough, trust)
    ]

    (rows, columns), stride = arrays[0].shape[:2], 2**config.feature_downscale
    size = rows + -rows % stride, columns + -columns % stride
    padded_left, padded_right, rough, trust = (raw.pad_top_left(array, size) for array in arrays)
    arguments = raw.network_inputs(padded_left, padded_right, rough, trust, config)
    return batch_of_one(arguments, network)


@torch.inference_mode()
def run_crd_fusion(
    network: CrdFusion, left: np.ndarray, right: np.ndarray, given: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The (H, W) disparity, and the visibility or, for the baseline, the raw map's confidence."""
    config, (height, width) = network.config, left.shape[:2]
    rows, columns = raw.shrink(left[..., 0], config.downscale).shape
    inputs = crd_fusion_inputs(network, left, right, given)
    pyramid = network(**inputs)
    maps = pyramid.disparity[0], pyramid.visibility.get(0, inputs["confidence"])
    disparity, confidence = (values[0, 0, -rows:, -columns:].cpu().numpy() for values in maps)
    if config.post_processing and pyramid.visibility:
        disparity = raw.fill_occlusions(disparity, confidence, config.occ_threshold)
    disparity = cv2.resize(disparity, (width, height)) * config.downscale
    return disparity, cv2.resize(confidence, (width, height))
