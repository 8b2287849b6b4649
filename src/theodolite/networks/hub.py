"""Other people's models, which are fetched on first use and never shipped."""

import os
from dataclasses import dataclass
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from theodolite.core.errors import TheodoliteError, reading

FILE = "model.safetensors"


@dataclass(frozen=True, kw_only=True)
class HubModel:
    """A repository of the Hugging Face hub, at one commit."""

    id: str
    revision: str

    @property
    def place(self) -> Path:
        """Where its weights lie in the folder that `THEODOLITE_MODELS` names."""
        return Path(self.id.partition("/")[2], FILE)


DINOV2 = HubModel(id="facebook/dinov2-small", revision="ed25f3a31f01632728cabb09d1542f84ab7b0056")
DETR = HubModel(id="facebook/detr-resnet-50", revision="1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b")


def read_hub_model(model: HubModel) -> dict[str, Tensor]:
    """The model's tensors, under its makers' names."""
    path = locate_hub_model(model)
    with reading(path, f"the weights of {model.id}", SafetensorError):
        return load_file(path)


def locate_hub_model(model: HubModel) -> Path:
    """Its file in `THEODOLITE_MODELS`, or else in the hub's cache, which is filled if need be."""
    folder = os.environ.get("THEODOLITE_MODELS")
    if folder and (path := Path(folder).expanduser() / model.place).is_file():
        return path

    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model.id, FILE, revision=model.revision))
    except Exception as error:  # Each release of the hub's client lets other errors through.
        raise TheodoliteError(
            f"the model {model.id} is not on this computer and cannot be downloaded "
            f"({type(error).__name__}). Copy its {FILE} to {Path(folder or 'FOLDER', model.place)}"
            + ("." if folder else ", and set THEODOLITE_MODELS to FOLDER.")
        ) from error
