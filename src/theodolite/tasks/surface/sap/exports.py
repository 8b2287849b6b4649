"""The network of Shape As Points, as `theodolite export` writes it."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.inference.graph import Graph
from theodolite.tasks.surface.data.datasets import CUBE
from theodolite.tasks.surface.sap.runner import load_network


def exports(weights: PathLike | None, settings: Mapping[str, Any]) -> Iterator[Graph]:
    """The one network of `weights`. The Poisson solver is no part of it."""
    if weights is None:
        raise TheodoliteError("the default for surfaces has no network; give one with --weights.")
    network = load_network(weights, settings)
    points = torch.rand(1, 700, 3, generator=torch.Generator().manual_seed(0)) / CUBE
    yield Graph(
        name="surface",
        network=network,
        forward=lambda network, points: network(points),
        examples=lambda: ((points[:, :200].clone(),), (points[:, 200:].clone(),)),
        inputs={"points": "(1, N, 3) in the unit cube"},
        outputs={"moved": "(1, M, 3) points on the surface", "normals": "(1, M, 3) theirs"},
        notes={
            "preprocessing": f"Draw {network.config.points} points. Centre their box, divide by "
            f"{CUBE} times its longest side, and add 0.5.",
            "postprocessing": "Give the points and their normals to any Poisson solver.",
        },
    )
