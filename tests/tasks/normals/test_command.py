"""`theodolite normals`, on the weights of a `tiny` run."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from skimage import data

from tests.files import save_turned, save_video
from theodolite import Normals
from theodolite.geometry.camera import Camera
from theodolite.io.maps.normals import read_normals
from theodolite.io.video import Video

PHOTO = np.ascontiguousarray(data.coffee()[::8, ::8][:48, :72])
SLOPE = np.array([0.36, -0.48, -0.8])


@pytest.fixture
def normals(tiny_run):
    return Normals(weights=tiny_run("normals"))


@pytest.fixture
def run(cli, tiny_run, tmp_path):
    weights = tiny_run("normals")
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    return lambda *given: cli("normals", *given, "-o", tmp_path / "out", "--weights", weights)


@pytest.mark.parametrize("size", [(16, 16), (16, 900), (700, 17), (101, 67)])
def test_any_shape_gives_unit_normals_that_face_the_camera(normals, size):
    result = normals.predict(cv2.resize(PHOTO, size[::-1]))
    assert_allclose(np.linalg.norm(result.normals, axis=2), np.ones(size), atol=1e-4)
    assert ((result.normals * result.camera.unproject(np.ones(size))).sum(axis=2) < 0).all()
    assert 0 < result.expected_error_deg.min() <= result.expected_error_deg.max() <= 90


@pytest.mark.parametrize(
    ("flags", "name", "tolerance"),
    [
        ((), "a.png", 0.01),
        (("--bits", 16), "a.png", 1e-4),
        (("--format", "npy"), "a.npy", 1e-6),
        (("--format", "exr"), "a.exr", 1e-6),
    ],
)
@pytest.mark.parametrize(("convention", "signs"), [("opengl", (1, -1, -1)), ("controlnet", -1)])
def test_files_hold_the_result_in_their_convention(
    run, normals, tmp_path, flags, name, tolerance, convention, signs
):
    status, output, _ = run(tmp_path / "a.png", *flags, "--convention", convention)
    assert (status, "a guess" in output, convention in output) == (0, True, True)
    stored, named = read_normals(tmp_path / "out" / name)
    assert_allclose(stored, normals.predict(PHOTO).normals * signs, atol=tolerance)
    assert named == (None if name == "a.npy" else convention)


def test_a_turned_photo_gives_the_upright_result_with_turned_intrinsics(normals, tmp_path):
    turned = normals.predict(save_turned(tmp_path / "t.png", PHOTO), intrinsics=(62, 60, 22, 37))
    assert_array_equal(turned.normals, normals.predict(PHOTO, intrinsics=(60, 62, 34, 22)).normals)


@pytest.mark.parametrize("mode", ["L", "P", "RGBA", "CMYK", "I;16"])
def test_every_kind_of_picture_gives_what_its_rgb_version_gives(normals, tmp_path, mode):
    picture = Image.fromarray(PHOTO).convert("L" if mode == "I;16" else mode)
    stored = Image.fromarray(np.asarray(picture) * np.uint16(257)) if mode == "I;16" else picture
    stored.save(path := tmp_path / "a.tif")
    assert_array_equal(
        normals.predict(path).normals, normals.predict(picture.convert("RGB")).normals
    )


def test_a_bad_file_costs_only_itself_and_stems_stay_apart(run, tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.JPG")
    (tmp_path / "b.png").write_bytes((tmp_path / "a.png").read_bytes()[:300])
    status, _, error = run(tmp_path, "--expected-error")
    assert (status, "b.png" in error) == (1, True)
    names = {path.name for path in (tmp_path / "out").iterdir()}
    assert names == {"a-JPG.png", "a-png.png", "a-JPG-error.png", "a-png-error.png"}


def test_a_result_never_replaces_its_photo(cli, tmp_path):
    Image.fromarray(PHOTO).save(tmp_path / "a.png")
    status, _, error = cli("normals", tmp_path, "-o", tmp_path)
    assert (status, "also an input" in error) == (2, True)


def test_a_video_gives_numbered_maps_or_a_video(run, tmp_path):
    clip = save_video(tmp_path / "clip.mp4", [PHOTO] * 3)
    assert run(clip)[0] == run(clip, "--format", "mp4")[0] == 0
    assert len([*(tmp_path / "out/clip").glob("00000[012].png")]) == 3
    assert [frame.shape for frame in Video(tmp_path / "out/clip.mp4")] == [PHOTO.shape] * 3


@pytest.mark.parametrize("method", ["fit", "plane", "cross"])
def test_the_depth_of_a_plane_gives_its_normal(cli, tmp_path, method):
    rays = Camera(fx=60, fy=62, cx=34, cy=22).unproject(np.ones((48, 72)))
    millimetres = np.rint(-2000 / (rays @ SLOPE)).astype(np.uint16)
    millimetres[20:30, 30:40] = 0
    Image.fromarray(millimetres).save(tmp_path / "a_depth.png")
    (tmp_path / "intrinsics.txt").write_text("60,62,34,22")
    flags = "--from-depth", "--method", method, "--format", "npy"
    assert cli("normals", tmp_path, "-o", tmp_path / "out", *flags)[0] == 0
    found = np.load(tmp_path / "out/a_depth.npy")
    assert np.abs(found[8:16, 8:60] - SLOPE).max() < 0.02
    assert not found[20:30, 30:40].any()


def test_one_input_may_go_into_a_file_of_any_name(cli, tiny_run, normals, tmp_path):
    Image.fromarray(PHOTO).save(photo := tmp_path / "a.png")
    clip, weights = (
        save_video(tmp_path / "clip.mp4", [PHOTO] * 2),
        ("--weights", tiny_run("normals")),
    )
    assert cli("normals", photo, "-o", tmp_path / "out/b.NPY", "--picture", *weights)[0] == 0
    assert cli("normals", clip, "-o", tmp_path / "out/c.mp4", *weights)[0] == 0
    assert_allclose(np.load(tmp_path / "out/b.NPY"), normals.predict(PHOTO).normals, atol=1e-6)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "b.NPY",
        "b-picture.png",
        "c.mp4",
    }
    for inputs, name in ([photo, clip], "d.png"), ([clip], "d.png"), ([photo], "a.png"):
        assert cli("normals", *inputs, "-o", tmp_path / name, *weights)[0] == 2
