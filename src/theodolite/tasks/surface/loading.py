"""Load the Shape As Points network that `--weights` or `--init` names."""

import copy
from collections.abc import Mapping
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.graph import Graph
from theodolite.io.model_file import load_exactly
from theodolite.networks.loading import WeightsReader
from theodolite.tasks.surface.sap import checkpoint
from theodolite.tasks.surface.sap.config import NetworkConfig
from theodolite.tasks.surface.sap.network import ShapeAsPoints
from theodolite.tasks.surface.sap.runner import network_graph

WEIGHTS = WeightsReader(task="surface", default=None, read_published=checkpoint.read_published)


def load_network(
    source: PathLike | ShapeAsPoints | None, settings: Mapping[str, Any]
) -> ShapeAsPoints:
    """Load or copy the network in `source`, with `settings` changed, in evaluation mode."""
    if source is None:
        raise TheodoliteError(
            "the default for surfaces has no network, so give one with --weights. Train one in "
            "minutes with 'theodolite train surface -o RUN', or download the authors' (for "
            f"non-commercial use): {checkpoint.URL}"
        )
    if isinstance(source, ShapeAsPoints):
        network = copy.deepcopy(source)
        network.config = override(network.config, settings)
    else:
        part = WEIGHTS.network(source)
        network = ShapeAsPoints(override(NetworkConfig(), part.settings, settings))
        load_exactly(network, part.weights, source)
    return network.eval()


def load_graphs(source: PathLike | None, settings: Mapping[str, Any]) -> list[Graph]:
    """Load the graphs that `theodolite export` writes. This task has one."""
    return [network_graph(load_network(source, settings))]
