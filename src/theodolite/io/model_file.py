"""The model file: a safetensors file with a header that describes its networks.

Its metadata has a single entry, `theodolite`, a JSON header. (With several entries safetensors
writes them in random order, and equal models would not be equal files.) A tensor's name is
`<part>/<name in that part's state dict>`.
"""

from __future__ import annotations

import json
from collections import UserDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike, write_atomically
from theodolite.io.hub import download_address
from theodolite.io.run_folder import RunFolder

if TYPE_CHECKING:
    from torch import Tensor, nn

FORMAT_VERSION = 2
"""Version 1 differs only in the old names of settings, which `core.renamed` lists."""
METADATA_KEY = "theodolite"


class LazyTensors(UserDict[str, Any]):
    """A state dict that holds NumPy arrays in `data`, and imports torch once a tensor is taken."""

    def __getitem__(self, name: str) -> Tensor:
        import torch

        return torch.as_tensor(self.data[name])


@dataclass(frozen=True, kw_only=True)
class Part:
    """One network in a model file."""

    weights: Mapping[str, Tensor]
    """The network's state dict."""
    architecture: Mapping[str, Any] = field(default_factory=dict)
    """The settings that are needed to build the network, as plain values."""
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    """The settings that are needed to prepare the network's inputs."""
    backbone: Mapping[str, str] | None = None
    """The backbone, if its weights are not in the file: its `id` and `revision` on the hub, or
    the class name of a `custom` one."""

    @property
    def name(self) -> str | None:
        """The kind of network, as `architecture` names it."""
        return self.architecture.get("name")

    @property
    def settings(self) -> dict[str, Any]:
        """A copy of `architecture` without its name."""
        return {key: value for key, value in self.architecture.items() if key != "name"}


@dataclass(frozen=True, kw_only=True)
class ModelFile:
    """The trained networks of one task."""

    task: str
    """The name of the task, such as "normals"."""
    parts: Mapping[str, Part]
    """The networks, by name."""
    notes: Mapping[str, Any] = field(default_factory=dict)
    """Where the weights came from: the step, and for best weights the score."""

    @classmethod
    def read(cls, path: PathLike, *, task: str | None = None, lazy: bool = False) -> ModelFile:
        """Read a model file or a checkpoint, which must be for `task` if one is given.

        Args:
            path: The file.
            task: The name of the task that the weights must be for.
            lazy: Import torch only when a tensor is used, if NumPy has the weights' types.
        """
        path = Path(path)
        failures = SafetensorError, ValueError, KeyError, TypeError, AttributeError
        with (
            reading(path, "a model file", *failures),
            safe_open(path, "np" if lazy else "pt") as file,
        ):
            if METADATA_KEY not in (file.metadata() or {}):
                raise TheodoliteError(
                    f"{path} is not a Theodolite model file: it does not say what it holds."
                )
            header = json.loads(file.metadata()[METADATA_KEY])
            require_known_format(path, header["format"], FORMAT_VERSION)
            if task not in (None, header["task"]):
                raise TheodoliteError(
                    f"{path} holds weights for the task '{header['task']}', not for '{task}'."
                )
            parts, stored = {}, file.keys()
            for name, description in header["parts"].items():
                keys = [key for key in stored if key.startswith(f"{name}/")]
                if lazy and any(file.get_slice(key).get_dtype() == "BF16" for key in keys):
                    return cls.read(path, task=task)
                weights = {key.removeprefix(f"{name}/"): file.get_tensor(key) for key in keys}
                parts[name] = Part(weights=LazyTensors(weights) if lazy else weights, **description)
            return cls(task=header["task"], parts=parts, notes=header["notes"])

    def halved(self) -> ModelFile:
        """Return a copy with float16 weights, which is how the default models are shipped."""
        parts = {}
        for name, part in self.parts.items():
            weights = {k: v.half() if v.is_floating_point() else v for k, v in part.weights.items()}
            parts[name] = replace(part, weights=weights)
        return replace(self, parts=parts)

    def encode(
        self, *, header: Mapping | None = None, tensors: Mapping[str, Tensor] | None = None
    ) -> bytes:
        """Return the file's bytes. A checkpoint adds its own `header` entries and `tensors`."""
        import safetensors.torch

        everything, parts = dict(tensors or {}), {}
        for name, part in self.parts.items():
            everything |= {f"{name}/{key}": value for key, value in part.weights.items()}
            parts[name] = {key: value for key, value in vars(part).items() if key != "weights"}
        own = {"format": FORMAT_VERSION, "task": self.task, "parts": parts, "notes": self.notes}
        # safetensors takes neither shared nor channels-last tensors.
        copies = {k: v.detach().to("cpu", copy=True).contiguous() for k, v in everything.items()}
        return safetensors.torch.save(copies, {METADATA_KEY: json.dumps({**(header or {}), **own})})

    def save(self, path: PathLike) -> None:
        """Write the file atomically."""
        write_atomically({Path(path): self.encode()})


def is_model_file(path: Path) -> bool:
    """Whether `path` is our model file or checkpoint. A damaged `.safetensors` file raises."""
    try:
        with reading(path, "a model file", SafetensorError), safe_open(path, "np") as file:
            return METADATA_KEY in (file.metadata() or {})
    except TheodoliteError:
        if path.suffix.lower() == ".safetensors":
            raise
        return False


def require_known_format(path: Path, found: object, newest: int) -> None:
    """Raise if the format version `found` is newer than this release can read."""
    if not isinstance(found, int) or not 1 <= found <= newest:
        raise TheodoliteError(
            f"{path} has format version {found}, and this release reads up to {newest}; "
            "update Theodolite."
        )


def locate_weights(source: PathLike) -> Path:
    """Resolve a path or an `hf://` address. A run folder resolves to its best weights."""
    if str(source).startswith("hf://"):
        return download_address(str(source))
    path = Path(source).expanduser()
    if not path.exists():
        raise TheodoliteError(f"the weights {path} do not exist; check the path.")
    run = RunFolder(path)
    for candidate in (run.best(), run.model):
        if candidate.is_file():
            return candidate
    if run.config.is_file():
        raise TheodoliteError(f"the run {path} has saved no weights yet; let it train further.")
    return path


def load_exactly(network: nn.Module, weights: Mapping[str, Tensor], source: object) -> None:
    """Load `weights`, or raise if any is missing, unknown, of another shape or not finite."""
    if problems := describe_mismatch(network, weights):
        raise TheodoliteError(f"{source} does not fit the network: {problems}.")
    if broken := [key for key, value in weights.items() if not value.isfinite().all()]:
        raise TheodoliteError(f"{source} is damaged: {broken[0]} is not finite.")
    network.load_state_dict(weights)


def describe_mismatch(network: nn.Module, weights: Mapping[str, Tensor], *, limit: int = 3) -> str:
    """Name up to `limit` tensors for each kind of mismatch. Empty if all tensors fit."""
    own = network.state_dict()
    kinds = {
        "missing": [key for key in own if key not in weights],
        "unknown": [key for key in weights if key not in own],
        "of another shape": [k for k in own if k in weights and weights[k].shape != own[k].shape],
    }
    return "; ".join(
        f"{len(keys)} {kind} ({', '.join(keys[:limit])}{', ...' if len(keys) > limit else ''})"
        for kind, keys in kinds.items()
        if keys
    )
