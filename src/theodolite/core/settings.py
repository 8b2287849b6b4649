"""Change, compare, read and write typed configs by the dotted names of their settings."""

import copy
import dataclasses
import difflib
import json
import types
import typing
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

import pydantic
import yaml

from theodolite.core.config import RangeError
from theodolite.core.errors import TheodoliteError
from theodolite.core.renamed import ADDED, old_names
from theodolite.core.text import read_text

Config = TypeVar("Config")

FORMAT_VERSION = 2
"""Of `config.yaml`. Version 1 has the old names of `renamed.RENAMED`, and lacks `renamed.ADDED`."""


class StoredSettings(dict[str, Any]):
    """A run's `config.yaml`. Its dictionaries, such as `stages`, replace those of a config."""


def override(config: Config, *layers: Mapping[str, Any]) -> Config:
    """Copy a config with changes, nested or dotted as in `{"batch.size": 4}`. Later layers win.

    Raises:
        TheodoliteError: If a setting does not exist, or its value is invalid.
    """
    values = to_plain(config)
    for changes in layers:
        exact = isinstance(changes, StoredSettings)
        for name, value in changes.items():
            _assign(values, type(config), str(name).split("."), value, "", exact)
        # `steps` overrides `epochs`, so clear it if a later layer sets only `epochs`.
        if changes.get("epochs") is not None and "steps" not in changes and "steps" in values:
            values["steps"] = None
    try:
        return pydantic.TypeAdapter(type(config)).validate_python(values)
    except pydantic.ValidationError as failure:
        error = failure.errors()[0]
        name = ".".join(str(key) for key in error["loc"] if key not in ("int", "str"))
        if error["type"] == "value_error":
            cause = error["ctx"]["error"]
            section = f"{name}." if name and isinstance(cause, RangeError) else ""
            raise TheodoliteError(f"{section}{cause}") from failure
        raise TheodoliteError(f"{name}={error['input']}: {error['msg']}.") from failure


def to_plain(config: Any) -> dict[str, Any]:
    """Convert a config to nested dictionaries of JSON values."""
    return json.loads(json.dumps(dataclasses.asdict(config), default=str))


def differences(stored: Mapping[str, Any], config: Any) -> list[str]:
    """Describe each setting that differs between a stored plain config and `config`."""
    before, after = dict(_flatten(stored, config)), dict(_flatten(to_plain(config), config))
    return [
        f"{name} {json.dumps(before.get(name))} -> {json.dumps(after.get(name))}"
        for name in before | after
        if before.get(name) != after.get(name)
    ]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parse `KEY=VALUE` strings, whose values are YAML, into changes for `override`."""
    changes = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not equals:
            raise TheodoliteError(f"'{assignment}' gives no value; write {name}=VALUE.")
        changes[name.strip()] = _parse_yaml(text, f"the value of {name}")
    return changes


def read_settings(path: Path, *, task: str) -> dict[str, Any]:
    """Read a YAML file, such as a run's `config.yaml`, into changes for `override`."""
    changes = _parse_yaml(read_text(path, "a settings file"), str(path)) or {}
    if not isinstance(changes, dict):
        raise TheodoliteError(f"{path} should hold lines such as 'steps: 100'.")
    if {"format", "task"} <= changes.keys():
        changes = StoredSettings(changes)
    if (version := changes.pop("format", FORMAT_VERSION)) not in (1, FORMAT_VERSION):
        raise TheodoliteError(f"{path} has format version {version}; update Theodolite to read it.")
    if (written_for := changes.pop("task", task)) != task:
        raise TheodoliteError(f"{path} is for the task '{written_for}', not for '{task}'.")
    if version == 1 and isinstance(changes, StoredSettings):
        return StoredSettings(ADDED.get(task, {}) | changes)
    return changes


def encode_settings(config: Any, *, task: str) -> bytes:
    """Encode a config as the YAML file that `read_settings` reads."""
    document = {"format": FORMAT_VERSION, "task": task, **to_plain(config)}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True).encode()


def _parse_yaml(text: str, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        cause = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise TheodoliteError(f"{source} is not valid YAML: {cause}") from error


def _flatten(values: Mapping[str, Any], config: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the (dotted name, value) pairs of a plain config. Old names become the current ones."""
    for key, value in values.items():
        key = old_names(config).get(key, key)
        if isinstance(value, Mapping):
            yield from _flatten(value, getattr(config, key, None), f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _assign(
    values: dict[str, Any], kind: Any, path: list[str], value: Any, prefix: str, exact: bool
) -> None:
    """Set `path` in `values`, the plain form of the dataclass or dictionary type `kind`.

    With `exact`, a dictionary is replaced instead of updated.
    """
    key, *rest = path
    if dataclasses.is_dataclass(kind):
        fields, key = typing.get_type_hints(kind), old_names(kind).get(key, key)
        if key not in fields:
            raise TheodoliteError(_unknown_setting(prefix, key, kind))
        kind = _without_none(fields[key])
    elif (kind := typing.get_args(kind)[1]) is Any:
        values[".".join(path)] = copy.copy(value)
        return

    is_dictionary = typing.get_origin(kind) is dict
    is_section = is_dictionary or dataclasses.is_dataclass(kind)
    if exact and is_dictionary and not rest:
        values[key] = {}
    if rest and not is_section:
        raise TheodoliteError(f"{prefix}{key} is a single setting; it has no '{rest[0]}'.")
    if rest:
        value = {".".join(rest): value}
    if is_section and isinstance(value, Mapping) and value:
        section = values[key] = values.get(key) or {}
        for name, inner in value.items():
            _assign(section, kind, str(name).split("."), inner, f"{prefix}{key}.", exact)
    elif typing.get_origin(kind) is tuple and not isinstance(value, list | tuple | None):
        values[key] = [value]
    elif kind is str and isinstance(value, int | float | Path):
        values[key] = str(value)
    else:
        values[key] = value


def _without_none(kind: Any) -> Any:
    if typing.get_origin(kind) in (typing.Union, types.UnionType):
        options = [option for option in typing.get_args(kind) if option is not type(None)]
        return options[0] if len(options) == 1 else kind
    return kind


def _unknown_setting(prefix: str, key: str, kind: Any) -> str:
    def names(section: Any, path: str) -> Iterator[tuple[str, str]]:
        for name, inner in typing.get_type_hints(section).items():
            yield name, path + name
            yield from (
                (old, path + name) for old, new in old_names(section).items() if new == name
            )
            if dataclasses.is_dataclass(inner):
                yield from names(inner, f"{path}{name}.")

    known = dict(reversed(list(names(kind, prefix))))
    close = difflib.get_close_matches(key.lower(), known, n=1)
    hint = f"Did you mean {known[close[0]]}?" if close else "A run's config.yaml lists them all."
    return f"there is no setting {prefix}{key}. {hint}"
