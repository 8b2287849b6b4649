"""The named values of a calibration, whether they come from YAML, JSON or a ROS message."""

import json
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import yaml

from theodolite.core.errors import TheodoliteError

_MAX_NUMBERS = 16


def plain_name(name: str) -> str:
    """The spelling by which names are compared: lower case, without underscores."""
    return name.lower().replace("_", "")


class Entries:
    """A mapping's items or an object's attributes. Each getter takes a name and its synonyms.

    Args:
        owner: what an error calls these entries, such as "cam1".
    """

    def __init__(self, source: Any, owner: str = "it") -> None:
        if not isinstance(source, Mapping):
            source = {name: getattr(source, name) for name in dir(source) if name[0] != "_"}
        self._values = {plain_name(str(name)): value for name, value in source.items()}
        self._owner = owner

    @classmethod
    def parse(cls, text: str) -> "Entries":
        """Parse JSON, or the first document of YAML, which may have OpenCV's header and tags."""
        try:
            if text.lstrip().startswith("{"):
                return cls(json.loads(text))
            text = re.sub(r"(?im)^%YAML.*", "", text).replace("\t", " ")
            return cls(next(filter(None, yaml.load_all(text, yaml.BaseLoader)), {}))
        except (yaml.YAMLError, ValueError, RecursionError) as error:
            cause = " ".join(str(error).replace('in "<unicode string>", ', "at ").split())
            raise TheodoliteError(f"it is truncated or damaged ({cause}).") from error

    def __contains__(self, name: str) -> bool:
        return plain_name(name) in self._values

    def __or__(self, other: "Entries") -> "Entries":
        return Entries(self._values | other._values, self._owner)

    def value(self, *names: str) -> Any:
        """The value under the first of `names` that is present."""
        for name in names:
            if name in self:
                return self._values[plain_name(name)]
        raise TheodoliteError(f"{self._owner} has no {names[0]}.")

    def section(self, name: str) -> "Entries":
        """The entries nested under `name`."""
        return Entries(self.value(name), name)

    def text(self, name: str, default: str = "") -> str:
        """A word such as a model's name, in lower case."""
        value = self.value(name) if name in self else default
        return value.strip().lower() if isinstance(value, str) else default

    def numbers(self, *names: str, count: int | None = None) -> np.ndarray:
        """A list, a list of rows or a matrix with `data`, as a flat array of finite numbers."""
        value = self.value(*names)
        name = next(name for name in names if name in self)
        if isinstance(value, Mapping):
            value = Entries(value, name).value("data")
        try:
            cells = [cell for row in _items(value) for cell in _items(row)]
            numbers = np.asarray_chkfinite([float(cell) for cell in cells])
            if count in (None, numbers.size):
                return numbers
        except (TypeError, ValueError, OverflowError):
            pass
        wanted = {None: "a short list of finite numbers", 1: "a number"}.get(
            count, f"{count} numbers"
        )
        place = "" if self._owner == "it" else f" of {self._owner}"
        raise TheodoliteError(f"{name}{place} should be {wanted}.")

    def number(self, *names: str, default: float | None = None) -> float:
        """One finite number. It is required unless it has a `default`."""
        if default is not None and not any(name in self for name in names):
            return default
        return float(self.numbers(*names, count=1)[0])


def _items(value: Any) -> list[Any]:
    """The items of a short sequence, or else a list of the value itself."""
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, str) or not hasattr(value, "__len__"):
        return [value]
    if len(value) > _MAX_NUMBERS:
        raise ValueError("too many numbers")
    return list(value)
