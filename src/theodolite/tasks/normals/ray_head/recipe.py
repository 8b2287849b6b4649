"""The training recipe of the default network."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.io.filenames import intrinsics_candidates
from theodolite.io.model_file import Part
from theodolite.networks.backbone import backbone_and_head, build_backbone, describe_backbone
from theodolite.networks.dinov2 import Dinov2
from theodolite.tasks.normals.config import NormalsConfig
from theodolite.tasks.normals.data.datasets import find_frames, training_frames
from theodolite.tasks.normals.data.frame import NormalsFrame
from theodolite.tasks.normals.data.generated import GalleryView, GeneratedView
from theodolite.tasks.normals.ray_head.augment import ASPECTS, random_crop, resize_whole
from theodolite.tasks.normals.ray_head.loss import ray_head_loss
from theodolite.tasks.normals.ray_head.network import RayNetwork, for_backbone
from theodolite.tasks.normals.recipe import Batch, NormalsRecipe, Predicted
from theodolite.training.generated import render_missing, repeat_real
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator
from theodolite.training.recipe import Draw, Progress

Arrays = dict[str, np.ndarray]
Item = tuple[NormalsFrame | GeneratedView, int]
"""A labelled image, and which repeat of it this is. Each repeat has its own cached crop."""


class RayHeadRecipe(NormalsRecipe):
    """Trains on rendered views and any real frames. Parameter groups: `backbone` and `head`."""

    def __init__(self, config: NormalsConfig) -> None:
        super().__init__(config)
        data = config.data
        if data.root is None and not data.generated:
            raise TheodoliteError("there is nothing to train on; give --data or data.generated.")
        frames, held_out = ([], []) if data.root is None else training_frames(data)
        if data.root is None and data.validation is not None:
            held_out = find_frames(data.validation, convention=data.convention, depth=data.depth)
        views = partial(
            GeneratedView.first,
            size=data.generated_size,
            people=data.people,
            close_ups=data.close_ups,
        )
        galleries = GalleryView.first(data.galleries, size=data.generated_size)
        self.training = [(view, 0) for view in (*views(data.generated), *galleries)]
        real = repeat_real([frames], len(self.training), data.real_share)
        self.training += [(frame, n // len(frames)) for n, frame in enumerate(real)]
        self.validation = [
            (x, 0) for x in held_out or views(min(data.generated // 8, 60), series=1)
        ]
        self._feature_cache: Path | None = None

    def build_backbone(self) -> nn.Module:
        """Build the feature extractor. Override this to train with another backbone."""
        return build_backbone(self.config.backbone, self.config.ray_head.out_layers)

    def build_model(self) -> nn.Module:
        return RayNetwork(self.build_backbone(), self.config.ray_head)

    def prepare(self) -> None:
        """Render the views. If the backbone is a frozen DINOv2, also cache its features."""
        render_missing(source for source, _ in (*self.training, *self.validation))
        backbone = self.build_backbone()
        # A custom backbone is run at every step, since no setting identifies its weights.
        if isinstance(backbone, Dinov2) and not backbone.config.lora_rank:
            self._cache_features(backbone)

    def transform(self, item: Item, draw: Draw | None) -> Arrays:
        if draw is None:
            return self._arrays(item)
        if self._feature_cache is not None:
            return read_prepared(self._feature_cache / _cache_name(item))
        return self._arrays(item, draw.batch_rng.choice(ASPECTS), draw.rng)

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        _, labels, [prediction] = self._predict(model, batch, every=False)
        return ray_head_loss(prediction, labels, batch["measured"], batch["sky"])

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        return backbone_and_head(model)

    def describe(self, model: nn.Module) -> Part:
        settings = {"backbone": asdict(self.config.backbone), **asdict(self.config.ray_head)}
        return Part(
            weights=model.state_dict(),
            architecture={"name": "ray_head", **settings},
            backbone=describe_backbone(model.get_submodule("backbone")),
        )

    def _predict(self, model: nn.Module, batch: Batch, *, every: bool) -> Predicted:
        images = batch["image"].permute(0, 3, 1, 2) / 255
        labels = batch["normals"].permute(0, 3, 1, 2).contiguous() / 127
        tokens = batch["tokens"].float() if "tokens" in batch else None
        return images, labels, [model(images, batch["intrinsics"], tokens)]

    def _cache_features(self, backbone: Dinov2) -> None:
        """Store one augmented crop of each training item, together with its features."""
        config, device = self.config, choose_device(self.config.device)
        self._feature_cache = cache_folder(
            "normals-tokens",
            weights={name: values.numpy() for name, values in backbone.named_buffers()},
            out_layers=backbone.out_layers,
            bfloat16=config.precision == "bfloat16",
            tokens=[config.ray_head.training_tokens, config.ray_head.cell],
            labels=[config.data.convention, asdict(config.data.depth)],
        )
        paths = [self._feature_cache / _cache_name(item) for item in self.training]
        backbone.to(device).eval()

        @torch.inference_mode()
        def with_tokens(index: int) -> Arrays:
            rng = keyed_generator("kept", paths[index].name)
            arrays = self._arrays(self.training[index], 4 / 3, rng)
            image = torch.from_numpy(arrays["image"]).to(device).permute(2, 0, 1) / 255
            with torch.autocast(device.type, torch.bfloat16, config.precision == "bfloat16"):
                tokens = backbone(for_backbone(image[None], config.ray_head.cell))[0]
            return arrays | {"tokens": tokens.half().cpu().numpy()}

        prepare_files(paths, with_tokens, what="samples with their tokens")

    def _arrays(
        self, item: Item, aspect: float | None = None, rng: np.random.Generator | None = None
    ) -> Arrays:
        """Load the whole image or, with `rng`, a random crop with this width-to-height ratio."""
        source, _ = item
        view = source.load()
        aspect = aspect or view.size[1] / view.size[0]
        size = self.config.ray_head.input_size(aspect, self.config.ray_head.training_tokens)
        view = resize_whole(view, size) if rng is None else random_crop(view, size, rng)
        measured = isinstance(source, NormalsFrame) and source.from_depth
        assert view.sky is not None
        return {
            "image": view.image,
            "sky": view.sky,
            "normals": np.rint(view.normals * 127).astype(np.int8),  # Accurate to 0.25 degrees.
            "intrinsics": view.camera.matrix.astype(np.float32),
            "measured": np.array(measured),
        }


def _cache_name(item: Item) -> str:
    source, repeat = item
    if isinstance(source, GeneratedView):
        return f"{source.folder.name}-{source.index}.npz"
    files = source.image, source.labels, *intrinsics_candidates(source.image)
    return f"{fingerprint(*files, part=[source.from_depth, repeat])}.npz"
