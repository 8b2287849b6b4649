"""Third-party models, which are downloaded on first use and are never shipped."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file

from theodolite.core.errors import TheodoliteError, reading
from theodolite.io.hub import download

FILE = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class HubModel:
    """A repository of the Hugging Face hub, at one commit."""

    id: str
    revision: str

    @property
    def relative_path(self) -> Path:
        """The path of the weights, relative to the folder that `THEODOLITE_MODELS` names."""
        return Path(self.id.partition("/")[2], FILE)


DINOV2 = HubModel(id="facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056")
DETR = HubModel(id="facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")

_CHECKSUMS = {DINOV2: 45783395169836160, DETR: 88343575150806930}
"""The `_checksum` of each model's file."""


def read_hub_arrays(model: HubModel) -> dict[str, np.ndarray]:
    """Read the model's state dict, with its original keys."""
    path = locate_hub_model(model)
    with reading(path, f"the weights of {model.id}", SafetensorError, TypeError):
        return load_file(path)


def locate_hub_model(model: HubModel) -> Path:
    """Find the weights in `THEODOLITE_MODELS` or in the hub's cache, or else download them.

    A damaged file in the hub's cache is downloaded again.
    """
    folder = os.environ.get("THEODOLITE_MODELS")
    path = Path(folder or "FOLDER").expanduser() / model.relative_path
    if folder and path.is_file():
        return path

    try:
        cached = download(model.id, FILE, model.revision)
        if _checksum(cached) == _CHECKSUMS[model]:
            return cached
        return download(model.id, FILE, model.revision, again=True)
    except Exception as error:  # The types vary between releases of the hub's client.
        raise TheodoliteError(
            f"the model {model.id} is missing or damaged on this computer, and cannot be "
            f"downloaded ({type(error).__name__}). Copy its {FILE} to {path}"
            + ("." if folder else ", and set THEODOLITE_MODELS to FOLDER.")
        ) from error


def _checksum(path: Path) -> int:
    """The sum of a file's 32-bit words. It finds damage in a tenth of the time of a hash."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            words = np.frombuffer(block + bytes(-len(block) % 4), "<u4")
            total += int(words.sum(dtype=np.uint64))
    return total
