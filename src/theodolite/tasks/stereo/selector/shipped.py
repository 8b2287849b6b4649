"""The shipped ONNX graphs of the default network's layers, which any weights of its size fit."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from theodolite.inference.runtime import Arrays
from theodolite.inference.stored import StoredNetwork
from theodolite.tasks.stereo.config import SelectorConfig
from theodolite.tasks.stereo.selector.layout import LAYOUTS
from theodolite.tasks.stereo.selector.runner import SelectorRunner
from theodolite.tasks.stereo.selector.sparse import RoundLayers
from theodolite.tasks.stereo.selector.tiled import TiledSelector

if TYPE_CHECKING:
    from theodolite.inference.graph import Graph

GRAPHS = Path(__file__).with_name("graphs")
COARSE = [level for level, layout in enumerate(LAYOUTS) if layout.coarse]
Weights = Callable[[], Arrays | None]


def shipped_runner(config: SelectorConfig, weights: Weights, device: str) -> SelectorRunner | None:
    """Load a network into the shipped graphs. None if it, or the device, needs PyTorch."""
    runtimes = []
    for layers in stored_layers(config, weights):
        if (runtime := layers.open_shipped(device)) is None:
            return None
        runtimes.append(runtime)
    (encoder, *blocks), arrays = runtimes, weights() or {}
    rounds = [RoundLayers(arrays, level) for level in range(len(LAYOUTS))]
    network = TiledSelector(config, encoder, rounds, dict(zip(COARSE, blocks, strict=True)))
    everywhere = replace(network, config=replace(config, edges_only=False))
    return SelectorRunner(network, everywhere if config.edges_only else None)


def stored_layers(config: SelectorConfig, weights: Weights) -> list[StoredNetwork]:
    """The encoder's layers, and then the residual blocks of each coarse round."""
    return [
        StoredNetwork(
            file=GRAPHS / ("encoder.onnx" if level is None else f"round{level}.onnx"),
            settings={"widths": config.widths, "blocks": config.blocks},
            weights=weights,
            graph=partial(_graph, config, weights, level),
            threads=None if level is None else 1,  # The cores share a round by its tiles.
        )
        for level in (None, *COARSE)
    ]


def _graph(config: SelectorConfig, weights: Weights, level: int | None) -> "Graph":
    import torch

    from theodolite.tasks.stereo.selector.graph import layer_graph
    from theodolite.tasks.stereo.selector.network import Selector

    network = Selector(config)
    network.load_state_dict({name: torch.tensor(x) for name, x in (weights() or {}).items()})
    return layer_graph(network, level)
