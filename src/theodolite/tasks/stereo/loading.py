"""Load the network that `--weights` or `--init` names. Only building a module imports torch."""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Mapping
from functools import partial
from math import lcm
from pathlib import Path
from typing import TYPE_CHECKING, Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.runtime import TorchRuntime, open_runtime
from theodolite.inference.stored import StoredNetwork
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.arrays import part_arrays
from theodolite.networks.loading import WeightsReader, reader_in, unknown_network
from theodolite.tasks.stereo.config import SelectorConfig
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig
from theodolite.tasks.stereo.selector import inputs
from theodolite.tasks.stereo.selector.runner import SelectorRunner
from theodolite.tasks.stereo.selector.shipped import shipped_runner, stored_layers

if TYPE_CHECKING:
    from theodolite.inference.graph import Graph
    from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
    from theodolite.tasks.stereo.crd_fusion.runner import CrdFusionRunner
    from theodolite.tasks.stereo.selector.network import Selector

    Network = Selector | CrdFusion
    Runner = SelectorRunner | CrdFusionRunner

DEFAULT_WEIGHTS = Path(__file__).parent / "selector/default.safetensors"
WEIGHTS = WeightsReader(
    task="stereo",
    default=DEFAULT_WEIGHTS,
    read_published=reader_in("theodolite.tasks.stereo.crd_fusion.checkpoint"),
)
LAYER_SETTINGS = "baseline", "feature_downscale", "multi_step_upsample"
"""The settings of CRD-Fusion that decide its layers."""


def load_shipped(
    source: PathLike | Network | None, settings: Mapping[str, Any], device: str
) -> tuple[SelectorRunner | None, Callable[[], Network]]:
    """Load the network in `source` without torch, if the shipped graph fits it.

    Returns:
        Its runner, or else None; and a function that builds it in PyTorch.
    """
    if not isinstance(source, str | os.PathLike | None):
        return None, partial(_copy_with, source, settings)
    part, runner = WEIGHTS.network(source), None
    if _is_selector(part):
        config = override(SelectorConfig(), {**part.settings, **settings})
        runner = shipped_runner(config, partial(part_arrays, part), device)
    return runner, partial(_build, part, dict(settings), source)


def load_tuned(network: Network, device: str) -> SelectorRunner | None:
    """Copy a module's present weights into the shipped graphs. None if they do not fit."""
    if not isinstance(network.config, SelectorConfig):
        return None
    arrays = {name: values.cpu().numpy().copy() for name, values in network.state_dict().items()}
    return shipped_runner(network.config, partial(dict, arrays), device)


def load_network(source: PathLike | Network | None, settings: Mapping[str, Any]) -> Network:
    """Load the network in `source` in PyTorch, with `settings` changed. A module is copied."""
    if isinstance(source, str | os.PathLike | None):
        return _build(WEIGHTS.network(source), settings, source)
    return _copy_with(source, settings)


def limit_range(network: Network, low: int | None, high: int | None) -> None:
    """Make CRD-Fusion search the user's range. The default network takes the matcher's."""
    from theodolite.tasks.stereo.crd_fusion.network import CrdFusion

    if isinstance(network, CrdFusion):
        if low:
            raise TheodoliteError(f"CRD-Fusion searches from 0, not from {low}; use the default.")
        if high is not None:
            unit = lcm(16, network.config.downscale << network.config.feature_downscale)
            network.config = override(network.config, {"max_disp": high + -high % unit})


def open_runner(network: Network, device: str) -> Runner:
    """Put `network` into a runtime on `device`, with its pre- and post-processing."""
    from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
    from theodolite.tasks.stereo.crd_fusion.runner import CrdFusionRunner, crd_fusion_graph
    from theodolite.tasks.stereo.selector.graph import selector_graph

    if isinstance(network, CrdFusion):
        graph = crd_fusion_graph(network, with_confidence=True)
        return CrdFusionRunner(open_runtime(graph, device), network.config)
    graph = selector_graph(network, everywhere=True)
    everywhere = TorchRuntime(graph, device) if network.config.edges_only else None
    return SelectorRunner(open_runtime(selector_graph(network), device), everywhere)


def load_graphs(source: PathLike | None, settings: Mapping[str, Any]) -> list[Graph]:
    """The graphs that `theodolite export` writes. This task has one."""
    return [_graph(load_network(source, settings))]


def default_networks() -> list[StoredNetwork]:
    """The networks whose graphs are shipped."""
    part = WEIGHTS.network(None)
    config = override(SelectorConfig(), part.settings)
    return stored_layers(config, partial(part_arrays, part))


def _is_selector(part: Part) -> bool:
    return part.name == "selector" and part.preprocessing.get("guides") == inputs.VERSION


def _build(part: Part, settings: Mapping[str, Any], source: object) -> Network:
    from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
    from theodolite.tasks.stereo.selector.network import Selector

    network: Network
    if part.name == "crd_fusion":
        network = CrdFusion(override(CrdFusionConfig(), {**part.settings, **settings}))
    elif _is_selector(part):
        network = Selector(override(SelectorConfig(), {**part.settings, **settings}))
    else:
        raise unknown_network(part, source)
    load_exactly(network, part.weights, source or "default")
    return network


def _graph(network: Network) -> Graph:
    from theodolite.tasks.stereo.crd_fusion.runner import crd_fusion_graph
    from theodolite.tasks.stereo.selector.graph import selector_graph
    from theodolite.tasks.stereo.selector.network import Selector

    return selector_graph(network) if isinstance(network, Selector) else crd_fusion_graph(network)


def _copy_with(source: Network, settings: Mapping[str, Any]) -> Network:
    """Copy a network that is already built. Settings that would change its layers are refused."""
    network, built = copy.deepcopy(source), source.config
    config: Any = override(built, settings)
    fixed = LAYER_SETTINGS if isinstance(built, CrdFusionConfig) else ("widths", "blocks")
    if changed := [name for name in fixed if getattr(config, name) != getattr(built, name)]:
        raise TheodoliteError(
            f"{changed[0]} decides a network's layers, so it cannot change in one that is built."
        )
    network.config = config
    return network
