"""The shortcuts that save time and memory must not cost the result."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.scenes import bad, box_on_wall, save_pair, texture, wall
from theodolite import Rig, Stereo, TheodoliteError, TheodoliteWarning
from theodolite.tasks.stereo.matcher import even_rows, inspection, sgm, stream
from theodolite.tasks.stereo.matcher.matching import Matches, census_image
from theodolite.tasks.stereo.selector import runner

METHODS = "matcher", "network"


def lowered(view, rows):
    move = np.float32([[1, 0, 0], [0, 1, rows]])
    return cv2.warpAffine(view, move, view.shape[1::-1], borderMode=cv2.BORDER_REPLICATE)


def watching(method, drift=0):
    """An object that has seen a few frames of a distant wall."""
    stereo = Stereo(method=method)
    for seed in range(2):
        left, right = wall(6, 192, 384, seed)
        stereo.predict(left, lowered(right, drift))
    return stereo


@pytest.mark.parametrize("method", METHODS)
def test_a_hand_close_to_the_lens_is_right_in_its_first_frame(method):
    left, right, truth = box_on_wall(6, 110, 192, 384)
    found = watching(method).predict(left, right).disparity
    assert bad(found[truth == 110], 110) < 5
    assert_array_equal(found, Stereo(method=method).predict(left, right).disparity)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("drift", [0, -1])
def test_a_cut_to_another_camera_is_right_in_its_first_frame(method, drift):
    left, right, truth = box_on_wall(30, 50, 192, 384)
    right = lowered(right, drift)
    result = watching(method, drift=1).predict(left, right)
    assert result.drift == pytest.approx(abs(drift), abs=0.2)
    assert bad(result.disparity[:, 30:], truth[:, 30:]) < 3
    assert_array_equal(result.disparity, Stereo(method=method).predict(left, right).disparity)


def test_only_a_steady_drift_skips_its_trial(monkeypatch):
    left, right = wall(6, 192, 384, seed=5)
    fresh = Stereo(method="matcher").predict(left, lowered(right, 1))
    stereo, trials, trial = watching("matcher", drift=1), [], inspection._count_consistent
    monkeypatch.setattr(inspection, "_count_consistent", lambda *a: trials.append(1) or trial(*a))

    steady = stereo.predict(left, lowered(right, 1))
    assert not trials
    assert steady.drift == fresh.drift > 0.8
    assert bad(steady.disparity, fresh.disparity, 0.1) < 1
    stereo.predict(left, lowered(right, -1))
    assert trials


def full_inspections(monkeypatch, stereo, pairs):
    """Which of the pairs get the full inspection, and the last one's result."""
    calls, inspect, full = [], stream.inspect_pair, []
    monkeypatch.setattr(stream, "inspect_pair", lambda *a: calls.append(1) or inspect(*a))
    for pair in pairs:
        calls.clear()
        result = stereo.predict(*pair)
        full.append(bool(calls))
    return full, result


def panning(motorcycle, frame, drift=0):
    left, right = (v[100:400, 2 * frame :][:, :600] for v in (motorcycle.left, motorcycle.right))
    return left.copy(), lowered(right, drift)


def test_a_steady_camera_seldom_gets_the_full_inspection(motorcycle, monkeypatch):
    monkeypatch.setattr(stream, "MAX_AGE", 2)
    pairs = [panning(motorcycle, frame, drift=1) for frame in range(5)]
    full, result = full_inspections(monkeypatch, Stereo(method="matcher"), pairs)
    assert full == [True, False, False, True, False]
    fresh = Stereo(method="matcher").predict(*pairs[-1])
    assert result.drift == pytest.approx(fresh.drift, abs=0.1)
    assert bad(result.disparity, fresh.disparity) < 2


@pytest.mark.parametrize("change", ["a knock", "a shift", "a hand"])
def test_a_change_in_a_steady_scene_is_right_in_its_first_frame(motorcycle, change):
    stereo = Stereo(method="matcher")
    stereo.predict(*panning(motorcycle, 0))
    left, right = panning(motorcycle, 1, drift=0.7 if change == "a knock" else 0)
    if change == "a shift":
        right = np.roll(right, 80, axis=1)
    if change == "a hand":
        left[200:, 400:500] = right[200:, 200:300] = texture(100, 100)
    found, fresh = stereo.predict(left, right), Stereo(method="matcher").predict(left, right)
    assert found.drift == fresh.drift
    assert bad(found.disparity, fresh.disparity) < 2
    if change == "a hand":
        assert bad(found.disparity[210:, 410:490], 200) < 5


