"""The published fit: oriented points are moved by gradient descent until their mesh meets a cloud.

Vertices are index / R throughout. (The original divides by R - 1 here and there, so that each
level starts enlarged and its saved points lie beside its mesh.)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import write_atomically
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh, unit
from theodolite.io.meshes import encode_mesh
from theodolite.tasks.surface.config import FitConfig
from theodolite.tasks.surface.extraction import crossings, level_set
from theodolite.tasks.surface.sap.loss import chamfer_loss
from theodolite.tasks.surface.sap.poisson import on_level, solve_poisson

SNAPSHOT_EVERY = 100

Points = TypeVar("Points", Tensor, np.ndarray)


@dataclass(frozen=True, kw_only=True)
class Level:
    """One grid of the coarse-to-fine schedule."""

    resolution: int
    steps: int
    smoothing: float
    rate: float


def levels(config: FitConfig) -> list[Level]:
    """The schedule that `config` asks for."""
    sizes = [size for size in (32, 64, 128, 256) if config.coarsest <= size <= config.resolution]
    return [
        Level(
            resolution=size,
            steps=config.steps or (200 if size == 256 else 1000),
            smoothing=config.finest_smoothing if size == 256 else config.smoothing,
            rate=config.lr * 0.7**number,
        )
        for number, size in enumerate(sizes)
    ]


class Fit:
    """The unknowns, their optimiser, and a (M, 3) target within [-0.9, 0.9]."""

    def __init__(self, target: Tensor, config: FitConfig) -> None:
        self.target, self.config = target, config
        self.rng = np.random.default_rng(config.seed)
        self._tree = KDTree(target.cpu().numpy())
        normals = unit(self.rng.normal(size=(config.points, 3)))
        self.restart(0.5 + 0.2 * normals, normals)

    def restart(self, points: np.ndarray, normals: np.ndarray) -> None:
        """Go on from these oriented points of the unit cube, with a new optimiser."""
        logits = torch.from_numpy(points).logit(eps=1e-6)
        self.unknowns = torch.cat([logits, torch.from_numpy(normals)], dim=1).to(self.target)
        self.optimizer = torch.optim.Adam([self.unknowns.requires_grad_()])

    def field(self, level: Level) -> Tensor:
        """(R, R, R)."""
        logits, normals = self.unknowns[None].split(3, dim=2)
        return (
            solve_poisson(
                logits.sigmoid(), normals, resolution=level.resolution, smoothing=level.smoothing
            )
            .squeeze(0)
            .tanh()
        )

    def mesh(self, level: Level) -> Mesh:
        """In the unit cube."""
        mesh = level_set(-self.field(level).detach().cpu().numpy())
        return replace(mesh, vertices=mesh.vertices.astype(float) / level.resolution)

    def step(self, level: Level, number: int) -> float:
        """One update. Returns the loss before it."""
        field, size = self.field(level), level.resolution
        # The loss needs the vertices and their normals, and not the faces, which cost most.
        places, normals = crossings(field.detach().cpu().numpy())
        if not len(places):
            raise TheodoliteError("the fit lost its surface; lower its rate, or use spectral.")
        if self.config.vertices is not None:
            drawn = self.rng.integers(len(places), size=self.config.vertices)
            places, normals = places[drawn], normals[drawn]
        vertices = on_level(
            field, *(torch.from_numpy(a).to(field) for a in (places / size, normals))
        )
        loss = chamfer_loss(to_target(vertices, size), self.target, tree=self._tree)

        rate = level.rate * 0.5 ** (number // self.config.halve_every)
        self.optimizer.param_groups[0]["lr"] = max(rate, self.config.min_lr)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def resample(self, mesh: Mesh, count: int, *, largest_part: bool) -> None:
        """Start again from points on `mesh`."""
        if largest_part:
            parts = mesh.part_of_vertex[mesh.faces[:, 0]]
            mesh = mesh.select(parts == np.bincount(parts).argmax())
        self.restart(*mesh.sample(count, self.rng))


def to_target(vertices: Points, resolution: int) -> Points:
    """From the unit cube to the target's frame."""
    return vertices * (2 * resolution / (resolution - 1)) - 1


@torch.enable_grad()
def fit_cloud(
    points: np.ndarray,
    config: FitConfig,
    device: torch.device,
    *,
    to_output: Callable[[np.ndarray], np.ndarray],
) -> tuple[Mesh, float]:
    """The mesh of (N, 3) points in their own frame, and the cell of its grid.

    Args:
        to_output: from that frame to the one that snapshots are written in.
    """
    centre = points.mean(axis=0, dtype=float)
    scale = float(np.abs(points - centre).max()) / 0.9
    fit = Fit(torch.from_numpy((points - centre) / scale).to(device, torch.float32), config)

    def placed(places: np.ndarray) -> np.ndarray:
        return to_target(places, level.resolution) * scale + centre

    def snapshot(stem: Path) -> None:
        mesh, unknowns = fit.mesh(level), fit.unknowns.detach().cpu()
        cloud = PointCloud(
            positions=to_output(placed(unknowns[:, :3].sigmoid().double().numpy())),
            normals=unknowns[:, 3:].numpy(),
        )
        path, mesh = (
            Path(f"{stem}-mesh.ply"),
            replace(mesh, vertices=to_output(placed(mesh.vertices))),
        )
        write_atomically(
            {path: encode_mesh(mesh, path), Path(f"{stem}-points.ply"): cloud.to_ply()}
        )

    with progress_bar() as bar:
        for level in levels(config):
            for step in bar.track(range(level.steps + 1), description=f"grid {level.resolution}"):
                fit.step(level, step)
                if config.snapshots is not None and step % SNAPSHOT_EVERY == 0:
                    snapshot(Path(config.snapshots, f"{level.resolution:03}-{step:04}"))
                if 0 < step < level.steps and step % config.resample_every == 0:
                    count = len(fit.unknowns) + config.added_points
                    fit.resample(fit.mesh(level), count, largest_part=config.largest_part)
            mesh = fit.mesh(level)
            fit.resample(mesh, config.points, largest_part=False)
    return replace(mesh, vertices=placed(mesh.vertices)), 2 * scale / (level.resolution - 1)
