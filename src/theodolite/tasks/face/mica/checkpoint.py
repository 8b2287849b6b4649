"""Read the published MICA and ArcFace checkpoints, and store MICA in our model files."""

from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from theodolite.core.errors import reading
from theodolite.io.foreign import read_torch_file
from theodolite.io.model_file import ModelFile, Part
from theodolite.tasks.face.head_models.flame import Flame
from theodolite.tasks.face.head_models.flame_files import flame_head
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks

_KIND = "a MICA or ArcFace checkpoint"
_FAILURES = LookupError, ValueError, TypeError, AttributeError


def read_published(path: Path) -> Mapping[str, Part]:
    """Read `mica.tar` as a mapper and a head model, or ArcFace's weights as a part "encoder"."""
    stored = read_torch_file(path, _KIND)
    with reading(path, _KIND, *_FAILURES):
        if "arcface" not in stored:
            if "features.weight" not in (weights := _tensors(stored)):
                raise ValueError("it holds neither network")
            return {"encoder": Part(weights=_with_prefix("arcface", weights))}
        rest = _tensors(stored["flameModel"])
        generator = {k.removeprefix("generator."): v for k, v in rest.items()}
        head = flame_head(Flame(generator), {}, name=f"FLAME (in {path.name})")
        weights = _with_prefix("arcface", _tensors(stored["arcface"]))
        weights |= {key: value for key, value in rest.items() if key.startswith("regressor.")}
        return describe_mica(weights, head).parts


def describe_mica(weights: Mapping[str, Tensor], head: HeadModel) -> ModelFile:
    """Make a model file for MICA. Like `mica.tar`, it contains the head model."""

    def count(prefix: str) -> int:
        return len({k.removeprefix(prefix).split(".")[0] for k in weights if k.startswith(prefix)})

    head = head.truncated(modes := len(weights["regressor.output.bias"]))
    architecture = {
        "name": "mica",
        "blocks": [count(f"arcface.layer{stage}.") for stage in (1, 2, 3, 4)],
        "width": len(weights["arcface.conv1.weight"]),
        "mapping_layers": count("regressor.network.") - 1,
        "n_shape": modes,
        "head_model": head.record(),
    }
    mapper = Part(weights=weights, architecture=architecture)
    return ModelFile(task="face", parts={"mapper": mapper, "head_model": _pack_head(head)})


def unpack_head(part: Part) -> HeadModel:
    """Read the head model that a model file contains."""
    arrays: dict[str, Any] = {name: tensor.numpy() for name, tensor in part.weights.items()}
    arrays |= {n: Landmarks(a) for n, a in arrays.items() if n.startswith(("landmarks", "points"))}
    return HeadModel(name=part.architecture["name"], **arrays)


def _pack_head(head: HeadModel) -> Part:
    values = {field.name: getattr(head, field.name) for field in fields(head)}
    arrays = {name: getattr(value, "weights", value) for name, value in values.items()}
    del arrays["expression_basis"]
    tensors = {n: torch.from_numpy(a) for n, a in arrays.items() if isinstance(a, np.ndarray)}
    return Part(weights=tensors, architecture={"name": head.name})


def _tensors(state: Mapping[str, Any]) -> dict[str, Tensor]:
    if not all(map(torch.is_tensor, state.values())):
        raise ValueError("it is not a state dict")
    return {name.removeprefix("module."): value for name, value in state.items()}


def _with_prefix(prefix: str, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}.{name}": value for name, value in weights.items()}
