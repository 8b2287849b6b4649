import json
import re
import struct

import laspy
import numpy as np
import pye57
import pytest
import trimesh

from theodolite import PointCloud, TheodoliteError, TheodoliteWarning
from theodolite.io.points import read_cloud

POINTS = np.array([[1.5, -2.25, 3], [1004.125, 5, -6.5], [7, 8.75, 9], [0.5, 0.25, 2]])


def table(separator, decimal=".", row="{0}", end="\n"):
    lines = [separator.join(f"{v:g}" if v < 1000 else str(v) for v in point) for point in POINTS]
    return "".join(
        row.format(line.replace(".", decimal), n + 1) + end for n, line in enumerate(lines)
    )


TEXTS = {
    "spaces": table("  ", row=" {0} "),
    "commas": table(","),
    "commas and spaces": table(", "),
    "tabs": table("\t"),
    "bars": table("|"),
    "semicolons": table(";"),
    "decimal commas": "sep=;\nX;Y;Z\n" + table(";", ","),
    "decimal commas and tabs": table("\t", ","),
    "decimal commas and spaces": table(" ", ","),
    "quoted decimal commas": table('","', ",", '"{0}"'),
    "grouped thousands": table(";", ",").replace("1004", "1.004"),
    "quoted thousands": table(",").replace("1004.125", '"1,004.125"'),
    "title and header": "Scan of 3 May 2024, 10:30\n\nx,y,z\n" + table(","),
    "empty rows": ",,\nx,y,z\n" + table(",", row="{0}\n,,\n"),
    "windows": "\ufeffX,Y,Z\r\n" + table(",", end="\r\n"),
    "old mac": table(" ", end="\r"),
    "trailing separator": table(";", row="{0};"),
    "extra columns": table(",", row="{0},17,tree top,"),
    "label first": table(" ", row="P{1} {0}"),
    "named columns": "Id,Easting (m),Northing (m),Elevation (m),Code\n"
    + table(",", row="{1},{0},A"),
    "units between spaces": "# id X [m] Y [m] Z [m]\n" + table(" ", row="{1} {0}"),
    "cloudcompare": "//X,Y,Z\n4\n" + table(","),
    "two scans": "1\n" + table(" ").replace("\n", "\n3\n", 1),
    "remarks": "# 1 2 3\n" + table(" ", row="{0}\n// seen 1 2 3") + "End of file\n",
}


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_people_save_it_gives_the_same_points(tmp_path, name):
    (tmp_path / "a.CSV").write_bytes(TEXTS[name].encode())
    assert np.array_equal(read_cloud(tmp_path / "a.CSV").positions, POINTS)


def test_columns_are_found_by_title_in_any_order(tmp_path):
    (tmp_path / "a.csv").write_text("R,G,B,z,Ny,nz,NX,y,x\n255,0,9,3,0,1,0,2,1\n")
    cloud = read_cloud(tmp_path / "a.csv")
    found = [cloud.positions, cloud.normals, cloud.colours]
    assert [values[0].tolist() for values in found] == [[1, 2, 3], [0, 0, 1], [255, 0, 9]]


def test_untitled_normals_and_colours_are_told_by_their_values(tmp_path):
    (tmp_path / "a.xyz").write_text("0.1 0 0 200 10 20 30 0 -1 0\n0.2 1 1 90 40 50 60 0.6 0 0.8\n")
    cloud = read_cloud(tmp_path / "a.xyz")
    assert (cloud.colours[0].tolist(), cloud.normals[0].tolist()) == ([10, 20, 30], [0, -1, 0])


def test_serial_numbers_are_not_taken_for_x(tmp_path):
    (tmp_path / "a.csv").write_text(table(",", row="10{1},{0},KERB"))
    with pytest.warns(TheodoliteWarning, match="taken from columns 2, 3, 4"):
        assert np.array_equal(read_cloud(tmp_path / "a.csv").positions, POINTS)


def test_missing_cells_become_unknown_points(tmp_path):
    (tmp_path / "a.csv").write_text(table(",") + "1,,3\n#VALUE!,NA,3\nnan,nan,nan\n1,2\n")
    assert (
        np.isfinite(read_cloud(tmp_path / "a.csv").positions).all(axis=1).tolist()
        == [1] * 4 + [0] * 4
    )


