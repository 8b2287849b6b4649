"""How OpenPose is trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.optional import require
from theodolite.io.model_file import Part
from theodolite.render.colours import colourise, contact_sheet
from theodolite.tasks.pose.config import PoseConfig
from theodolite.tasks.pose.data.annotations import Picture
from theodolite.tasks.pose.data.datasets import training_pictures
from theodolite.tasks.pose.drawing import draw_skeletons
from theodolite.tasks.pose.loading import WEIGHTS
from theodolite.tasks.pose.openpose import masks, targets
from theodolite.tasks.pose.openpose.augment import MaskedImage, augment, fit
from theodolite.tasks.pose.openpose.decode import decode
from theodolite.tasks.pose.openpose.loss import openpose_loss
from theodolite.tasks.pose.openpose.network import Maps, OpenPose
from theodolite.tasks.pose.skeleton import to_openpose
from theodolite.training.optim import Schedule, SpanConverter
from theodolite.training.recipe import Draw, NetworkRecipe, Progress

Batch = Mapping[str, Tensor]


class OpenPoseRecipe(NetworkRecipe[PoseConfig]):
    """The published training recipe. Its parameter groups are `vgg`, `adapter` and `stages`."""

    task, weights_reader = "pose", WEIGHTS

    def __init__(self, config: PoseConfig) -> None:
        super().__init__(config)
        data, self.settings = config.data, config.openpose_training
        if data.root is None:
            raise TheodoliteError("OpenPose trains on labelled pictures; give --data.")
        self.training, self.validation = (
            [picture for picture in pictures if masks.usable(picture).any()]
            for pictures in training_pictures(
                data.root, validation=data.validation, held_out=data.held_out
            )
        )
        if not self.training:
            raise TheodoliteError(
                f"nobody in {data.root} can be trained on: OpenPose needs 5 labelled joints and "
                "an area over 1,024 square pixels."
            )
        if self.settings.ignore_masks != "none" and any(
            masks.needs_pycocotools(picture) and not self._mask_file(picture)
            for picture in (*self.training, *self.validation)
        ):
            require("pycocotools.mask", extra="coco")

    def build_model(self) -> nn.Module:
        model = OpenPose(self.config.openpose)
        if self.settings.draw == "he" or (self.settings.draw == "auto" and not self.config.init):
            model.draw_as_he()
        return model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def transform(self, item: Picture, draw: Draw | None) -> dict[str, np.ndarray]:
        image, crop = item.load(), self.settings.crop
        ignored = self._ignored(item, image.shape[:2]).astype(np.uint8)
        sample = MaskedImage(image, ignored, item.joints[masks.usable(item)])
        if draw and self.settings.augment:
            sample = augment(sample, crop, draw.rng)
        else:
            sample = fit(sample, crop)
        people = to_openpose(sample.joints)
        labelled_fields, labelled_heat = targets.channel_weights(item.labelled)
        return {
            "image": np.ascontiguousarray(sample.image),
            "fields": targets.affinity_fields(people, (crop, crop)),
            "heat": targets.heatmaps(people, (crop, crop)),
            "weight": targets.cell_weights(sample.ignored)[None],
            "labelled_fields": labelled_fields[:, None, None],
            "labelled_heat": labelled_heat[:, None, None],
        }

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        errors = _errors(model, batch)
        return {"fields": errors.fields.sum(), "heat": errors.heat.sum()}

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        """Measure the last stage's mean squared errors, and their sum."""
        fields, heat = (errors[-1] for errors in _errors(model, batch))
        count = len(batch["image"])
        errors = {"error": fields + heat, "field_error": fields, "heat_error": heat}
        return {name: (error * count, count) for name, error in errors.items()}

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        """Show the decoded people, the heatmaps and the fields' magnitude, above their targets."""
        predicted = [maps[-1] for maps in _run(model, batch)]
        image, panels = batch["image"][0].cpu().numpy(), []
        for pair in predicted, (batch["fields"], batch["heat"]):
            fields, heat = (maps[0].float().cpu().numpy() for maps in pair)
            panels += [
                draw_skeletons(image, decode(fields, heat)[0]),
                colourise(heat[:-1].max(axis=0), (0, 1), "hot"),
                colourise(np.hypot(fields[::2], fields[1::2]).max(axis=0), (0, 1), "viridis"),
            ]
        return {"people": contact_sheet(panels, columns=3)}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        assert isinstance(model, OpenPose)
        return {
            "stages": [*model.fields.parameters(), *model.heat.parameters()],
            "adapter": model.adapter.parameters(),
            "vgg": model.vgg.parameters(),
        }

    def build_optimizer(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        if (limit := self.settings.sgd_clip) is None:
            return super().build_optimizer(groups)
        settings = self.config.optimizer
        optimizer = torch.optim.SGD(groups, settings.lr, 0.9, weight_decay=settings.weight_decay)

        def clip_each(*_: object) -> None:
            for parameter in (p for group in groups for p in group["params"]):
                nn.utils.clip_grad_norm_(parameter, limit)

        optimizer.register_step_pre_hook(clip_each)
        return optimizer

    def rate(self, group: str, step: int, length: int) -> float | None:
        """Move the milestones earlier in a run that is too short to reach the last one."""
        schedule, own = self.config.schedule, self.config.optimizer.groups.get(group)
        fits = self.settings.fit_milestones and schedule.kind == "milestones"
        if not fits or (own and own.schedule):
            return None
        clock = SpanConverter(len(self.training), self.config.batch.size)
        if (last := max(map(clock.steps, schedule.milestones))) < length:
            return None
        full = last * 5 // 4 + 1
        factor = Schedule(schedule, clock, full).factor(step * full // length)
        return self.config.optimizer.lr * factor

    def describe(self, model: nn.Module) -> Part:
        architecture = {"name": "openpose", **asdict(self.config.openpose)}
        return Part(weights=model.state_dict(), architecture=architecture)

    def _mask_file(self, picture: Picture) -> Path | None:
        return masks.mask_file(picture) if self.settings.ignore_masks == "auto" else None

    def _ignored(self, picture: Picture, size: tuple[int, int]) -> np.ndarray:
        if self.settings.ignore_masks == "none":
            return np.zeros(size, bool)
        file = self._mask_file(picture)
        return masks.make_mask(picture, size) if file is None else masks.read_mask(file, size)


def _run(model: nn.Module, batch: Batch) -> Maps:
    return model(batch["image"].permute(0, 3, 1, 2))


def _errors(model: nn.Module, batch: Batch) -> Maps:
    weights = Maps(*(batch["weight"] * batch[f"labelled_{name}"] for name in Maps._fields))
    return openpose_loss(_run(model, batch), Maps(batch["fields"], batch["heat"]), weights)
