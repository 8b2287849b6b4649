"""Save and find checkpoints, and lock a run so that only one process writes them.

A checkpoint is a model file that also holds the training state and a checksum of all its bytes.
"""

import errno
import hashlib
import json
import logging
import re
import sys
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import UNFINISHED, write_atomically, writing
from theodolite.io.model_file import METADATA_KEY, ModelFile, require_known_format
from theodolite.io.run_folder import RunFolder

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_BLANK_CHECKSUM = "sha256:" + "0" * 64
_CHECKSUM = re.compile(rb"sha256:([0-9a-f]{64})")


@dataclass(kw_only=True)
class TrainState:
    """The progress of a run. Random generators are seeded from it, so they are not saved."""

    planned_steps: int
    """The length that the run was first given, which fixes its schedules and stages."""
    step: int = 0
    """Updates made so far. A skipped batch does not count."""
    stage: int = 0
    batches: int = 0
    """Batches used in this stage, including skipped ones. `samples` counts their samples."""
    samples: int = 0
    skipped: int = 0
    unreadable: list[int] = field(default_factory=list)
    kept: list[int] = field(default_factory=list)
    """The steps whose checkpoints are never deleted."""
    memory: dict[str, Any] = field(default_factory=dict)
    """What `Recipe.summarise` keeps between validations."""
    metrics_bytes: int = 0
    """The size of `metrics.jsonl` at this step."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    """The contents of a checkpoint file."""

    path: Path
    task: str
    state: TrainState
    settings: dict[str, Any]
    step_state: dict[str, Any]
    """The state dict of a `TrainStep`."""


class RunLock:
    """Locks a run's `train.log`. The operating system releases the lock if the process dies."""

    def __init__(self, run: RunFolder) -> None:
        self._run = run

    def __enter__(self) -> None:
        root = self._run.root
        with writing(self._run.log):
            root.mkdir(parents=True, exist_ok=True)
            self._file = self._run.log.open("ab")
            try:
                self._lock()
            except OSError as error:
                if error.errno in (errno.EAGAIN, errno.EACCES):
                    self._file.close()
                    raise TheodoliteError(
                        f"{root} is in use by another training process. Stop that one, or choose "
                        "another folder."
                    ) from error
                message = (
                    f"cannot lock {self._run.log} ({error.strerror}); start only one run here."
                )
                print(f"warning: {message}", file=sys.stderr)
            for leftover in root.rglob(f"{UNFINISHED}*"):
                leftover.unlink()

    def __exit__(self, *_: object) -> None:
        self._file.close()

    def _lock(self) -> None:
        if sys.platform == "win32":
            import msvcrt

            self._file.seek(2**30)  # A locked byte cannot be read, so lock one far past the end.
            msvcrt.locking(self._file.fileno(), msvcrt.LK_NBLCK, 1)
        else:
            import fcntl

            fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)


def save_checkpoint(
    run: RunFolder,
    model: ModelFile,
    state: TrainState,
    settings: dict[str, Any],
    step_state: dict[str, Any],
    *,
    keep: int,
) -> None:
    """Write a checkpoint and the latest weights. Then delete all but the `keep` newest ones."""
    tensors: dict[str, Tensor] = {}
    training = {
        "format": FORMAT_VERSION,
        "position": asdict(state),
        "settings": settings,
        "learner": _pack(step_state, tensors, "training:"),
    }
    if broken := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise TheodoliteError(
            f"at step {state.step}, {broken[0].partition('/')[2]} is no longer finite, so "
            "nothing was saved. Lower optimizer.lr and run again, from the last checkpoint."
        )
    header = {"checksum": _BLANK_CHECKSUM, "training": training}
    data = model.encode(header=header, tensors=tensors)
    checksum = f"sha256:{hashlib.sha256(data).hexdigest()}"
    data = data.replace(_BLANK_CHECKSUM.encode(), checksum.encode(), 1)
    write_atomically(
        {run.checkpoint(state.step): data, run.model: model.encode()}, staging=run.root
    )
    for step in run.checkpoint_steps()[keep:]:
        if step not in state.kept:
            with writing(run.checkpoint(step)):
                run.checkpoint(step).unlink()


def newest_checkpoint(run: RunFolder) -> Checkpoint | None:
    """Read the newest intact checkpoint, or None for a new run. Move damaged ones to `damaged/`."""
    damaged: list[Path] = []
    for path in map(run.checkpoint, run.checkpoint_steps()):
        with reading(path, "a checkpoint"):
            data = path.read_bytes()
        if _checksum_matches(data):
            checkpoint = _decode(path, data)
            for other in damaged:
                logger.warning("%s is damaged; resuming from %s", other, path.name)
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


def _checksum_matches(data: bytes) -> bool:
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
        state=TrainState(**training["position"]),
        settings=training["settings"],
        step_state=_unpack(training["learner"], safetensors.torch.load(data)),
    )


def _pack(value: Any, tensors: dict[str, Tensor], name: str) -> Any:
    """Encode nested state as JSON, keeping tuples and integer keys. Tensors go into `tensors`."""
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
