"""Score a method on shapes whose surface is known."""

import zlib
from dataclasses import dataclass
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.geometry.mesh import Mesh
from theodolite.inference.batch import process_each
from theodolite.tasks.surface.data.datasets import Shape, corrupt, find_shapes
from theodolite.tasks.surface.metrics import SAMPLES, surface_errors
from theodolite.tasks.surface.predictor import Surface


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Scores by the names of `surface_errors`, and `closed`: 1 if closed and facing outwards."""

    mean: dict[str, float]
    """Over the categories, each counting once."""
    shapes: dict[str, dict[str, float]]
    failed: dict[str, str]
    """Why shapes could not be read."""


def evaluate(
    surface: Surface,
    data: PathLike,
    *,
    split: Literal["all", "train", "val", "test"] | None = None,
    points: int | None = None,
    noise: float = 0.005,
    outliers: float = 0.0,
) -> Evaluation:
    """Draw a cloud from each shape under `data`, mesh it, and compare. The draws never change.

    Args:
        split: unset: the test shapes if any are listed, else all.
        points: how many to draw. Unset: what a network was trained on, or else 20,000.
        noise: its standard deviation, for shapes whose longest side is 1.
        outliers: draws, with replacement, of points to overwrite, as a share of all.
    """
    if not (0 <= noise < np.inf and 0 <= outliers < np.inf and (points is None or points >= 50)):
        raise TheodoliteError("give 50 points or more, and noise and outliers of 0 or more.")
    shapes = find_shapes(data)
    split = split or ("test" if any(shape.split == "test" for shape in shapes) else "all")
    if not (shapes := [shape for shape in shapes if split in ("all", shape.split)]):
        raise TheodoliteError(f"{data} lists no shape in its split '{split}'.")
    network = surface.network
    count = points or (20_000 if network is None else network.config.points)

    def mesh_of(cloud: np.ndarray) -> Mesh:
        if network is None:
            return surface.predict(cloud)
        from theodolite.tasks.surface.sap.runner import network_mesh

        return network_mesh(network, cloud)  # As published: in the data's frame, outliers and all.

    def score(name: str, shape: Shape) -> dict[str, float]:
        truth, rng = shape.load(), np.random.default_rng(zlib.crc32(name.encode()))
        try:
            mesh = mesh_of(corrupt(truth[0], count, rng, noise=noise, outliers=outliers))
        except TheodoliteError:  # Leaving a failure out would flatter the mean.
            return surface_errors(np.empty((0, 3)), np.empty((0, 3)), *truth) | {"closed": 0.0}
        closed = mesh.closed and mesh.signed_volume() > 0
        return surface_errors(*mesh.sample(SAMPLES, rng), *truth) | {"closed": float(closed)}

    tally = process_each(((shape.name, shape) for shape in shapes), score, total=len(shapes))
    categories: dict[str, list[dict[str, float]]] = {}
    for shape in shapes:
        if shape.name in tally.done:
            categories.setdefault(shape.category, []).append(tally.done[shape.name])
    mean = _mean([_mean(rows) for rows in categories.values()])
    return Evaluation(mean=mean, shapes=tally.done, failed=tally.failed)


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
