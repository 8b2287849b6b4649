"""Work out which columns of a file are positions, normals and colours, and check its size."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.limits import MAX_POINTS
from theodolite.geometry.cloud import PointCloud, Up
from theodolite.io.points.units import words_of

Columns = str | Sequence[str | int]
"""The x, y and z columns, by header or counted from 1. In a string, commas separate them."""

POSITION, NORMAL, COLOUR = ("x", "y", "z"), ("nx", "ny", "nz"), ("red", "green", "blue")
MAX_COLUMNS = 32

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


def match_headers(headers: Sequence[str]) -> dict[str, list[int]]:
    """Map our name for each recognised column to the indices that may hold it, the best first.

    A name is a whole header, such as "X (m)". Failing that, an axis may be a word, as in "X_UTM".
    """
    bare = [_UNIT.sub("", header.strip()) for header in headers]
    whole = ["".join(words_of(header)) for header in bare]
    found = {
        name: [at for at, header in enumerate(whole) if re.fullmatch(spelling, header)]
        for name, spelling in _SPELLINGS.items()
    }
    free = sorted(set(range(len(headers))).difference(*found.values()))
    for axis, synonyms in _SYNONYMS.items():
        matches = re.compile(f"{axis}|{synonyms}").fullmatch
        in_words = [at for at in free if any(map(matches, [whole[at], *words_of(bare[at])]))]
        found[axis] = found[axis] or in_words
    # A single letter is the least sure: beside "Northing", "N" may be the point's number.
    return {
        name: sorted(indices, key=lambda at: whole[at] in ("e", "n", "h", "r", "g", "b"))
        for name, indices in found.items()
        if indices
    }


def choose_columns(columns: Columns, headers: Sequence[str], name: object) -> list[int]:
    """Find the indices of the three columns that the user chose. Unnamed headers are empty."""
    chosen = columns.split(",") if isinstance(columns, str) else columns
    bare = [_UNIT.sub("", header.strip()) for header in headers]
    keys = [words_of(header) for header in (*headers, *bare)]
    indices = []
    for column in (str(column).strip() for column in chosen):
        if column.isdecimal() and 1 <= int(column) <= len(headers):
            indices.append(int(column) - 1)
        elif (key := words_of(column)) and key in keys:
            indices.append(keys.index(key) % len(headers))
        else:
            named = f" or one of {', '.join(filter(None, headers))}" if any(headers) else ""
            raise TheodoliteError(
                f"{name} has no column '{column}'; give a number from 1 to {len(headers)}{named}."
            )
    if len(indices) != 3 or len(set(indices)) != 3:
        raise TheodoliteError(
            "--columns takes three different columns for x, y and z, as in 2,3,4."
        )
    return indices


def from_columns(columns: Mapping[str, np.ndarray], *, up: Up | None = None) -> PointCloud:
    """Make a cloud from columns that are keyed by the file's own headers."""
    headers = list(columns)
    indices = match_headers(headers)

    def triple(names: tuple[str, ...]) -> np.ndarray | None:
        if not indices.keys() >= set(names):
            return None
        return np.stack([columns[headers[indices[name][0]]] for name in names], axis=1)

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


def from_array(rows: np.ndarray, name: object, chosen: Columns | None = None) -> PointCloud:
    """Make a cloud from columns without headers: x, y, z, then any normals and colours by value."""
    if headers := rows.dtype.names:
        check_count(rows.size, name)
        fields = {header: rows[header].ravel() for header in headers}
        if chosen is not None:
            values = [fields[headers[at]] for at in choose_columns(chosen, headers, name)]
            others = {header: fields[header] for header in headers if header not in POSITION}
            fields = dict(zip(POSITION, values, strict=True)) | others
        return from_columns(fields)
    if rows.ndim < 2 or not 3 <= rows.shape[-1] <= MAX_COLUMNS or rows.dtype.kind not in "fiu":
        raise TheodoliteError(
            f"{name} holds {rows.dtype} values of shape {rows.shape}; give numbers of shape N x 3."
        )
    check_count(math.prod(rows.shape[:-1]), name)
    rows = rows.reshape(-1, width := rows.shape[-1])
    axes = [0, 1, 2] if chosen is None else choose_columns(chosen, [""] * width, name)
    if axes != [0, 1, 2]:
        rows = rows[:, [*axes, *range(max(axes) + 1, width)]]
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


def check_count(count: float, name: object) -> None:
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
