"""How the dense landmarks are trained."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, cast

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError, reading
from theodolite.io.model_file import ModelFile, Part
from theodolite.networks.backbone import build_backbone, describe_backbone
from theodolite.networks.hub import DINOV2
from theodolite.tasks.face.alignment import fit_similarity, transform
from theodolite.tasks.face.config import FaceConfig
from theodolite.tasks.face.data.folders import NPZ_FAILURES
from theodolite.tasks.face.data.sources import FaceSources
from theodolite.tasks.face.data.subjects import TrainingSubject
from theodolite.tasks.face.head_models import realistic
from theodolite.tasks.face.landmarks import samples
from theodolite.tasks.face.landmarks.layout import LandmarkLayout, spread_vertices
from theodolite.tasks.face.landmarks.loading import WEIGHTS
from theodolite.tasks.face.landmarks.london import LondonLabeller
from theodolite.tasks.face.landmarks.network import LandmarkNetwork
from theodolite.tasks.face.landmarks.runner import TEMPLATE, five_points
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator
from theodolite.training.recipe import Draw, Progress, Recipe

Batch = dict[str, Tensor]
Sample = dict[str, np.ndarray]

_VERSION = 1
"""Part of the cache's key: raise it when a change in this folder changes the samples."""
_EXPRESSION_WEIGHT = 20


class LandmarkSample(NamedTuple):
    """One crop of a render or of a photo."""

    path: Path
    subject: TrainingSubject | None
    """The person in the photo, or None for a render."""
    view: int | None
    """The number of the augmented crop. None leaves a photo as it is."""


