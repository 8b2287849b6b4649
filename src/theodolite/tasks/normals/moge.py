"""Run MoGe-2 (Wang et al., 2025) from an ONNX file, as its authors export it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera
from theodolite.inference.foreign import ForeignModel
from theodolite.tasks.normals.maps import Detail, NormalMaps
from theodolite.tasks.normals.ray_head.runner import resize_photo

HUB_FILE = "model.onnx"
TOKENS: dict[Detail, int] = {"low": 1200, "medium": 1800, "high": 3600}
"""It was trained with 1,200 to 3,600 tokens."""

_PIXELS_PER_TOKEN = 16**2
"""Its decoder's resolution. A larger photo would only be resized inside the model."""
_MAX_TOKENS, _MAX_SIDE = 10_000, 4096


class MogeRunner:
    """Takes exports with a free size and `num_tokens`, and those in which both are fixed.

    MoGe estimates the field of view by itself, so it does not use the intrinsics.
    """

    has_expected_error = False

    def __init__(self, path: Path, detail: Detail | None, settings: Mapping[str, Any]) -> None:
        self._model = model = ForeignModel(path)
        shape, others = model.inputs.get("image", []), [*model.inputs][1:]
        takes_photo = len(shape) == 4 and shape[1] == 3 and others in ([], ["num_tokens"])
        if not (takes_photo and {"normal", "mask"} <= model.outputs.keys()):
            raise model.unknown("model for normals; give one of MoGe-2's with 'normal' in its name")
        self._size = tuple(shape[2:]) if all(isinstance(n, int) for n in shape[2:]) else None
        if self._size and max(self._size) > _MAX_SIDE:
            raise TheodoliteError(f"{path} takes over {_MAX_SIDE} px a side; export it smaller.")
        if unknown := settings.keys() - {"tokens"}:
            raise TheodoliteError(f"MoGe has no setting {min(unknown)}, only tokens.")
        if not others and (detail or settings):
            raise TheodoliteError(
                f"{path} was exported with a fixed number of tokens; leave out --detail and --set."
            )
        self._tokens = settings.get("tokens", TOKENS[detail or "medium"])
        if not (isinstance(self._tokens, int) and 4 <= self._tokens <= _MAX_TOKENS):
            raise TheodoliteError(f"tokens={self._tokens} must be from 4 to {_MAX_TOKENS}.")

    def __call__(self, image: np.ndarray, camera: Camera) -> NormalMaps:
        height, width = image.shape[:2]
        scale = min(1, (self._tokens * _PIXELS_PER_TOKEN / (height * width)) ** 0.5)
        size = self._size or (max(round(scale * height), 1), max(round(scale * width), 1))
        planes = resize_photo(image, size).transpose(2, 0, 1)[None] / np.float32(255)
        inputs = [planes, np.array(self._tokens, np.int64)][: len(self._model.inputs)]
        with self._model.failing("cannot be run"):
            found = dict(zip(self._model.outputs, self._model.runtime(*inputs), strict=True))
            # Its normals are in OpenCV's axes, and face the camera.
            normals = cv2.resize(-found["normal"].reshape(*size, 3), (width, height))
            sky = cv2.resize(found["mask"].reshape(size), (width, height)) <= 0.5
        normals /= np.sqrt(np.einsum("...i,...i", normals, normals)).clip(1e-12)[..., None]
        return NormalMaps(normals, sky=sky)
