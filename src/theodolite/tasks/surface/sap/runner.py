"""Run the two published methods on a scan. Importing this imports torch."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.geometry.mesh import Mesh
from theodolite.io.model_file import ModelFile, Part, load_exactly, locate_weights
from theodolite.tasks.surface.config import FitConfig, NetworkConfig
from theodolite.tasks.surface.data.datasets import CUBE, from_cube, to_cube
from theodolite.tasks.surface.extraction import level_set
from theodolite.tasks.surface.sap import checkpoint as published
from theodolite.tasks.surface.sap.fit import fit_cloud
from theodolite.tasks.surface.sap.network import ShapeAsPoints
from theodolite.tasks.surface.sap.poisson import solve_poisson
from theodolite.tasks.surface.scan import Scan


def read_network(source: PathLike) -> Part:
    """The network in a model file, a run or a published checkpoint."""
    path = locate_weights(source)
    if path.suffix.lower() in published.SUFFIXES:
        weights, settings = published.read_published(path)
        return Part(weights=weights, architecture=settings)
    if (part := ModelFile.read(path, task="surface").parts.get("network")) is None:
        raise TheodoliteError(f"{path} holds no network.")
    return part


def load_network(
    source: PathLike | ShapeAsPoints | None, settings: Mapping[str, Any]
) -> ShapeAsPoints:
    """The network that `source` describes, less what `settings` change, ready to predict."""
    if source is None:
        raise TheodoliteError(
            "the method network needs --weights. Train some in minutes with 'theodolite train "
            "surface -o RUN', or download the authors' (for non-commercial use): "
            f"{published.ADDRESS}ours_noise_005.pt"
        )
    if isinstance(source, ShapeAsPoints):
        network = copy.deepcopy(source)
        network.config = override(network.config, settings)
        return network.eval()
    part = read_network(source)
    network = ShapeAsPoints(override(NetworkConfig(), part.architecture, settings))
    load_exactly(network, part.weights, source)
    return network.eval()


@torch.inference_mode()
def network_mesh(network: ShapeAsPoints, points: np.ndarray) -> Mesh:
    """The mesh of (N, 3) points of a shape that is centred and has a longest side of 1."""
    config, device = network.config, next(network.parameters()).device
    oriented = network(torch.from_numpy(to_cube(points))[None].to(device))
    field = solve_poisson(*oriented, resolution=config.resolution, smoothing=config.smoothing)
    mesh = level_set(-field[0].cpu().numpy())
    return Mesh(vertices=from_cube(mesh.vertices / config.resolution), faces=mesh.faces)


def run_network(network: ShapeAsPoints, scan: Scan) -> tuple[Mesh, float]:
    """A scan's mesh and its cell."""
    points, config = scan.survey.points, network.config
    drawn = np.random.default_rng(0).choice(points, config.points, len(points) < config.points)
    return network_mesh(network, drawn), CUBE / config.resolution


def run_fit(config: FitConfig, device: torch.device, scan: Scan) -> tuple[Mesh, float]:
    """A scan's mesh and its cell."""
    points = scan.cloud.positions[scan.survey.sound]
    return fit_cloud(points, config, device, to_output=scan.to_input)
