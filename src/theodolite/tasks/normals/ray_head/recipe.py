"""How the default network is trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import Part
from theodolite.networks.backbone import backbone_and_head, build_backbone, describe_backbone
from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.data.datasets import find_frames, training_frames
from theodolite.tasks.normals.data.frame import Frame
from theodolite.tasks.normals.data.generated import GeneratedView
from theodolite.tasks.normals.data.view import View
from theodolite.tasks.normals.dsine.loss import ray_head_loss
from theodolite.tasks.normals.loading import WEIGHTS
from theodolite.tasks.normals.metrics import angular_errors, summed_errors, with_rmse
from theodolite.tasks.normals.previews import preview_sheet, to_pixels
from theodolite.tasks.normals.ray_head import samples
from theodolite.tasks.normals.ray_head.network import RayNetwork
from theodolite.training.generated import render_missing, repeat_real
from theodolite.training.network_recipe import NetworkRecipe
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator
from theodolite.training.recipe import Draw, Progress

Batch = dict[str, Tensor]
Sample = dict[str, np.ndarray]


@dataclass(frozen=True)
class Item:
    """A labelled view, and where a sample of it is kept with a frozen backbone's tokens."""

    source: Frame | GeneratedView
    kept: Path | None = None


class RayHeadRecipe(NetworkRecipe[NormalsConfig]):
    """Rendered views, and any real frames. Its parameter groups are `backbone` and `head`."""

    task, weights_reader = "normals", WEIGHTS

    def __init__(self, config: NormalsConfig) -> None:
        super().__init__(config)
        data = config.data
        if data.root is None and not data.generated:
            raise TheodoliteError("there is nothing to train on; give --data or data.generated.")
        frames, kept_back = ([], []) if data.root is None else training_frames(data)
        if data.root is None and data.validation is not None:
            kept_back = find_frames(data.validation, convention=data.convention, depth=data.depth)
        views = partial(GeneratedView.first, size=data.generated_size, people=data.people)
        unseen = [] if kept_back else views(min(data.generated // 8, 60), series=1)
        real = repeat_real([frames], data.generated, data.real_share)
        self.training = [self._item(view, 0) for view in views(data.generated)]
        self.training += [self._item(frame, n // len(frames)) for n, frame in enumerate(real)]
        self.validation = [*map(Item, kept_back), *map(Item, unseen)]

    def build_backbone(self) -> nn.Module:
        """The feature extractor. Override this to train with another."""
        return build_backbone(self.config.backbone, self.config.ray_head.out_layers)

    def build_model(self) -> nn.Module:
        return RayNetwork(self.build_backbone(), self.config.ray_head)

    def prepare(self) -> None:
        """Render the views and, if the backbone is frozen, run it once over every sample."""
        render_missing(item.source for item in (*self.training, *self.validation))
        config, device = self.config, choose_device(self.config.device)
        backbone = cache(lambda: self.build_backbone().to(device).eval())
        paths = [item.kept for item in self.training if item.kept is not None]

        @torch.inference_mode()
        def with_tokens(index: int) -> Sample:
            rng = keyed_generator("kept", paths[index].name)
            sample = self._random_sample(self.training[index].source, 4 / 3, rng)
            image = torch.from_numpy(sample["image"]).to(device).permute(2, 0, 1) / 255
            with torch.autocast(device.type, torch.bfloat16, config.precision == "bfloat16"):
                tokens = backbone()(image[None])[0]
            return sample | {"tokens": tokens.half().cpu().numpy()}

        prepare_files(paths, with_tokens, what="samples with their tokens")

    def transform(self, item: Item, draw: Draw | None) -> Sample:
        if draw is None:
            view = item.source.load()
            size = samples.working_size(
                view.size[1] / view.size[0], self.config.ray_head.training_tokens
            )
            return _sample(samples.whole(view, size), item.source)
        if item.kept is not None:
            return read_prepared(item.kept)
        return self._random_sample(item.source, draw.batch_rng.choice(samples.ASPECTS), draw.rng)

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        return ray_head_loss(_run(model, batch), _labels(batch), batch["measured"])

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        normals = _run(model, batch)[:, :3]
        return summed_errors(angular_errors(to_pixels(normals), to_pixels(_labels(batch))))

    def summarise(self, means: dict[str, float], memory: dict[str, Any]) -> dict[str, float]:
        return with_rmse(means)

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        image = batch["image"][0].cpu().numpy()
        return {"normals": preview_sheet(image, _labels(batch), [_run(model, batch)])}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        return backbone_and_head(model)

    def describe(self, model: nn.Module) -> Part:
        settings = {"backbone": asdict(self.config.backbone), **asdict(self.config.ray_head)}
        return Part(
            weights=model.state_dict(),
            architecture={"name": "ray_head", **settings},
            backbone=describe_backbone(model.get_submodule("backbone")),
        )

    def _item(self, source: Frame | GeneratedView, repeat: int) -> Item:
        config = self.config
        if config.backbone.lora_rank or type(self).build_backbone != RayHeadRecipe.build_backbone:
            return Item(source)
        folder = cache_folder(
            "normals-tokens",
            backbone=asdict(config.backbone),
            out_layers=config.ray_head.out_layers,
            tokens=config.ray_head.training_tokens,
            labels=[config.data.convention, asdict(config.data.depth)],
        )
        if isinstance(source, GeneratedView):
            return Item(source, folder / f"{source.folder.name}-{source.index}.npz")
        return Item(source, folder / f"{fingerprint(source.image, source.labels, part=repeat)}.npz")

    def _random_sample(
        self, source: Frame | GeneratedView, aspect: float, rng: np.random.Generator
    ) -> Sample:
        size = samples.working_size(aspect, self.config.ray_head.training_tokens)
        return _sample(samples.random_part(source.load(), size, rng), source)


def _sample(view: View, source: Frame | GeneratedView) -> Sample:
    """Labels travel as bytes, which are right to a quarter of a degree."""
    return {
        "image": view.image,
        "normals": np.rint(view.normals * 127).astype(np.int8),
        "intrinsics": view.camera.matrix.astype(np.float32),
        "measured": np.array(isinstance(source, Frame) and source.from_depth),
    }


def _labels(batch: Batch) -> Tensor:
    return batch["normals"].permute(0, 3, 1, 2).contiguous() / 127


def _run(model: nn.Module, batch: Batch) -> Tensor:
    tokens = batch["tokens"].float() if "tokens" in batch else None
    return model(batch["image"].permute(0, 3, 1, 2) / 255, batch["intrinsics"], tokens)
