"""How the default finder and mapper are trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import cache, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.devices import choose_device
from theodolite.io.model_file import ModelFile, Part
from theodolite.networks.backbone import describe_backbone
from theodolite.render.colours import contact_sheet
from theodolite.tasks.face.alignment import align
from theodolite.tasks.face.config import FaceConfig
from theodolite.tasks.face.data import augment as samples
from theodolite.tasks.face.data.sources import Sources, read_head
from theodolite.tasks.face.data.subjects import Sitter
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.loading import named_head, read_model
from theodolite.tasks.face.token_mapper import loss as losses
from theodolite.tasks.face.token_mapper.detector import PointFinder, Votes
from theodolite.tasks.face.token_mapper.network import ZOOM, TokenMapper
from theodolite.training.loading import to_device
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator
from theodolite.training.recipe import Draw, Progress, Recipe

Batch = dict[str, Tensor]
Sample = dict[str, np.ndarray]
HEADS = 8
SCENES = 10
"""In one sample: rendered heads for the mapper, and pictures for the finder."""


class Group(NamedTuple):
    """What one sample is made from."""

    heads: list[Path]
    sitter: Sitter | None
    """In validation. Training draws one."""
    kept: Path | None = None
    """Where the sample lies with its tokens, if the backbones are frozen."""


class Networks(nn.Module):
    """The mapper and, if it is trained too, the finder. They share nothing but the batches."""

    def __init__(self, config: FaceConfig, head: HeadModel, with_finder: bool) -> None:
        super().__init__()
        self.mapper = TokenMapper(config.mapper, head.modes)
        self.finder = PointFinder(config.detector) if with_finder else None

    def tokens(self, batch: Batch) -> Batch:
        """Those of the crops and of the scenes, with the batch's first two axes."""
        pairs = (self.mapper, "crops"), (self.finder, "scenes")
        return {
            f"{key}_tokens": network.tokens(batch[key].flatten(0, 1)).unflatten(
                0, (len(batch[key]), -1)
            )
            for network, key in pairs
            if network is not None
        }

    def forward(self, batch: Batch) -> tuple[Tensor, Votes | None]:
        """(N, crops, M) coefficients, the rendered heads' first; and the votes of all scenes."""
        tokens = batch if "crops_tokens" in batch else self.tokens(batch)
        crops = tokens["crops_tokens"]
        identities = self.mapper(crops.flatten(0, 1).float()).unflatten(0, crops.shape[:2])
        if self.finder is None:
            return identities, None
        return identities, self.finder(tokens["scenes_tokens"].flatten(0, 1).float())


