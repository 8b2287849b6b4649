"""How the face detector and the default mapper are trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.cache import cache_folder
from theodolite.core.devices import choose_device
from theodolite.io.model_file import ModelFile, Part
from theodolite.networks.backbone import build_backbone, describe_backbone
from theodolite.networks.hub import DINOV2
from theodolite.render.colours import contact_sheet
from theodolite.tasks.face.alignment import align
from theodolite.tasks.face.config import FaceConfig
from theodolite.tasks.face.data import augment
from theodolite.tasks.face.data.sources import FaceSources, read_head
from theodolite.tasks.face.data.subjects import TrainingSubject
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.loading import WEIGHTS, named_head
from theodolite.tasks.face.token_mapper import loss
from theodolite.tasks.face.token_mapper.detector import DetectorNetwork, TokenPredictions
from theodolite.tasks.face.token_mapper.network import TokenMapper
from theodolite.tasks.face.token_mapper.runner import MAPPER_ZOOM
from theodolite.training.loading import to_device
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator
from theodolite.training.recipe import Draw, Progress, Recipe

Batch = dict[str, Tensor]
Sample = dict[str, np.ndarray]
HEADS = 8
"""Rendered heads per sample, for the mapper."""
SCENES = 10
"""Composited images per sample, for the detector."""


class SampleSources(NamedTuple):
    """The files that one sample is made from."""

    heads: list[Path]
    subject: TrainingSubject | None
    """The real person in a validation sample. Training draws one at random."""
    cache_file: Path | None = None
    """Where the sample is cached with its tokens, if the backbones are frozen."""


class FaceNetworks(nn.Module):
    """The mapper and, if it is trained too, the detector. They share no weights."""

    def __init__(self, mapper: TokenMapper, detector: DetectorNetwork | None) -> None:
        super().__init__()
        self.mapper, self.finder = mapper, detector  # Stored tensors' names begin with "finder".

    def tokens(self, batch: Batch) -> Batch:
        """Run the backbones on the crops and the scenes, keeping the batch's first two axes."""
        tokens = {}
        for network, key in (self.mapper, "crops"), (self.finder, "scenes"):
            if network is not None:
                flat = network.tokens(batch[key].flatten(0, 1))
                tokens[f"{key}_tokens"] = flat.unflatten(0, batch[key].shape[:2])
        return tokens

    def forward(self, batch: Batch) -> tuple[Tensor, TokenPredictions | None]:
        """Return (N, crops, M) coefficients, rendered heads first, and the detector's output."""
        tokens = batch if "crops_tokens" in batch else self.tokens(batch)
        crops = tokens["crops_tokens"]
        identities = self.mapper(crops.flatten(0, 1).float()).unflatten(0, crops.shape[:2])
        if self.finder is None:
            return identities, None
        return identities, self.finder(tokens["scenes_tokens"].flatten(0, 1).float())


