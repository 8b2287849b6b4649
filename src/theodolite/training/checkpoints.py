"""Checkpoints: model files that also hold the training state, and a checksum of all their bytes."""

import hashlib
import json
import logging
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import write_atomically, writing
from theodolite.io.model_file import METADATA_KEY, ModelFile, require_known_format
from theodolite.io.run_folder import RunFolder

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_BLANK_CHECKSUM = "sha256:" + "0" * 64
_CHECKSUM = re.compile(rb"sha256:([0-9a-f]{64})")


@dataclass(kw_only=True)
class Position:
    """How far a run has come. Random streams follow from it, so they need no saving."""

    planned_steps: int
    """The length that the run was first given, which fixes its schedules and stages."""
    step: int = 0
    """Updates made. A skipped batch is none."""
    stage: int = 0
    batches: int = 0
    """Taken in this stage, skipped ones included."""
    samples: int = 0
    """Likewise."""
    skipped: int = 0
    unreadable: list[int] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    """The steps whose checkpoints stay for good."""
    memory: dict[str, Any] = field(default_factory=dict)
    """The recipe's, between validations."""
    metrics_bytes: int = 0
    """The length of the metric log at this step."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """A run as it was saved."""

    path: Path
    task: str
    position: Position
    settings: dict[str, Any]
    learner: dict[str, Any]


def save_checkpoint(
    run: RunFolder,
    model: ModelFile,
    position: Position,
    settings: dict[str, Any],
    learner: dict[str, Any],
    *,
    keep: int,
) -> None:
    """Write a checkpoint and the last weights, and only then remove all but `keep` older ones."""
    tensors: dict[str, Tensor] = {}
    training = {
        "format": FORMAT_VERSION,
        "position": asdict(position),
        "settings": settings,
        "learner": _pack(learner, tensors, "training:"),
    }
    if broken := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise TheodoliteError(
            f"at step {position.step}, {broken[0].partition('/')[2]} is no longer finite, so "
            "nothing was saved. Lower optimizer.lr and run again, from the last checkpoint."
        )
    header = {"checksum": _BLANK_CHECKSUM, "training": training}
    data = model.encode(header=header, tensors=tensors)
    checksum = f"sha256:{hashlib.sha256(data).hexdigest()}"
    data = data.replace(_BLANK_CHECKSUM.encode(), checksum.encode(), 1)
    write_atomically(
        {run.checkpoint(position.step): data, run.model: model.encode()}, staging=run.root
    )
    for step in run.checkpoint_steps()[keep:]:
        if step not in position.kept:
            with writing(run.checkpoint(step)):
                run.checkpoint(step).unlink()


def newest_checkpoint(run: RunFolder) -> Checkpoint | None:
    """The newest sound checkpoint, or None for a new run. Damaged ones move to `damaged/`."""
    damaged: list[Path] = []
    for path in map(run.checkpoint, run.checkpoint_steps()):
        with reading(path, "a checkpoint"):
            data = path.read_bytes()
        if _is_whole(data):
            checkpoint = _decode(path, data)
            for other in damaged:
                logger.warning("%s is damaged; going on from %s", other, path.name)
                with writing(run.root / "damaged"):
                    (run.root / "damaged").mkdir(exist_ok=True)
                    other.replace(run.root / "damaged" / other.name)
            return checkpoint
        damaged.append(path)
    if damaged:
        raise TheodoliteError(
            f"every checkpoint in {damaged[0].parent} is damaged: "
            f"{', '.join(path.name for path in damaged)}. Restore one, or start a new run with "
            f"--init {run.model}."
        )
    if run.model.exists():
        raise TheodoliteError(
            f"{run.root} has weights but no checkpoint to resume from. Choose another folder; "
            f"--init {run.model} starts from these weights."
        )
    return None


def _is_whole(data: bytes) -> bool:
    found = _CHECKSUM.search(data)
    if found is None:
        return False
    digest = hashlib.sha256(data[: found.start()] + _BLANK_CHECKSUM.encode())
    digest.update(memoryview(data)[found.end() :])
    return digest.hexdigest().encode() == found[1]


def _decode(path: Path, data: bytes) -> Checkpoint:
    table = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    header = json.loads(table["__metadata__"][METADATA_KEY])
    training = header["training"]
    require_known_format(path, training["format"], FORMAT_VERSION)
    return Checkpoint(
        path=path,
        task=header["task"],
        position=Position(**training["position"]),
        settings=training["settings"],
        learner=_unpack(training["learner"], safetensors.torch.load(data)),
    )


def _pack(value: Any, tensors: dict[str, Tensor], name: str) -> Any:
    """Nested state as JSON, which knows no tuples, integer keys or tensors. It fills `tensors`."""
    if isinstance(value, Tensor):
        tensors[name] = value
        return {"tensor": name}
    if isinstance(value, dict):
        return {"dict": [[key, _pack(v, tensors, f"{name}/{key}")] for key, v in value.items()]}
    if isinstance(value, list | tuple):
        items = [_pack(item, tensors, f"{name}/{index}") for index, item in enumerate(value)]
        return {"list" if isinstance(value, list) else "tuple": items}
    return value


def _unpack(value: Any, tensors: dict[str, Tensor]) -> Any:
    match value:
        case {"tensor": name}:
            return tensors[name].clone()
        case {"dict": pairs}:
            return {key: _unpack(item, tensors) for key, item in pairs}
        case {"list": items}:
            return [_unpack(item, tensors) for item in items]
        case {"tuple": items}:
            return tuple(_unpack(item, tensors) for item in items)
    return value
