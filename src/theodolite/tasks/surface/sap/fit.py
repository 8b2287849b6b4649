"""The published optimisation: move oriented points until their mesh matches a cloud.

Vertices are at index / R throughout. (The original divides by R - 1 in some places, so each of its
levels starts slightly enlarged, and its saved points are offset from its mesh.)
"""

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
from theodolite.tasks.surface.extraction import edge_crossings
from theodolite.tasks.surface.sap.config import FitConfig
from theodolite.tasks.surface.sap.loss import chamfer_loss
from theodolite.tasks.surface.sap.poisson import attach_gradient, closed_mesh, solve_poisson
from theodolite.tasks.surface.scan import PreparedScan

SNAPSHOT_EVERY = 100

Points = TypeVar("Points", Tensor, np.ndarray)


@dataclass(frozen=True, kw_only=True)
class Level:
    """One grid of the coarse-to-fine schedule."""

    resolution: int
    steps: int
    smoothing: float
    lr: float


def levels(config: FitConfig) -> list[Level]:
    """List the levels of the coarse-to-fine schedule."""
    sizes = [size for size in (32, 64, 128, 256) if config.coarsest <= size <= config.resolution]
    return [
        Level(
            resolution=size,
            steps=config.steps or (200 if size == 256 else 1000),
            smoothing=config.finest_smoothing if size == 256 else config.smoothing,
            lr=config.lr * 0.7**number,
        )
        for number, size in enumerate(sizes)
    ]


class Fit:
    """The oriented points that are being fitted to an (M, 3) `target` within [-0.9, 0.9]."""

    def __init__(self, target: Tensor, config: FitConfig) -> None:
        self.target, self.config = target, config
        self.rng = np.random.default_rng(config.seed)
        self._tree = KDTree(target.cpu().numpy())
        normals = unit(self.rng.normal(size=(config.points, 3)))
        self.restart(0.5 + 0.2 * normals, normals)

    def restart(self, points: np.ndarray, normals: np.ndarray) -> None:
        """Continue from these oriented points in the unit cube, with a new optimiser."""
        logits = torch.from_numpy(points).logit(eps=1e-6)
        self.params = torch.cat([logits, torch.from_numpy(normals)], dim=1).to(self.target)
        self.optimizer = torch.optim.Adam([self.params.requires_grad_()])

    def field(self, level: Level) -> Tensor:
        """Solve for the (R, R, R) indicator field of the current points."""
        logits, normals = self.params[None].split(3, dim=2)
        size, smoothing = level.resolution, level.smoothing
        field = solve_poisson(logits.sigmoid(), normals, resolution=size, smoothing=smoothing)
        return field.squeeze(0).tanh()

    def mesh(self, level: Level) -> Mesh:
        """Extract the current mesh, in the unit cube."""
        mesh = closed_mesh(self.field(level))
        return replace(mesh, vertices=mesh.vertices.astype(float))

    def step(self, level: Level, number: int) -> float:
        """Make one update, and return the loss before it."""
        field, size = self.field(level), level.resolution
        # The loss needs the vertices and their normals, but not the faces, which are slow.
        coords, normals = edge_crossings(field.detach().cpu().numpy())
        if not len(coords):
            raise TheodoliteError("the fit lost its surface; lower lr, or use spectral.")
        if self.config.vertices is not None:
            drawn = self.rng.integers(len(coords), size=self.config.vertices)
            coords, normals = coords[drawn], normals[drawn]
        oriented = (torch.from_numpy(array).to(field) for array in (coords / size, normals))
        vertices = attach_gradient(field, *oriented)
        loss = chamfer_loss(to_target(vertices, size), self.target, tree=self._tree)

        lr = level.lr * 0.5 ** (number // self.config.halve_every)
        self.optimizer.param_groups[0]["lr"] = max(lr, self.config.min_lr)
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss.item()

    def resample(self, mesh: Mesh, count: int, *, largest_part: bool) -> None:
        """Restart from `count` points that are drawn on `mesh`."""
        if largest_part:
            parts = mesh.part_of_vertex[mesh.faces[:, 0]]
            mesh = mesh.select(parts == np.bincount(parts).argmax())
        self.restart(*mesh.sample(count, self.rng))


def to_target(vertices: Points, resolution: int) -> Points:
    """Convert vertices from the unit cube to the target's frame."""
    return vertices * (2 * resolution / (resolution - 1)) - 1


@torch.enable_grad()
def fit_scan(config: FitConfig, device: torch.device, scan: PreparedScan) -> tuple[Mesh, float]:
    """Fit a mesh to a scan's inliers. Also return the cell size of the finest grid."""
    points = scan.cloud.positions[scan.sample.inliers]
    centre = points.mean(axis=0, dtype=float)
    scale = float(np.abs(points - centre).max()) / 0.9
    fit = Fit(torch.from_numpy((points - centre) / scale).to(device, torch.float32), config)

    def to_scan(coords: np.ndarray) -> np.ndarray:
        return to_target(coords, level.resolution) * scale + centre

    def snapshot(stem: Path) -> None:
        mesh, params = fit.mesh(level), fit.params.detach().cpu()
        mesh = replace(mesh, vertices=scan.to_input(to_scan(mesh.vertices)))
        positions = scan.to_input(to_scan(params[:, :3].sigmoid().double().numpy()))
        cloud = PointCloud(positions=positions, normals=params[:, 3:].numpy())
        mesh_file, cloud_file = Path(f"{stem}-mesh.ply"), Path(f"{stem}-points.ply")
        write_atomically({mesh_file: encode_mesh(mesh, mesh_file), cloud_file: cloud.to_ply()})

    with progress_bar() as bar:
        for level in levels(config):
            for step in bar.track(range(level.steps + 1), description=f"grid {level.resolution}"):
                fit.step(level, step)
                if config.snapshots is not None and step % SNAPSHOT_EVERY == 0:
                    snapshot(Path(config.snapshots, f"{level.resolution:03}-{step:04}"))
                if 0 < step < level.steps and step % config.resample_every == 0:
                    count = len(fit.params) + config.added_points
                    fit.resample(fit.mesh(level), count, largest_part=config.largest_part)
            mesh = fit.mesh(level)
            fit.resample(mesh, config.points, largest_part=False)
    return replace(mesh, vertices=to_scan(mesh.vertices)), 2 * scale / (level.resolution - 1)
