from dataclasses import replace
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from theodolite.tasks.pose.data.generated import draw_stick_figure
from theodolite.tasks.pose.data.person import guess_outline
from theodolite.tasks.pose.skeleton import transform_points
from theodolite.tasks.pose.top_down import augment, crops

SIZE = 252, 196
BLACK = SimpleNamespace(
    background=lambda _: np.zeros((30, 40, 3), np.uint8), bystanders=[], augment_strength=1
)


def centroid(weights):
    return np.array([np.average(axis, weights=weights) for axis in np.indices(weights.shape)[::-1]])


@pytest.mark.parametrize("scale", [0.3, 1, 2.5, 7])
def test_a_crop_and_its_matrix_agree_to_a_tenth_of_a_pixel(scale):
    y, x = np.indices((round(300 * scale), round(260 * scale))) / scale
    spot = 250 * np.exp(-((x - 101.3) ** 2 + (y - 177.7) ** 2) / 120)
    image = np.dstack([spot.round().astype(np.uint8)] * 3)
    matrix = crops.crop_from_image(scale * np.array([50, 40, 190, 250]), SIZE)

    found = centroid(crops.warp(image, matrix, SIZE, fill=(0, 0, 0))[..., 0])

    np.testing.assert_allclose(
        found, transform_points(scale * np.array([101.3, 177.7]), matrix), atol=0.1
    )


def test_a_crop_fades_what_lies_well_outside_its_box():
    white = np.full((400, 400, 3), 240, np.uint8)

    crop, _ = crops.crop_person(white, np.array([180.0, 100, 220, 300]), SIZE)

    assert (crop[:, 70:126] == 240).all()
    assert (crop[:, :55] == 180).all()


def test_a_guessed_outline_spans_its_box_exactly():
    box = np.array([20.0, 3, 110, 126])

    outline = guess_outline(draw_stick_figure(np.random.default_rng(0)).joints, box)

    assert [*outline.min(0), *outline.max(0)] == box.tolist()


@pytest.mark.parametrize("channels", [3, 4])
def test_labels_follow_the_pixels_and_change_sides_in_a_mirror(monkeypatch, channels):
    monkeypatch.setattr(augment, "_degrade", lambda crop, *_: crop)
    monkeypatch.setattr(augment, "_occlude", lambda *_: None)
    figure = draw_stick_figure(np.random.default_rng(0))
    figure.joints[7, :2] = figure.joints[7, :2].round()
    image = np.zeros((128, 128, 4), np.uint8)
    cv2.circle(image, figure.joints[7, :2].astype(int), 2, (255, 0, 0, 255), -1)
    person = replace(figure, image=image[..., :channels].copy())

    elbows = set()
    for seed in range(20):
        sample = augment.training_sample(person, SIZE, BLACK, np.random.default_rng(seed))
        red, joints = cv2.subtract(sample["crop"][..., 0], sample["crop"][..., 1]), sample["joints"]
        if joints[:9, 2].all():
            distances = np.linalg.norm(joints[:, :2] - centroid(red), axis=1)
            assert distances.min() < 1
            (x, y), (up_x, up_y) = joints[5, :2] - joints[6, :2], joints[0, :2] - joints[6, :2]
            assert y * up_x - x * up_y > 0, "whoever faces us has their left on our right"
            elbows.add(distances.argmin())
    assert elbows == {7, 8}


def test_joints_that_are_cut_off_are_absent_and_unlabelled_ones_stay_unstated():
    figure = draw_stick_figure(np.random.default_rng(0))
    figure.joints[:5] = 0
    person = replace(figure, present=np.array([np.nan] * 5 + [1] * 12))

    staged = [
        augment.training_sample(person, SIZE, BLACK, np.random.default_rng(i)) for i in range(30)
    ]

    present, joints = (np.array([one[key] for one in staged]) for key in ("present", "joints"))
    assert np.isnan(present[:, :5]).all()
    assert not joints[:, :5, 2].any()
    assert (present[:, 5:] == joints[:, 5:, 2]).all()
    assert 0.2 < present[:, 15].mean() < 0.8


def test_someone_lying_down_is_often_stood_upright():
    figure = draw_stick_figure(np.random.default_rng(0))
    lying = replace(figure, joints=figure.joints[:, [1, 0, 2]], outline=figure.outline[:, ::-1])

    upright = []
    for seed in range(30):
        joints = augment.training_sample(lying, SIZE, BLACK, np.random.default_rng(seed))["joints"]
        x, y = joints[11:13, :2].sum(0) - joints[5:7, :2].sum(0)
        upright.append(y > abs(x))

    assert 0.4 < np.mean(upright) < 0.9