class LandmarksRecipe(Recipe[FaceConfig]):
    """Renders label every landmark. The London set's photos label those of a frontal face."""

    task = "face"

    def __init__(self, config: FaceConfig) -> None:
        super().__init__(config)
        if config.head_model not in (None, realistic.NAME):
            raise TheodoliteError(f"landmarks lie on {realistic.NAME}; leave out --head-model.")
        head = realistic.realistic_head()
        self.layout = LandmarkLayout(head, spread_vertices(head, config.landmarks.spread))
        self.sources = FaceSources(config.data, head, expressive=True)
        self.smiles: dict[str, np.ndarray] = {}
        if config.data.smiles is not None:
            path = Path(config.data.smiles).expanduser()
            with reading(path, "labels of smiles", *NPZ_FAILURES), np.load(path) as arrays:
                self.smiles = dict(arrays)

    def build_model(self) -> LandmarkNetwork:
        config, flat = self.config.landmarks, self.layout.frontal()[:, :2] * [1, -1]
        start = torch.from_numpy(transform(fit_similarity(five_points(flat), TEMPLATE), flat))
        backbone = build_backbone(config.backbone, config.out_layers)
        return LandmarkNetwork(
            backbone, config, start.float(), len(self.layout.head.expression_names)
        )

    def training_data(self) -> list[LandmarkSample]:
        data, sources = self.config.data, self.sources
        renders = [LandmarkSample(p, None, n) for p in sources.heads for n in range(data.views)]
        photos = self._photos(sources.subjects)
        return renders + [p._replace(view=n) for p in photos for n in range(data.photo_views)]

    def validation_data(self) -> list[LandmarkSample]:
        renders = [LandmarkSample(path, None, 0) for path in self.sources.validation_heads]
        return renders + self._photos(self.sources.validation_subjects)

    def prepare(self) -> None:
        """Render the heads and, if the backbone is frozen, run it once over every sample."""
        self.sources.prepare()
        if self.config.landmarks.backbone.lora_rank:
            return
        device = choose_device(self.config.device)
        network = cache(lambda: self.build_model().to(device).eval())
        items = self.validation_data() + self.training_data()

        @torch.inference_mode()
        def with_tokens(index: int) -> Sample:
            sample = self._sample(items[index])
            tokens = network().tokens(torch.from_numpy(sample["crop"][None]).to(device))
            return sample | {"tokens": tokens[0].half().cpu().numpy()}

        prepare_files([*map(self._cache_file, items)], with_tokens, what="crops with their tokens")

    def transform(self, item: LandmarkSample, draw: Draw | None) -> Sample:
        if self.config.landmarks.backbone.lora_rank:
            return self._sample(item, draw.rng if draw else None)
        return read_prepared(self._cache_file(item))

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        """The negative log likelihood of Laplace errors, and the same weights for earlier steps."""
        found = self._run(model, batch)
        errors, known = self._errors(torch.stack(found.points), batch)
        likelihood = errors[-1] * (-found.log_errors).exp() + found.log_errors
        earlier = errors[:-1].mean(dim=0) * (-found.log_errors.detach()).exp()
        truth = batch["expression"]
        weights = torch.where(truth > 0, found.expression, found.expression.relu())
        return {
            "landmarks": likelihood[known].mean(),
            "earlier": earlier[known].mean() / 2,
            "expression": _EXPRESSION_WEIGHT * functional.huber_loss(weights, truth, delta=0.2),
        }

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """Measure errors in a crop's pixels, of about 1.1 mm, and over their predicted size."""
        found = self._run(model, batch)
        errors, known = self._errors(found.points[-1], batch)
        scores = {}
        for name, chosen in ("render", ~batch["real"]), ("photo", batch["real"]):
            if (used := known & chosen[:, None]).any():
                ratios = (errors / found.log_errors.exp())[used].mean(dim=1)
                scores[f"{name}_px"] = float(errors.norm(dim=2)[used].sum()), len(ratios)
                scores[f"{name}_over_predicted"] = float(ratios.sum()), len(ratios)
        return scores

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        """Draw the landmarks, green where they are certain and red where they are not."""
        found = self._run(model, batch)
        picture = cv2.resize(batch["crop"][0].cpu().numpy(), None, fx=3, fy=3)
        doubts = (found.log_errors[0].exp().mean(dim=1) / 3).clamp(max=1)
        for (x, y), doubt in zip(found.points[-1][0].tolist(), doubts.tolist(), strict=True):
            colour = 255 * doubt, 255 * (1 - doubt), 0
            cv2.circle(picture, (round(3 * x + 1), round(3 * y + 1)), 2, colour, -1)
        return {"landmarks": picture}

    def export(self, model: nn.Module) -> ModelFile:
        network = cast(LandmarkNetwork, model)
        architecture = {
            "name": "dense_landmarks",
            "settings": asdict(self.config.landmarks),
            "vertices": self.layout.spread,
        }
        backbone = describe_backbone(network.backbone)
        part = Part(weights=network.state_dict(), architecture=architecture, backbone=backbone)
        return ModelFile(task=self.task, parts={"landmarks": part})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        return WEIGHTS.network(source, "landmarks").weights

    def _run(self, model: nn.Module, batch: Batch) -> Any:
        return model(batch["crop"], batch["tokens"].float() if "tokens" in batch else None)

    def _errors(self, points: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The absolute (..., N, L, 2) errors along the layout's axes, and the (N, L) known ones."""
        truth, axes = batch["landmarks"], points.new_tensor(self.layout.axes)
        errors = (axes * (points - truth.nan_to_num())[..., None, :]).sum(dim=-1)
        return errors.abs(), truth[..., 0].isfinite()

    def _photos(self, subjects: list[TrainingSubject]) -> list[LandmarkSample]:
        return [
            LandmarkSample(path, subject, None)
            for subject in subjects
            if subject.outline is not None
            for path in subject.photos
            if path.stem == "neutral"
            or (path.stem == "smiling" and path.parent.name in self.smiles)
        ]

    def _sample(self, item: LandmarkSample, rng: np.random.Generator | None = None) -> Sample:
        if item.subject is None:
            head = samples.read_render(item.path, self.layout)
        else:
            head = _labelled_photo(self, item.path, item.subject)
        if item.view is not None:
            rng = rng or keyed_generator(self._name(item))
            head = head.mirrored(self.layout) if item.view % 2 else head
            head = head if item.subject is None else samples.vary_photo(head, rng)
        sample = samples.training_crop(head, self.sources.backgrounds, rng)
        return sample | {"real": np.array(item.subject is not None)}

    def _name(self, item: LandmarkSample) -> str:
        person = "" if item.subject is None else f"{item.path.parent.name}-"
        return f"{person}{item.path.stem}-{item.view}"

    def _cache_file(self, item: LandmarkSample) -> Path:
        return self._folder / f"{self._name(item)}.npz"

    @cached_property
    def _folder(self) -> Path:
        config, sources = self.config.landmarks, self.sources
        return cache_folder(
            "face-landmarks",
            version=_VERSION,
            heads=sources.heads[0].parent.name,
            people=[person.key for person in sources.subjects + sources.validation_subjects],
            smiles=fingerprint(part=self.smiles),
            backdrops=[path.parent.name for path in sources.backdrops],
            vertices=self.layout.spread,
            backbone=[DINOV2, config.backbone, config.grid],
        )

    @cached_property
    def labeller(self) -> LondonLabeller:
        """Labels the photos."""
        return LondonLabeller(self.layout)


@lru_cache(maxsize=200)
def _labelled_photo(
    recipe: LandmarksRecipe, path: Path, subject: TrainingSubject
) -> samples.LabelledHead:
    assert subject.outline is not None
    landmarks = neutral = recipe.labeller.landmarks(subject.outline)
    if path.stem == "smiling":
        landmarks = recipe.labeller.landmarks(recipe.smiles[path.parent.name])
    return samples.read_photo(path, landmarks, recipe.labeller.expression(neutral, landmarks))
