from pathlib import Path

import numpy as np
import pytest
import trimesh

from theodolite import TheodoliteWarning
from theodolite.geometry.mesh import Mesh
from theodolite.io.meshes import encode_mesh, read_mesh


def box(shift=0, scale=1.0):
    shape = trimesh.creation.box(bounds=[[0, 0, 0], [1, 2, 3]])
    colours = np.full((8, 3), [255, 128, 0], np.uint8)
    return Mesh(
        vertices=shape.vertices * scale + shift, faces=np.int32(shape.faces), colours=colours
    )


def written(path: Path, mesh, **options):
    path.write_bytes(encode_mesh(mesh, path, **options))
    return read_mesh(path)


@pytest.mark.parametrize("scale", [1e-6, 1])
@pytest.mark.parametrize("name", ["a.ply", "a.OBJ", "a.stl", "a.glb"])
def test_every_format_keeps_the_shape(tmp_path, name, scale):
    mesh = written(tmp_path / name, box(scale=scale))
    assert mesh.signed_volume() / scale**3 == pytest.approx(6)


@pytest.mark.parametrize(("name", "green"), [("a.ply", 128), ("a.obj", 128), ("a.glb", 55)])
def test_colours_are_kept_and_are_linear_in_a_glb(tmp_path, name, green):
    written(tmp_path / name, box())
    colours = trimesh.load(tmp_path / name, force="mesh").visual.vertex_colors
    assert (colours[:, :3] == [255, green, 0]).all()


@pytest.mark.parametrize(
    ("up", "corner"), [(None, [1, 2, 3]), ("z", [1, 3, -2]), ("-y", [1, -2, -3])]
)
def test_a_glb_is_turned_to_y_up_where_up_is_known(tmp_path, up, corner):
    mesh = written(tmp_path / "a.glb", box(), up=up)
    assert 2 * mesh.vertices.mean(axis=0) == pytest.approx(corner)
    assert mesh.signed_volume() == pytest.approx(6)


@pytest.mark.parametrize("name", ["a.stl", "a.glb"])
def test_single_precision_formats_warn_of_survey_coordinates_and_lose_nothing(tmp_path, name):
    with pytest.warns(TheodoliteWarning, match="single precision.* to 0.5"):
        mesh = written(tmp_path / name, box(5e6 + 0.123))
    assert mesh.vertices.min() - 5e6 == pytest.approx(0.123, abs=1e-4)
