"""`theodolite face` with the shipped weights, and the training that makes such weights."""

import json

import cv2
import numpy as np
import pytest
import trimesh
from numpy.testing import assert_allclose
from PIL import Image

from tests.files import save_turned, save_video
from theodolite import Face, TheodoliteError, TheodoliteWarning
from theodolite.io.images import read_image
from theodolite.tasks.face import evaluate
from theodolite.tasks.face.data.head_renderer import HeadRenderer
from theodolite.tasks.face.head_models.default import default_head
from theodolite.tasks.face.head_models.mannequin import mannequin
from theodolite.tasks.face.head_pose import project

POINTS = np.array([[103, 101], [147, 103], [125, 127], [102, 141], [145, 143]])
"""Of the portrait, model-labelled."""


@pytest.fixture(scope="module")
def head(face, portrait):
    return face.predict(portrait)


def test_the_default_head_has_peoples_proportions():
    model = default_head()
    seven = 1000 * model.landmarks7(
        model.vertices(np.random.default_rng(0).normal(size=(500, 100)))
    )
    eyes = np.linalg.norm(seven[:, 0] - seven[:, 3], axis=1)
    assert (eyes.mean(), eyes.std()) == (pytest.approx(90.7, abs=1), pytest.approx(4.5, abs=1))


def test_the_head_is_placed_on_its_face(face, head):
    [view] = head.views
    assert np.abs(view.points - POINTS).max() < 5
    seen = project(face.head_model.points5(head.vertices), view.camera_from_head, view.camera)
    assert np.abs(seen[:, :2] - view.points).mean() < 3


def test_one_head_may_go_into_a_mesh_file(cli, tmp_path, portrait, head):
    photo = save_turned(tmp_path / "me.png", portrait)
    assert cli("face", photo, "-o", tmp_path / "me.ply")[0] == 0
    assert_allclose(
        trimesh.load(tmp_path / "me.ply", process=False).vertices, head.vertices, atol=0.01
    )
    assert cli("face", photo, "--all-faces", "-o", tmp_path / "all.ply")[0] == 2


def test_the_files_and_true_scale(cli, tmp_path, face, portrait, head):
    photo = save_turned(tmp_path / "me.png", portrait)
    assert "estimate" in cli("face", photo, "-o", tmp_path / "guessed")[1]
    assert "estimate" not in cli("face", photo, "-o", tmp_path, "--pupil-distance", 70)[1]
    assert_allclose(np.load(tmp_path / "guessed/me/identity.npy"), head.identity, atol=1e-4)
    vertices = trimesh.load(tmp_path / "me/mesh.ply", process=False).vertices
    assert np.linalg.norm(np.subtract(*face.head_model.pupils(vertices))) == pytest.approx(70)
    coloured = trimesh.load_scene(tmp_path / "me/head.glb").geometry["mesh"]
    assert_allclose(coloured.extents, np.ptp(vertices, axis=0) / 1000, rtol=0.02)
    red, _, blue = head.painted.colours[head.vertices[:, 2].argmax()].astype(int)
    assert red > blue + 10
    assert json.loads((tmp_path / "me/pose.json").read_text())["size_is_measured"]


@pytest.mark.parametrize(
    "change",
    [
        lambda photo: np.rot90(photo),
        lambda photo: cv2.cvtColor(photo, cv2.COLOR_RGB2GRAY),
        lambda photo: cv2.resize(photo, None, fx=9, fy=9),
        lambda photo: np.pad(photo, ((900, 300), (200, 1200), (0, 0))),
    ],
    ids=["turned", "grey", "large", "far"],
)
def test_other_photos_of_a_face_give_about_its_head(face, portrait, head, change):
    found, mask = face.predict(change(portrait)), face.head_model.face_mask
    assert np.linalg.norm((found.vertices - head.vertices)[mask], axis=1).mean() < 2


def test_a_tiny_photo_says_why_not(face, portrait):
    with pytest.raises(TheodoliteError, match="too small"):
        face.predict(portrait[::16, ::16])
    with pytest.warns(TheodoliteWarning, match="between the eyes"):
        face.predict(cv2.resize(portrait, (80, 86), interpolation=cv2.INTER_AREA))