def test_odd_rows_follow_a_slope_and_keep_to_their_side_of_an_edge():
    grey = np.uint8([10, 10, 10, 10, 200, 200, 200, 200, 200, 90, 90, 90]).repeat(4)
    grey = np.tile(grey[1:-1, None], 8)  # Its edges lie above row 15, and above row 35.
    truth = np.float32(np.arange(len(grey))[:, None] / 4 + 20 * (grey == 200))
    view = sgm.CensusImage.of(grey).rows(np.s_[::2])
    found = even_rows.all_rows(Matches.from_map(view, view, truth[::2].copy()), grey)[0]
    assert_allclose(found[2:12], truth[2:12])
    assert_allclose(found, truth, atol=0.8)


@pytest.mark.parametrize("height", [1, 2, 3, 97])
def test_the_matcher_fills_every_row(height):
    found = Stereo(method="matcher", max_disparity=16).predict(*wall(7, height)).disparity
    assert found.shape == (height, 192)
    assert bad(found[:, 10:], 7) < 2


def test_strips_join_without_a_seam(motorcycle, monkeypatch):
    left, right = (view[100:365, 200:520] for view in (motorcycle.left, motorcycle.right))
    stereo, heights, make_inputs = Stereo(), [], runner.make_inputs
    whole = stereo.predict(left, right)
    monkeypatch.setattr(runner, "WHOLE_PIXELS", 0)
    monkeypatch.setattr(runner, "STRIP_PIXELS", 0)
    monkeypatch.setattr(
        runner, "make_inputs", lambda *a: heights.append(len(a[0])) or make_inputs(*a)
    )
    strips = stereo.predict(left, right)

    assert heights == [160, 169, 41]
    assert bad(strips.disparity, whole.disparity) < 1.5
    assert bad(strips.disparity[124:132], whole.disparity[124:132]) < 3
    assert np.abs(strips.confidence - whole.confidence).mean() < 0.02


def test_large_volumes_are_not_kept(monkeypatch):
    views, workspace = [census_image(view) for view in wall(7)], sgm.Workspace()
    monkeypatch.setattr(sgm, "KEPT_BYTES", 1000)
    sgm.match_views(*views, 0, 30, workspace)
    assert not workspace._spare


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("scale", [0.5, 0.7])
def test_a_scaled_result_has_the_full_size_and_its_pixels(method, scale):
    left, right, truth = box_on_wall(10, 40, 191, 383)
    rig = Rig(focal_length=400, baseline=0.1)
    stereo = Stereo(method=method, scale=scale, calibration=rig, min_disparity=4, max_disparity=48)
    result = stereo.predict(left, right)

    assert_array_equal(result.image, left)
    assert result.confidence.shape == truth.shape
    assert bad(result.disparity, truth, 1) < 5
    assert np.median(result.depth) == pytest.approx(4, rel=0.02)
    assert_allclose(result.search_range, (4, 48), atol=2)
    assert np.mean((result.disparity > 13) & (result.disparity < 37)) < 0.005


def test_a_scale_reports_drift_in_full_size_pixels():
    left, right = wall(10, 256, 512)
    with pytest.warns(TheodoliteWarning, match=r"views are (1\.9|2\.\d) px apart"):
        result = Stereo(method="matcher", scale=0.5).predict(left, lowered(right, 2))
    assert result.drift == pytest.approx(2, abs=0.3)


def test_a_scale_applies_to_a_depth_cameras_map():
    stereo = Stereo(calibration=Rig(focal_length=400, baseline=0.1), scale=0.5)
    result = stereo.predict(*wall(10), raw_depth=np.full((96, 192), 4.0))
    assert bad(result.disparity, 10, 0.5) < 1


def test_the_command_takes_a_scale(tmp_path, cli):
    pair, out = box_on_wall()[:2], tmp_path / "map.npy"
    cli("stereo", *save_pair(tmp_path, pair), "--method", "matcher", "--scale", "0.5", "-o", out)
    assert_array_equal(np.load(out), Stereo(method="matcher", scale=0.5).predict(*pair).disparity)


@pytest.mark.parametrize("scale", [0, -1, 2, np.nan])
def test_a_scale_outside_its_range_is_refused(scale):
    with pytest.raises(TheodoliteError, match="above 0 and at most 1"):
        Stereo(method="matcher", scale=scale)


def test_a_scale_that_leaves_one_pixel_gives_a_warning():
    view = texture(40, 300)
    stereo = Stereo(method="matcher", scale=0.001, calibration=Rig(focal_length=400, baseline=0.1))
    with pytest.warns(TheodoliteWarning, match="nothing in the two views matches"):
        assert not stereo.predict(view, view[::-1]).confidence.any()
