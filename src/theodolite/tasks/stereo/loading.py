"""From whatever `--weights` names to a network."""

import copy
from collections.abc import Mapping
from math import lcm
from pathlib import Path
from typing import Any

from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.io.model_file import ModelFile, Part, load_exactly, locate_weights
from theodolite.tasks.stereo.config import CrdFusionConfig, SelectorConfig
from theodolite.tasks.stereo.crd_fusion.checkpoint import is_published, read_published
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion
from theodolite.tasks.stereo.selector import inputs as guides
from theodolite.tasks.stereo.selector.network import Selector

Network = Selector | CrdFusion

DEFAULT_WEIGHTS = Path(__file__).parent / "selector/default.safetensors"


def read_network(source: PathLike) -> Part:
    """The network in a model file, a run, a published checkpoint, or "default"."""
    path = DEFAULT_WEIGHTS if source == "default" else locate_weights(source)
    if is_published(path):
        weights, settings = read_published(path)
        return Part(weights=weights, architecture={"name": "crd_fusion", **settings})
    parts = ModelFile.read(path, task="stereo").parts
    return (
        parts["network"] if "network" in parts or source == "default" else read_network("default")
    )


def load_network(source: PathLike, settings: Mapping[str, Any]) -> Network:
    """Build the network that `source` describes, less what `settings` change, and load it."""
    part = read_network(source)
    architecture = {**part.architecture, **settings}
    network: Network
    match architecture.pop("name", None):
        case "crd_fusion":
            network = CrdFusion(override(CrdFusionConfig(), architecture))
        case "selector" if part.preprocessing.get("guides") == guides.VERSION:
            network = Selector(override(SelectorConfig(), architecture))
        case name:
            raise TheodoliteError(
                f"{source} holds a network that this release cannot run ({name}, with "
                f"{dict(part.preprocessing)}); update Theodolite."
            )
    load_exactly(network, part.weights, source)
    return network


def ready_network(
    weights: PathLike | Network | None,
    device: str,
    settings: Mapping[str, Any],
    limits: tuple[int | None, int | None],
) -> Network:
    """A network to predict with, for the disparities within `limits`. A given one is copied."""
    chosen = choose_device(device)
    if isinstance(weights, Network):
        network = copy.deepcopy(weights)
    else:
        network = load_network("default" if weights is None else weights, settings)
    if isinstance(network, CrdFusion):
        least, most = limits
        if least:
            raise TheodoliteError(f"CRD-Fusion searches from 0, not from {least}; use the default.")
        if most is not None:
            unit = lcm(16, network.config.downscale << network.config.feature_downscale)
            network.config = override(network.config, {"max_disp": most + -most % unit})
    return network.to(chosen).eval()
