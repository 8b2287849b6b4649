import numpy as np
import pytest

from theodolite.geometry.camera import Camera
from theodolite.geometry.normals import cross_normals
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Piece
from theodolite.synthetic.worlds import gallery_world, random_world, shapes

CAMERA = Camera(fx=60, fy=60, cx=32, cy=24, size=(49, 65))


def test_a_ball_has_its_depth_and_its_normals_and_casts_a_shadow():
    ball, box = shapes.ball(), shapes.box()
    pieces = [
        Piece(vertices=ball.vertices + np.array([0, 0, 5]), faces=ball.faces),
        Piece(vertices=box.vertices * [9, 9, 1] + [0, 0, 8], faces=box.faces, smooth=False),
    ]
    sun = Lamp(position=(-100, 0, -95), radius=0.1, power=2e4)
    dark = dict.fromkeys(("zenith", "horizon", "ground", "ambient"), 0.01)
    view = MeshScene(pieces).render(CAMERA, np.zeros(3), np.eye(3), Lighting(lamps=(sun,), **dark))
    assert view.depth[24, [32, 0]] == pytest.approx([4, 7], abs=0.02)
    on_ball = view.piece == 0
    outwards = CAMERA.unproject(view.depth)[on_ball] - [0, 0, 5]
    assert np.abs(view.normals[on_ball] - outwards).max() < 0.03
    assert view.light[24, 32 + 17, 1] < 0.1 * view.light[24, 32 - 17, 1]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("world", [random_world, gallery_world])
def test_a_worlds_normals_are_those_of_its_depth(world, seed):
    rng = np.random.default_rng(seed)
    view, camera = world(rng).view(rng, (60, 80))
    fitted = cross_normals(np.where(view.piece < 0, 0, view.depth), camera, window=3)
    known = fitted.any(axis=2)
    assert np.median((fitted * -view.normals).sum(axis=2)[known]) > 0.99
    assert np.isfinite(view.light).all()
