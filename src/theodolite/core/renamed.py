"""Public names that were renamed. Their old spellings keep working, from this one table."""

import inspect
from abc import ABCMeta
from collections.abc import Mapping
from typing import Any

RENAMED: dict[str, dict[str, str]] = {
    "TrainConfig": {"average": "ema_decay"},
    "OptimizerConfig": {"rate": "lr"},
    "BackboneConfig": {
        "rank": "lora_rank",
        "stand_in": "random_init",
        "check_taps": "check_out_layers",
    },
    "StereoDataConfig": {"most_unlabelled": "max_unlabelled"},
    "StereoRecipe": {"most_unlabelled": "max_unlabelled"},
    "FitConfig": {"rate": "lr", "least_rate": "min_lr"},
    "RayHeadConfig": {"taps": "out_layers"},
    "JointHeadConfig": {"taps": "out_layers"},
    "PoseDataConfig": {"hardship": "augment_strength"},
    "Pose": {"follower": "tracker"},
    "FaceConfig": {"finder": "detector", "train_finder": "train_detector"},
    "MicaConfig": {"least_scores": "min_scores"},
}
"""For each class, by its name: the old names of its fields and methods, and the new ones."""

ADDED: dict[str, dict[str, Any]] = {
    "normals": {"ray_head.detail": False, "data.close_ups": 0.0, "data.galleries": 0},
    "pose": {"data.feet": False, "joint_head.small_scale": None, "validate_first": False},
}
"""For each task, the settings that version 1 of `config.yaml` lacks and a preset now changes,
with the values that leave an old run as it was."""


class KeepsOldNames(ABCMeta):
    """Metaclass that accepts a class's old names as arguments, attributes and overrides.

    A decorator could not do this, because `dataclass` writes a new `__init__` for each subclass.
    """

    _renamed: dict[str, str]

    def __new__(mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **kw: Any) -> Any:
        renamed = {old: new for base in bases for old, new in old_names(base).items()}
        if body.get("__module__", "").startswith("theodolite."):
            renamed |= RENAMED.get(name, {})
        body = _respell(body, renamed)
        if "__annotations__" in body:
            body["__annotations__"] = _respell(body["__annotations__"], renamed)
        for old, new in renamed.items():
            if new in body:
                body[old] = body[new] if inspect.isfunction(body[new]) else _alias(new)
        return super().__new__(mcs, name, bases, body | {"_renamed": renamed}, **kw)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return super().__call__(*args, **_respell(kwargs, cls._renamed))

    @property
    def __signature__(cls) -> inspect.Signature:
        """The constructor's own parameters, and `**old_names` if it takes any."""
        _, *parameters = inspect.signature(cls.__init__).parameters.values()  # type: ignore[misc]
        if {*cls._renamed.values()} & {parameter.name for parameter in parameters}:
            parameters.append(inspect.Parameter("old_names", inspect.Parameter.VAR_KEYWORD))
        return inspect.Signature(parameters)


def old_names(kind: object) -> dict[str, str]:
    """The new name for each old name of a class, including those that it inherits."""
    return getattr(kind, "_renamed", {})


def _respell(values: Mapping[str, Any], renamed: Mapping[str, str]) -> dict[str, Any]:
    """An old name wins over its new one, since `dataclasses.replace` passes all the new ones."""
    current = {name: value for name, value in values.items() if name not in renamed}
    return current | {new: values[old] for old, new in renamed.items() if old in values}


def _alias(new: str) -> property:
    return property(lambda self: getattr(self, new), doc=f"The old name of `{new}`.")
