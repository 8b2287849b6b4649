"""The stereo network, as `theodolite export` writes it. The matcher is no part of it."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from torch import Tensor, nn

from theodolite.core.files import PathLike
from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.loading import ready_network
from theodolite.tasks.stereo.running import batch_of_one, crd_fusion_inputs
from theodolite.tasks.stereo.selector.inputs import network_inputs

_GUIDES = {
    "colour": "(1, 3, H, W) the left view, RGB from -1 to 1",
    "proposals": "(1, 3, H, W) the matcher's dense, unchecked and half-size disparities",
    "far_proposals": "(1, 5, H / 4, W / 4) its quarter-size ones, and the nearest checked ones",
    "trust": "(1, 2, H, W) in the dense and the half-size map",
    **{f"{side}_code": "(1, 2, H, W) census codes" for side in ("left", "right")},
    **{f"{side}_detail": "(1, 1, H, W) normalised grey levels" for side in ("left", "right")},
    "of_right": "(1, 1, H, W) the right view's disparity",
}


def exports(weights: PathLike | None, settings: Mapping[str, Any]) -> Iterator[Graph]:
    """The one network of `weights`."""
    network = ready_network(weights, "cpu", settings, (None, None))

    def example(height: int, width: int) -> tuple[Tensor, ...]:
        wide = random_images(1, height, width + 9)[0].numpy()
        left, right = np.ascontiguousarray(wide[:, :-9]), np.ascontiguousarray(wide[:, 9:])
        if isinstance(network, CrdFusion):
            return tuple(crd_fusion_inputs(network, left, right).values())
        guides = network_inputs(left, right, min_disparity=0, max_disparity=16)
        return tuple(batch_of_one({name: guides[name][0] for name in _GUIDES}, network).values())

    if isinstance(network, CrdFusion):
        width, step = network.config.max_disp, 2**network.config.feature_downscale
        yield Graph(
            name="stereo",
            network=network,
            forward=lambda network, *inputs: (network(*inputs).disparity[0],),
            examples=lambda: (example(96, width + 64), example(128, width + 128)),
            inputs={
                **dict.fromkeys(("left", "right"), "(1, 3, H, W) RGB, normalised as in `settings`"),
                "raw": "(1, 1, H, W) a matcher's disparity, as a share of the range",
                "confidence": "(1, 1, H, W) in it, from 0 to 1; zeros do without it",
            },
            outputs={"disparity": "(1, 1, H, W) pixels"},
            notes={
                "preprocessing": f"Shrink by `downscale`, and pad above and to the left to "
                f"multiples of {step}.",
                "settings": vars(network.config),
            },
        )
        return
    yield Graph(
        name="stereo",
        network=network,
        forward=_select,
        examples=lambda: (example(96, 160), example(128, 224)),
        inputs=_GUIDES,
        outputs={"disparity": "(1, 1, H, W) pixels", "confidence": "(1, 1, H, W) from 0 to 1"},
        notes={
            "preprocessing": "Pad the pair to multiples of 32. Its inputs come from our census "
            "matcher, through theodolite.tasks.stereo.network_inputs, which needs no torch.",
            "postprocessing": "Take the median of the disparity over 5 x 5 pixels.",
        },
    )


def _select(network: nn.Module, *guides: Tensor) -> tuple[Tensor, ...]:
    return network(dict(zip(_GUIDES, guides, strict=True)))[0].belief.split(1, dim=1)