def test_of_several_faces_the_most_central_is_taken_with_a_warning(face, portrait):
    three = np.hstack([portrait] * 3)
    with pytest.warns(TheodoliteWarning, match="3 faces"):
        assert np.abs(face.predict(three).views[0].points - POINTS - [260, 0]).max() < 5
    assert [found.views[0].points[0, 0] // 260 for found in face.predict_all(three)] == [0, 1, 2]


def test_the_warning_counts_small_faces_too(face, portrait):
    small = cv2.resize(portrait, (104, 112), interpolation=cv2.INTER_AREA)
    crowd = np.pad(np.hstack([portrait] * 2), ((0, 0), (0, 104), (0, 0)))
    crowd[:112, 520:] = small
    with pytest.warns(TheodoliteWarning, match="3 faces"):
        face.predict(crowd)


def test_a_photo_of_another_person_is_named(face, reference, portrait):
    folder = reference / "data/face/people_train/london_007"
    photos = [folder / "neutral.jpg", folder / "smiling.jpg", portrait]
    with pytest.warns(TheodoliteWarning, match="picture 2 may not show the person in neutral, smi"):
        face.fuse(photos)


def test_a_photo_without_a_face_does_not_stop_the_others(cli, tmp_path, portrait):
    Image.fromarray(portrait).save(tmp_path / "me.jpg")
    Image.fromarray(portrait[200:, :80]).save(tmp_path / "suit.jpg")
    status, _, error = cli("face", tmp_path, "-o", tmp_path / "out")
    assert (status, "no face" in error, "suit.jpg" in error) == (1, True, True)
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["me"]


def test_a_video_is_fused_into_the_mean_of_its_heads(face, portrait, tmp_path):
    frames = [portrait, portrait[:, ::-1]]
    fused = face.fuse(save_video(tmp_path / "me.mp4", frames))
    each = np.mean([face.predict(frame).vertices for frame in frames], axis=0)
    assert (len(fused.views), np.abs(fused.vertices - each).mean() < 0.5) == (2, True)


def test_weights_refuse_another_head_model(tiny_run):
    with pytest.raises(TheodoliteError, match="trained for the head model anny"):
        Face(head_model=mannequin())
    with pytest.raises(TheodoliteError, match="trained for the head model mannequin"):
        Face(weights=tiny_run("face"), head_model=default_head())


def test_weights_are_made_for_a_head_model_of_ones_own(cli, reference, tmp_path, portrait):
    ict = reference / "data/face/head_model/ict_head.npz"
    flags = "--preset", "tiny", "--steps", 2, "--set", "data.generated=8", "--head-model", ict
    assert cli("train", "face", "-o", tmp_path, *flags)[0] == 0
    assert Face(weights=tmp_path, head_model=ict).predict(portrait).landmarks68.shape == (68, 3)
    with pytest.raises(TheodoliteError, match="--head-model"):
        Face(weights=tmp_path)


def test_the_detector_and_the_renderer_agree_on_the_points(face):
    renderer, misses = HeadRenderer(default_head(), []), []
    for seed in range(5):
        render = renderer.render(np.random.default_rng(seed), 224)
        points, _ = face.model.detector(np.ascontiguousarray(render["picture"][..., :3]))
        misses.append(np.abs(points[0] - render["points"]).mean())
    assert np.median(misses) < 2


@pytest.mark.parametrize("person", ["london_007", "london_010", "london_014"])
def test_a_bare_neck_or_chin_is_no_second_face(face, reference, person):
    photo = read_image(reference / "data/face/people_train" / person / "neutral.jpg")
    assert len(face.model.detector(photo)[0]) == 1


def test_the_shipped_weights_reach_their_figures(face, reference):
    scores = evaluate(face, reference / "data/face")
    assert not scores.failed
    assert scores.scans["james_scale_free"]["mean"] <= 1.45
    assert scores.scans["lee_scale_free"]["mean"] <= 1.25
    assert scores.people["same_person_mm"] <= 0.45 * scores.people["other_person_mm"]
    assert scores.people["matched_percent"] >= 85
