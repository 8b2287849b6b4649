"""How MICA is trained."""

import logging
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.mesh import Mesh
from theodolite.io.model_file import ModelFile
from theodolite.tasks.face.config import FaceConfig
from theodolite.tasks.face.head_models.flame_files import MASK_FILE
from theodolite.tasks.face.head_models.linear import read_head_model
from theodolite.tasks.face.loading import WEIGHTS
from theodolite.tasks.face.mica.checkpoint import describe_mica
from theodolite.tasks.face.mica.datasets import MicaSubject, find_sets, read_crop
from theodolite.tasks.face.mica.loss import vertex_loss, vertex_weights
from theodolite.tasks.face.mica.network import Mica
from theodolite.tasks.face.mica.preparation import with_crops
from theodolite.tasks.face.painting import portrait
from theodolite.training.recipe import Data, Draw, Progress, Recipe

logger = logging.getLogger(__name__)

Batch = dict[str, Any]

_PHOTOS_PER_PASS = 32
"""Limits memory in validation, where one person has up to 200 photos."""
_PREVIEW_SIDE = 512


class MicaRecipe(Recipe[FaceConfig]):
    """MICA's published training recipe. A sample is one person: several photos, and one head."""

    task = "face"

    def __init__(self, config: FaceConfig) -> None:
        super().__init__(config)
        if config.data.root is None or config.head_model is None:
            raise TheodoliteError(
                "MICA trains on scanned people; give their data sets with --data, and the head "
                "model that they were fitted with, FLAME 2020, with --head-model."
            )
        if config.mica.k * config.batch.size < 2 * config.batch.accumulate:
            raise TheodoliteError("batch normalisation needs two photos per pass; raise mica.k.")
        self.head = read_head_model(config.head_model)
        lacks_masks = self.head.name.startswith("FLAME") and self.head.ear_mask is None
        if config.mica.use_mask and lacks_masks:
            raise TheodoliteError(
                f"the loss needs {MASK_FILE} beside {config.head_model}; put it there, or set "
                "mica.use_mask=false."
            )
        self._weights = (
            torch.from_numpy(vertex_weights(self.head)) if config.mica.use_mask else None
        )
        self._training, self._validation = self._split(find_sets(config.data.root))

    def build_model(self) -> nn.Module:
        if self.config.init is None:
            logger.warning("the frozen stages will stay random; give ArcFace's file as --init")
        return Mica(self.config.mica, self.head)

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        parts = {"mapping": "regressor", "encoder": "arcface"}
        return {name: model.get_submodule(part).parameters() for name, part in parts.items()}

    def training_data(self) -> Data:
        return self._training

    def validation_data(self) -> Data:
        return self._validation

    def prepare(self) -> None:
        """Crop the photos. The lists are changed in place, since the trainer already holds them."""
        for subjects in (self._training, self._validation):
            subjects[:] = with_crops(subjects, self.config.mica.min_scores, self.config.device)
        if not self._training:
            raise TheodoliteError(f"no face was found in any photo of {self.config.data.root}.")
        limits: dict[Any, int] = {}
        for subject in self._validation:
            limit = limits.get(subject.folder, self.config.mica.validation_photos)
            limits[subject.folder] = min(limit, len(subject.photos))
        self._validation[:] = [
            replace(s, photos=s.photos[: limits[s.folder]]) for s in self._validation
        ]

    def transform(self, item: MicaSubject, draw: Draw | None) -> Batch:
        """Draw K photos without replacement. Photos repeat only if the person has fewer."""
        chosen = np.arange(len(item.photos))
        if draw is not None:
            chosen = np.resize(draw.rng.permutation(chosen), self.config.mica.k)
        return {
            "crops": np.stack([read_crop(item.photos[index]) for index in chosen]),
            "target": self.head.vertices(item.identity(self.head.modes)),
            "set": item.folder.name,
        }

    def collate(self, samples: list[Batch]) -> Batch:
        return {
            "crops": torch.from_numpy(np.concatenate([sample["crops"] for sample in samples])),
            "targets": torch.from_numpy(np.stack([sample["target"] for sample in samples])),
            "counts": [len(sample["crops"]) for sample in samples],
            "sets": [sample["set"] for sample in samples],
        }

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Tensor:
        return self._losses(model(batch["crops"]).vertices, batch).mean()

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        passes = [model(crops).vertices for crops in batch["crops"].split(_PHOTOS_PER_PASS)]
        losses, sets = self._losses(torch.cat(passes), batch).cpu().numpy(), np.array(batch["sets"])
        chosen = {"loss": losses} | {f"loss_{name}": losses[sets == name] for name in batch["sets"]}
        return {name: (values.sum(), len(values)) for name, values in chosen.items()}

    def summarise(self, means: dict[str, float], memory: dict[str, Any]) -> dict[str, float]:
        before, score = memory.get("smoothed_loss", means["loss"]), means["loss"]
        if not np.isfinite(score):  # NaN would stay in the running average forever.
            return means | {"smoothed_loss": score}
        memory["smoothed_loss"] = before + (score - before) / self.config.mica.running_average
        return means | {"smoothed_loss": memory["smoothed_loss"]}

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        crop = batch["crops"][:1]
        shown = np.rint(127.5 * (crop[0].permute(1, 2, 0).cpu().numpy() + 1)).astype(np.uint8)
        heads = (model(crop).vertices[0], batch["targets"][0])
        meshes = [Mesh(vertices=each.cpu().numpy(), faces=self.head.triangles) for each in heads]
        pictures = [portrait(mesh, _PREVIEW_SIDE) for mesh in meshes]
        return {"heads": np.hstack([cv2.resize(shown, (_PREVIEW_SIDE,) * 2), *pictures])}

    def export(self, model: nn.Module) -> ModelFile:
        return describe_mica(model.state_dict(), self.head)

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        parts = WEIGHTS.parts(source)
        if (mapper := parts.get("mapper")) is None:
            return parts["encoder"].weights if "encoder" in parts else {}
        if self.head.truncated(self.config.mica.n_shape).matches(mapper.architecture["head_model"]):
            return mapper.weights
        logger.warning("%s is for another head model, so its last layer is left out", source)
        return {k: v for k, v in mapper.weights.items() if not k.startswith("regressor.output.")}

    def _losses(self, vertices: Tensor, batch: Batch) -> Tensor:
        """Compute the loss of each person in the batch."""
        weights = None if self._weights is None else self._weights.to(vertices.device)
        people = zip(vertices.split(batch["counts"]), batch["targets"], strict=True)
        return torch.stack([vertex_loss(heads, target, weights) for heads, target in people])

    def _split(
        self, sets: dict[str, list[MicaSubject]]
    ) -> tuple[list[MicaSubject], list[MicaSubject]]:
        mica, root = self.config.mica, self.config.data.root
        sets = {name.upper(): subjects for name, subjects in sets.items()}
        held_out = [name.upper() for name in mica.validation_sets if name.upper() in sets]
        names = [name.upper() for name in mica.training_sets]
        if unknown := [name for name in names if name not in sets]:
            raise TheodoliteError(f"{root} has no set {unknown[0]}; it has {', '.join(sets)}.")
        if not (names := names or [name for name in sets if name not in held_out]):
            names, held_out = held_out, []
        training = [subject for name in names for subject in sets[name]]
        if held_out:
            return training, [subject for name in held_out for subject in sets[name]]
        return [subject for n, subject in enumerate(training) if n % 10 != 9], training[9::10]
