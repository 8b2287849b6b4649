"""Angles, gaps and filtering, on stick figures whose angles are known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from tests.motions import figure, tracked
from theodolite import MotionCapture, TheodoliteError
from theodolite.tasks.pose.mocap.angles import angles_deg
from theodolite.tasks.pose.mocap.signals import low_pass
from theodolite.tasks.pose.skeleton import COCO, WITH_FEET

POSE = {
    "hip": [[40], [-15]],
    "knee": [[60], [10]],
    "ankle": [[15], [-20]],
    "shoulder": [[-30], [190]],
    "elbow": [[90], [25]],
}
JOINTS = {
    f"{side}_{joint}_{'dorsiflexion' if joint == 'ankle' else 'flexion'}": angle
    for joint, angles in POSE.items()
    for side, (angle,) in zip(("left", "right"), angles, strict=True)
}
SEGMENTS = {"left_thigh": -50, "left_shank": -110, "left_foot": -5, "right_thigh": -105}
SEGMENTS |= {"left_upper_arm": -120, "left_forearm": -30, "trunk": 90, "pelvis": 0}


def from_the_side(points, facing=1):
    return 300 * points[..., [2, 1]] * [facing, -1] + [640, 600]


def motion_of(pixels, *, seen=None, **settings):
    confidence = np.ones(pixels.shape[:2]) if seen is None else seen
    frames = tracked(np.dstack([pixels, confidence])[:, None])
    return MotionCapture(**settings).from_tracks([frames]).people[0]


@pytest.mark.parametrize("facing", [1, -1])
def test_angles_from_the_side_are_the_same_whichever_way_one_faces(facing):
    angles = motion_of(from_the_side(figure(**POSE), facing)).angles_deg

    expected = JOINTS | SEGMENTS
    assert {name: angles[name][0] for name in expected} == pytest.approx(expected, abs=0.01)


def test_joint_angles_stay_the_same_through_a_somersault():
    turns = Rotation.from_euler("x", np.arange(0, 360, 12)[:, None], degrees=True).as_matrix()
    points = (figure(**POSE) - [0, 1, 0]) @ turns

    for view in points, from_the_side(points):
        angles = angles_deg(view, WITH_FEET, 30)
        for name, expected in JOINTS.items():
            assert_allclose(angles[name], expected, atol=0.01, err_msg=name)


def test_angles_in_3d_do_not_depend_on_the_heading():
    points = figure(**POSE) @ Rotation.from_euler("y", 130, degrees=True).as_matrix()

    angles = angles_deg(points, WITH_FEET, 30)

    expected = JOINTS | SEGMENTS | {"left_hip_abduction": 0}
    assert {name: angles[name][0] for name in expected} == pytest.approx(expected, abs=0.01)


def test_abduction_is_positive_away_from_the_body_on_both_sides():
    points = figure()[:, :17]
    points[0, 13] = points[0, 11] + [0.2, -0.2 * np.sqrt(3), 0]
    points[0, 8] = points[0, 6] + [-0.2, -0.2, 0]

    angles = angles_deg(points, COCO, 30)

    assert angles["left_hip_abduction"] == pytest.approx(30)
    assert angles["right_shoulder_abduction"] == pytest.approx(45)
    assert "left_ankle_dorsiflexion" not in angles


def test_short_gaps_are_filled_and_marked_and_long_ones_are_left():
    pixels = from_the_side(figure(knee=np.tile(np.linspace(0, 60, 40), (2, 1))))
    seen, ankle = np.ones(pixels.shape[:2]), WITH_FEET.names.index("left_ankle")
    seen[[0, *range(5, 11), *range(20, 27)], ankle] = 0

    motion = motion_of(pixels, seen=seen, max_gap_s=0.2)

    assert np.argwhere(motion.filled).tolist() == [[frame, ankle] for frame in range(5, 11)]
    assert_allclose(motion["left_ankle"][5:11], pixels[5:11, ankle], atol=0.3)
    missing = np.isnan(motion.angles_deg["left_knee_flexion"])
    assert np.flatnonzero(missing).tolist() == [0, *range(20, 27)]


@pytest.mark.parametrize("dropped", [[], [31, 70, 71]])
def test_the_filter_has_no_lag_and_halves_its_cutoff_frequency(dropped):
    times_s = np.delete(np.arange(240) / 120, dropped)
    waves = np.sin(2 * np.pi * np.outer(times_s, [1, 6, 25]))

    slow, cutoff, fast = low_pass(waves[..., None], times_s, 120, 6)[..., 0].T

    assert_allclose(slow, waves[:, 0], atol=0.01)
    assert_allclose(cutoff[90:-30], waves[90:-30, 1] / 2, atol=0.01)
    assert np.abs(fast[90:-30]).max() < 0.01


def test_the_filter_leaves_a_short_steady_movement_straight():
    line = np.arange(12.0)[:, None, None] * [5, -2]
    line[4] = np.nan

    assert_allclose(low_pass(line, np.arange(12) / 60, 60, 3), line, atol=1e-9)


def test_a_cutoff_above_half_the_rate_is_refused():
    with pytest.raises(TheodoliteError, match="between 0 and 15 Hz"):
        motion_of(from_the_side(figure(knee=np.zeros((2, 9)))), cutoff_hz=15)
