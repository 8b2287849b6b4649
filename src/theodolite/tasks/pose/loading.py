"""From whatever `--weights` or `--init` names to a network."""

from pathlib import Path

from theodolite.core.files import PathLike
from theodolite.io.model_file import ModelFile, Part, locate_weights
from theodolite.tasks.pose.published import is_published, read_published

DEFAULT_WEIGHTS = Path(__file__).parent / "weights" / "default.safetensors"


def read_network(source: PathLike) -> Part:
    """The network in a model file, a run, a published checkpoint, or "default"."""
    path = DEFAULT_WEIGHTS if source == "default" else locate_weights(source)
    if is_published(path):
        weights, settings = read_published(path)
        return Part(weights=weights, architecture={"name": "openpose", **settings})
    parts = ModelFile.read(path, task="pose").parts
    return parts.get("network") or ModelFile.read(DEFAULT_WEIGHTS).parts["network"]
