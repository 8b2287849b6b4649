"""The training recipe of the Shape As Points network."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.io.meshes import encode_mesh
from theodolite.io.model_file import Part
from theodolite.render.meshes import draw_mesh
from theodolite.tasks.surface.data.datasets import ShapeFiles, corrupt, find_shapes
from theodolite.tasks.surface.data.generated import GeneratedShape
from theodolite.tasks.surface.loading import WEIGHTS
from theodolite.tasks.surface.sap.config import SurfaceConfig
from theodolite.tasks.surface.sap.loss import chamfer_loss, field_loss, normal_loss
from theodolite.tasks.surface.sap.network import ShapeAsPoints, to_cube
from theodolite.tasks.surface.sap.poisson import closed_mesh, extract_mesh, solve_poisson
from theodolite.training.generated import render_missing
from theodolite.training.recipe import Draw, NetworkRecipe, Progress

Batch = dict[str, Tensor]

GENERATED_FOR_VALIDATION = 16


class SurfaceRecipe(NetworkRecipe[SurfaceConfig]):
    """Trains the Shape As Points network.

    A shape's true field is read from the data set if it is stored at the solver's resolution.
    Otherwise it is computed from the shape's oriented points.
    """

    task, weights_reader = "surface", WEIGHTS

    def __init__(self, config: SurfaceConfig) -> None:
        super().__init__(config)
        data = config.data
        self._generated: list[GeneratedShape] = []
        if data.root is not None:
            shapes = find_shapes(data.root, data.categories)
            unlisted = [shape for shape in shapes if shape.split is None]
            held_out = set(unlisted[9::10])
            self.training = [s for s in shapes if s.split in ("train", None) and s not in held_out]
            self.validation = [s for s in shapes if s.split == "val" or s in held_out]
            if not self.training:
                raise TheodoliteError(f"{data.root} lists no shape for training.")
        elif data.generated:
            count = min(GENERATED_FOR_VALIDATION, -(-data.generated // 4))
            self._generated = GeneratedShape.first(data.generated)
            self._generated += GeneratedShape.first(count, series=1)
            shapes = [shape.files for shape in self._generated]
            self.training, self.validation = shapes[:-count], shapes[-count:]
        else:
            raise TheodoliteError("there is nothing to train on; give a folder with --data.")

    def build_model(self) -> nn.Module:
        return ShapeAsPoints(self.config.network)

    def prepare(self) -> None:
        render_missing(self._generated)

    def transform(self, item: ShapeFiles, draw: Draw | None) -> dict[str, np.ndarray]:
        network, data = self.config.network, self.config.data
        rng = draw.rng if draw else np.random.default_rng(zlib.crc32(item.name.encode()))
        which = int(rng.integers(len(item.clouds))) if draw else 0
        (points, normals), field = item.load(which), item.stored_field(which)
        if field is None or field.shape != (network.resolution,) * 3:
            oriented = (torch.from_numpy(array)[None] for array in (to_cube(points), normals))
            field = solve_poisson(*oriented, resolution=network.resolution, smoothing=0)[0].numpy()
        inputs = corrupt(points, network.points, rng, noise=data.noise, outliers=data.outliers)
        drawn = rng.integers(len(points), size=data.true_points)
        return {
            "inputs": to_cube(inputs),
            "field": field,
            "points": to_cube(points[drawn]),
            "normals": normals[drawn],
        }

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        weights, (points, normals) = self.config.loss, model(batch["inputs"])
        target, terms = batch["points"], dict[str, list[Tensor]]()
        if weights.field or weights.mesh:
            field = self._solve(points, normals)
        if weights.field:
            options = {"tanh": weights.tanh, "weighted": weights.surface_weighted}
            terms["field"] = [field_loss(field, batch["field"], **options)]
        if weights.points:
            terms["points"] = list(map(chamfer_loss, points, target))
        if weights.normals:
            terms["normals"] = list(map(normal_loss, points, normals, target, batch["normals"]))
        if weights.mesh:
            terms["mesh"] = list(map(_mesh_loss, field.tanh() if weights.tanh else field, target))
        return {name: getattr(weights, name) * torch.stack(terms[name]).mean() for name in terms}

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        error = (self._solve(*model(batch["inputs"])) - batch["field"]).flatten(1)
        errors = {"psr_l1": error.abs(), "psr_l2": error.square()}
        return {name: (values.mean(dim=1).sum(), len(error)) for name, values in errors.items()}

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray | bytes]:
        points, normals = model(batch["inputs"])
        cloud = PointCloud(positions=points[0].cpu().numpy(), normals=normals[0].cpu().numpy())
        try:
            mesh = closed_mesh(self._solve(points, normals)[0])
        except TheodoliteError:
            return {"points.ply": cloud.to_ply()}
        truth = closed_mesh(batch["field"][0])
        return {
            "points.ply": cloud.to_ply(),
            "mesh.ply": encode_mesh(mesh, Path("mesh.ply")),
            "mesh": np.vstack([draw_mesh(shape, side=256) for shape in (mesh, truth)]),
        }

    def describe(self, model: nn.Module) -> Part:
        return Part(weights=model.state_dict(), architecture=asdict(self.config.network))

    def _solve(self, points: Tensor, normals: Tensor) -> Tensor:
        size, smoothing = self.config.network.resolution, self.config.network.smoothing
        return solve_poisson(points, normals, resolution=size, smoothing=smoothing)


def _mesh_loss(field: Tensor, target: Tensor) -> Tensor:
    if not field.min() < 0 < field.max():
        return field.sum() * torch.nan  # There is no surface. The trainer skips this update.
    return chamfer_loss(extract_mesh(field)[0], target)
