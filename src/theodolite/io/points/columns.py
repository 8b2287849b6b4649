"""Work out which columns of a file are positions, normals and colours, and check its size."""

import re
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.limits import MAX_POINTS
from theodolite.geometry.cloud import PointCloud, Up

POSITION, NORMAL, COLOUR = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")

_SPELLINGS = {
    **{axis: f"(pos(ition)?|points?|coord(inate)?)?{axis}(coord(inate)?|pos)?" for axis in "xyz"},
    **{f"n{axis}": f"n(ormals?)?{axis}" for axis in "xyz"},
    **{name: f"(diffuse|colou?r)?({name}|{name[0]}f?)" for name in COLOUR},
}
_SYNONYMS = {
    "x": "e|east(ing)?|points0",
    "y": "n|north(ing)?|points1",
    "z": "h|height|elev(ation)?|alt(itude)?|points2",
}
_UNIT = re.compile(r"[(\[].*[)\]]|[\s_/](m|mm|cm|ft|in)$")


def name_columns(headers: Iterable[str]) -> dict[str, int]:
    """Map our name for each recognised column to its index. The header "X (m)" is named "x"."""
    words = [re.sub("[^a-z0-9]", "", _UNIT.sub("", header.strip().lower())) for header in headers]
    indices: dict[str, int] = {}
    for name, spelling in (*_SPELLINGS.items(), *_SYNONYMS.items()):
        if found := [index for index, word in enumerate(words) if re.fullmatch(spelling, word)]:
            indices.setdefault(name, found[0])
    return indices


def from_columns(columns: Mapping[str, np.ndarray], *, up: Up | None = None) -> PointCloud:
    """Make a cloud from columns that are keyed by the file's own headers."""
    headers = list(columns)
    indices = name_columns(headers)

    def triple(names: tuple[str, ...]) -> np.ndarray | None:
        if not indices.keys() >= set(names):
            return None
        return np.stack([columns[headers[indices[name]]] for name in names], axis=1)

    positions, normals, colours = map(triple, (POSITION, NORMAL, COLOUR))
    if positions is None:
        raise ValueError(f"it has no x, y and z among {', '.join(headers)}")
    precision = np.float32 if positions.dtype == np.float32 else np.float64
    return PointCloud(
        positions=positions.astype(precision, copy=False),
        normals=None if normals is None else normals.astype(np.float32, copy=False),
        colours=None if colours is None else _eight_bits(colours),
        up=up,
    )


def from_array(rows: np.ndarray, name: str) -> PointCloud:
    """Make a cloud from columns without headers: x, y, z, then any normals and colours by value."""
    if rows.dtype.names:
        return from_columns({header: rows[header].ravel() for header in rows.dtype.names})
    if rows.ndim < 2 or not 3 <= rows.shape[-1] <= 32 or rows.dtype.kind not in "fiu":
        raise TheodoliteError(
            f"{name} holds {rows.dtype} values of shape {rows.shape}; give numbers of shape N x 3."
        )
    rows = rows.reshape(-1, rows.shape[-1])
    check_count(len(rows), name)
    columns = dict(zip(POSITION, rows.T, strict=False))
    sample = rows[:: len(rows) // 1000 + 1].astype(float)
    sample = sample[np.isfinite(sample).all(axis=1)]
    free = list(range(3, rows.shape[1] - 2)) if len(sample) else []
    for first in free:
        values = sample[:, first : first + 3]
        if values.min() < 0 and np.mean(abs(np.linalg.norm(values, axis=1) - 1) < 0.02) > 0.9:
            columns |= zip(NORMAL, rows.T[first:], strict=False)
            free = [other for other in free if abs(other - first) >= 3]
            break
    for first in free[:2][::-1]:  # Of four such columns, the first is the intensity.
        values = sample[:, first : first + 3]
        whole = (values == values.round()).all() and 1 < values.max() < 1 << 16
        if values.min() >= 0 and (whole or values.max() <= 1):
            columns |= zip(COLOUR, rows.T[first:], strict=False)
            break
    return from_columns(columns)


def check_count(count: int, name: object) -> None:
    """Refuse a cloud with too many points. Call it before reading, if a header gives the count."""
    if count > MAX_POINTS:
        raise TheodoliteError(f"{name} has over {MAX_POINTS:,} points; subsample it or tile it.")


def check_complete(found: int, promised: int) -> None:
    """Raise `ValueError` if a file has fewer points than its header says."""
    if found < promised:
        raise ValueError(f"it ends after {found:,} of {promised:,} points")


def check_lines(path: Path, beginning: bytes = b"") -> None:
    """Refuse a text file with too many points, taking each line with this `beginning` as one."""
    if path.stat().st_size > len(b"0 0 0\n") * MAX_POINTS:
        with path.open("rb") as file:
            blocks = iter(partial(file.read, 1 << 22), b"")
            for count in accumulate(block.count(b"\n" + beginning) for block in blocks):
                check_count(count, path)


def _eight_bits(colours: np.ndarray) -> np.ndarray | None:
    """Convert colours in the range 0 to 1, 255 or 65535 to uint8. All zeros means no colours."""
    if colours.dtype == np.int8:
        colours = colours.view(np.uint8)
    if not (highest := np.nanmax(colours, initial=0)):
        return None
    full = 1 if highest <= 1 and colours.dtype.kind == "f" else 255 if highest <= 255 else 65535
    return np.rint(np.nan_to_num(colours * np.float32(255 / full))).clip(0, 255).astype(np.uint8)
