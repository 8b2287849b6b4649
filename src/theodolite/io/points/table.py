"""Read point clouds from text tables (XYZ, PTS, CSV) with any separator, title and header.

The columns of x, y and z are those that the user chose, or else those that the header names, or
else the first three columns of numbers after any point number. Doubt gives a warning.
"""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry.cloud import PointCloud
from theodolite.io.points.columns import (
    MAX_COLUMNS,
    POSITION,
    Columns,
    check_complete,
    check_count,
    check_lines,
    choose_columns,
    from_array,
    from_columns,
    match_headers,
)
from theodolite.io.points.units import degrees_error, in_one_unit, unit_of

SNIFF_LINES = 200
"""How many lines are used to detect the layout."""
CHUNK_CHARACTERS = 1 << 20
MIN_COMPILED_BYTES = 8 << 20
"""A smaller file is read too quickly to repay compiling `parse_decimals`."""
_MAX_USUAL_COLUMNS = 12
"""A wider table without a header may be a raster."""

_BLANK = " \t\r\n,;|\"'\x1a\N{NO-BREAK SPACE}"
_MISSING = {"", "na", "n/a", "null", "none", "-", "-nan(ind)", "-1.#ind", "1.#qnan"}
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([., '\xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")
_LATITUDE = re.compile(r"(?<![a-z])lat(itude)?(?![a-z])", re.IGNORECASE)
_HEIGHT = re.compile("elev|height|altitude", re.IGNORECASE)

Line = tuple[int, str]


@dataclass(frozen=True)
class _Dialect:
    separator: str | None
    """None stands for any run of white space."""
    decimal: str = "."

    def split(self, line: str) -> list[str]:
        if self.separator is None:
            return re.findall(r'"[^"]*"|\S+', line)
        return next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])

    def number(self, cell: str) -> float | None:
        """Parse a cell as a number. Return None if it is not one."""
        cell = cell.strip().strip('"').replace("\N{MINUS SIGN}", "-")
        if (grouped := _GROUPED.fullmatch(cell)) and grouped[1] != self.decimal:
            cell = cell.replace(grouped[1], "")
        try:
            return float(cell.replace(self.decimal, "."))
        except ValueError:
            return None

    def numbers_in(self, line: str) -> list[int]:
        """List the indices of the cells that are numbers."""
        return [at for at, cell in enumerate(self.split(line)) if self.number(cell) is not None]


@dataclass(frozen=True)
class _Layout:
    dialect: _Dialect
    start: int
    """The index of the first row of data, among the opening lines."""
    numeric: list[int]
    """The columns that hold numbers."""
    headers: list[str]
    """The header of each column, or an empty string."""
    units: list[str]
    """The text that may name each column's unit: its header, or the cell below that."""


def read_table(path: Path, columns: Columns | None = None) -> PointCloud:
    """Read a table. `columns` chooses its x, y and z."""
    check_lines(path)
    counts: list[int] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        opening = list(islice(_lines(file, 1, counts, path), SNIFF_LINES))
        layout = _find_layout([line for _, line in opening], path)
        matches = match_headers(layout.headers)
        axes, doubt = _axes_by_name(layout, matches, columns, path)
        named = {name: indices[0] for name, indices in matches.items()}
        named |= zip(POSITION, axes, strict=False)
        by_name = bool(axes) and any(layout.headers)
        wanted = sorted(set(named.values()) if by_name else {*axes, *layout.numeric[:MAX_COLUMNS]})
        # The first of four columns may turn out to number the points, and some may have names.
        strict = axes or (layout.numeric[1:3] if len(layout.numeric) > 3 else layout.numeric)
        chunks = [_parse(opening[layout.start :], layout.dialect, wanted, strict, path)]
        first, large = opening[-1][0] + 1, path.stat().st_size >= MIN_COMPILED_BYTES
        while text := file.read(CHUNK_CHARACTERS) + file.readline():
            # Most chunks hold nothing but rows of numbers, so Python need not look at each line.
            if (rows := _parse_whole(text, layout.dialect, wanted, compiled=large)) is not None:
                first += len(rows)
            else:
                lines = list(_lines(text.split("\n"), first, counts, path))
                rows = _parse(lines, layout.dialect, wanted, strict, path)
                first += text.count("\n")
            chunks.append(rows)
            check_count(sum(map(len, chunks)), path)
    rows = np.concatenate(chunks)
    del chunks
    check_count(len(rows), path)
    _check_counts(len(rows), sum(counts), path)

    if not axes:
        axes, doubt = _axes_by_position(layout, matches, rows)
    if doubt:
        taken = ", ".join(str(at + 1) for at in axes)
        if all(headers := [layout.headers[at] for at in axes]):
            taken += f" ({', '.join(headers)})"
        message = f"x, y and z of {path} were taken from columns {taken}; choose with --columns."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    if by_name:
        cloud = from_columns({name: rows[:, wanted.index(at)] for name, at in named.items()})
    else:
        cloud = from_array(rows, path, [wanted.index(at) + 1 for at in axes])
    if _HEIGHT.search(layout.headers[axes[2]]):
        cloud = replace(cloud, up="z")
    return in_one_unit(cloud, [layout.units[at] for at in axes], path)