class TokenMapperRecipe(Recipe[FaceConfig]):
    """The default recipe. Renders supervise shape, and pairs of real photos teach invariance.

    Its parameter groups are `mapper`, `backbone` (the mapper's) and `finder` (the detector).
    """

    task = "face"

    def __init__(self, config: FaceConfig) -> None:
        super().__init__(config)
        self.head = named_head(config.head_model)
        self.sources = FaceSources(config.data, self.head)
        automatic = config.head_model is None
        self.with_detector = automatic if config.train_detector is None else config.train_detector
        self.pairs = [subject for subject in self.sources.subjects if len(subject.photos) > 1]

    def build_backbone(self) -> nn.Module:
        """The mapper's feature extractor. Override this to train with another."""
        return build_backbone(self.config.mapper.backbone, self.config.mapper.out_layers)

    def build_model(self) -> FaceNetworks:
        mapper = TokenMapper(self.build_backbone(), self.config.mapper, self.head.modes)
        config, detector = self.config.detector, None
        if self.with_detector:
            detector = DetectorNetwork(build_backbone(config.backbone, config.out_layers), config)
        return FaceNetworks(mapper, detector)

    def training_data(self) -> list[SampleSources]:
        return self._groups(self.sources.heads, [], self.config.data.views)

    def validation_data(self) -> list[SampleSources]:
        pairs = [subject for subject in self.sources.validation_subjects if len(subject.photos) > 1]
        return self._groups(self.sources.validation_heads, pairs, 1)

    def prepare(self) -> None:
        """Render the heads and, if the backbones are frozen, run them once over every sample."""
        self.sources.prepare()
        config, device = self.config, choose_device(self.config.device)
        networks = cache(lambda: self.build_model().to(device).eval())
        groups = [g for g in self.training_data() + self.validation_data() if g.cache_file]
        paths = [group.cache_file for group in groups if group.cache_file]

        @torch.inference_mode()
        def with_tokens(index: int) -> Sample:
            sample = self._sample(groups[index], keyed_generator(paths[index].stem))
            with torch.autocast(device.type, torch.bfloat16, config.precision == "bfloat16"):
                tokens = networks().tokens(to_device(self.collate([sample]), device))
            return sample | {key: value[0].half().cpu().numpy() for key, value in tokens.items()}

        prepare_files(paths, with_tokens, what="samples with their tokens")

    def transform(self, item: SampleSources, draw: Draw | None) -> Sample:
        if item.cache_file is not None:
            return read_prepared(item.cache_file)
        return self._sample(item, keyed_generator(item.heads[0].stem) if draw is None else draw.rng)

    def _sample(self, item: SampleSources, rng: np.random.Generator) -> Sample:
        heads, identities = zip(*map(read_head, item.heads), strict=True)
        backgrounds, side, photos = self.sources.backgrounds, self.config.mapper.side, []
        crops = [augment.mapper_crop(head, backgrounds, side, rng) for head in heads]
        if item.subject is not None:
            photos = self.sources.photos(item.subject)[:2]
            crops += [
                align(photo.picture, photo.points, side=side, zoom=MAPPER_ZOOM)[..., :3]
                for photo in photos
            ]
        elif self.pairs:
            own = self.sources.photos(self.pairs[rng.integers(len(self.pairs))])
            photos = [own[index] for index in rng.choice(len(own), 2, replace=False)]
            photos = [photo.mirrored() for photo in photos] if rng.random() < 0.5 else photos
            crops += [augment.photo_crop(photo, backgrounds, side, rng) for photo in photos]
        sample = {"crops": np.stack(crops), "identities": np.stack(identities)}
        if self.with_detector:
            scenes = [
                augment.detector_scene([*heads, *photos], backgrounds, rng) for _ in range(SCENES)
            ]
            sample |= {key: np.stack([scene[key] for scene in scenes]) for key in scenes[0]}
        return sample

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        found, detected = model(batch)
        with torch.autocast(found.device.type, enabled=False):
            distance = _head_distance(self.head, found.device)
            rendered = found[:, :HEADS].flatten(0, 1)
            terms = loss.shape_loss(distance, rendered, batch["identities"].flatten(0, 1))
            if found.shape[1] > HEADS:
                agreement = loss.agreement_loss(distance, found[:, HEADS:], rendered)
                terms["agreement"] = self.config.agreement * agreement
            if detected is not None:
                labels, points = (batch[key].flatten(0, 1) for key in ("labels", "points"))
                terms |= loss.detector_loss(detected, labels, points)
        return terms

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """Measure shape error and its mean-head baseline, pair distances and point error."""
        (found, detected), truth = model(batch), batch["identities"].flatten(0, 1)
        distance, rendered = _head_distance(self.head, found.device), found[:, :HEADS].flatten(0, 1)
        scores = {
            "error_mm": distance(rendered - truth)["surface"].mean(),
            "mean_head_mm": distance(truth)["surface"].mean(),
        }
        if found.shape[1] > HEADS:
            same, other = loss.pair_distances(distance, found[:, HEADS:])
            scores |= {"same_person_mm": same, "other_person_mm": other}
        measures = {name: (float(score) * len(found), len(found)) for name, score in scores.items()}
        if detected is not None:
            on = batch["labels"].flatten(0, 1) == 1
            errors = (detected.points - batch["points"].flatten(0, 1)).norm(dim=3).mean(dim=2)[on]
            measures["point_error_px"] = float(errors.sum()), len(errors)
        return measures

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        """Show the mapper's crops, and the detector's scenes with its most confident points."""
        detected = model(batch)[1]
        pictures = {"crops": contact_sheet([*batch["crops"][0].cpu().numpy()], columns=5)}
        if detected is not None:
            scenes = batch["scenes"][0].cpu().numpy().copy()
            for scene, logits, points in zip(scenes, detected.logits, detected.points, strict=True):
                for x, y in points[logits.argmax()].tolist() if logits.max() > 0 else ():
                    cv2.circle(scene, (round(x), round(y)), 2, (0, 255, 0), -1)
            pictures["points"] = contact_sheet([*scenes], columns=5)
        return pictures

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        groups: dict[str, list[nn.Parameter]] = {"backbone": [], "mapper": [], "finder": []}
        for name, parameter in model.named_parameters():
            tuned = name.startswith("mapper.backbone.")
            groups["backbone" if tuned else name.partition(".")[0]].append(parameter)
        return groups

    def export(self, model: nn.Module) -> ModelFile:
        networks = cast(FaceNetworks, model)
        architecture = {
            "name": "token_mapper",
            "settings": asdict(self.config.mapper),
            "modes": self.head.modes,
            "head_model": self.head.record(),
        }
        parts = {
            "mapper": Part(
                weights=networks.mapper.state_dict(),
                architecture=architecture,
                backbone=describe_backbone(networks.mapper.backbone),
            )
        }
        if networks.finder is not None:
            parts["finder"] = Part(
                weights=networks.finder.state_dict(),
                architecture={"name": "point_finder", "settings": asdict(self.config.detector)},
                backbone=describe_backbone(networks.finder.backbone),
            )
        return ModelFile(task=self.task, parts=parts)

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        parts = WEIGHTS.parts(source).items()
        return {
            f"{name}.{key}": value for name, part in parts for key, value in part.weights.items()
        }

    def _groups(
        self, heads: list[Path], subjects: list[TrainingSubject], views: int
    ) -> list[SampleSources]:
        config, starts = self.config, range(0, len(heads), HEADS)
        groups = [
            SampleSources(
                [heads[(first + offset) % len(heads)] for offset in range(HEADS)],
                subjects[number % len(subjects)] if subjects else None,
            )
            for number, first in enumerate(starts)
        ]
        backbones = [config.mapper.backbone, *[config.detector.backbone] * self.with_detector]
        custom = type(self).build_backbone != TokenMapperRecipe.build_backbone
        if custom or any(backbone.lora_rank for backbone in backbones):
            return groups
        folder = cache_folder(
            "face-tokens",
            heads=heads[0].parent.name,
            last_group=[path.stem for path in groups[-1].heads] if len(heads) % HEADS else None,
            people=[[person.key for person in people] for people in (self.pairs, subjects)],
            backdrops=[path.parent.name for path in self.sources.backdrops],
            side=config.mapper.side,
            backbones=[DINOV2, *backbones],
            bfloat16=config.precision == "bfloat16",
        )
        return [
            group._replace(cache_file=folder / f"{group.heads[0].stem}-{view}.npz")
            for view in range(views)
            for group in groups
        ]


@lru_cache(maxsize=1)
def _head_distance(head: HeadModel, device: torch.device) -> loss.HeadDistance:
    return loss.HeadDistance(head).to(device)
