"""Choosing among peaks: over one body, and along time."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from theodolite.tasks.pose.body.anatomy import body_size, lean
from theodolite.tasks.pose.body.decoder import Candidates, PathDecoder, decode_people
from theodolite.tasks.pose.skeleton import COCO, WITH_FEET, Skeleton
from theodolite.tasks.pose.top_down.peaks import find_peaks, merge_peaks

BOX = np.float32([-50, -10, 50, 170])
ANKLES = [15, 16]


def walker(stride):
    """(23, 2) centimetres of someone seen from the side, with the left foot `stride` ahead."""
    points = np.zeros((23, 2))
    points[:17, 1] = [10, *np.repeat([8, 10, 32, 61, 86, 82, 122, 160], 2)]
    points[:5, 0] = [12, 9, 9, 0, 0]
    points[13:17, 0] = np.array([0.5, -0.5, 1, -1]) * stride
    points[17:] = np.repeat(points[ANKLES], 3, axis=0) + np.tile(
        [[17, 7], [11, 7], [-4, 8]], (2, 1)
    )
    return points


def peaks_at(points):
    """One sure peak for each keypoint."""
    peaks = np.zeros((len(points), 3, 3), np.float32)
    peaks[:, 0] = np.column_stack([points, np.full(len(points), 0.9)])
    return peaks


def decoded(peaks, skeleton=WITH_FEET):
    return decode_people(peaks[None], skeleton, scores=np.ones(1), boxes=BOX[None]).keypoints[0]


def heatmap(*bumps):
    """A (1, 64, 48) map of bumps, each (x, y, probability)."""
    y, x = np.indices((64, 48))
    parts = [np.exp(-((x - bx) ** 2 + (y - by) ** 2) / 4) for bx, by, _ in bumps]
    return np.float32([sum(b[2] * part / part.sum() for b, part in zip(bumps, parts, strict=True))])


def test_a_faint_foot_close_to_a_strong_one_keeps_its_own_peak():
    [peaks] = find_peaks(heatmap((20.3, 50.6, 0.85), (30.5, 50, 0.15)), (0.089,))
    assert_allclose(peaks[:2, :2], [[20.3, 50.6], [30.5, 50]], atol=0.3)
    assert peaks[0, 2] == pytest.approx(0.85, abs=0.05)
    assert 0.05 < peaks[1, 2] < 0.2
    assert peaks[2, 2] == 0


def test_two_views_average_a_peak_that_they_share_and_keep_one_that_they_do_not():
    first, second = [[[50, 50, 0.6], [0, 0, 0.4]]], [[[52, 50, 0.6], [90, 0, 0.2]]]
    [merged] = merge_peaks(np.float32([first, second]), np.array([0.5, 0.5]), np.array([10]))
    assert_allclose(merged, [[51, 50, 0.6], [0, 0, 0.2]], atol=0.02)


def test_two_ankles_do_not_share_a_foot_while_another_is_free():
    truth = walker(25)
    peaks = peaks_at(truth)
    peaks[16, :2] = [[*truth[15], 0.6], [*truth[16], 0.3]]
    assert_allclose(decoded(peaks)[:, :2], truth)


def test_two_ankles_share_a_place_when_there_is_no_other():
    assert_allclose(decoded(peaks_at(walker(0)))[:, :2], walker(0))


def test_a_wrist_is_not_taken_from_a_bystander_and_toes_stay_with_their_ankle():
    truth = walker(25)
    peaks = peaks_at(truth)
    peaks[9, :2] = [[90, 80, 0.5], [*truth[9], 0.4]]
    for own, other in (17, 20), (20, 17):
        peaks[own, :2] = [[*truth[other], 0.5], [*truth[own], 0.4]]
    assert_allclose(decoded(peaks)[:, :2], truth)


def test_a_trunk_is_not_twisted_by_hips_that_are_unsure_of_their_sides():
    truth = walker(10)
    truth[[5, 6, 11, 12], 0] = 18, -18, 11, -11
    peaks = peaks_at(truth)
    for own, other in zip(range(11, 23), WITH_FEET.mirror[11:], strict=True):
        peaks[own, :2] = [[*truth[other], 0.45], [*truth[own], 0.4]]
    assert_allclose(decoded(peaks)[:15, :2], truth[:15])  # Shins do cross, so they may follow.


def test_another_animals_paws_are_kept_apart_too():
    names = ("tail", "neck", "left_paw", "right_paw", "spot")
    animal = Skeleton(names=names, limbs=((0, 1), (1, 2), (3, 1)), sigmas=(0.07,) * 5)
    truth = np.array([[0, 0], [0, 50], [-30, 80], [30, 80], [10, 160]])
    peaks = peaks_at(truth)
    peaks[3, :2] = [[*truth[2], 0.6], [*truth[3], 0.3]]
    assert_allclose(decoded(peaks, animal)[:, :2], truth)


def test_size_and_lean_do_not_depend_on_the_view():
    upright = np.column_stack([walker(0)[:17], np.ones(17)])
    lying = upright[:, [1, 0, 2]] * [-2, 2, 1]  # Twice as large, with the head to the right.
    assert body_size(lying, COCO, BOX) == pytest.approx(340, rel=0.03)
    assert np.degrees([lean(upright, COCO), lean(lying, COCO)]) == pytest.approx([0, 90], abs=4)


def along_time(frames, *, ahead, step):
    """Decode `step` frames at a time, each time with `ahead` more, at 30 frames a second."""
    candidates = [Candidates.of(peaks, WITH_FEET, BOX, video=True) for peaks in frames]
    decoder, times_s, paths = PathDecoder(WITH_FEET), np.arange(len(frames)) / 30, []
    for first in range(0, len(frames), step):
        window = slice(first, first + step + ahead)
        paths.append(decoder.decode(candidates[window], times_s[window], step))
    return np.vstack(paths)[..., :2]


WALK = np.array([walker(30 * np.cos(2 * np.pi * t / 32)) for t in range(40)])
LEGS = np.arange(13, 23)


@pytest.mark.parametrize(("ahead", "step"), [(0, 1), (16, 8)])
def test_legs_that_the_network_exchanges_for_two_frames_keep_their_course(ahead, step):
    frames = [peaks_at(points) for points in WALK]
    for peaks in frames[15:17]:
        peaks[LEGS] = peaks[WITH_FEET.mirror[LEGS]]
    assert_allclose(along_time(frames, ahead=ahead, step=step), WALK, atol=1e-4)


def test_someone_who_faces_the_camera_does_not_turn_their_back_for_a_third_of_a_second():
    truth = walker(10)
    truth[5:13, 0] = 18, -18, 22, -22, 22, -22, 11, -11
    frames = [peaks_at(truth[WITH_FEET.mirror] if 20 <= t < 29 else truth) for t in range(48)]
    assert np.abs(along_time(frames, ahead=16, step=8) - truth)[:, [5, 6, 11, 12]].max() < 1e-4


def test_legs_pass_each_other_although_the_network_thinks_the_left_is_always_ahead():
    frames = []
    for points in WALK:
        stride = abs(points[15, 0])
        ahead = walker(stride if stride > 13 else 0)  # Close legs give one peak.
        frames.append(peaks := peaks_at(ahead))
        peaks[LEGS, 0, 2], peaks[LEGS, 1] = 0.5, peaks[WITH_FEET.mirror[LEGS], 0] * [1, 1, 0.5]
    errors = np.abs(along_time(frames, ahead=16, step=8) - WALK)
    assert errors.max() < 13
