"""From whatever `--weights` or `--init` names to a network."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.io.model_file import ModelFile, Part, locate_weights
from theodolite.tasks.pose.openpose.checkpoint import is_published, read_published
from theodolite.tasks.pose.openpose.runner import OpenPoseRunner
from theodolite.tasks.pose.top_down.runner import DefaultRunner

Runner = DefaultRunner | OpenPoseRunner

DEFAULT_WEIGHTS = Path(__file__).parent / "top_down/default.safetensors"


def read_network(source: PathLike) -> Part:
    """The network in a model file, a run, a published checkpoint, or "default"."""
    path = DEFAULT_WEIGHTS if source == "default" else locate_weights(source)
    if is_published(path):
        weights, settings = read_published(path)
        return Part(weights=weights, architecture={"name": "openpose", **settings})
    parts = ModelFile.read(path, task="pose").parts
    return parts.get("network") or ModelFile.read(DEFAULT_WEIGHTS).parts["network"]


def load_runner(source: PathLike, device: str, settings: Mapping[str, Any]) -> Runner:
    """What runs the network in `source`."""
    chosen, part = choose_device(device), read_network(source)
    if part.architecture.get("name") == "openpose":
        return OpenPoseRunner(part, chosen, settings, source)
    if settings:
        raise TheodoliteError(f"this network has no setting {min(settings)}; they are OpenPose's.")
    return DefaultRunner(part, chosen, source)
