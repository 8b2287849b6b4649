"""Gather the finder, the mapper and the head model that a user's weights call for."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.io.model_file import ModelFile, Part, load_exactly, locate_weights
from theodolite.tasks.face.alignment import align
from theodolite.tasks.face.head_models import default as default_head
from theodolite.tasks.face.head_models import mannequin
from theodolite.tasks.face.head_models.linear import HeadModel, read_head_model
from theodolite.tasks.face.mica import checkpoint as published
from theodolite.tasks.face.mica.config import MicaConfig
from theodolite.tasks.face.mica.datasets import normalise
from theodolite.tasks.face.mica.network import Mica
from theodolite.tasks.face.token_mapper import runner as running

_BUILT_IN = {default_head.NAME: default_head.default_head, mannequin.NAME: mannequin.mannequin}


@dataclass(frozen=True, kw_only=True)
class Model:
    """All that turns a photo into a head."""

    finder: running.Finder
    mapper: "running.Mapper | MicaMapper"
    """From an RGB picture and the (5, 2) points of a face to the coefficients of `head`."""
    head: HeadModel


class MicaMapper:
    """The published network behind the published alignment."""

    def __init__(self, part: Part, head: HeadModel, device: torch.device, source: object) -> None:
        settings = {k: v for k, v in part.architecture.items() if k not in ("name", "head_model")}
        self.network, self.device = Mica(override(MicaConfig(), settings), head), device
        load_exactly(self.network, part.weights, source)
        self.network.to(device).eval()

    @torch.inference_mode()
    def __call__(self, image: np.ndarray, points: np.ndarray) -> np.ndarray:
        crops = torch.from_numpy(normalise(align(image, points)))[None].to(self.device)
        return self.network(crops).identity[0].cpu().numpy()


def named_head(name: PathLike | None) -> HeadModel:
    """The default head, another that is built in, or the one in a file."""
    make = _BUILT_IN.get(str(name or default_head.NAME))
    return make() if make else read_head_model(name or "")


def read_model(source: PathLike | None) -> ModelFile:
    """The parts in a model file, a run or a published checkpoint. Without one, the shipped ones."""
    path = running.DEFAULT_WEIGHTS if source in (None, "default") else locate_weights(source or "")
    if path.suffix.lower() in published.SUFFIXES:
        return published.read_published(path)
    return ModelFile.read(path, task="face")


def load_model(
    weights: PathLike | None, head_model: PathLike | HeadModel | None, device: torch.device
) -> Model:
    """The networks of `weights` and, for any part that it lacks, the shipped one."""
    parts, source = dict(read_model(weights).parts), weights or "the default model"
    if "encoder" in parts:
        raise TheodoliteError(
            f"{source} is ArcFace's encoder alone, which gives no head. Give mica.tar, or start "
            "training from this file with --init."
        )
    if not {"finder", "mapper"} <= parts.keys():
        parts = {**read_model(None).parts, **parts}
    head, part = _choose_head(parts, head_model, source), parts["mapper"]
    is_mica = part.architecture.get("name") == "mica"
    return Model(
        mapper=MicaMapper(part, head, device, source) if is_mica else running.Mapper(part, device),
        finder=running.Finder(parts["finder"], device),
        head=head,
    )


def _choose_head(
    parts: Mapping[str, Part], wanted: PathLike | HeadModel | None, source: object
) -> HeadModel:
    """The head model that the mapper was trained for. Any other is refused."""
    record: Mapping[str, Any] = parts["mapper"].architecture["head_model"]
    contained = published.unpack_head(parts["head_model"]) if "head_model" in parts else None
    if wanted is None:
        if contained is not None:
            return contained
        if record["name"] not in _BUILT_IN:
            raise TheodoliteError(
                f"{source} was trained for the head model {record['name']}; give that one with "
                "--head-model."
            )
        head = _BUILT_IN[record["name"]]()
    elif isinstance(wanted, HeadModel):
        head = wanted
    else:
        with warnings.catch_warnings():
            if contained is not None:  # It has the landmarks that a bare FLAME file lacks.
                warnings.simplefilter("ignore", TheodoliteWarning)
            head = read_head_model(wanted)
    if not (head if contained is None else head.truncated(contained.modes)).matches(record):
        remedy = (
            "Leave out --head-model" if contained or record["name"] in _BUILT_IN else "Give that"
        )
        other = "another of that name" if head.name == record["name"] else head.name
        raise TheodoliteError(
            f"{source} was trained for the head model {record['name']}, and its coefficients mean "
            f"nothing to {other}. {remedy}, or make weights with 'theodolite train face "
            "--head-model'."
        )
    return contained or head
