"""Run OpenPose on a photo: resize it, average the maps over scales, and decode them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size, describe_size
from theodolite.inference.runtime import Runtime
from theodolite.tasks.pose.openpose import original_decoders
from theodolite.tasks.pose.openpose.config import FIELDS, MAX_INPUT_SIDE, STRIDE, OpenPoseConfig
from theodolite.tasks.pose.openpose.decode import decode
from theodolite.tasks.pose.result import People
from theodolite.tasks.pose.skeleton import COCO, FROM_COCO, NECK, bounding_box, guess_missing

Decoded = tuple[np.ndarray, np.ndarray]
Run = Callable[[np.ndarray], np.ndarray]
"""Maps (H, W, 3) RGB, in multiples of 8, to (57, H / 8, W / 8): the fields, then the heatmaps."""


@dataclass(frozen=True)
class OpenPoseRunner:
    """Runs OpenPose on (H, W, 3) uint8 RGB images, with the decoder that `config` names."""

    runtime: Runtime
    config: OpenPoseConfig
    skeleton = COCO

    def __call__(self, image: np.ndarray) -> People:
        """Find everyone in an image, sorted by decreasing score."""
        found, scores = find_people(self.maps, image, self.config)
        order = np.argsort(-scores, kind="stable")
        found, scores = found[order].astype(np.float32), scores[order]
        joints = guess_missing(found[:, FROM_COCO])
        return People(joints=joints, scores=scores, boxes=bounding_box(found), necks=found[:, NECK])

    def maps(self, image: np.ndarray) -> np.ndarray:
        """Run the network once, as a `Run`. Torch's version applies a ReLU to the heatmaps."""
        [fields], [heat] = self.runtime(image[None])
        return np.vstack([fields, heat.clip(0) if self.config.lineage == "torch" else heat])


def find_people(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    """Return (N, 18, 3) joints in the image's pixels, zero where missing, and (N,) scores."""
    methods = {"fine": _fine, "torch": _torch, "controlnet": _controlnet, "mindspore": _mindspore}
    return methods[config.decoder](run, image, config)


def _fine(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    """Average the maps of all scales on the grid of the largest, and decode them there."""
    size, scales = np.array(image.shape[:2]), sorted(config.scales or (1,), reverse=True)
    factor = min(config.size / size.min(), MAX_INPUT_SIDE / scales[0] / size.max())
    finest, *others = (_scaled(size, factor * scale) for scale in scales)

    def maps_at(resized: Size) -> np.ndarray:
        interpolation = cv2.INTER_AREA if resized[0] < size[0] else cv2.INTER_CUBIC
        return run(_pad(_resize(image, resized, interpolation)))

    maps = maps_at(finest).copy()
    for resized in others:
        ratios = np.divide(resized, finest)[::-1]
        coarse_from_fine = np.column_stack([np.diag(ratios), (ratios - 1) / 2])
        flags, border = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, cv2.BORDER_REPLICATE
        for total, channel in zip(maps, maps_at(resized), strict=True):
            total += cv2.warpAffine(
                channel, coarse_from_fine, total.shape[::-1], flags=flags, borderMode=border
            )
    maps /= len(scales)
    return _rescale(decode(maps[:FIELDS], maps[FIELDS:]), finest, image.shape[:2])


def _torch(
    run: Run,
    image: np.ndarray,
    config: OpenPoseConfig,
    resize: Callable[[np.ndarray, Size], np.ndarray] | None = None,
) -> Decoded:
    """Resize and decode as the PyTorch implementation does: at the photo's own size."""
    resize, size = resize or partial(_resize, interpolation=cv2.INTER_CUBIC), image.shape[:2]
    sizes = [_scaled(size, scale * config.size / size[0]) for scale in config.scales or (0.5,)]
    outputs = [run(_pad(resize(image, _check_size(resized)))) for resized in sizes]

    def upsampled(channel: int) -> np.ndarray:
        total = np.zeros(size, np.float32)
        for maps, (height, width) in zip(outputs, sizes, strict=True):
            padded = resize(maps[channel], _scaled(maps.shape[1:], STRIDE))
            total += resize(padded[:height, :width], size)
        return total / len(outputs)

    return original_decoders.decode(upsampled, original_decoders.TORCH)


def _controlnet(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    """Do as `_torch`, with ControlNet's resampling and a short side of about 512 pixels."""

    def resize(array: np.ndarray, size: Size) -> np.ndarray:
        shrinks = sum(size) < sum(array.shape[:2])
        return _resize(array, size, cv2.INTER_AREA if shrinks else cv2.INTER_LANCZOS4)

    size = image.shape[:2]
    resized = _check_size(_scaled(_scaled(size, 512 / min(size) / 64), 64))
    return _rescale(_torch(run, resize(image, resized), config, resize), resized, size)


def _mindspore(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    """Resize and decode as the MindSpore implementation does: at the largest scale's size."""
    size, sizes = image.shape[:2], []
    for scale in config.scales or (1,):
        height, width = _scaled(size, scale * config.size / min(size))
        sizes.append(_check_size((height + -height % STRIDE, width + -width % STRIDE)))
    outputs = [run(_resize(image, resized, cv2.INTER_LINEAR)) for resized in sizes]

    def upsampled(channel: int) -> np.ndarray:
        return np.mean([_resize(m[channel], max(sizes), cv2.INTER_LINEAR) for m in outputs], axis=0)

    people = original_decoders.decode(upsampled, original_decoders.MINDSPORE)
    return _rescale(people, max(sizes), size)


def _scaled(size: tuple[int, ...] | np.ndarray, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _check_size(size: Size) -> Size:
    if max(size) > MAX_INPUT_SIDE:
        raise TheodoliteError(
            f"this decoder would run the network at {describe_size(size)}, over the limit of "
            f"{MAX_INPUT_SIDE} px a side; use decoder=fine, or crop the picture."
        )
    return size


def _resize(array: np.ndarray, size: Size, interpolation: int) -> np.ndarray:
    return cv2.resize(array, size[::-1], interpolation=interpolation)


def _pad(image: np.ndarray) -> np.ndarray:
    below, right = (-side % STRIDE for side in image.shape[:2])
    return np.pad(image, ((0, below), (0, right), (0, 0)), constant_values=128)


def _rescale(people: Decoded, source: Size, target: Size) -> Decoded:
    """Convert joints from an image of size `source` to the same image at size `target`."""
    joints, scores = people
    present = joints[..., 2] > 0
    joints[present, :2] = (joints[present, :2] + 0.5) * np.divide(target, source)[::-1] - 0.5
    return joints, scores
