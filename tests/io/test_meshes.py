from dataclasses import replace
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


@pytest.mark.parametrize("name", ["a.ply", "a.obj"])
def test_colours_are_kept(tmp_path, name):
    written(tmp_path / name, box())
    colours = trimesh.load(tmp_path / name, force="mesh").visual.vertex_colors
    assert (colours[:, :3] == [255, 128, 0]).all()


@pytest.mark.parametrize("coloured", [False, True])
def test_a_glb_is_matt_and_shows_both_sides(tmp_path, coloured):
    written(tmp_path / "a.glb", box() if coloured else replace(box(), colours=None))
    material = trimesh.load_scene(tmp_path / "a.glb").geometry["mesh"].visual.material
    assert (material.metallicFactor, material.doubleSided) == (0, True)
    assert material.roughnessFactor > 0.7
    assert (material.baseColorFactor is None) == coloured  # It would tint the vertices' colours.


def test_a_glb_keeps_every_dark_level_in_linear_light_and_has_unit_normals(tmp_path):
    ball = trimesh.creation.icosphere(3)
    levels = np.uint8(np.arange(len(ball.vertices) + 1) % 256)
    mesh = Mesh(
        vertices=np.vstack([ball.vertices, [0, 0, 0]]),  # No face uses the last vertex.
        faces=np.int32(ball.faces),
        colours=np.tile(levels[:, None], 3),
    )
    written(tmp_path / "a.glb", mesh)
    back = trimesh.load_scene(tmp_path / "a.glb", process=False).geometry["mesh"]
    linear = back.visual.vertex_attributes["color"][:256, 0]
    assert (np.diff(linear) > 0).all()
    assert linear[[1, 128, 255]] == pytest.approx([0.000303527, 0.2158605, 1], rel=1e-5)
    assert np.linalg.norm(back.vertex_normals, axis=1) == pytest.approx(1, abs=1e-6)
    assert back.vertex_normals[:-1] == pytest.approx(ball.vertices, abs=0.02)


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
