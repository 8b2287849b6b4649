"""Load the network that `--weights` or `--init` names, and prepare it to run."""

import copy
from collections.abc import Mapping
from math import lcm
from pathlib import Path
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import open_runtime
from theodolite.io.model_file import load_exactly
from theodolite.networks.loading import WeightsReader, unknown_network
from theodolite.tasks.stereo.config import SelectorConfig
from theodolite.tasks.stereo.crd_fusion.checkpoint import read_published
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.crd_fusion.runner import CrdFusionRunner, crd_fusion_graph
from theodolite.tasks.stereo.selector import inputs
from theodolite.tasks.stereo.selector.graph import selector_graph
from theodolite.tasks.stereo.selector.network import Selector
from theodolite.tasks.stereo.selector.runner import SelectorRunner

Network = Selector | CrdFusion
Runner = SelectorRunner | CrdFusionRunner

DEFAULT_WEIGHTS = Path(__file__).parent / "selector/default.safetensors"
WEIGHTS = WeightsReader(task="stereo", default=DEFAULT_WEIGHTS, read_published=read_published)
LAYER_SETTINGS = "baseline", "feature_downscale", "multi_step_upsample"
"""The settings of CRD-Fusion that decide its layers."""


def load_network(source: PathLike | Network | None, settings: Mapping[str, Any]) -> Network:
    """Load the network in `source`, with `settings` changed. A given network is copied."""
    if isinstance(source, Network):
        return _copy_with(source, settings)
    part = WEIGHTS.network(source)
    network: Network
    if part.name == "crd_fusion":
        network = CrdFusion(override(CrdFusionConfig(), {**part.settings, **settings}))
    elif part.name == "selector" and part.preprocessing.get("guides") == inputs.VERSION:
        network = Selector(override(SelectorConfig(), {**part.settings, **settings}))
    else:
        raise unknown_network(part, source)
    load_exactly(network, part.weights, source or "default")
    return network


def _copy_with(source: Network, settings: Mapping[str, Any]) -> Network:
    """Copy a network that is already built. Settings that would change its layers are refused."""
    network, built = copy.deepcopy(source), source.config
    config: Any = override(built, settings)
    fixed = LAYER_SETTINGS if isinstance(source, CrdFusion) else ("widths", "blocks")
    if changed := [name for name in fixed if getattr(config, name) != getattr(built, name)]:
        raise TheodoliteError(
            f"{changed[0]} decides a network's layers, so it cannot change in one that is built."
        )
    network.config = config
    return network


def limit_range(network: Network, low: int | None, high: int | None) -> None:
    """Make CRD-Fusion search the user's range. The default network takes the matcher's."""
    if isinstance(network, CrdFusion):
        if low:
            raise TheodoliteError(f"CRD-Fusion searches from 0, not from {low}; use the default.")
        if high is not None:
            unit = lcm(16, network.config.downscale << network.config.feature_downscale)
            network.config = override(network.config, {"max_disp": high + -high % unit})


def open_runner(network: Network, device: str) -> Runner:
    """Put `network` into a runtime on `device`, with its pre- and post-processing."""
    if isinstance(network, CrdFusion):
        graph = crd_fusion_graph(network, with_confidence=True)
        return CrdFusionRunner(open_runtime(graph, device), network.config)
    return SelectorRunner(open_runtime(selector_graph(network), device))


def load_graphs(source: PathLike | None, settings: Mapping[str, Any]) -> list[Graph]:
    """The graphs that `theodolite export` writes. This task has one."""
    network = load_network(source, settings)
    return [selector_graph(network) if isinstance(network, Selector) else crd_fusion_graph(network)]
