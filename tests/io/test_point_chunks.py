"""Long text tables, whose later rows are read in chunks, and by a compiled parser."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from theodolite import TheodoliteError
from theodolite.io.points import read_cloud, table
from theodolite.io.points.decimals import parse_decimals

POINTS = np.random.default_rng(0).normal(0, 30, (600, 3)).round(3)


@pytest.fixture(params=[0, np.inf], ids=["compiled", "loadtxt"])
def read(request, monkeypatch, tmp_path):
    monkeypatch.setattr(table, "MIN_COMPILED_BYTES", request.param)
    monkeypatch.setattr(table, "CHUNK_CHARACTERS", 500)

    def read(lines, newline="\n", **options):
        (tmp_path / "cloud.xyz").write_bytes(newline.join(lines).encode())
        return read_cloud(tmp_path / "cloud.xyz", **options).positions

    return read


def rows(separator=" ", decimal="."):
    return [separator.join(f"{v:.3f}".replace(".", decimal) for v in row) for row in POINTS]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("marks", [(" ", "."), (" \t", ","), (", ", "."), (";", ","), ("\t", ".")])
def test_every_chunk_is_read_exactly(read, marks, newline):
    assert_array_equal(read(rows(*marks), newline), POINTS)


@pytest.mark.parametrize("extra", ["", "  ", "# a comment", "17", ",,", '"', "x,y,z"])
def test_a_late_line_that_is_no_point_is_skipped(read, extra):
    lines = rows(",")
    assert_array_equal(read([*lines[:400], extra, *lines[400:], extra]), POINTS)


def test_chosen_columns_are_taken_from_every_chunk(read):
    lines = [f"{at};{row};tree {at}" for at, row in enumerate(rows(";"))]
    assert_array_equal(read(lines, columns="3,2,4"), POINTS[:, [1, 0, 2]])


def test_a_late_error_names_its_line(read):
    lines = rows()
    lines[10], lines[300], lines[500] = "", "# a comment", "1.5 2.5x 3.5"
    with pytest.raises(TheodoliteError, match=r"line 501 of .* has '2\.5x'"):
        read(lines)


@pytest.mark.parametrize("form", ["%.18e", "%r", "%+.9E", "%.6f"])
def test_compiled_numbers_have_the_bits_of_pythons(form):
    rng = np.random.default_rng(0)
    values = rng.normal(size=20_000) * 10.0 ** rng.integers(-30, 9, 20_000)
    cells = [*(form % value for value in values.tolist()), "-0", ".5", "5.", "007", "9" * 19]
    found = parse_decimals("\n".join(cells), None, ".", 1)[:, 0]
    assert found.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


@pytest.mark.parametrize(
    "line",
    [
        *("1", "1,", ",1", "1,,2", "1,-", "1,.", "1,2e", "1,2e+", "1,e2", "1,2.3.4", "1,2 3"),
        *("1,--2", "1,nan", "1,2_0", "1,2e999", "1," + "9" * 20, '1,2,"', "\n1,2", "1,\n2"),
        "1,9007199254740993",  # Halfway between two floats.
    ],
)
def test_the_compiled_parser_declines_what_is_not_plain(line):
    assert parse_decimals(f"1,2\n{line}\n", ",", ".", 2) is None