def _axes_by_name(
    layout: _Layout, matches: dict[str, list[int]], columns: Columns | None, path: Path
) -> tuple[list[int], bool]:
    """Take the columns that the user or the header names, or none. Also say if in doubt."""
    if columns is not None:
        return choose_columns(columns, layout.headers, path), False
    if matches.keys() >= set(POSITION):
        too_short = not any(layout.headers[layout.numeric[-1] :])
        several = any(len(matches[axis]) > 1 for axis in POSITION)
        return [matches[axis][0] for axis in POSITION], too_short or several
    if any(map(_LATITUDE.search, layout.headers)):
        raise degrees_error(path)
    return [], True


def _axes_by_position(
    layout: _Layout, matches: dict[str, list[int]], rows: np.ndarray
) -> tuple[list[int], bool]:
    """Take the first three columns of numbers, after any point number. Also say if in doubt."""
    numeric = layout.numeric
    if len(numeric) == 3:  # A header that names only some axes may disagree with the order.
        pairs = zip(POSITION, numeric, strict=True)
        return numeric, any(at not in matches.get(axis, [at]) for axis, at in pairs)
    whole = [not (column > np.floor(column)).any() for column in rows.T[:4]]
    steps = np.diff(rows[np.isfinite(rows[:, 0]), 0])
    if whole[0] and (not any(whole[1:]) or (len(steps) > 2 and (steps > 0).all())):
        return numeric[1:4], True
    may_be_time = len(steps) > 20 and (steps >= 0).all()
    unusual = any(layout.headers) or len(numeric) > _MAX_USUAL_COLUMNS
    return numeric[:3], bool(whole[0] or may_be_time or unusual)


def _lines(texts: Iterable[str], first: int, counts: list[int], path: Path) -> Iterator[Line]:
    """Yield the lines that are not empty, numbered from `first`.

    A lone number, which begins a PTS scan, is added to the `counts`.
    """
    for number, line in enumerate(texts, start=first):
        if line.strip().isdecimal():
            counts.append(int(line))
            if path.suffix.lower() == ".pts":
                check_count(sum(counts), path)
        elif line.strip(_BLANK):
            yield number, line


def _check_counts(found: int, promised: int, path: Path) -> None:
    if path.suffix.lower() == ".pts":
        check_complete(found, promised)
    elif found < promised:
        message = f"{path} may be truncated: it has {found:,} points, but a count of {promised:,}."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)


def _find_dialect(lines: list[str], path: Path) -> _Dialect:
    """Find the separator that splits most lines into three or more numbers. Commas come last."""
    lines = [line for line in lines if not _is_comment(line)]
    for separator in (";", "\t", "|", None, ","):
        if separator is not None and not any(separator in line for line in lines):
            continue
        rows = [line for line in lines if len(_Dialect(separator, ",").numbers_in(line)) >= 3]
        rows += [line for line in lines if len(_Dialect(separator).numbers_in(line)) >= 3]
        cells = [c.strip(' "\n') for row in rows for c in _Dialect(separator).split(row)]
        if 2 * len(set(rows)) < len(set(lines)) - 8 or not rows:
            continue
        if separator is None and any(cell.endswith(",") for cell in cells):
            continue
        return _Dialect(separator, _decimal_mark(cells))
    raise TheodoliteError(f"{path} has no rows of three numbers; give x, y and z, saved as UTF-8.")


def _decimal_mark(cells: list[str]) -> str:
    """Find the mark that comes last in most numbers. A repeated mark separates thousands."""
    numbers = [cell for cell in cells if re.fullmatch(r"[-+]?[\d., ']*\d(?:[eE][-+]?\d+)?", cell)]
    found = [re.findall("[.,]", number) for number in numbers]
    last = [marks[-1] for marks in found if marks and marks.count(marks[-1]) == 1]
    return max(".,", key=last.count)


