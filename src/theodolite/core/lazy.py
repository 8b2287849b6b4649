"""Exports that load on first use, so that importing a package does not import torch."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def lazy_exports(package: str, modules: Mapping[str, list[str]]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in its module, relative to `package`."""

    def find(name: str) -> Any:
        for module, names in modules.items():
            if name in names:
                return getattr(importlib.import_module(module, package), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