@pytest.mark.parametrize(
    ("name", "contents", "cause"),
    [
        ("a.csv", (table(",") + "1,2o,3\n").encode(), "line 5 .* '2o'"),
        ("a.csv", b"lat,lon,alt\n51.1,0.2,3\n", "latitudes"),
        ("a.csv", table(",").encode("utf-16"), "UTF-8"),
        ("a.xyz", b"", "no rows of three numbers"),
        ("a.xyz", b"1 2\n3 4\n", "no rows of three numbers"),
        ("a.fbx", b"", "no known point cloud format"),
        ("a.ply", PointCloud(positions=POINTS).to_ply()[:-30], "ends after 2 of 4"),
        ("a.ply", b"ply\nformat ascii 1.0\nelement vertex 99999999999\nend_header\n", "over 50,"),
        *(
            (f"a.{kind}", b"\x89PNG" * 99, "a." + kind)
            for kind in ("ply", "pcd", "off", "npy", "las", "e57")
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_the_cause(tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    with pytest.raises(TheodoliteError, match=cause):
        read_cloud(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "header"),
    [
        ("a.pcd", "FIELDS x\nSIZE 4\nTYPE F\nCOUNT 1\nWIDTH N\nPOINTS N\nDATA ascii\n"),
        ("a.ply", "ply\nelement face 9\nproperty int a\nelement vertex N\nend_header\n"),
        ("a.off", "OFF\nN 0 0\n"),
        ("a.pts", "N\n1 2 3\n"),
        ("a.ptx", "N\n1\n"),
        ("a.asc", "ncols N\nnrows 1\n1 2 3\n"),
    ],
    ids=lambda value: value[:5],
)
def test_too_many_points_are_refused_from_the_header(tmp_path, name, header):
    (tmp_path / name).write_text(re.sub(r"\bN\b", "50000001", header))
    with pytest.raises(TheodoliteError, match="over 50,000,000 points"):
        read_cloud(tmp_path / name)


def test_too_many_points_are_refused_in_every_kind_of_array():
    record = np.zeros(1, [(axis, "f4") for axis in "xyz"])
    plain = np.broadcast_to(np.zeros(3), (50_000_001, 3))
    for source in np.broadcast_to(record, 50_000_001), plain, PointCloud(positions=plain):
        with pytest.raises(TheodoliteError, match="over 50,000,000 points"):
            read_cloud(source)


def test_an_array_of_objects_is_not_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([{}], object))
    with pytest.raises(TheodoliteError, match="Python objects"):
        read_cloud(tmp_path / "a.npy")


@pytest.mark.parametrize("viewpoint", [None, np.zeros(3), POINTS[0] + 5e6, POINTS + 5e6])
def test_our_own_ply_keeps_everything(tmp_path, viewpoint):
    cloud = PointCloud(
        positions=POINTS + 5e6,
        normals=np.float32(POINTS),
        colours=np.uint8(abs(POINTS) % 255),
        up="-y",
        viewpoint=viewpoint,
    )
    cloud.save(tmp_path / "a.ply")
    np.testing.assert_equal(vars(read_cloud(tmp_path / "a.ply")), vars(cloud))
    assert np.array_equal(trimesh.load(tmp_path / "a.ply").vertices, cloud.positions)


@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize("encoding", ["ascii", "binary_little_endian"])
@pytest.mark.parametrize(("camera", "known"), [([4, 5, 6], True), ([0, 0, 0], False), ([], False)])
def test_the_camera_of_a_ply_from_pcl_is_the_viewpoint(tmp_path, encoding, camera, known):
    header = f"ply\nformat {encoding} 1.0\ncomment PCL generated\nelement vertex 4\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz")
    header += "element face 0\nelement camera 1\n"
    header += "".join(f"property float view_p{axis}\n" for axis in "xyz") + "end_header\n"
    body = np.float32([*POINTS.flat, *camera]).tobytes()
    if encoding == "ascii":
        body = (table(" ") + " ".join(map(str, camera))).encode()
    (tmp_path / "a.ply").write_bytes(header.encode() + body)
    cloud = read_cloud(tmp_path / "a.ply")
    np.testing.assert_equal((cloud.positions, cloud.viewpoint), (POINTS, camera if known else None))


def test_binary_faces_of_several_sizes_before_the_vertices(tmp_path):
    header = "ply\r\nformat binary_big_endian 1.0\r\ncomment é\r\nelement face 2\r\n"
    header += "property list uchar int vertex_indices\r\nelement vertex 4\r\n"
    header += "".join(f"property double {axis}\r\n" for axis in "xyz") + "end_header\r\n"
    faces = struct.pack(">B3iB4i", 3, 0, 1, 2, 4, 0, 1, 2, 3)
    (tmp_path / "a.ply").write_bytes(
        header.encode("latin-1") + faces + POINTS.astype(">f8").tobytes()
    )
    assert np.array_equal(read_cloud(tmp_path / "a.ply").positions, POINTS)


@pytest.mark.parametrize("colour", ["4.808e-39", "3431057"])
def test_pcd_text_keeps_its_digits_and_its_packed_colour(tmp_path, colour):
    header = "FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F F\nCOUNT 1 1 1 1\nWIDTH 1\nPOINTS 1\n"
    (tmp_path / "a.pcd").write_text(f"{header}DATA ascii\n5000000.125\t2  3 {colour} \n")
    cloud = read_cloud(tmp_path / "a.pcd")
    assert cloud.positions.tolist() == [[5000000.125, 2, 3]]
    assert cloud.colours[0, :2].tolist() == [0x34, 0x5A]


@pytest.mark.parametrize(
    ("kind", "colour"),
    [
        ("F", 0xFF0A14C8),
        ("U", 0xFF0A14C8),
        ("I", 0xFF0A14C8 - (1 << 32)),
        ("F", f"{np.uint32(0xFF0A14C8).view('f4'):.9g}"),
        ("F", f"{np.uint32(0x000A14C8).view('f4'):.9g}"),
    ],
)
def test_a_packed_pcd_colour_is_exact(tmp_path, kind, colour):
    header = f"FIELDS x y z rgb\nSIZE 4 4 4 4\nTYPE F F F {kind}\nCOUNT 1 1 1 1\nWIDTH 1\n"
    (tmp_path / "a.pcd").write_text(f"{header}POINTS 1\nDATA ascii\n1 2 3 {colour}\n")
    assert read_cloud(tmp_path / "a.pcd").colours.tolist() == [[10, 20, 200]]


@pytest.mark.parametrize(
    ("pose", "viewpoint"),
    [("-1.5 2 3e2 1 0 0 0", [-1.5, 2, 300]), ("0 0 0 0 1 0 0", [0, 0, 0]), ("0 0 0 1 0 0 0", None)],
)
def test_a_pcd_has_a_viewpoint_unless_it_is_the_default(tmp_path, pose, viewpoint):
    header = f"FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 4\nVIEWPOINT {pose}\n"
    (tmp_path / "a.pcd").write_text(f"{header}POINTS 4\nDATA ascii\n{table(' ')}")
    cloud = read_cloud(tmp_path / "a.pcd")
    np.testing.assert_equal((cloud.positions, cloud.viewpoint), (POINTS, viewpoint))


def test_e57_stations_are_moved_by_their_poses(tmp_path):
    quarter_turn = np.array([1, 0, 0, 1]) / 2**0.5
    data = {f"cartesian{axis}": values for axis, values in zip("XYZ", POINTS.T.copy(), strict=True)}
    with pye57.E57(str(tmp_path / "a.e57"), "w") as file:
        file.write_scan_raw(data)
        file.write_scan_raw(data, rotation=quarter_turn, translation=np.array([5e6, 0, 1]))
    moved = POINTS[:, [1, 0, 2]] * [-1, 1, 1] + [5e6, 0, 1]
    cloud = read_cloud(tmp_path / "a.e57")
    assert cloud.positions == pytest.approx(np.vstack([POINTS, moved]), abs=1e-4)
    assert cloud.viewpoint.tolist() == [[0, 0, 0]] * 4 + [[5e6, 0, 1]] * 4


def test_las_colours_of_sixteen_bits(tmp_path):
    file = laspy.create(point_format=2)
    file.x, file.y, file.z = POINTS.T
    file.red = [65535, 0, 32896, 0]
    file.write(tmp_path / "a.laz")
    assert read_cloud(tmp_path / "a.laz").colours[:, 0].tolist() == [255, 0, 128, 0]


@pytest.mark.parametrize("folder", ["formats", "scans"])
def test_every_real_file_reads_as_other_programs_read_it(reference, folder):
    place = reference / "data/surface" / folder
    for name, want in json.loads((place / "expected.json").read_text()).items():
        cloud = read_cloud(place / name)
        finite = cloud.positions[np.isfinite(cloud.positions).all(axis=1)]
        found = name, len(cloud), len(finite), cloud.normals is not None
        assert found == (name, want["records"], want["finite_points"], want["has_normals"])
        limits = np.array([finite.min(axis=0), finite.max(axis=0)])
        assert limits == pytest.approx(np.array([want["min"], want["max"]]), abs=2e-6)
