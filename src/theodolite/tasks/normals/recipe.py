"""How the default network is trained."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import ModelFile, Part
from theodolite.networks.dinov2 import Dinov2
from theodolite.tasks.normals import samples
from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.datasets import find_frames, training_frames
from theodolite.tasks.normals.frame import Frame
from theodolite.tasks.normals.loading import read_weights
from theodolite.tasks.normals.losses import ray_head_loss
from theodolite.tasks.normals.metrics import angular_errors, summed_errors, with_rmse
from theodolite.tasks.normals.networks.ray_head import RayNetwork
from theodolite.tasks.normals.previews import preview_sheet, to_pixels
from theodolite.tasks.normals.synthetic import Generated, render_missing, series
from theodolite.tasks.normals.view import View
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator
from theodolite.training.recipe import Data, Draw, Progress, Recipe

Batch = dict[str, Tensor]
Sample = dict[str, np.ndarray]


@dataclass(frozen=True)
class Item:
    """A labelled view, and where a sample of it is kept with a frozen backbone's tokens."""

    source: Frame | Generated
    kept: Path | None = None


class RayHeadRecipe(Recipe[NormalsConfig]):
    """Rendered views, and any real frames. Its parameter groups are `backbone` and `head`."""

    task = "normals"

    def __init__(self, config: NormalsConfig) -> None:
        super().__init__(config)
        data = config.data
        if data.root is None and not data.generated:
            raise TheodoliteError("there is nothing to train on; give --data or data.generated.")
        frames, kept_back = ([], []) if data.root is None else training_frames(data)
        if data.root is None and data.validation is not None:
            kept_back = find_frames(data.validation, convention=data.convention, depth=data.depth)
        self.generated = series(data, data.generated)
        self.unseen = [] if kept_back else series(data, min(data.generated // 8, 60), number=1)
        repeats = 1
        if frames and data.generated:
            wanted = data.generated * data.real_share / (1 - data.real_share)
            repeats = max(round(wanted / len(frames)), wanted > 0)
        self.training = [self._item(view, 0) for view in self.generated]
        self.training += [self._item(frame, n) for n in range(repeats) for frame in frames]
        self.validation = [*map(Item, kept_back), *map(Item, self.unseen)]

    def build_model(self) -> nn.Module:
        return RayNetwork(self.config.backbone, self.config.ray_head)

    def training_data(self) -> Data:
        return self.training

    def validation_data(self) -> Data:
        return self.validation

    def prepare(self) -> None:
        """Render the views and, if the backbone is frozen, run it once over every sample."""
        render_missing([*self.generated, *self.unseen])
        config, device = self.config, choose_device(self.config.device)
        backbone = cache(lambda: Dinov2(config.backbone).to(device).eval())
        paths = [item.kept for item in self.training if item.kept is not None]

        @torch.inference_mode()
        def with_tokens(index: int) -> Sample:
            rng = keyed_generator("kept", paths[index].name)
            sample = self._random_sample(self.training[index].source, 4 / 3, rng)
            image = torch.from_numpy(sample["image"]).to(device).permute(2, 0, 1) / 255
            with torch.autocast(device.type, torch.bfloat16, config.precision == "bfloat16"):
                tokens = backbone()(image[None], config.ray_head.taps)[0]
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
        head = [p for name, p in model.named_parameters() if not name.startswith("backbone.")]
        return {"backbone": cast(RayNetwork, model).backbone.parameters(), "head": head}

    def export(self, model: nn.Module) -> ModelFile:
        settings = {"backbone": asdict(self.config.backbone), **asdict(self.config.ray_head)}
        part = Part(
            weights=model.state_dict(),
            architecture={"name": "ray_head", **settings},
            backbone=cast(RayNetwork, model).backbone.source,
        )
        return ModelFile(task=self.task, parts={"network": part})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        return read_weights(source)

    def _item(self, source: Frame | Generated, repeat: int) -> Item:
        config = self.config
        if config.backbone.rank:
            return Item(source)
        folder = cache_folder(
            "normals-tokens",
            backbone=asdict(config.backbone),
            taps=config.ray_head.taps,
            tokens=config.ray_head.training_tokens,
            labels=[config.data.convention, asdict(config.data.depth)],
        )
        if isinstance(source, Generated):
            return Item(source, folder / f"{source.folder.name}-{source.index}.npz")
        return Item(source, folder / f"{fingerprint(source.image, source.labels, part=repeat)}.npz")

    def _random_sample(
        self, source: Frame | Generated, aspect: float, rng: np.random.Generator
    ) -> Sample:
        size = samples.working_size(aspect, self.config.ray_head.training_tokens)
        return _sample(samples.random_part(source.load(), size, rng), source)


def _sample(view: View, source: Frame | Generated) -> Sample:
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
