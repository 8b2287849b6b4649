"""Score a method on shapes whose surface is known."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.geometry.mesh import Mesh
from theodolite.inference.batch import process_each
from theodolite.tasks.surface.data.datasets import ShapeFiles, corrupt, find_shapes
from theodolite.tasks.surface.metrics import SAMPLES, surface_errors
from theodolite.tasks.surface.predictor import Surface


@dataclass(frozen=True, kw_only=True)
class SurfaceEvaluation:
    """The scores of `surface_errors`, plus `closed`: 1 if a mesh is closed and faces outwards."""

    mean: dict[str, float]
    """The mean scores. Each category has the same weight."""
    shapes: dict[str, dict[str, float]]
    """The scores of each shape, by its name."""
    failed: dict[str, str]
    """The error message for each shape that could not be read."""


def evaluate(
    surface: Surface,
    data: PathLike,
    *,
    split: Literal["all", "train", "val", "test"] | None = None,
    points: int | None = None,
    noise: float = 0.005,
    outliers: float = 0.0,
) -> SurfaceEvaluation:
    """Draw a cloud from each shape, mesh it, and score the mesh. The draws are seeded.

    Args:
        surface: the method to score.
        data: a folder of closed meshes, or one in the ShapeNet layout.
        split: the shapes to use. None means the test shapes if any are listed, or else all.
        points: the size of each cloud. None means what the network was trained on, or else 20,000.
        noise: the standard deviation of the added noise, for shapes whose longest side is 1.
        outliers: the number of random draws that replace a point by an outlier, per point.
    """
    if not (0 <= noise < np.inf and 0 <= outliers < np.inf and (points is None or points >= 50)):
        raise TheodoliteError("give 50 points or more, and noise and outliers of 0 or more.")
    shapes = find_shapes(data)
    split = split or ("test" if any(shape.split == "test" for shape in shapes) else "all")
    if not (shapes := [shape for shape in shapes if split in ("all", shape.split)]):
        raise TheodoliteError(f"{data} lists no shape in its split '{split}'.")
    mesh_of: Callable[[np.ndarray], Mesh] = surface.predict
    count = points or 20_000
    if surface.network is not None:
        from theodolite.tasks.surface.sap.runner import NetworkRunner

        # As published, the network gets the cloud in the data's frame, with its outliers.
        mesh_of = NetworkRunner(surface.network).mesh
        count = points or surface.network.config.points

    def score(name: str, shape: ShapeFiles) -> dict[str, float]:
        truth, rng = shape.load(), np.random.default_rng(zlib.crc32(name.encode()))
        try:
            mesh = mesh_of(corrupt(truth[0], count, rng, noise=noise, outliers=outliers))
        except TheodoliteError:  # A failure gets the worst scores, so that it counts in the mean.
            return surface_errors(np.empty((0, 3)), np.empty((0, 3)), *truth) | {"closed": 0.0}
        closed = mesh.closed and mesh.signed_volume() > 0
        return surface_errors(*mesh.sample(SAMPLES, rng), *truth) | {"closed": float(closed)}

    report = process_each(((shape.name, shape) for shape in shapes), score, total=len(shapes))
    categories: dict[str, list[dict[str, float]]] = {}
    for shape in shapes:
        if shape.name in report.done:
            categories.setdefault(shape.category, []).append(report.done[shape.name])
    mean = _mean([_mean(rows) for rows in categories.values()])
    return SurfaceEvaluation(mean=mean, shapes=report.done, failed=report.failed)


def _mean(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}
