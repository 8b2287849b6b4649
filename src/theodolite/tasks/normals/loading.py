"""From whatever `--weights` or `--init` names to a network."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from theodolite.core.files import PathLike
from theodolite.io.model_file import ModelFile, Part, locate_weights
from theodolite.tasks.normals.published import is_published, read_published, variant

DEFAULT_WEIGHTS = Path(__file__).parent / "weights" / "default.safetensors"


def read_network(source: PathLike) -> Part:
    """The network in a model file, a run, a published checkpoint, or "default"."""
    path = DEFAULT_WEIGHTS if source == "default" else locate_weights(source)
    if is_published(path):
        weights = read_published(path)
        return Part(weights=weights, architecture={"name": "dsine", **variant(weights, source)})
    parts = ModelFile.read(path, task="normals").parts
    return (
        parts["network"] if "network" in parts or source == "default" else read_network("default")
    )


def read_weights(source: PathLike) -> Mapping[str, Tensor]:
    """The tensors to start training from: those of `read_network`, or an encoder's alone."""
    if source != "default" and is_published(path := locate_weights(source)):
        return read_published(path)
    return read_network(source).weights
