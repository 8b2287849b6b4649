"""The default network as graphs: whole, or as the layers that `TiledSelector` runs.

The matcher is part of neither.
"""

from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.stereo.selector.inputs import INPUTS, network_inputs
from theodolite.tasks.stereo.selector.layout import PIXEL_FEATURES
from theodolite.tasks.stereo.selector.network import Selector

STRIDE = 32
"""The stride of the network's coarsest features."""


def selector_graph(network: Selector, *, everywhere: bool = False) -> Graph:
    """Wrap the network as a function from `INPUTS` to disparity and confidence.

    With `everywhere`, it ignores the network's setting `edges_only`.
    """
    return Graph(
        name="stereo",
        network=network,
        forward=partial(_forward, network.config.edges_only and not everywhere),
        examples=lambda: (_example(97, 161), _example(130, 227)),
        inputs=INPUTS,
        outputs={"disparity": "(1, 1, H, W) pixels", "confidence": "(1, 1, H, W) from 0 to 1"},
        notes={
            "preprocessing": "The inputs come from our census matcher, through "
            "theodolite.tasks.stereo.network_inputs, which needs no torch. Any size works.",
            "postprocessing": "Take the median of the disparity over 5 x 5 pixels.",
        },
    )


def _forward(edges_only: bool, network: Selector, *tensors: Tensor) -> tuple[Tensor, ...]:
    inputs = dict(zip(INPUTS, tensors, strict=True))
    if not torch.compiler.is_exporting():
        return network.predict(inputs, edges_only=edges_only)
    # `predict` loops over bands of rows, which cannot be exported. Padding shows the exporter
    # that every stride divides the size; without it, the symbolic arithmetic takes minutes.
    height, width = inputs["colour"].shape[2:]
    rows, columns = (height + STRIDE - 1) // STRIDE, (width + STRIDE - 1) // STRIDE
    for name, values in inputs.items():
        unit = STRIDE // 4 if name == "far_proposals" else STRIDE
        margins = 0, unit * columns - values.shape[3], 0, unit * rows - values.shape[2]
        inputs[name] = F.pad(values, margins, mode="replicate")
    belief = network(inputs, edges_only=edges_only)[0].belief[..., :height, :width]
    return belief[:, :1], belief[:, 1:]


def _example(height: int, width: int) -> tuple[Tensor, ...]:
    wide = random_images(1, height, width + 9)[0].numpy()
    left, right = np.ascontiguousarray(wide[:, :-9]), np.ascontiguousarray(wide[:, 9:])
    inputs = network_inputs(left, right, min_disparity=0, max_disparity=16)
    return tuple(torch.from_numpy(inputs[name][0])[None] for name in INPUTS)


def layer_graph(network: Selector, level: int | None) -> Graph:
    """The residual blocks of a coarse round, or with None the encoder."""
    if level is None:
        return Graph(
            name="encoder",
            network=network,
            forward=_encode,
            examples=lambda: [_noise(1, PIXEL_FEATURES, *hw) for hw in ((97, 161), (130, 227))],
            inputs={"pixels": "(1, PIXEL_FEATURES, H, W)"},
            outputs={
                "features": "(1, h, w, C) at stride 16",
                "certainty": "(1, 1, h, w) of the matcher's map, at stride 8",
                "skip1": "(1, C, h, w) at stride 2",
                "skip2": "(1, h, w, C) at stride 4",
                "skip3": "(1, h, w, C) at stride 8",
            },
        )
    width = network.config.widths[level]
    return Graph(
        name=f"round{level}",
        network=network,
        forward=partial(_think, level),
        examples=lambda: [_noise(1, 21, 34, width), _noise(1, 26, 45, width)],
        inputs={"summed": "(1, h, w, C)"},
        outputs={"features": "(1, h, w, C)"},
    )


def _encode(network: Any, pixels: Tensor) -> tuple[Tensor, ...]:
    skips = [pixels]
    for down in network.down:
        skips.append(down(skips[-1]))
    features = network.context(_add_repeated(network.up(skips[5]), skips[4]))
    certainty = network.judge(_add_repeated(network.spread(features), skips[3]))
    features, *deeper = (maps.permute(0, 2, 3, 1) for maps in (features, *skips[2:4]))
    return features, certainty, skips[1], *deeper


def _think(level: int, network: Any, summed: Tensor) -> tuple[Tensor]:
    return (network.rounds[level].think(summed.permute(0, 3, 1, 2)).permute(0, 2, 3, 1),)


def _add_repeated(coarse: Tensor, fine: Tensor) -> Tensor:
    """Nearest-neighbour resizing from n cells to 2 n or 2 n - 1 is `repeat`, and needs no crop."""
    return F.interpolate(coarse, fine.shape[2:]) + fine


def _noise(*shape: int) -> tuple[Tensor]:
    return (torch.randn(shape, generator=torch.Generator().manual_seed(0)),)
