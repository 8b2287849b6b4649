"""What LAS, E57, PTX and ESRI files say beyond their coordinates."""

import struct

import laspy
import numpy as np
import pye57
import pytest
from laspy.vlrs import known
from numpy.testing import assert_allclose
from pye57 import libe57

from theodolite import TheodoliteError, TheodoliteWarning
from theodolite.io.points import read_cloud

POINTS = np.array([[1.5, -2.25, 3], [104.25, 5, -6.5], [7, 8.75, 9], [0.5, 0.25, 2]])
TURNED = POINTS[:, [1, 0, 2]] * [-1, 1, 1]
"""The points after a quarter turn about z."""

WGS84 = 'GEOGCS["WGS 84",DATUM["WGS_1984"],UNIT["degree",0.0174532925199433]]'
UTM = f'PROJCS["UTM 19N",{WGS84},PROJECTION["Transverse_Mercator"],UNIT["metre",1]]'
FEET = 'VERT_CS["NAVD88",VERT_DATUM["NAVD88",2005],UNIT["US survey foot",0.304800609601219]]'


def save_las(path, system=None, *, shift=0, point_format=6, **fields):
    """Write the points, with a coordinate system as WKT or as a dictionary of GeoTIFF keys."""
    file = laspy.create(point_format=point_format)
    file.x, file.y, file.z = POINTS.T + shift
    for name, values in fields.items():
        file[name] = np.array(values)
    if isinstance(system, str):
        file.vlrs.append(known.WktCoordinateSystemVlr(system))
    elif system:
        keys = [1, 1, 0, len(system), *(n for k, v in system.items() for n in (k, 0, 1, v))]
        file.vlrs.append(laspy.VLR("LASF_Projection", 34735, "", np.uint16(keys).tobytes()))
    file.write(path)
    return path


@pytest.mark.parametrize("point_format", [1, 6])
def test_withheld_points_are_left_out(tmp_path, point_format):
    path = save_las(tmp_path / "a.las", point_format=point_format, withheld=[0, 1, 0, 0])
    assert_allclose(read_cloud(path).positions, POINTS[[0, 2, 3]])


@pytest.mark.parametrize("system", [WGS84, f'COMPD_CS["both",{WGS84},{FEET}]', {1024: 2}])
def test_a_las_file_in_degrees_is_refused_unless_its_label_cannot_be_true(tmp_path, system):
    with pytest.raises(TheodoliteError, match="degrees"):
        read_cloud(save_las(tmp_path / "a.las", system))
    projected = save_las(tmp_path / "b.las", system, shift=5e5)
    assert_allclose(read_cloud(projected).positions, POINTS + 5e5)


@pytest.mark.parametrize(
    "system", [f'COMPD_CS["both",{UTM},{FEET}]', {1024: 1, 3076: 9001, 4099: 9003}]
)
def test_las_heights_in_feet_over_a_map_in_metres_are_converted(tmp_path, system):
    with pytest.warns(TheodoliteWarning, match="converted to metres"):
        cloud = read_cloud(save_las(tmp_path / "a.las", system))
    assert_allclose(cloud.positions, POINTS * [1, 1, 0.3048], rtol=1e-5)


def laz_parts(path):
    """Return a LAZ file's bytes, and the offsets of its LASzip record and of its points."""
    data = bytearray(save_las(path, point_format=0).read_bytes())
    return data, data.index(b"laszip encoded") + 52, struct.unpack_from("<I", data, 96)[0]


def test_a_laz_file_without_chunks_is_read(tmp_path):
    data, record, points = laz_parts(path := tmp_path / "a.laz")
    struct.pack_into("<H", data, record, 1)
    struct.pack_into("<I", data, record + 12, 0)
    del data[points : points + 8]  # The offset of the chunk table.
    path.write_bytes(data)
    assert_allclose(read_cloud(path).positions, POINTS)


def test_a_laz_file_that_has_lost_its_chunk_table_gets_one_line(tmp_path, capfd):
    data, record, points = laz_parts(path := tmp_path / "a.laz")
    struct.pack_into("<I", data, record + 12, 0xFFFFFFFF)  # Chunks of any size, as in COPC.
    path.write_bytes(data[: points + 30])
    with pytest.raises(TheodoliteError, match="truncated"):
        read_cloud(path)
    assert "panicked" not in capfd.readouterr().err


