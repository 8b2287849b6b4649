"""Read the checkpoints of the published Shape As Points code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from theodolite.core.errors import reading

SUFFIXES = (".pt", ".pth")
ADDRESS = "https://s3.eu-central-1.amazonaws.com/avg-projects/shape_as_points/models/"

# The best score is a NumPy scalar, which NumPy 1 and NumPy 2 pickle under different names.
_SCALAR = np.float64(0).__reduce__()[0]
_HARMLESS: list[Any] = [
    *((_SCALAR, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    *(np.dtype, np.dtypes.Float32DType, np.dtypes.Float64DType, np.dtypes.Int64DType),
]


def read_published(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A checkpoint's tensors, and the settings that their names and shapes tell."""
    failures = RuntimeError, EOFError, KeyError, ValueError, TypeError, AttributeError, IndexError
    with reading(path, "a Shape As Points checkpoint", *failures):
        try:
            with torch.serialization.safe_globals(_HARMLESS):
                stored = torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError("it holds something other than tensors") from error
        state = stored.get("state_dict", stored)
        weights = {name.removeprefix("module."): value for name, value in state.items()}
        if not all(map(torch.is_tensor, weights.values())) or "encoder.fc_c.weight" not in weights:
            raise ValueError("it does not hold that network")
        planes = any(name.startswith("encoder.unet.") for name in weights)
        return weights, {
            "planes": ["xz", "xy", "yz"] if planes else [],
            "unet": any(name.startswith("encoder.unet") for name in weights),
            "width": len(weights["encoder.fc_c.weight"]),
            "offsets": len(weights.get("decoder_offset.fc_out.weight", ())) // 3,
        }
