import numpy as np
import pytest
import trimesh

from theodolite.geometry.cutting import cut, stand_on_floor
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.simplify import simplify
from theodolite.geometry.topology import split_faces
from theodolite.tasks.surface.coverage import distances_to_mesh


def as_mesh(shape):
    return Mesh(vertices=np.array(shape.vertices), faces=np.int32(shape.faces))


BOX = as_mesh(trimesh.creation.box([1, 2, 3]))


def test_a_box_has_its_area_and_volume_far_from_the_origin():
    far = Mesh(vertices=BOX.vertices + 5e6, faces=BOX.faces)
    assert (far.area, far.signed_volume(), far.closed, far.parts) == (22, 6, True, 1)


@pytest.mark.parametrize(
    "faces",
    [BOX.faces[1:], np.r_[BOX.faces[1:], BOX.faces[:1, ::-1]], np.r_[BOX.faces, BOX.faces]],
    ids=["a hole", "a flipped face", "doubled"],
)
def test_faults_make_a_mesh_not_closed(faces):
    assert not Mesh(vertices=BOX.vertices, faces=faces).closed


def test_samples_fall_by_area_with_their_faces_normals():
    points, normals = BOX.sample(20_000, np.random.default_rng(0))
    assert np.abs(normals).mean(axis=0) == pytest.approx(np.array([12, 6, 4]) / 22, abs=0.01)
    assert np.sum(points * normals, axis=1) == pytest.approx(np.abs(normals) @ [0.5, 1, 1.5])


def test_distances_are_to_faces_edges_and_corners():
    points = np.array([[0.75, 0.1, 0.2], [0.4, 0.3, 0], [0.8, 1.4, 0], [1.5, 3, 3.5]])
    assert distances_to_mesh(points, BOX) == pytest.approx([0.25, 0.1, 0.5, 3])


def test_simplifying_a_finely_cut_box_finds_its_corners():
    mesh = BOX
    for _ in range(4):
        faces, parents = split_faces(mesh.faces, len(mesh.vertices))
        mesh = Mesh(vertices=np.r_[mesh.vertices, mesh.vertices[parents].mean(axis=1)], faces=faces)
    small = simplify(mesh, 40)
    assert (mesh.closed, len(mesh.faces), small.closed, len(small.faces)) == (True, 3072, True, 40)
    assert small.signed_volume() == pytest.approx(6, rel=0.01)


def test_simplifying_an_open_mesh_keeps_its_border():
    ball = as_mesh(trimesh.creation.icosphere(4))
    small = simplify(cut(ball, ball.vertices[:, 2] - 0.5), 200)
    assert len(small.faces) <= 200
    assert small.area == pytest.approx(np.pi, rel=0.03)


def test_a_cut_ring_is_closed_against_the_floor():
    ring = as_mesh(trimesh.creation.torus(1, 0.3, 96, 48))
    half = stand_on_floor(cut(ring, ring.vertices[:, 2] - 0.001))
    assert half.closed
    assert half.signed_volume() == pytest.approx(np.pi**2 * 0.09, rel=0.01)