class HeadRecipe(Recipe[FaceConfig]):
    """Rendered heads teach shape, and pairs of real photos teach what to disregard."""

    task = "face"

    def __init__(self, config: FaceConfig) -> None:
        super().__init__(config)
        self.head = named_head(config.head_model)
        self.sources = Sources.find(config.data, self.head)
        usual = config.head_model is None
        self.with_finder = usual if config.train_detector is None else config.train_detector
        self.pairs = [sitter for sitter in self.sources.sitters if len(sitter.photos) > 1]

    def build_model(self) -> Networks:
        return Networks(self.config, self.head, self.with_finder)

    def training_data(self) -> list[Group]:
        return self._groups(self.sources.heads, [], self.config.data.views)

    def validation_data(self) -> list[Group]:
        pairs = [sitter for sitter in self.sources.unseen_sitters if len(sitter.photos) > 1]
        return self._groups(self.sources.unseen_heads, pairs, 1)

    def prepare(self) -> None:
        """Render the heads and, if the backbones are frozen, run them once over every sample."""
        self.sources.prepare(self.head)
        config, device = self.config, choose_device(self.config.device)
        networks = cache(lambda: self.build_model().to(device).eval())
        groups = [group for group in (*self.training_data(), *self.validation_data()) if group.kept]
        paths = [group.kept for group in groups if group.kept]

        @torch.inference_mode()
        def with_tokens(index: int) -> Sample:
            sample = self._sample(groups[index], keyed_generator(paths[index].stem))
            with torch.autocast(device.type, torch.bfloat16, config.precision == "bfloat16"):
                tokens = networks().tokens(to_device(self.collate([sample]), device))
            return sample | {key: value[0].half().cpu().numpy() for key, value in tokens.items()}

        prepare_files(paths, with_tokens, what="samples with their tokens")

    def transform(self, item: Group, draw: Draw | None) -> Sample:
        if item.kept is not None:
            return read_prepared(item.kept)
        return self._sample(item, keyed_generator(item.heads[0].stem) if draw is None else draw.rng)

    def _sample(self, item: Group, rng: np.random.Generator) -> Sample:
        heads, identities = zip(*map(read_head, item.heads), strict=True)
        scenery, side, photos = self.sources.scenery, self.config.mapper.side, []
        crops = [samples.mapper_crop(head, scenery, side, rng) for head in heads]
        if item.sitter is not None:
            photos = self.sources.photos(item.sitter)[:2]
            crops += [
                align(photo.picture, photo.points, side=side, zoom=ZOOM)[..., :3]
                for photo in photos
            ]
        elif self.pairs:
            own = self.sources.photos(self.pairs[rng.integers(len(self.pairs))])
            photos = [own[index] for index in rng.choice(len(own), 2, replace=False)]
            photos = [photo.mirrored() for photo in photos] if rng.random() < 0.5 else photos
            crops += [samples.photo_crop(photo, scenery, side, rng) for photo in photos]
        sample = {"crops": np.stack(crops), "identities": np.stack(identities)}
        if self.with_finder:
            scenes = [samples.finder_scene([*heads, *photos], scenery, rng) for _ in range(SCENES)]
            sample |= {key: np.stack([scene[key] for scene in scenes]) for key in scenes[0]}
        return sample

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        found, votes = model(batch)
        with torch.autocast(found.device.type, enabled=False):
            gauge, rendered = _gauge(self.head, found.device), found[:, :HEADS].flatten(0, 1)
            terms = losses.shape_loss(gauge, rendered, batch["identities"].flatten(0, 1))
            if found.shape[1] > HEADS:
                agreement = losses.agreement_loss(gauge, found[:, HEADS:], rendered)
                terms["agreement"] = self.config.agreement * agreement
            if votes is not None:
                labels, points = (batch[key].flatten(0, 1) for key in ("labels", "points"))
                terms |= losses.finder_loss(votes, labels, points)
        return terms

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """The error across the face of unseen renders, ours and the mean head's; and the rest."""
        (found, votes), truth = model(batch), batch["identities"].flatten(0, 1)
        gauge, rendered = _gauge(self.head, found.device), found[:, :HEADS].flatten(0, 1)
        scores = {
            "error_mm": gauge(rendered - truth)["surface"].mean(),
            "mean_head_mm": gauge(truth)["surface"].mean(),
        }
        if found.shape[1] > HEADS:
            same, other = losses.pair_distances(gauge, found[:, HEADS:])
            scores |= {"same_person_mm": same, "other_person_mm": other}
        measures = {name: (float(score) * len(found), len(found)) for name, score in scores.items()}
        if votes is not None:
            on = batch["labels"].flatten(0, 1) == 1
            misses = (votes.points - batch["points"].flatten(0, 1)).norm(dim=3).mean(dim=2)[on]
            measures["point_error_px"] = float(misses.sum()), len(misses)
        return measures

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        """The mapper's crops, and the finder's scenes with the points of its surest token."""
        votes = model(batch)[1]
        pictures = {"crops": contact_sheet([*batch["crops"][0].cpu().numpy()], columns=5)}
        if votes is not None:
            scenes = batch["scenes"][0].cpu().numpy().copy()
            for scene, logits, points in zip(scenes, votes.logits, votes.points, strict=True):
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
        networks = cast(Networks, model)
        architecture = {"name": "token_mapper", "settings": asdict(self.config.mapper)}
        parts = {
            "mapper": Part(
                weights=networks.mapper.state_dict(),
                architecture=architecture
                | {"modes": self.head.modes, "head_model": self.head.record()},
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
        parts = read_model(source).parts.items()
        return {
            f"{name}.{key}": value for name, part in parts for key, value in part.weights.items()
        }

    def _groups(self, heads: list[Path], sitters: list[Sitter], views: int) -> list[Group]:
        config, firsts = self.config, range(0, len(heads), HEADS)
        groups = [
            Group(
                [heads[(first + offset) % len(heads)] for offset in range(HEADS)],
                sitters[number % len(sitters)] if sitters else None,
            )
            for number, first in enumerate(firsts)
        ]
        backbones = [config.mapper.backbone, *[config.detector.backbone] * self.with_finder]
        if any(backbone.lora_rank for backbone in backbones):
            return groups
        folder = cache_folder(
            "face-tokens",
            heads=heads[0].parent.name,
            people=[fingerprint(*sitter.photos) for sitter in (*self.pairs, *sitters)],
            backdrops=config.data.backdrops,
            side=config.mapper.side,
            backbones=[*map(asdict, backbones)],
        )
        return [
            group._replace(kept=folder / f"{group.heads[0].stem}-{view}.npz")
            for view in range(views)
            for group in groups
        ]


@lru_cache(maxsize=1)
def _gauge(head: HeadModel, device: torch.device) -> losses.HeadGauge:
    return losses.HeadGauge(head).to(device)
