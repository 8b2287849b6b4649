"""How the network of Shape As Points is trained."""

import zlib
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.io.meshes import encode_mesh
from theodolite.io.model_file import ModelFile, Part
from theodolite.render.meshes import draw_mesh
from theodolite.tasks.surface.config import SurfaceConfig
from theodolite.tasks.surface.data.datasets import Shape, corrupt, find_shapes, to_cube
from theodolite.tasks.surface.data.generated import generated_shapes, make_missing
from theodolite.tasks.surface.extraction import level_set
from theodolite.tasks.surface.sap.loss import chamfer_loss, field_loss, normal_loss
from theodolite.tasks.surface.sap.network import ShapeAsPoints
from theodolite.tasks.surface.sap.poisson import extract_mesh, solve_poisson
from theodolite.tasks.surface.sap.runner import read_network
from theodolite.training.recipe import Data, Draw, Progress, Recipe

Batch = dict[str, Tensor]

GENERATED_FOR_VALIDATION = 16


class SurfaceRecipe(Recipe[SurfaceConfig]):
    """True fields are read where a data set has them at the solver's size, and else solved for."""

    task = "surface"

    def __init__(self, config: SurfaceConfig) -> None:
        super().__init__(config)
        data = config.data
        if data.root is not None:
            shapes = find_shapes(data.root, data.categories)
            unlisted = [shape for shape in shapes if shape.split is None]
            held_out = set(unlisted[9::10])
            self._training = [s for s in shapes if s.split in ("train", None) and s not in held_out]
            self._validation = [s for s in shapes if s.split == "val" or s in held_out]
            if not self._training:
                raise TheodoliteError(f"{data.root} lists no shape for training.")
        elif data.generated:
            count = min(GENERATED_FOR_VALIDATION, -(-data.generated // 4))
            self._training = generated_shapes(data.generated)
            self._validation = generated_shapes(count, series=1)
        else:
            raise TheodoliteError("there is nothing to train on; give a folder with --data.")

    def build_model(self) -> nn.Module:
        return ShapeAsPoints(self.config.network)

    def training_data(self) -> Data:
        return self._training

    def validation_data(self) -> Data:
        return self._validation

    def prepare(self) -> None:
        if self.config.data.root is None:
            make_missing([*self._training, *self._validation])

    def transform(self, item: Shape, draw: Draw | None) -> dict[str, np.ndarray]:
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
        terms: dict[str, list[Tensor]] = {}
        if weights.field or weights.mesh:
            field = self._solve(points, normals)
        if weights.field:
            options = {"tanh": weights.tanh, "weighted": weights.surface_weighted}
            terms["field"] = [field_loss(field, batch["field"], **options)]
        if weights.points:
            terms["points"] = list(map(chamfer_loss, points, batch["points"]))
        if weights.normals:
            terms["normals"] = list(
                map(normal_loss, points, normals, batch["points"], batch["normals"])
            )
        if weights.mesh:
            terms["mesh"] = list(
                map(_mesh_loss, field.tanh() if weights.tanh else field, batch["points"])
            )
        return {
            name: getattr(weights, name) * torch.stack(each).mean() for name, each in terms.items()
        }

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        error = (self._solve(*model(batch["inputs"])) - batch["field"]).flatten(1)
        errors = {"psr_l1": error.abs(), "psr_l2": error.square()}
        return {name: (values.mean(dim=1).sum(), len(error)) for name, values in errors.items()}

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray | bytes]:
        points, normals = model(batch["inputs"])
        cloud = PointCloud(positions=points[0].cpu().numpy(), normals=normals[0].cpu().numpy())
        try:
            mesh = level_set(-self._solve(points, normals)[0].cpu().numpy())
        except TheodoliteError:
            return {"points.ply": cloud.to_ply()}
        mesh = replace(mesh, vertices=mesh.vertices / self.config.network.resolution)
        truth = level_set(-batch["field"][0].cpu().numpy())
        return {
            "points.ply": cloud.to_ply(),
            "mesh.ply": encode_mesh(mesh, Path("mesh.ply")),
            "mesh": np.vstack([draw_mesh(shape, side=256) for shape in (mesh, truth)]),
        }

    def export(self, model: nn.Module) -> ModelFile:
        part = Part(weights=model.state_dict(), architecture=asdict(self.config.network))
        return ModelFile(task=self.task, parts={"network": part})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        return read_network(source).weights

    def _solve(self, points: Tensor, normals: Tensor) -> Tensor:
        network = self.config.network
        return solve_poisson(
            points, normals, resolution=network.resolution, smoothing=network.smoothing
        )


def _mesh_loss(field: Tensor, target: Tensor) -> Tensor:
    if (
        not field.min() < 0 < field.max()
    ):  # No surface: the trainer skips the update, and counts it.
        return field.sum() * torch.nan
    return chamfer_loss(extract_mesh(field)[0], target)