def save_e57(path, fields, pose):
    """Write one scan, with the parts of its pose in the order given."""
    with pye57.E57(str(path), "w") as file:
        image = file.image_file

        def structure(values):
            node = libe57.StructureNode(image)
            for name, value in values.items():
                nested = isinstance(value, dict)
                node.set(name, structure(value) if nested else libe57.FloatNode(image, value))
            return node

        image.extensionsAdd("nor", "http://www.libe57.org/E57_NOR_surface_normals.txt")
        prototype = structure(dict.fromkeys(fields, 0.0))
        points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
        scan = structure({"pose": pose} if pose else {})
        scan.set("points", points)
        file.data3d.append(scan)
        buffers = libe57.VectorSourceDestBuffer()
        for name, values in fields.items():
            buffers.append(libe57.SourceDestBuffer(image, name, values, len(values), True, True))
        writer = points.writer(buffers)
        writer.write(len(POINTS))
        writer.close()
    return path


def test_an_e57_pose_is_read_by_name_and_turns_the_normals(tmp_path):
    normals = POINTS / np.linalg.norm(POINTS, axis=1, keepdims=True)
    names = [f"{kind}{axis}" for kind in ("cartesian", "nor:normal") for axis in "XYZ"]
    fields = dict(zip(names, np.hstack([POINTS, normals]).T.copy(), strict=True))
    rotation = {"x": 0.0, "y": 0.0, "z": 0.5**0.5, "w": 0.5**0.5}
    pose = {"translation": {"z": 3.0, "y": 2.0, "x": 1.0}, "rotation": rotation}

    cloud = read_cloud(save_e57(tmp_path / "a.e57", fields, pose))

    assert_allclose(cloud.positions, TURNED + np.array([1, 2, 3]), atol=1e-9)
    assert_allclose(cloud.normals, normals[:, [1, 0, 2]] * [-1, 1, 1], atol=1e-6)
    assert (cloud.viewpoint.tolist(), cloud.up) == ([1, 2, 3], "z")
    unposed = read_cloud(save_e57(tmp_path / "b.e57", fields, None))
    assert unposed.viewpoint is None
    assert_allclose(unposed.positions, POINTS)
    moved = read_cloud(save_e57(tmp_path / "c.e57", fields, {"translation": pose["translation"]}))
    assert_allclose(moved.positions, POINTS + np.array([1, 2, 3]))


def test_ptx_scans_are_moved_by_their_poses(tmp_path):
    rows = "".join(f"{x} {y} {z} 0.5 10 20 30\n" for x, y, z in POINTS) + "0 0 0 0.5 0 0 0\n"
    first = "5\n1\n0 0 0\n1 0 0\n0 1 0\n0 0 1\n1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"
    second = "1\n5\n4 5 6\n0 1 0\n-1 0 0\n0 0 1\n0 1 0 0\n-1 0 0 0\n0 0 1 0\n4 5 6 1\n"
    (tmp_path / "a.ptx").write_text(first + rows + second + rows)

    cloud = read_cloud(tmp_path / "a.ptx")

    unknown = [np.nan] * 3
    assert_allclose(cloud.positions, [*POINTS, unknown, *(TURNED + np.array([4, 5, 6])), unknown])
    assert cloud.viewpoint.tolist() == [[0, 0, 0]] * 5 + [[4, 5, 6]] * 5
    assert cloud.colours[0].tolist() == [10, 20, 30]
    (tmp_path / "a.ptx").write_text(first + rows + second + rows[:21])
    with pytest.raises(TheodoliteError, match="truncated"):
        read_cloud(tmp_path / "a.ptx")


@pytest.mark.parametrize(
    ("name", "placement", "body"),
    [
        ("a.asc", "xllcorner 100\nyllcorner 200\ncellsize 2", "1.5 2 -1\n4 5 6\n"),
        ("a.txt", "XLLCENTER\t101\nYLLCENTER\t201\nDX 2\nDY 2", " 1,5 2\n-1 4\n\n5 6"),
    ],
)
def test_an_esri_grid_gives_the_centres_of_its_cells(tmp_path, name, placement, body):
    (tmp_path / name).write_text(text := f"ncols 3\nnrows 2\n{placement}\nNODATA_value -1\n{body}")
    cloud = read_cloud(tmp_path / name)
    south, north = [[101, 201, 4], [103, 201, 5], [105, 201, 6]], [[101, 203, 1.5], [103, 203, 2]]
    assert (cloud.positions.tolist(), cloud.up) == (south + north, "z")
    (tmp_path / name).write_text(text[:-2])
    with pytest.raises(TheodoliteError, match="ends after 5 of 6"):
        read_cloud(tmp_path / name)
