"""The default network as graphs: whole, or as the layers that `TiledSelector` runs.

The matcher is part of neither.
"""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.stereo.selector.inputs import INPUTS, network_inputs
from theodolite.tasks.stereo.selector.layout import (
    EVIDENCE,
    LAYOUTS,
    PIXEL_FEATURES,
    receptive_radius,
)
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
    """The layers of one round without the steps around them, or with None those of the encoder.

    Each passes its features through the next round's `up`, which leaves fewer of them. The fine
    rounds must have the default number of blocks.
    """
    if level is None:
        return Graph(
            name="encoder",
            network=network,
            forward=_encode,
            examples=lambda: [_noise((1, PIXEL_FEATURES, *hw)) for hw in ((97, 161), (130, 227))],
            inputs={"pixels": "(1, PIXEL_FEATURES, H, W)"},
            outputs={"features": "at stride 16", "certainty": "of the matcher's map, at stride 8"}
            | {f"skip{n}": f"features at stride {2**n}" for n in (1, 2, 3)},
        )
    layout, width = LAYOUTS[level], network.config.widths[level]
    channels = EVIDENCE * layout.count, width, width if level else PIXEL_FEATURES
    layers = 0 if layout.coarse else receptive_radius(network.config.blocks[level])

    def tile(h: int, w: int) -> tuple[Tensor, ...]:
        sizes = (h, w), ((h + 1) // 2, (w + 1) // 2), (h, w)
        return _noise(*((1, count, *size) for count, size in zip(channels, sizes, strict=True)))

    def cells(*counts: int) -> tuple[Tensor, ...]:
        windows = [torch.arange(9 * m).view(m, 9) % (n + 1) for n, m in pairwise(counts)]
        return *_noise(*((count, counts[0]) for count in channels)), *windows[:layers]

    shape = "(1, C, h, w)" if layout.coarse else "(C, cells)"
    return Graph(
        name=f"round{level}",
        network=network,
        forward=partial(_tile_round if layout.coarse else _list_round, level),
        examples=lambda: (
            [tile(21, 34), tile(26, 45)]
            if layout.coarse
            else [cells(23, 17, 11), cells(40, 31, 27)]
        ),
        inputs=dict.fromkeys(("evidence", "coarser", "skip"), shape)
        | {f"windows{n}": "(cells, 9) positions of neighbours" for n in range(layers)},
        outputs=dict.fromkeys(("decided", "features") if level else ("decided",), shape),
    )


def _encode(network: Any, pixels: Tensor) -> tuple[Tensor, ...]:
    skips = [pixels]
    for down in network.down:
        skips.append(down(skips[-1]))
    features = network.context(_add_repeated(network.up(skips[5]), skips[4]))
    certainty = network.judge(_add_repeated(network.spread(features), skips[3]))
    return network.rounds[3].up(features), certainty, *skips[1:4]


def _tile_round(
    level: int, network: Any, evidence: Tensor, coarser: Tensor, skip: Tensor
) -> tuple[Tensor, ...]:
    layers = network.rounds[level]
    read = F.conv2d(evidence, layers.read.weight[..., None, None])
    # Pooling one cell changes nothing, but puts the sum into ONNX Runtime's blocked layout. There
    # it can fuse each later addition with a convolution.
    features = layers.think(F.max_pool2d(read + _add_repeated(coarser, skip), 1))
    decided = F.conv2d(features, layers.decide.weight[..., None, None], layers.decide.bias)
    return decided, network.rounds[level - 1].up(features)


def _list_round(
    level: int, network: Any, evidence: Tensor, coarser: Tensor, skip: Tensor, *windows: Tensor
) -> tuple[Tensor, ...]:
    layers = network.rounds[level]

    def convolve(layer: nn.Conv2d, features: Tensor, positions: Tensor) -> Tensor:
        patches = F.embedding(positions, F.pad(features, (0, 0, 1, 0))).flatten(1)
        return F.linear(patches, layer.weight.permute(0, 2, 3, 1).flatten(1), layer.bias)

    features = layers.read.weight @ evidence + coarser
    if level:
        (block,), features = layers.think, (features + skip).T
        hidden = convolve(block.first, features, windows[0]).relu()
        own = F.embedding(windows[1][:, 4] - 1, features)
        features = convolve(block.second, hidden, windows[1]) + own
        # The next round adds this layer's bias, which the skipped cells need too.
        passed_on = [network.rounds[0].up.weight.flatten(1) @ features.T]
    else:
        features = (features + layers.skip.weight.flatten(1) @ skip).T
        features = features + (layers.skip.bias + layers.up.bias)
        features, passed_on = convolve(layers.think[0], features, windows[0]).relu(), []
    return torch.addmm(layers.decide.bias[:, None], layers.decide.weight, features.T), *passed_on


def _add_repeated(coarse: Tensor, fine: Tensor) -> Tensor:
    """Nearest-neighbour resizing from n cells to 2 n or 2 n - 1 is `repeat`, and needs no crop."""
    return F.interpolate(coarse, fine.shape[2:]) + fine


def _noise(*shapes: tuple[int, ...]) -> tuple[Tensor, ...]:
    rng = torch.Generator().manual_seed(0)
    return tuple(torch.randn(shape, generator=rng) for shape in shapes)
