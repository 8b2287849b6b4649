"""How CRD-Fusion is trained."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.io.model_file import Part
from theodolite.render.colours import colourise, contact_sheet
from theodolite.tasks.stereo.crd_fusion import raw_disparity as raw
from theodolite.tasks.stereo.crd_fusion.loss import self_supervised_loss, supervised_loss
from theodolite.tasks.stereo.crd_fusion.network import CrdFusion, Pyramid
from theodolite.tasks.stereo.data.pair_files import PairFiles
from theodolite.tasks.stereo.data.sources import PairSource
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.recipe import Batch, StereoRecipe, summed_errors
from theodolite.training.prepared import read_prepared
from theodolite.training.recipe import Draw, Progress

INPUTS = ("left", "right", "raw", "confidence")
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


class CrdFusionRecipe(StereoRecipe):
    """Trains CRD-Fusion as published. Raw maps are computed once, from whole frames."""

    def max_unlabelled(self) -> int | None:
        return 0 if self.config.loss.supervised else None

    def build_model(self) -> nn.Module:
        return CrdFusion(self.config.crd_fusion)

    def prepare(self) -> None:
        """Render the generated scenes, and cache each pair's raw disparity and confidence."""
        super().prepare()

        def compute(pair: Pair) -> dict[str, np.ndarray]:
            disparity, confidence = raw.raw_maps(pair, self.config.crd_fusion)
            sixteenths = np.rint(disparity * 16).clip(-(2**15), 2**15 - 1).astype(np.int16)
            return {"sixteenths": sixteenths, "confidence": confidence}

        sources = dict.fromkeys([*self.training, *self.validation])
        self._cache_missing({s: self._maps_of(s) for s in sources}, compute, "raw maps")

    def transform(self, item: PairSource, draw: Draw | None) -> dict[str, np.ndarray]:
        """A random crop for training, else the whole frame. Both are padded at top and left."""
        network, pair = self.config.crd_fusion, item.load()
        maps = read_prepared(self._maps_of(item))
        truth = np.full_like(maps["confidence"], np.nan) if pair.truth is None else pair.truth
        truth = np.where(
            (truth > 0) & (truth < network.max_disp), truth / network.downscale, np.nan
        )
        arrays = [pair.left, pair.right, maps["sixteenths"], maps["confidence"], truth]
        arrays = [raw.shrink(array, network.downscale) for array in arrays]

        height, width = arrays[0].shape[:2]
        size = network.padded_size(height, width)
        if draw is not None:
            size = self.config.data.crop
            top, first = draw.rng.integers(np.maximum([height - size[0], width - size[1]], 0) + 1)
            arrays = [array[top : top + size[0], first : first + size[1]] for array in arrays]
        margin = np.subtract(size, arrays[0].shape[:2])
        left, right, sixteenths, confidence = (
            raw.pad_top_left(array, size) for array in arrays[:4]
        )
        left, right = left / np.float32(255), right / np.float32(255)
        if draw is not None and draw.rng.random() < 0.5:
            left, right = jitter_colour(left, draw.rng), jitter_colour(right, draw.rng)
        return raw.network_inputs(left, right, sixteenths / 16, confidence, network) | {
            "truth": raw.pad_top_left(arrays[4], size, fill=np.nan)[None].astype(np.float32),
            "margin": margin,
        }

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        pyramid, config = _run(model, batch), self.config.loss
        # Some losses ignore the visibility heads, but DDP needs a gradient for them.
        idle = 0 * sum(visible.mean() for visible in pyramid.visibility.values())
        if config.supervised:
            return {"supervised": supervised_loss(pyramid, batch["truth"]) + idle}
        late = config.occ_epoch is not None and 0 <= config.occ_epoch <= progress.epoch
        disparities = self.config.crd_fusion.disparities
        terms = self_supervised_loss(pyramid, batch, config, disparities=disparities, late=late)
        return terms | {"occ": terms["occ"] + idle}

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        pyramid, config = _run(model, batch), self.config
        scores = summed_errors(pyramid.disparity[0], batch["truth"])
        if self._fills_occlusions():
            filled, visible = pyramid.disparity[0].cpu().numpy().copy(), pyramid.visibility[0].cpu()
            for picture, seen, (_, first) in zip(
                filled, visible, batch["margin"].tolist(), strict=True
            ):
                picture[..., first:] = raw.fill_occlusions(
                    picture[..., first:], seen[..., first:].numpy(), config.crd_fusion.occ_threshold
                )
            names = {"epe": "filled_epe", "bad3": "filled_bad3"}
            scores |= summed_errors(torch.from_numpy(filled), batch["truth"], names)
        return scores

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        pyramid = _run(model, batch)
        limits = 0, max(float(pyramid.disparity[0].max()), 1)

        def show(values: Tensor, *how: Any) -> np.ndarray:
            return colourise(values[0, 0].cpu().numpy(), *how)

        views = [batch[side][0].permute(1, 2, 0).cpu().numpy() for side in ("left", "right")]
        pictures = [
            *(np.uint8(255 * (view - view.min()) / max(np.ptp(view), 1e-6)) for view in views),
            show(batch["raw"] * self.config.crd_fusion.disparities, limits),
            show(batch["confidence"], (0, 1), "viridis"),
            show(batch["truth"], limits),
            show((pyramid.disparity[0] - batch["truth"]).abs(), (0, 4), "hot"),
        ]
        for level, disparity in sorted(pyramid.disparity.items()):
            pictures.append(show(disparity * 2**level, limits))
            if pyramid.visibility:
                pictures.append(show(pyramid.visibility[level], (0, 1), "viridis"))
        return {"disparity": contact_sheet(list(map(np.asarray, pictures)), columns=2)}

    def describe(self, model: nn.Module) -> Part:
        architecture = {"name": "crd_fusion", **asdict(self.config.crd_fusion)}
        architecture["post_processing"] = self._fills_occlusions()
        return Part(weights=model.state_dict(), architecture=architecture)

    def _fills_occlusions(self) -> bool:
        """Whether `post_processing` applies. It needs a loss that trains the visibility."""
        loss = self.config.loss
        return self.config.crd_fusion.post_processing and loss.occ_detection and not loss.supervised

    def _maps_of(self, source: PairSource) -> Path:
        """The path of a pair's cached maps. It changes with the settings and the pair's files."""
        settings = asdict(self.config.crd_fusion)
        folder = cache_folder(
            "stereo-raw",
            opencv=cv2.__version__,
            **{name: settings[name] for name in ("raw", "block_size", "max_disp", "full_zsad")},
        )
        name = source.fingerprint if isinstance(source, PairFiles) else fingerprint(source.path)
        return folder / f"{name}.npz"


def jitter_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Randomly change the brightness, contrast, saturation and hue of RGB in [0, 1]."""
    for change in rng.permutation(["brightness", "contrast", "saturation", "hue"]):
        if change == "hue":
            hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
            hsv[..., 0] = (hsv[..., 0] + 360 * rng.uniform(-0.1, 0.1)) % 360
            image = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB)
            continue
        grey = (image * _LUMA).sum(axis=2, keepdims=True)
        anchor = {"brightness": 0, "contrast": grey.mean(), "saturation": grey}[change]
        image = (anchor + rng.uniform(0.8, 1.2) * (image - anchor)).clip(0, 1)
    return image


def _run(model: nn.Module, batch: Batch) -> Pyramid:
    return model(*(batch[name] for name in INPUTS))
