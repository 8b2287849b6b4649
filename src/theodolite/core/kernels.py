"""Compile numba kernels, with a cache that is checked and is quick to load."""

import hashlib
import pickle
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

import numba
from numba.core import caching, serialize
from numba.core.runtime import rtsys

from theodolite.core.cache import read_checked, write_checked


def njit(function: Any = None, *, cache: bool = False, **options: Any) -> Any:
    """`numba.njit`, except that a damaged or unwritable cache only costs a compilation."""
    compile_lazily = numba.njit(**options)

    def decorate(function: Callable[..., Any]) -> Any:
        kernel = compile_lazily(function)
        if cache and not numba.config.DISABLE_JIT:
            kernel._cache = _CheckedCache(function)
        return kernel

    return decorate if function is None else decorate(function)


class _CheckedCache(caching.FunctionCache):
    """Keeps a file with a checksum for each signature. Numba's own would run damaged code."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        stored = read_checked(self._path(signature, context.codegen()), key=self._version())
        if stored is None:
            return None
        # Numba would now import its whole compiler, and SciPy, which takes half a second. Machine
        # code needs only the symbols of its allocator and of its hash functions.
        rtsys.initialize(context)
        import_module("numba.cpython.hashing")
        return self._impl.rebuild(context, pickle.loads(stored))

    def save_overload(self, signature: Any, compiled: Any) -> None:
        if self._impl.check_cachable(compiled):
            data = serialize.dumps(self._impl.reduce(compiled))
            write_checked(self._path(signature, compiled.codegen), data, key=self._version())

    def _path(self, signature: Any, codegen: Any) -> Path:
        digest = hashlib.sha256(repr(self._index_key(signature, codegen)).encode()).hexdigest()
        return Path(self.cache_path, f"{self._impl.filename_base}.{digest[:16]}.nbc")

    def _version(self) -> str:
        """Numba's version, and the stamp that the source file had when it was imported."""
        return f"{numba.__version__} {self._cache_file._source_stamp}"
