"""Run CRD-Fusion on a whole pair, and describe it for export."""

from dataclasses import dataclass

import cv2
import numpy as np
import torch
from torch import Tensor

from theodolite.inference.graph import Graph, random_images
from theodolite.inference.runtime import Runtime
from theodolite.tasks.stereo.crd_fusion import raw_disparity as raw
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.pair import Pair


@dataclass(frozen=True)
class CrdFusionRunner:
    """The published pre- and post-processing around the network."""

    runtime: Runtime
    config: CrdFusionConfig

    def __call__(self, pair: Pair) -> tuple[np.ndarray, np.ndarray]:
        """The (H, W) disparity and visibility. The baseline gives the raw confidence instead."""
        config, (height, width) = self.config, pair.left.shape[:2]
        rows, columns = raw.shrink(pair.left[..., 0], config.downscale).shape
        outputs = self.runtime(*(array[None] for array in pair_inputs(pair, config).values()))
        disparity, confidence = (values[0, 0, -rows:, -columns:] for values in outputs)
        if config.post_processing and not config.baseline:
            disparity = raw.fill_occlusions(disparity, confidence, config.occ_threshold)
        disparity = cv2.resize(disparity, (width, height)) * config.downscale
        return disparity, cv2.resize(confidence, (width, height))


def pair_inputs(pair: Pair, config: CrdFusionConfig) -> dict[str, np.ndarray]:
    """Compute a pair's raw disparity and confidence, and return the network's (C, H, W) inputs.

    The maps and both views are downscaled, padded at the top and left, and normalised.
    """
    arrays = pair.left / 255, pair.right / 255, *raw.raw_maps(pair, config)
    small = [raw.shrink(array, config.downscale) for array in arrays]
    size = config.padded_size(*small[0].shape[:2])
    left, right, disparity, confidence = (raw.pad_top_left(array, size) for array in small)
    return raw.network_inputs(left, right, disparity, confidence, config)


def crd_fusion_graph(network: CrdFusion, *, with_confidence: bool = False) -> Graph:
    """Wrap the network as a function from `pair_inputs` to disparity, and optionally confidence."""
    config = network.config

    def example(height: int, extra_width: int) -> tuple[Tensor, ...]:
        wide = random_images(1, height, config.max_disp + extra_width + 9)[0].numpy()
        inputs = pair_inputs(Pair(left=wide[:, :-9].copy(), right=wide[:, 9:].copy()), config)
        return tuple(torch.from_numpy(array)[None] for array in inputs.values())

    # The two examples' sides have no common factor but the stride, so any multiple of it works.
    stride = config.downscale << config.feature_downscale
    confidence = {"visibility": "(1, 1, H, W) from 0 to 1"} if with_confidence else {}
    return Graph(
        name="stereo",
        network=network,
        forward=_disparity_and_confidence if with_confidence else _disparity,
        examples=lambda: (example(11 * stride, 8 * stride), example(12 * stride, 9 * stride)),
        inputs={
            **dict.fromkeys(("left", "right"), "(1, 3, H, W) RGB, normalised as in `settings`"),
            "raw": "(1, 1, H, W) a matcher's disparity, divided by `max_disp`",
            "confidence": "(1, 1, H, W) confidence in `raw`, from 0 to 1; zeros ignore `raw`",
        },
        outputs={"disparity": "(1, 1, H, W) pixels", **confidence},
        notes={
            "preprocessing": "Shrink by `downscale`, and pad above and to the left to "
            f"multiples of {2**config.feature_downscale}.",
            "settings": vars(config),
        },
    )


def _disparity(network: CrdFusion, *inputs: Tensor) -> tuple[Tensor]:
    return (network(*inputs).disparity[0],)


def _disparity_and_confidence(network: CrdFusion, *inputs: Tensor) -> tuple[Tensor, Tensor]:
    pyramid = network(*inputs)
    return pyramid.disparity[0], pyramid.visibility.get(0, inputs[-1])
