"""Read other programs' checkpoints and pickles safely, without running any code in them."""

import codecs
import collections
import copyreg
import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from theodolite.core.errors import TheodoliteError, reading

if TYPE_CHECKING:
    from torch import Tensor

_FAILURES = (
    *(pickle.UnpicklingError, EOFError, ValueError, TypeError, AttributeError, LookupError),
    *(RuntimeError, OverflowError),
)

# NumPy 1 and NumPy 2 pickle the same private functions under different names.
_NUMPY_FUNCTIONS: dict[str, Any] = {
    f"numpy.{core}.{name}": example.__reduce_ex__(protocol)[0]
    for core in ("core", "_core")
    for name, example, protocol in (
        ("multiarray.scalar", np.float64(0), 2),
        ("multiarray._reconstruct", np.zeros(1), 2),
        ("numeric._frombuffer", np.zeros(1), 5),
    )
}
_SAFE_GLOBALS: dict[str, Any] = {
    **_NUMPY_FUNCTIONS,
    "numpy.ndarray": np.ndarray,
    "numpy.dtype": np.dtype,
    "_codecs.encode": codecs.encode,  # How protocol 2 holds bytes.
    "collections.OrderedDict": collections.OrderedDict,
    **{
        f"{module}.{kind.__name__}": kind
        for module in ("builtins", "__builtin__")
        for kind in (set, frozenset, object)
    },
    **{
        f"{module}._reconstructor": vars(copyreg)["_reconstructor"]
        for module in ("copyreg", "copy_reg")
    },
}


def read_torch_file(path: Path, kind: str) -> Any:
    """Read a `torch.save` file to the CPU. It may hold tensors, NumPy numbers and plain values."""
    import torch

    numbers = "?bBhHiIlLqQefd"
    safe: list[Any] = [
        *((function, name) for name, function in _NUMPY_FUNCTIONS.items()),
        *(np.ndarray, np.dtype, *{type(np.dtype(code)) for code in numbers}),
    ]
    with reading(path, kind, *_FAILURES), torch.serialization.safe_globals(safe):
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            raise ValueError("it holds something other than tensors") from error


def read_state_dict(path: Path, kind: str) -> dict[str, "Tensor"]:
    """Read a PyTorch or safetensors state dict, and remove `DataParallel`'s "module." prefix.

    The tensors may be at the top level, or under "state_dict" or "model".
    """
    import safetensors.torch
    import torch

    if path.suffix.lower() == ".safetensors":
        with reading(path, kind, safetensors.SafetensorError):
            state: Any = safetensors.torch.load_file(path)
    else:
        state = read_torch_file(path, kind)
    if isinstance(state, dict):
        state = state.get("model", state.get("state_dict", state))
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise TheodoliteError(f"{path} is not {kind}: it holds no state dict.")
    return {str(key).removeprefix("module."): value for key, value in state.items()}


def read_pickle(path: Path, kind: str, *, admitted: Mapping[str, Any] | None = None) -> Any:
    """Read a pickle of plain values and NumPy arrays, from Python 2 or 3.

    Args:
        admitted: The object to use for each extra name that is allowed, such as "chumpy.ch.Ch".
    """
    with reading(path, kind, *_FAILURES), path.open("rb") as file:
        return _SafeUnpickler(file, path, admitted).load()


def read_pickled_npy(path: Path, kind: str, *, admitted: Mapping[str, Any] | None = None) -> Any:
    """Read an object, such as a dictionary, that `numpy.save` pickled. See `read_pickle`."""
    with reading(path, kind, *_FAILURES), path.open("rb") as file:
        version_1 = npy.read_magic(file) == (1, 0)
        *_, dtype = (npy.read_array_header_1_0 if version_1 else npy.read_array_header_2_0)(file)
        if not dtype.hasobject:
            raise ValueError("it holds a plain array")
        return _SafeUnpickler(file, path, admitted).load().item()


class _SafeUnpickler(pickle.Unpickler):
    def __init__(self, file: BinaryIO, path: Path, admitted: Mapping[str, Any] | None) -> None:
        super().__init__(file, encoding="latin1")
        self._path, self._known = path, {**_SAFE_GLOBALS, **(admitted or {})}

    def find_class(self, module: str, name: str) -> Any:
        if (dotted := f"{module}.{name}") not in self._known:
            raise TheodoliteError(
                f"{self._path} is refused: it names {dotted!r}, and loading that could run code."
            )
        return self._known[dotted]
