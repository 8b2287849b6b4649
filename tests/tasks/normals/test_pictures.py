"""What the shipped weights make of paint, relief, the sky and a video."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

from tests.files import save_video
from theodolite import Normals
from theodolite.geometry.camera import Camera
from theodolite.geometry.rotations import rotation
from theodolite.io.video import Video
from theodolite.synthetic.photography import develop
from theodolite.synthetic.tracing import Lamp, Lighting, MeshScene, Piece
from theodolite.synthetic.worlds import shapes
from theodolite.tasks.normals import angular_errors
from theodolite.tasks.normals.maps import NormalMaps, TemporalFilter

CAMERA = Camera(fx=600, fy=600, cx=319.5, cy=239.5, size=(480, 640))
CHESSBOARD = np.float32(0.1 + 0.8 * ((np.indices((256, 256, 3))[:2] // 32).sum(axis=0) % 2))


@pytest.fixture(scope="module")
def normals():
    return Normals(device="cpu")


def slab(normals, *, texture=None, ripple=0.0):
    """The true and the predicted normals inside a slab that stands on a floor, before a wall."""
    x, y = np.meshgrid(*[np.linspace(-0.5, 0.5, 120)] * 2)
    front = shapes.grid(
        np.dstack([x, y, ripple * np.sin(45 * x + 3 * np.sin(6 * y))]), closed=False
    )
    uv, cube = front.vertices[:, :2] * [1, -1] + 0.5, shapes.box()
    pieces = [Piece(vertices=front.vertices, faces=front.faces, texture=texture, uv=uv, colour=0.9)]
    for centre in [0, -20.5, 0], [0, 0, -20.6]:
        vertices = 20 * cube.vertices + centre
        pieces.append(Piece(vertices=vertices, faces=cube.faces, smooth=False, colour=0.6))
    lighting = Lighting(lamps=(Lamp(position=(-3, 2, 2), radius=0.5, power=25),), up=(0, 1, 0))
    turn = rotation(yaw=0.4, pitch=np.pi - 0.2)
    view = MeshScene(pieces).render(CAMERA, -1.7 * turn[:, 2], turn, lighting)
    inside = cv2.erode(np.uint8(view.piece == 0), np.ones((31, 31))) > 0
    found = normals.predict(develop(view.light), intrinsics=CAMERA).normals
    return view.normals[inside], found[inside]


def spread_deg(vectors):
    return angular_errors(vectors, 0 * vectors + vectors.mean(axis=0)).mean()


@pytest.mark.parametrize("paint", ["chessboard", "page", "logo"])
def test_paint_stays_flat(normals, paint):
    texture = CHESSBOARD
    if paint != "chessboard":
        texture = np.float32(Image.fromarray(getattr(data, paint)()).convert("RGB")) / 255
    assert spread_deg(slab(normals, texture=texture)[1]) < 4


@pytest.mark.xfail(strict=True, reason="the model card lists it: shading alone is taken for paint")
def test_relief_is_found_where_it_is(normals):
    truth, found = slab(normals, ripple=0.012)
    assert np.corrcoef(truth[:, 0], found[:, 0])[0, 1] > 0.7
    assert spread_deg(found) > 0.4 * spread_deg(truth)


def test_the_sky_is_unknown_and_can_be_filled(cli, normals, tmp_path):
    Image.fromarray(data.camera()).save(photo := tmp_path / "a.png")
    result = normals.predict(photo)
    assert result.mask[:80, 350:].mean() < 0.1
    assert result.mask[300:].mean() > 0.99
    assert_array_equal(result.normals.any(axis=2), result.mask)
    assert_array_equal(np.isfinite(result.expected_error_deg), result.mask)

    flags = "--fill", "--mask", "--format", "npy", "--convention", "opengl"
    assert cli("normals", photo, "-o", tmp_path / "out", *flags)[0] == 0
    assert_array_equal(np.asarray(Image.open(tmp_path / "out/a-mask.png")), 255 * result.mask)
    assert (np.load(tmp_path / "out/a.npy")[~result.mask] == (0, 0, 1)).all()


def test_a_white_wall_is_not_sky(normals, reference):
    portrait = min((reference / "data/face/people").glob("london_*/neutral.jpg"))
    assert normals.predict(portrait).mask.mean() > 0.99


def test_the_levels_of_detail_agree_and_grow_sharper():
    photo = cv2.resize(data.coffee(), None, fx=2, fy=2, interpolation=cv2.INTER_CUBIC)
    low, medium, high = (
        Normals(detail=d).predict(photo).normals for d in ("low", "medium", "high")
    )
    assert max(np.median(angular_errors(other, medium)) for other in (low, high)) < 8
    steepest = [np.quantile(np.abs(np.diff(n, axis=1)).sum(axis=2), 0.999) for n in (low, high)]
    assert steepest[1] > 1.3 * steepest[0]


def test_a_still_video_does_not_flicker(cli, normals, tmp_path):
    rng, still = np.random.default_rng(0), data.coffee()[::2, ::2]
    frames = [np.uint8((still + rng.normal(0, 4, still.shape)).clip(0, 255)) for _ in range(10)]
    clip = save_video(tmp_path / "clip.mp4", frames)
    assert cli("normals", clip, "-o", tmp_path, "--format", "npy")[0] == 0
    steady = [np.load(tmp_path / f"clip/{number:06}.npy") for number in (8, 9)]
    alone = [normals.predict(frame).normals for frame in [*Video(clip)][8:]]
    assert angular_errors(*steady).mean() < 0.3 * angular_errors(*alone).mean()


def test_what_moves_leaves_no_trail():
    steady = TemporalFilter()
    for left in [0] * 20 + [30]:
        image = np.zeros((60, 90, 3), np.uint8)
        image[20:40, left : left + 20] = 200
        truth = np.float32(np.where(image, (1, 0, 0), (0, 0, 1)))
        found = steady(image, NormalMaps(truth, sky=image[..., 0] == 0))
    assert np.abs(found.normals - truth).max() < 1e-6
    assert_array_equal(found.sky, image[..., 0] == 0)
