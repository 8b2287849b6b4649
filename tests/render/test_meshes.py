import numpy as np
import trimesh

from theodolite.geometry.mesh import Mesh
from theodolite.render.meshes import BACKGROUND, draw_mesh, nearest_faces, rasterise

SQUARE = np.array([[0, 1, 2], [0, 2, 3]])
CENTRE = np.zeros((1, 2))


def test_the_nearest_face_wins_whichever_way_it_is_wound():
    far = [(-50, -50, 2), (90, -50, 2), (-50, 90, 2)]
    near = [(1, 1, -1), (1, 4, -1), (4, 1, -1)]
    broken = [(np.nan, 0, -9), (np.inf, 5, -9), (5, 0, -9)]
    nearest = nearest_faces(np.array(far + near + broken), np.arange(9).reshape(3, 3), 6, 8)
    y, x = np.indices((6, 8))
    np.testing.assert_array_equal(nearest, (x >= 1) & (y >= 1) & (x + y <= 5))


def test_a_floor_that_runs_behind_the_camera_has_its_exact_depth_and_no_cracks():
    floor = np.array([(-99, 1, -99), (99, 1, -99), (99, 1, 99), (-99, 1, 99)], float)
    projection = np.array([[10, 0, 8], [0, 10, 4.5], [0, 0, 1], [0, 0, 1]])
    offsets = np.array([(0, 0), (0.2, -0.25)])
    nearest, depths = rasterise(floor @ projection.T, SQUARE, 12, 17, offsets, 0.0)
    assert (nearest[:, :5] == -1).all()
    rows = np.indices((2, 12, 17))[1] + offsets[:, 1, None, None]
    np.testing.assert_allclose(depths[:, 5:], 10 / (rows[:, 5:] - 4.5))


def test_of_two_coplanar_faces_the_first_is_drawn():
    square = np.array([(-1, -1, 1, 5), (9, -1, 1, 5), (9, 9, 1, 5), (-1, 9, 1, 5)], float)
    points, faces = np.vstack([square, square - [0, 0, 0, 1e-6]]), np.vstack([SQUARE, SQUARE + 4])
    assert rasterise(points, faces, 8, 8, CENTRE, 1e-5)[0].max() == 1
    assert rasterise(points, faces, 8, 8, CENTRE, 0.0)[0].min() == 2


def test_a_room_is_drawn_from_its_scanner():
    box = trimesh.creation.box((4, 5, 3)).subdivide()
    room = Mesh(vertices=box.vertices, faces=box.faces[:, ::-1])  # The faces turn inwards.
    outside, inside = (draw_mesh(room, viewpoint=place, side=32) for place in (None, np.zeros(3)))
    assert (outside[..., 2] >= outside[..., 0]).all()  # Only blue back faces and background.
    assert (inside[..., 0] > np.maximum(inside[..., 2], BACKGROUND)).all()
