"""Read the vertices of a PLY file.

We parse it ourselves. trimesh refuses binary files whose faces differ in size, and makes an array
for every line of a text file. plyfile is under the GPL.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import BinaryIO

import numpy as np

from theodolite.core.limits import MAX_TEXT_BYTES
from theodolite.geometry.cloud import (
    UP_COMMENT,
    VIEWPOINT_COMMENT,
    VIEWPOINT_PROPERTIES,
    PointCloud,
    Up,
)
from theodolite.io.points.columns import check_complete, check_count, from_columns

_ORDERS = {"ascii": "=", "binary_little_endian": "<", "binary_big_endian": ">"}
_NUMPY_NAMES = {
    **{"char": "int8", "uchar": "uint8", "short": "int16", "ushort": "uint16"},
    **{"int": "int32", "uint": "uint32", "float": "float32", "double": "float64"},
}
_PCL_CAMERA = "view_px", "view_py", "view_pz"


@dataclass
class _Element:
    name: str
    count: int
    properties: dict[str, list[np.dtype]] = field(default_factory=dict)
    """The type of each property. A list has two: those of its length and of its items."""


@dataclass
class _Header:
    text: bool = True
    elements: list[_Element] = field(default_factory=list)
    up: Up | None = None
    viewpoint: np.ndarray | None = None


def read_ply(path: Path) -> PointCloud:
    """Read a text or binary PLY file, in either byte order and with its elements in any order."""
    with path.open("rb") as file:
        header = _read_header(file)
        if "vertex" not in (names := [element.name for element in header.elements]):
            raise ValueError("it has no vertices")
        at = names.index("vertex")
        check_count(header.elements[at].count, path)
        columns = _read_last(file, header.elements[: at + 1], header.text)
        viewpoint = header.viewpoint
        if columns.keys() >= set(VIEWPOINT_PROPERTIES):
            viewpoint = np.stack([columns[n] for n in VIEWPOINT_PROPERTIES], axis=1, dtype=float)
        elif viewpoint is None and "camera" in names[at:]:
            following = header.elements[at + 1 : names.index("camera", at) + 1]
            viewpoint = _read_camera(file, following, header.text)
    return replace(from_columns(columns, up=header.up), viewpoint=viewpoint)


def _read_camera(file: BinaryIO, elements: list[_Element], text: bool) -> np.ndarray | None:
    """Read the sensor's position as PCL writes it. PCL writes the origin if it does not know."""
    with suppress(ValueError, KeyError):  # The points are usable without it.
        camera = _read_last(file, elements, text)
        position = np.concatenate([camera[name] for name in _PCL_CAMERA], dtype=float)
        if len(position) == 3 and position.any():
            return position
    return None


def _read_header(file: BinaryIO) -> _Header:
    if not file.readline(16).strip().lower().endswith(b"ply"):
        raise ValueError("it does not begin with 'ply'")
    order, header = "=", _Header()
    elements = header.elements
    while (line := file.readline(MAX_TEXT_BYTES)) and file.tell() < MAX_TEXT_BYTES:
        match line.decode("latin-1").split():
            case ["end_header"]:
                return replace(header, text=order == "=")
            case ["format", encoding, _]:
                order = _ORDERS[encoding]
            case ["element", name, count] if count.isdigit():
                elements.append(_Element(name, int(count)))
            case ["property", *kinds, name]:
                kinds = [_NUMPY_NAMES.get(kind, kind) for kind in kinds if kind != "list"]
                if unknown := set(kinds) - {*_NUMPY_NAMES.values(), "int64", "uint64"}:
                    raise ValueError(f"'{unknown.pop()}' is not a type")
                elements[-1].properties[name] = [np.dtype(order + np.dtype(k).char) for k in kinds]
            case ["comment", *words, ("-y" | "z") as axis] if " ".join(words) == UP_COMMENT:
                header.up = "z" if axis == "z" else "-y"
            case ["comment", word, x, y, z] if word == VIEWPOINT_COMMENT:
                with suppress(ValueError):  # Another program's comment may begin with this word.
                    header.viewpoint = np.array([x, y, z], float)
    raise ValueError("its header has no end")


def _read_last(file: BinaryIO, elements: list[_Element], text: bool) -> dict[str, np.ndarray]:
    """Skip all but the last of the elements that come next in the file, and read its columns."""
    *skipped, element = elements
    for other in skipped:
        _skip(file, other, text)
    if any(len(kinds) > 1 for kinds in element.properties.values()):
        raise ValueError("its vertices hold lists")
    if text:  # Survey coordinates are often declared as float32, but written with more digits.
        layout = np.dtype([(name, float) for name in element.properties])
        lines = islice(filter(bytes.strip, file), element.count)
        records = np.loadtxt(lines, layout, ndmin=1) if element.count else np.empty(0, layout)
    else:
        layout = np.dtype([(name, kinds[0]) for name, kinds in element.properties.items()])
        records = np.fromfile(file, layout, element.count)
    check_complete(len(records), element.count)
    return {name: records[name] for name in element.properties}


def _skip(file: BinaryIO, element: _Element, text: bool) -> None:
    for _ in range(element.count if element.properties else 0):
        if text and not next(filter(bytes.strip, file), None):
            raise ValueError("it ends before its vertices")
        for first, *items in () if text else element.properties.values():
            value = np.frombuffer(file.read(first.itemsize), first, 1)[0]
            file.read(max(int(value), 0) * items[0].itemsize if items else 0)
