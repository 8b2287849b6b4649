"""Read point clouds from text tables (XYZ, PTS, CSV) with any separator, title and header."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry.cloud import PointCloud
from theodolite.io.points.columns import (
    POSITION,
    check_count,
    check_lines,
    from_array,
    from_columns,
    name_columns,
)

SNIFF_LINES = 200
"""How many lines are used to detect the layout."""
CHUNK_LINES = 50_000

_BLANK = " \t\r\n,;|\"'\x1a\N{NO-BREAK SPACE}"
_MISSING = {"", "na", "n/a", "null", "none", "-", "-nan(ind)", "-1.#ind", "1.#qnan"}
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(?:([., '\xa0\u202f])\d{3})(?:\1\d{3})*(?:(?!\1)[.,]\d+)?")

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


def read_table(path: Path) -> PointCloud:
    """Read a table. Without column headers, the first three numbers are x, y and z."""
    check_lines(path)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines: Iterator[Line] = (
            (number, line) for number, line in enumerate(file, start=1) if line.strip(_BLANK)
        )
        opening = list(islice(lines, SNIFF_LINES))
        dialect = _find_dialect([line for _, line in opening], path)
        first, columns = _find_columns([line for _, line in opening], dialect, path)
        indices = list(columns.values())
        chunks, lines = [], chain(opening[first:], lines)
        while chunk := list(islice(lines, CHUNK_LINES)):
            chunks.append(_parse(chunk, dialect, indices, path))
            check_count(sum(map(len, chunks)), path)
    rows = np.concatenate(chunks)
    del chunks
    if "x" in columns:
        return from_columns(dict(zip(columns, rows.T, strict=True)))
    if rows.shape[1] > 3 and len(rows) > 3 and _are_serial_numbers(rows[:, 0]):
        message = f"the first column of {path} numbers the points; the next three are x, y and z."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
        rows = rows[:, 1:]
    return from_array(rows, str(path))


def _find_dialect(lines: list[str], path: Path) -> _Dialect:
    """Find the separator that splits most lines into three or more numbers. Commas come last."""
    lines = [line for line in lines if not _is_comment(line)]
    for separator in (";", "\t", "|", None, ","):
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


def _find_columns(lines: list[str], dialect: _Dialect, path: Path) -> tuple[int, dict[str, int]]:
    """Find the first line of data, and the indices of the columns to read, by name if possible."""
    found = [[] if _is_comment(line) else dialect.numbers_in(line) for line in lines]
    usual = max((indices for indices in found if len(indices) >= 3), key=found.count)
    first = found.index(usual)
    for at in reversed(range(first)):
        line = lines[at].lstrip("#/% ")
        if dialect.separator is None:
            line = re.sub(r"\s+[(\[][^)\]]*[)\]]", "", line)
        headers = dialect.split(line)
        if (columns := name_columns(headers)).keys() >= set(POSITION):
            return at + 1, dict(sorted(columns.items(), key=lambda c: c[0] not in POSITION))
        if any(re.match(r"lat(itude)?\b", header.strip().lower()) for header in headers):
            raise TheodoliteError(
                f"{path} has latitudes and longitudes; project it to lengths first, such as UTM."
            )
    return first, {str(index): index for index in usual[:32]}


def _parse(chunk: list[Line], dialect: _Dialect, indices: list[int], path: Path) -> np.ndarray:
    texts: Iterable[str] = (line for _, line in chunk)
    if dialect.decimal != ".":  # Any point is then a thousands mark, so use the slow path.
        texts = (text.replace(".", "_").replace(",", ".") for text in texts)
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.loadtxt(
                texts,
                delimiter=dialect.separator,
                usecols=indices,
                comments=None,
                quotechar='"',
                ndmin=2,
            )
    except ValueError:
        rows = (_parse_line(line, dialect, indices, path) for line in chunk)
        return np.array([row for row in rows if row]).reshape(-1, len(indices))


def _parse_line(
    line: Line, dialect: _Dialect, indices: list[int], path: Path
) -> list[float] | None:
    """Parse a row, with NaN for missing cells. Return None for a comment, header or PTS count."""
    cells = dialect.split(re.sub(r"\s#\s.*", "", line[1]))
    if _is_comment(line[1]) or line[1].strip(_BLANK).isdigit() or not dialect.numbers_in(line[1]):
        return None
    cells = [cells[index].strip() if index < len(cells) else "" for index in indices]
    values = [dialect.number(cell) for cell in cells]
    for cell, value in zip(cells[:3], values, strict=False):
        if value is None and cell.lower() not in _MISSING and not _SHEET_ERROR.match(cell):
            raise TheodoliteError(
                f"line {line[0]} of {path} has '{cell[:40]}' for a coordinate; fix or remove it."
            )
    return [np.nan if value is None else value for value in values]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "//", "%")) and not _SHEET_ERROR.match(line)


def _are_serial_numbers(column: np.ndarray) -> bool:
    return bool((column == column.round()).all() and (np.diff(column) > 0).all())
