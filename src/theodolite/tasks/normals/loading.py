"""From whatever `--weights` or `--init` names to a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from torch import Tensor, nn

from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.geometry.camera import Camera
from theodolite.io.model_file import ModelFile, Part, locate_weights
from theodolite.tasks.normals.published import is_published, read_published, variant
from theodolite.tasks.normals.published_running import DsineRunner
from theodolite.tasks.normals.running import DefaultRunner

DEFAULT_WEIGHTS = Path(__file__).parent / "weights" / "default.safetensors"


class Runner(Protocol):
    """From a uint8 photo to normals that point away, and perhaps their error in radians."""

    @property
    def network(self) -> nn.Module: ...

    def __call__(
        self, image: np.ndarray, camera: Camera, /
    ) -> tuple[np.ndarray, np.ndarray | None]: ...


def read_network(source: PathLike) -> Part:
    """The network in a model file, a run, a published checkpoint, or "default"."""
    path = DEFAULT_WEIGHTS if source == "default" else locate_weights(source)
    if is_published(path):
        weights = read_published(path)
        return Part(weights=weights, architecture={"name": "dsine", **variant(weights, source)})
    parts = ModelFile.read(path, task="normals").parts
    return parts.get("network") or ModelFile.read(DEFAULT_WEIGHTS).parts["network"]


def read_weights(source: PathLike) -> Mapping[str, Tensor]:
    """The tensors to start training from: those of `read_network`, or an encoder's alone."""
    if source != "default" and is_published(path := locate_weights(source)):
        return read_published(path)
    return read_network(source).weights


def load_runner(source: PathLike, device: str, settings: Mapping[str, Any]) -> tuple[Runner, bool]:
    """What runs the network in `source`, and whether that tells its expected error."""
    chosen, part = choose_device(device), read_network(source)
    match part.architecture.get("name"):
        case "dsine":
            runner = DsineRunner(part, chosen, settings, source)
            return runner, runner.network.config.has_kappa
        case "ray_head":
            return DefaultRunner(part, chosen, settings, source), True
        case name:
            raise TheodoliteError(
                f"{source} holds a network that is unknown here ({name}); update Theodolite."
            )
