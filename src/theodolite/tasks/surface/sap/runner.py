"""Run the Shape As Points network in a runtime, and mesh its output."""

import operator

import numpy as np
import torch

from theodolite.geometry.mesh import Mesh
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import open_runtime
from theodolite.tasks.surface.sap.network import CUBE, ShapeAsPoints, to_cube
from theodolite.tasks.surface.sap.poisson import closed_mesh, solve_poisson
from theodolite.tasks.surface.scan import PreparedScan


class NetworkRunner:
    """Meshes clouds with a trained network and the Poisson solver, on the network's device."""

    def __init__(self, network: ShapeAsPoints) -> None:
        self._config, self._device = network.config, next(network.parameters()).device
        self._runtime = open_runtime(network_graph(network), str(self._device))

    def __call__(self, scan: PreparedScan) -> tuple[Mesh, float]:
        """Mesh points drawn from a scan. Also return the cell size of the solver's grid."""
        points, count = scan.sample.points, self._config.points
        drawn = np.random.default_rng(0).choice(points, count, replace=len(points) < count)
        return self.mesh(drawn), CUBE / self._config.resolution

    def mesh(self, points: np.ndarray) -> Mesh:
        """Mesh (N, 3) points of a shape that is centred and has a longest side of 1."""
        config, outputs = self._config, self._runtime(to_cube(points)[None])
        oriented = (torch.from_numpy(array).to(self._device) for array in outputs)
        field = solve_poisson(*oriented, resolution=config.resolution, smoothing=config.smoothing)
        mesh = closed_mesh(field[0])
        return Mesh(vertices=(mesh.vertices - 0.5) * CUBE, faces=mesh.faces)


def network_graph(network: ShapeAsPoints) -> Graph:
    """Describe the network for a runtime or an export. The Poisson solver is not included."""
    points = torch.rand(1, 701, 3, generator=torch.Generator().manual_seed(0)) / CUBE
    return Graph(
        name="surface",
        network=network,
        forward=operator.call,
        examples=lambda: ((points[:, :200].clone(),), (points[:, 200:].clone(),)),
        inputs={"points": "(1, N, 3) in the unit cube"},
        outputs={"moved": "(1, M, 3) points on the surface", "normals": "(1, M, 3) their normals"},
        notes={
            "preprocessing": f"Draw {network.config.points} points. Centre their box, divide by "
            f"{CUBE} times its longest side, and add 0.5.",
            "postprocessing": "Give the points and their normals to any Poisson solver.",
        },
    )