def _find_layout(lines: list[str], path: Path) -> _Layout:
    """Find the first row of data, its columns of numbers, and the header above it."""
    dialect = _find_dialect(lines, path)
    found = [[] if _is_comment(line) else dialect.numbers_in(line) for line in lines]
    numeric = max((indices for indices in found if len(indices) >= 3), key=found.count)
    start = found.index(numeric)
    width = max(len(dialect.split(line)) for line in lines[start:] if not _is_comment(line))
    for at in reversed(range(start)):  # Earlier rows may have a name for a number, or a gap.
        shared = len({*found[at]} & {*numeric[:4]})
        if shared >= 3 or (shared == 2 and dialect.separator and dialect.decimal in lines[at]):
            start = at
        elif not _is_comment(lines[at]):
            break
    if dialect.split(lines[start].strip()) == ["", *map(str, range(width - 1))]:
        start += 1  # pandas numbers the columns that have no names.

    above = [_header_cells(line, dialect) for line in lines[:start]]
    headers = units = [""] * width
    for at, cells in enumerate(above):
        if dialect.separator is None and len(cells) > width:
            continue  # With more words than there are columns, it is a title.
        fits, last = len(cells) > numeric[-1], at == len(above) - 1
        named = match_headers(cells).keys() >= set(POSITION)
        if named or (fits and any(map(_LATITUDE.search, cells))):
            headers, start = cells + [""] * (width - len(cells)), at + 1
        elif fits and last and not any(headers):
            headers = cells + [""] * (width - len(cells))
        elif fits and at == start:
            units = cells
    labels = [h if unit_of(h) else unit for h, unit in zip_longest(headers, units, fillvalue="")]
    return _Layout(dialect, start, numeric, headers, labels)


def _header_cells(line: str, dialect: _Dialect) -> list[str]:
    line = line.lstrip("#/% ")
    if dialect.separator is None:  # A unit in brackets belongs to the word before it.
        line = re.sub(r"\s*[(\[][^)\]]*[)\]]", lambda unit: "_".join(unit[0].split()), line)
    return [cell.strip().strip('"') for cell in dialect.split(line)]


def _parse_whole(
    text: str, dialect: _Dialect, indices: list[int], *, compiled: bool
) -> np.ndarray | None:
    """Do as `_parse_quickly` does, for a text of whole lines."""
    if compiled:
        from theodolite.io.points.decimals import parse_decimals

        rows = parse_decimals(text, dialect.separator, dialect.decimal, max(indices) + 1)
        if rows is not None:
            return rows if rows.shape[1] == len(indices) else rows[:, indices]
    return _parse_quickly(text.removesuffix("\n").split("\n"), dialect, indices)


def _parse(
    lines: list[Line], dialect: _Dialect, indices: list[int], strict: Sequence[int], path: Path
) -> np.ndarray:
    """Read the columns at `indices`. Text is an error in the `strict` ones, and NaN in others."""
    if (rows := _parse_quickly([text for _, text in lines], dialect, indices)) is not None:
        return rows
    parsed = (_parse_line(line, dialect, indices, strict, path) for line in lines)
    return np.array([row for row in parsed if row]).reshape(-1, len(indices))


def _parse_quickly(texts: list[str], dialect: _Dialect, indices: list[int]) -> np.ndarray | None:
    """Read the columns at `indices`, or return None unless every line has plain numbers there."""
    if dialect.decimal != ".":  # Any point is then a thousands mark, so use the slow path.
        texts = [text.replace(".", "_").replace(",", ".") for text in texts]
    with warnings.catch_warnings(action="ignore"), suppress(ValueError):
        rows = np.loadtxt(
            texts,
            delimiter=dialect.separator,
            usecols=indices,
            comments=None,
            quotechar='"',
            ndmin=2,
        )
        return rows if len(rows) == len(texts) else None
    return None


def _parse_line(
    line: Line, dialect: _Dialect, indices: list[int], strict: Sequence[int], path: Path
) -> list[float] | None:
    """Parse a row, with NaN for missing cells. Return None for a comment, a header or a count."""
    cells = dialect.split(re.sub(r"\s#\s.*", "", line[1]))
    if _is_comment(line[1]) or line[1].strip(_BLANK).isdigit() or not dialect.numbers_in(line[1]):
        return None
    values = []
    for index in indices:
        cell = cells[index].strip() if index < len(cells) else ""
        value = dialect.number(cell)
        missing = cell.lower() in _MISSING or _SHEET_ERROR.match(cell)
        if value is None and index in strict and not missing:
            raise TheodoliteError(
                f"line {line[0]} of {path} has '{cell[:40]}' for a coordinate; fix or remove it."
            )
        values.append(np.nan if value is None else value)
    return values


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//", "%")) and not _SHEET_ERROR.match(line)
