"""Dense landmarks, the fit of a head to them, and tracking through a video."""

import csv
import json

import numpy as np
import pytest
from PIL import Image

from tests.files import losses, save_video
from theodolite import Face, TheodoliteError
from theodolite.geometry import se3
from theodolite.geometry.camera import Camera
from theodolite.geometry.rotations import rotation
from theodolite.io.images import read_image
from theodolite.io.video import Video
from theodolite.tasks.face.data.head_renderer import ExpressiveRenderer
from theodolite.tasks.face.fitting.photos import Sighting
from theodolite.tasks.face.head_pose import FACING, FaceDetection, project
from theodolite.tasks.face.landmarks.runner import DenseLandmarks, five_points

CAMERA = Camera(fx=900, fy=900, cx=320, cy=240, size=(480, 640))


def exact_sighting(layout, identity, yaw, *, guess=None):
    """The landmarks of a head that is 450 mm away, as a perfect network would see them."""
    pose = se3.compose(FACING @ rotation(yaw=yaw), np.array([0, 0, 450]))
    points = layout.points(1000 * layout.head.vertices(identity), se3.invert(pose)[:3, 3])
    pixels = project(points, pose, CAMERA)[:, :2]
    face = FaceDetection(
        photo="", points=five_points(pixels), score=1, camera=guess or CAMERA, camera_origin="given"
    )
    landmarks = DenseLandmarks(
        pixels=pixels,
        whitening=np.tile(np.eye(2) / 0.3, (len(pixels), 1, 1)),
        expression=np.zeros(len(layout.head.expression_names)),
    )
    return Sighting(face=face, landmarks=landmarks, lens=guess and "one")


def shape_error_mm(head, found, truth):
    """The mean distance between two faces, whatever their places and sizes."""
    faces = [1000 * head.vertices(identity)[head.face_mask] for identity in (found, truth)]
    first, second = (face - face.mean(axis=0) for face in faces)
    return np.linalg.norm(first * second.std() / first.std() - second, axis=1).mean()


def test_a_turning_head_gives_its_shape_its_poses_and_the_focal_length(face):
    fitter, head = face.model.fitter, face.head_model
    truth, mean = np.random.default_rng(0).normal(size=head.modes), np.zeros(head.modes)
    guess = Camera(fx=1400, fy=1400, cx=320, cy=240, size=(480, 640))
    sightings = [exact_sighting(fitter.layout, truth, yaw, guess=guess) for yaw in (0, -0.6, 0.6)]

    alone, together = fitter.fit(sightings[:1], mean), fitter.fit(sightings, mean)

    errors = [shape_error_mm(head, one, truth) for one in (together[0], alone[0], mean)]
    assert errors[0] < min(0.8 * errors[1], 0.4 * errors[2])
    assert [view.yaw_deg for view in together[1]] == pytest.approx([0, -34.4, 34.4], abs=1)
    assert together[1][0].camera.fx == pytest.approx(900, rel=0.1)


def test_the_68_landmarks_of_new_renders_are_found(face):
    head, misses = face.head_model, []
    renderer = ExpressiveRenderer(head, [])
    for seed in range(100, 106):
        made = renderer.render(np.random.default_rng(seed), 256)
        vertices = head.vertices(made["identity"], made["expression"])
        seen = se3.apply(made["camera_from_head"], head.landmarks68(vertices)) @ made["matrix"].T
        [view] = face.predict(made["picture"][..., :3].copy(), points=made["points"]).views
        misses.append(np.linalg.norm(view.landmarks68 - seen[:, :2] / seen[:, 2:], axis=1).mean())
    assert np.median(misses) < 3


def test_the_yaw_of_a_scans_render_is_within_three_degrees(face, reference):
    folder = reference / "data/face/scans/lee"
    yaws = [
        face.predict(folder / f"render_yaw{name}_pitchp00.png").views[0].yaw_deg
        for name in ("m30", "p30")
    ]
    assert np.ptp(yaws) / 2 == pytest.approx(30, abs=3)


def test_a_video_gives_one_head_a_table_and_an_overlay(cli, reference, tmp_path):
    folder = reference / "data/face/people_train/london_007"
    neutral, smiling = (read_image(folder / f"{x}.jpg")[:674, :674] for x in ("neutral", "smiling"))
    clip = save_video(tmp_path / "me.mp4", [neutral, neutral, 0 * neutral, smiling, smiling])

    status, said, _ = cli("face", clip, "--track", "-o", tmp_path)

    assert (status, "tracked in 4 of 5 frames" in said) == (0, True)
    with (tmp_path / "me/track.csv").open() as file:
        rows = [*csv.DictReader(file)]
    assert [row["yaw_deg"] == "" for row in rows] == [False, False, True, False, False]
    assert float(rows[4]["mouthSmileLeft"]) > float(rows[0]["mouthSmileLeft"]) + 0.3
    assert len([*Video(tmp_path / "me/overlay.mp4")]) == 5
    assert len(json.loads((tmp_path / "me/pose.json").read_text())["views"][0]["landmarks68"]) == 68


def test_what_cannot_be_tracked_is_named(cli, face, portrait, tmp_path):
    Image.fromarray(portrait).save(photo := tmp_path / "me.png")
    status, _, error = cli("face", photo, "--track", "-o", tmp_path / "out")
    assert (status, "--track is for videos" in error) == (2, True)
    with pytest.raises(TheodoliteError, match="no face was found"):
        face.track(save_video(tmp_path / "dark.mp4", [0 * portrait] * 2))


def test_landmarks_are_trained_and_then_used(cli, tmp_path, face, portrait):
    small = "landmarks.backbone.depth=1", "landmarks.backbone.random_init=true", "landmarks.grid=4"
    small += "landmarks.width=12", "data.generated=4", "data.backdrops=1", "data.side=112"
    small += "batch.size=4", "schedule.warmup=1", "log_every=1", "ema_decay=0.5"
    flags = [flag for setting in small for flag in ("--set", setting)]
    assert (
        cli("train", "face", "--preset", "landmarks", "--steps", 20, *flags, "-o", tmp_path)[0] == 0
    )
    assert losses(tmp_path)[-1] < 0.8 * losses(tmp_path)[0]
    own, shipped = Face(weights=tmp_path).predict(portrait), face.predict(portrait)
    assert own.head_model == "realistic"
    assert 0.1 < np.abs(own.views[0].landmarks68 - shipped.views[0].landmarks68).mean() < 15


@pytest.mark.parametrize("name", ["james", "lee"])
def test_views_from_several_sides_are_one_person(face, reference, name, recwarn):
    head = face.fuse(sorted((reference / "data/face/scans" / name).glob("render_*.png")))
    assert (len(head.views), [str(warning.message) for warning in recwarn]) == (5, [])
