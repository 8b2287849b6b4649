"""The axis conventions in which programs store normals."""

from typing import Literal

from theodolite.core.errors import TheodoliteError

Convention = Literal["opencv", "opengl", "dsine", "controlnet"]

DESCRIPTIONS: dict[Convention, str] = {
    "opencv": "x right, y down, z forward; a wall ahead is (0, 0, -1)",
    "opengl": "x right, y up, z back; a wall ahead is (0, 0, 1)",
    "dsine": "x left, y up, z back; a wall ahead is (0, 0, 1)",
    "controlnet": "x left, y up, z back; a wall ahead is (0, 0, 1)",
}

_SIGNS = {
    "opencv": (1, 1, 1),
    "opengl": (1, -1, -1),
    "dsine": (-1, -1, -1),
    "controlnet": (-1, -1, -1),
}


def signs_between(source: Convention, target: Convention) -> tuple[int, ...]:
    """The signs to multiply x, y and z by, to convert normals from `source` to `target`."""
    for name in (source, target):
        if name not in _SIGNS:
            raise TheodoliteError(f"'{name}' is not a convention; choose {', '.join(_SIGNS)}.")
    return tuple(a * b for a, b in zip(_SIGNS[source], _SIGNS[target], strict=True))
