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


def read_hub_arrays(model: HubModel) -> dict[str, np.ndarray]:
    """Read the model's state dict, with its original keys."""
    path = locate_hub_model(model)
    with reading(path, f"the weights of {model.id}", SafetensorError, TypeError):
        return load_file(path)


def locate_hub_model(model: HubModel) -> Path:
    """Find the weights in `THEODOLITE_MODELS` or in the hub's cache, or else download them."""
    folder = os.environ.get("THEODOLITE_MODELS")
    path = Path(folder or "FOLDER").expanduser() / model.relative_path
    if folder and path.is_file():
        return path

    try:
        return download(model.id, FILE, model.revision)
    except Exception as error:  # The types vary between releases of the hub's client.
        raise TheodoliteError(
            f"the model {model.id} is not on this computer and cannot be downloaded "
            f"({type(error).__name__}). Copy its {FILE} to {path}"
            + ("." if folder else ", and set THEODOLITE_MODELS to FOLDER.")
        ) from error
