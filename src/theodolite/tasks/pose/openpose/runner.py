"""From a picture to people with the published network: resizing, scales and a decoder."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import cv2
import numpy as np
import torch

from theodolite.core.errors import TheodoliteError
from theodolite.core.settings import override
from theodolite.geometry.camera import describe_size
from theodolite.io.model_file import Part, load_exactly
from theodolite.tasks.pose.openpose import decode as grouping
from theodolite.tasks.pose.openpose import original_decoders as published_grouping
from theodolite.tasks.pose.openpose.config import LONGEST_INPUT, STRIDE, OpenPoseConfig
from theodolite.tasks.pose.openpose.network import FIELDS, OpenPose
from theodolite.tasks.pose.people import People
from theodolite.tasks.pose.skeleton import FROM_COCO, NECK, extent, with_guesses

Size = tuple[int, int]
Decoded = tuple[np.ndarray, np.ndarray]
Run = Callable[[np.ndarray], np.ndarray]
"""From (H, W, 3) RGB, in multiples of 8, to (57, H / 8, W / 8): the fields, then the heat maps."""


class OpenPoseRunner:
    """The network that `part` describes, less what `settings` change."""

    def __init__(
        self, part: Part, device: torch.device, settings: Mapping[str, Any], source: object
    ) -> None:
        architecture = {key: value for key, value in part.architecture.items() if key != "name"}
        with torch.device("meta"):
            network = OpenPose(override(OpenPoseConfig(), architecture, settings))
        load_exactly(network.to_empty(device="cpu"), part.weights, source)
        self.network = network.to(device).eval()

    def __call__(self, image: np.ndarray) -> People:
        """Everyone, the surest first."""
        found, scores = find_people(partial(run_network, self.network), image, self.network.config)
        order = np.argsort(-scores, kind="stable")
        found = found[order].astype(np.float32)
        joints = with_guesses(found[:, FROM_COCO])
        return People(
            joints=joints, scores=scores[order], boxes=extent(found), necks=found[:, NECK]
        )


def run_network(network: OpenPose, image: np.ndarray) -> np.ndarray:
    """A `Run` of the last stage."""
    batch = torch.from_numpy(image)[None].to(next(network.parameters()).device)
    with torch.inference_mode():
        fields, heat = (maps[-1, 0] for maps in network(batch.permute(0, 3, 1, 2)))
    heat = heat.relu() if network.config.lineage == "torch" else heat
    return torch.cat([fields, heat]).float().cpu().numpy()


def find_people(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    """Joints (N, 18, 3) in the pixels of an (H, W, 3) RGB picture, or zeros; and scores (N,)."""
    decode = {"fine": _fine, "torch": _torch, "controlnet": _controlnet, "mindspore": _mindspore}
    return decode[config.decoder](run, image, config)


def _fine(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    """The maps of all scales are averaged on the grid of the largest."""
    size, scales = np.array(image.shape[:2]), sorted(config.scales or (1,), reverse=True)
    factor = min(config.size / size.min(), LONGEST_INPUT / scales[0] / size.max())
    finest, *others = (_scaled(size, factor * scale) for scale in scales)

    def maps_at(seen: Size) -> np.ndarray:
        how = cv2.INTER_AREA if seen[0] < size[0] else cv2.INTER_CUBIC
        return run(_padded(_resize(image, seen, how)))

    maps = maps_at(finest).copy()
    for seen in others:
        ratios = np.divide(seen, finest)[::-1]
        coarse_from_fine = np.column_stack([np.diag(ratios), (ratios - 1) / 2])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        for total, channel in zip(maps, maps_at(seen), strict=True):
            total += cv2.warpAffine(
                channel,
                coarse_from_fine,
                total.shape[::-1],
                flags=flags,
                borderMode=cv2.BORDER_REPLICATE,
            )
    maps /= len(scales)
    return _carried(grouping.decode(maps[:FIELDS], maps[FIELDS:]), finest, image.shape[:2])


def _torch(
    run: Run,
    image: np.ndarray,
    config: OpenPoseConfig,
    resize: Callable[[np.ndarray, Size], np.ndarray] | None = None,
) -> Decoded:
    resize, size = resize or partial(_resize, how=cv2.INTER_CUBIC), image.shape[:2]
    sizes = [_scaled(size, scale * config.size / size[0]) for scale in config.scales or (0.5,)]
    outputs = [run(_padded(resize(image, _checked(seen)))) for seen in sizes]

    def enlarged(channel: int) -> np.ndarray:
        total = np.zeros(size, np.float32)
        for maps, (height, width) in zip(outputs, sizes, strict=True):
            padded = resize(maps[channel], _scaled(maps.shape[1:], STRIDE))
            total += resize(padded[:height, :width], size)
        return total / len(outputs)

    return published_grouping.decode(
        enlarged, lambda j: enlarged(FIELDS + j), published_grouping.TORCH
    )


def _controlnet(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    def resize(array: np.ndarray, size: Size) -> np.ndarray:
        shrinks = sum(size) < sum(array.shape[:2])
        return _resize(array, size, cv2.INTER_AREA if shrinks else cv2.INTER_LANCZOS4)

    size = image.shape[:2]
    seen = _checked(_scaled(_scaled(size, 512 / min(size) / 64), 64))
    return _carried(_torch(run, resize(image, seen), config, resize), seen, size)


def _mindspore(run: Run, image: np.ndarray, config: OpenPoseConfig) -> Decoded:
    size, sizes = image.shape[:2], []
    for scale in config.scales or (1,):
        height, width = _scaled(size, scale * config.size / min(size))
        sizes.append(_checked((height + -height % STRIDE, width + -width % STRIDE)))
    outputs = [run(_resize(image, seen, cv2.INTER_LINEAR)) for seen in sizes]

    def enlarged(channel: int) -> np.ndarray:
        return np.mean([_resize(m[channel], max(sizes), cv2.INTER_LINEAR) for m in outputs], axis=0)

    lineage = published_grouping.MINDSPORE
    people = published_grouping.decode(enlarged, lambda j: enlarged(FIELDS + j), lineage)
    return _carried(people, max(sizes), size)


def _scaled(size: tuple[int, ...] | np.ndarray, factor: float) -> Size:
    return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


def _checked(size: Size) -> Size:
    if max(size) > LONGEST_INPUT:
        raise TheodoliteError(
            f"this decoder would run the network at {describe_size(size)}, over the limit of "
            f"{LONGEST_INPUT} px a side; use decoder=fine, or crop the picture."
        )
    return size


def _resize(array: np.ndarray, size: Size, how: int) -> np.ndarray:
    return cv2.resize(array, size[::-1], interpolation=how)


def _padded(image: np.ndarray) -> np.ndarray:
    below, right = (-side % STRIDE for side in image.shape[:2])
    return np.pad(image, ((0, below), (0, right), (0, 0)), constant_values=128)


def _carried(people: Decoded, source: Size, target: Size) -> Decoded:
    """People in a picture of one size, moved to the same picture at another."""
    joints, scores = people
    there = joints[..., 2] > 0
    joints[there, :2] = (joints[there, :2] + 0.5) * np.divide(target, source)[::-1] - 0.5
    return joints, scores
