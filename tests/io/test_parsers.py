"""Properties of the parsers that we wrote, on seeded inputs.

Data that is saved in any ordinary way reads back the same. A damaged file is either read or
refused with a `TheodoliteError`, and raises nothing else.
"""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_array_equal

from tests.io.test_calibration import KITTI, MIDDLEBURY
from tests.io.test_calibration_makers import camchain, oak, zed
from tests.rigs import Cameras
from theodolite import Camera, PointCloud, Rig, TheodoliteError
from theodolite.io.calibration import read_rig
from theodolite.io.calibration.intrinsics import read_intrinsics
from theodolite.io.maps.scalar import read_map
from theodolite.io.points import read_cloud

seeded = settings(derandomize=True, database=None, max_examples=40, deadline=None)


def numbers(low, high):
    """Multiples of 1/16, which every float type and four decimal places hold exactly."""
    return st.integers(16 * low, 16 * high).map(lambda count: count / 16)


clouds = arrays(float, st.tuples(st.integers(1, 8), st.just(3)), elements=numbers(-5000, 5000))
newlines = st.sampled_from(["\n", "\r\n", "\n\n"])
spaces = st.sampled_from([" ", "\t", "   "])
boms = st.sampled_from(["", "\ufeff"])
cases = st.sampled_from([str.lower, str.upper])
styles = st.sampled_from(["{}", "{:.4f}", "{:.9e}", "{:+}"])


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parsers")

    def write(name, data):
        (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return folder / name

    return write


def rows(values, separator, style="{}"):
    return [separator.join(map(style.format, row)) for row in np.asarray(values).tolist()]


@seeded
@given(
    points=clouds,
    encoding=st.sampled_from(["ascii", "binary_little_endian", "binary_big_endian"]),
    kind=st.sampled_from([("float", "f4"), ("float32", "f4"), ("double", "f8")]),
    names=st.permutations(["x", "y", "z", "intensity"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    space=spaces,
)
def test_ply_reads_back(save, points, encoding, kind, names, newline, space):
    columns = dict(zip("xyz", points.T, strict=True), intensity=np.ones(len(points)))
    table = np.column_stack([columns[name] for name in names])
    header = ["ply", f"format {encoding} 1.0", "comment a scan", f"element vertex {len(points)}"]
    header += [*(f"property {kind[0]} {name}" for name in names), "end_header", ""]
    body = table.astype((">" if "big" in encoding else "<") + kind[1]).tobytes()
    if encoding == "ascii":
        body = newline.join(rows(table, space)).encode()
    path = save("a.ply", newline.join(header).encode() + body)
    assert_array_equal(read_cloud(path).positions, points)


@seeded
@given(
    points=clouds,
    dialect=st.sampled_from([*((s, ".") for s in [" ", "\t", ",", ", ", ";", "|"]), (";", ",")]),
    order=st.none() | st.permutations([0, 1, 2]),
    title=st.sampled_from([[], ["Scan of the yard"], ["# 3 May 2024"]]),
    case=cases,
    style=styles,
    newline=newlines,
    bom=boms,
)
def test_text_tables_read_back(save, points, dialect, order, title, case, style, newline, bom):
    separator, decimal = dialect
    header = [separator.join(case("xyz"[axis]) for axis in order)] if order else []
    lines = rows(points[:, order or [0, 1, 2]], separator, style)
    text = bom + newline.join([*title, *header, *(line.replace(".", decimal) for line in lines)])
    assert_array_equal(read_cloud(save("a.csv", text)).positions, points)


@seeded
@given(points=clouds, space=spaces, style=styles, newline=newlines, bom=boms)
def test_obj_and_off_read_back(save, points, space, style, newline, bom):
    lines = rows(points, space, style)
    obj = ["# a scan", "o scan", *(f"v{space}{line}" for line in lines), "vt 0 0", "f 1 1 1"]
    off = ["OFF", "# a scan", f"{len(points)}{space}1{space}0", *lines, "3 0 0 0"]
    for name, text in ("a.obj", obj), ("a.off", off):
        assert_array_equal(read_cloud(save(name, bom + newline.join(text))).positions, points)


@seeded
@given(
    values=arrays("f4", st.tuples(st.integers(1, 5), st.integers(1, 5))),
    scale=st.sampled_from(["-1", "-1.0", "1.000000", "-0.003922"]),
    channels=st.sampled_from([1, 3]),
    newline=st.sampled_from(["\n", "\r\n", " \n"]),
)
def test_pfm_reads_back(save, values, scale, channels, newline):
    height, width = values.shape
    header = newline.join(["Pf" if channels == 1 else "PF", f"{width} {height}", scale, ""])
    body = values[::-1].repeat(channels).astype("<f4" if "-" in scale else ">f4").tobytes()
    found = read_map(save("a.pfm", header.encode() + body))
    assert_array_equal(found, np.where(np.isfinite(values), values, np.nan))


@seeded
@given(
    values=st.tuples(*[numbers(1, 5000)] * 4),
    layout=st.sampled_from(["row", "header", "named", "matrix"]),
    dialect=st.sampled_from([*((s, ".") for s in [" ", "\t", ",", ", ", ";"]), (";", ",")]),
    case=cases,
    style=styles,
    newline=newlines,
    bom=boms,
)
def test_intrinsics_read_back(save, values, layout, dialect, case, style, newline, bom):
    named, (separator, decimal) = dict(zip(("fx", "fy", "cx", "cy"), values, strict=True)), dialect
    lines = {
        "row": rows([values], separator, style),
        "header": [separator.join(reversed(named)), *rows([values[::-1]], separator, style)],
        "named": [f"{name} = {style.format(value)}" for name, value in named.items()],
        "matrix": rows(Camera(**named).matrix, separator, style),
    }[layout]
    text = bom + case(newline.join(lines)).replace(".", decimal)
    assert read_intrinsics(save("k.txt", text)) == Camera(**named)


@seeded
@given(
    values=st.tuples(*[numbers(1, 5000)] * 5),
    equals=st.sampled_from(["=", " = ", ": "]),
    separator=st.sampled_from([" ", "\t", ", "]),
    order=st.permutations(range(3)),
    case=cases,
    style=styles,
    newline=newlines,
)
def test_calibration_text_reads_back(save, values, equals, separator, order, case, style, newline):
    f, cx, cy, offset, millimetres = values
    matrix = "; ".join(rows([[f, 0, cx], [0, f, cy], [0, 0, 1]], separator, style))
    entries = [f"cam0=[{matrix}]", f"doffs={offset}", f"baseline={style.format(millimetres)}"]
    text = case(newline.join(entries[index] for index in order)).replace("=", equals)
    assert read_rig([save("calib.txt", text)]) == Rig(
        focal_length=f,
        baseline=millimetres / 1000,
        principal_point=(cx, cy),
        disparity_offset=offset,
    )


def read_calibration(path):
    return read_rig([path], size=(240, 320))


POINTS = "1.5 2 3\n4 5.25 6\n7 8 -9\n"
PLY_HEADER = "ply\nformat ascii 1.0\nelement face 1\nproperty list uchar int vertex_indices\n"
PLY_HEADER += "element vertex 3\nproperty float x\nproperty float y\nproperty float z\nend_header\n"
VALID = {
    "text.ply": (read_cloud, f"{PLY_HEADER}3 0 1 2\n{POINTS}"),
    "binary.ply": (
        read_cloud,
        PointCloud(positions=np.eye(3), up="z").to_ply(np.eye(3, dtype=int)),
    ),
    "a.csv": (read_cloud, 'Scan\nx;y;z;red;green;blue\n1,5;2;3;9;9;9\n"4";5;6;0;0;255\n'),
    "a.xyz": (read_cloud, POINTS),
    "a.obj": (read_cloud, "v 1 2 3 0.5 0.5 1\nv 4 5 6 0 0 1\nvn 0 0 1\nvn 0 1 0\n"),
    "a.ptx": (read_cloud, f"3\n1\n0 0 0\n{POINTS}1 0 0 0\n0 1 0 0\n0 0 1 0\n1 2 3 1\n{POINTS}"),
    "a.asc": (read_cloud, f"ncols 3\nnrows 3\nxllcorner 0\nyllcorner 0\ncellsize 1\n{POINTS}"),
    "a.pts": (read_cloud, "3\n1 1.5 2.5 3.5\n2 4 5.25 6\n3 7 8 -9\n"),
    "a.off": (read_cloud, f"OFF\n3 1 0\n{POINTS}3 0 1 2\n"),
    "a.pfm": (read_map, b"Pf\n3 2\n-1.0\n" + bytes(24)),
    "named.txt": (read_intrinsics, "camera,fx,fy,cx,cy\nleft,500,501,320,240\n"),
    "matrix.txt": (read_intrinsics, "500 0 320\n0 501 240\n0 0 1\n"),
    "middlebury.txt": (read_calibration, MIDDLEBURY),
    "kitti.txt": (read_calibration, KITTI),
    "opencv.yaml": (read_calibration, None),
    "left.yaml": (read_calibration, None),
    "camchain.yaml": (read_calibration, camchain()),
    "oak.json": (read_calibration, oak()),
    "zed.conf": (lambda path: read_rig([path]), zed()),
}
INSERTS = b"", b"0", b"-1", b"nan", b"inf", b"1e999", b"9" * 30, b"\n", b" ", b'"', b"\0", b"\xff"
edits = st.tuples(
    st.integers(0, 999), st.sampled_from([0, 1, 3, 9, 9999]), st.sampled_from(INSERTS)
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", VALID)
def test_a_damaged_file_raises_only_our_error(tmp_path, name):
    (read, data), path = VALID[name], tmp_path / name
    Cameras().save_opencv(tmp_path / "opencv.yaml")
    Cameras().save_ros(tmp_path)
    data = data.encode() if isinstance(data, str) else data or path.read_bytes()
    path.write_bytes(data)
    (read_rig([path]) if read is read_calibration else read(path))  # It is valid before the damage.

    @settings(seeded, max_examples=100)
    @given(st.lists(edits, min_size=1, max_size=3))
    def check(changes):
        damaged = data
        for where, removed, inserted in changes:
            start = where % (len(damaged) + 1)
            damaged = damaged[:start] + inserted + damaged[start + removed :]
        path.write_bytes(damaged)
        with suppress(TheodoliteError):
            read(path)

    check()
