"""Import optional dependencies."""

import importlib
from types import ModuleType

from theodolite.core.errors import TheodoliteError, enough_memory


def require(module: str, *, extra: str) -> ModuleType:
    """Import `module`, or raise an error that names the `extra` to install."""
    try:
        with enough_memory():
            return importlib.import_module(module)
    except ImportError as error:
        raise TheodoliteError(
            f"this needs the '{extra}' extra ({error}). "
            f'In a clone of Theodolite, run: pip install ".[{extra}]"'
        ) from error
