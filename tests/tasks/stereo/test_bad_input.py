"""What users give by mistake gets the right result, or a message that names the cause."""

import json
import re
import warnings

import cv2
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tests.scenes import bad, box_on_wall, save, save_pair, texture, wall
from theodolite import Stereo, TheodoliteError, TheodoliteWarning
from theodolite.io.images import read_image
from theodolite.tasks.stereo.loading import DEFAULT_WEIGHTS
from theodolite.training import ModelFile

pytestmark = pytest.mark.filterwarnings("error::theodolite.TheodoliteWarning")


@pytest.fixture(params=["matcher", "network"])
def stereo(request):
    return Stereo(method=request.param)


@pytest.fixture
def matcher():
    return Stereo(method="matcher")


def lowered(picture, pixels, degrees=0):
    matrix = cv2.getRotationMatrix2D((picture.shape[1] / 2, picture.shape[0] / 2), degrees, 1)
    matrix[1, 2] += pixels
    return cv2.warpAffine(picture, matrix, picture.shape[1::-1], borderMode=cv2.BORDER_REFLECT)


def test_swapped_views(matcher, motorcycle):
    with pytest.warns(TheodoliteWarning, match="swapped"):
        matcher.predict(motorcycle.right, motorcycle.left)


def test_converged_cameras_have_negative_disparities_and_are_not_swapped(stereo, motorcycle):
    result = stereo.predict(motorcycle.left[:, 70:], motorcycle.right[:, :-70])
    assert np.nanmax(motorcycle.truth) - 70 < 0
    assert bad(result.disparity, motorcycle.truth[:, 70:] - 70) < 10


@pytest.mark.parametrize("offset", [3, -6, 20])
def test_a_pair_that_is_not_rectified(matcher, motorcycle, offset):
    with pytest.warns(TheodoliteWarning, match="not rectified") as caught:
        result = matcher.predict(motorcycle.left, lowered(motorcycle.right, offset))
    found = float(re.search(r"([\d.]+) px", str(caught[0].message))[1])
    assert found == pytest.approx(abs(offset), abs=0.5)
    assert bad(result.disparity, motorcycle.truth) < 12


def test_a_rolled_camera_is_not_rectified(matcher, motorcycle):
    with pytest.warns(TheodoliteWarning, match="not rectified"):
        matcher.predict(motorcycle.left, lowered(motorcycle.right, 0, degrees=0.5))


@pytest.mark.parametrize("drift", [1, -2])
def test_a_drift_is_corrected_and_said(tmp_path, cli, motorcycle, drift):
    views = save_pair(tmp_path, (motorcycle.left, lowered(motorcycle.right, drift)))
    status, _, said = cli("stereo", *views, "-o", tmp_path / "map.npy", "--method", "matcher")

    assert status == 0
    assert "corrected" in said
    assert float(re.search(r"([\d.]+) px", said)[1]) == pytest.approx(abs(drift), abs=0.3)
    assert bad(np.load(tmp_path / "map.npy"), motorcycle.truth) < 8


def test_real_pairs_draw_no_warning_until_they_are_swapped(matcher, reference):
    folder = reference / "data/stereo"
    for name in json.loads((folder / "scenes.json").read_text()):
        left, right = (read_image(folder / name / f"{side}.png") for side in ("left", "right"))
        matcher.reset()
        matcher.predict(left, right)
        with pytest.warns(TheodoliteWarning, match="swapped"):
            matcher.predict(right, left)


def test_a_real_unrectified_pair(matcher, reference):
    left, right = (
        next(reference.glob(f"data/stereo/chessboard/{s}03*")) for s in ("left", "right")
    )
    with pytest.warns(TheodoliteWarning, match="not rectified"):
        matcher.predict(left, right)


def test_views_of_different_sizes(matcher):
    with pytest.raises(TheodoliteError, match=r"64 x 48 .* 60 x 48"):
        matcher.predict(texture(48, 64), texture(48, 60))


@pytest.mark.parametrize("size", [(97, 131), (33, 257), (20, 20)])
def test_odd_and_tiny_sizes(stereo, size):
    result = stereo.predict(*wall(3, *size))
    assert result.disparity.shape == result.confidence.shape == size
    assert bad(result.disparity, 3, 1) < 5


@pytest.mark.parametrize("size", [(1, 1), (1, 50), (50, 1), (3, 2), (2, 3000)])
def test_sizes_too_small_to_mean_anything_give_finite_maps(stereo, size):
    with warnings.catch_warnings(action="ignore", category=TheodoliteWarning):
        result = stereo.predict(*wall(1, *size))
    assert result.disparity.shape == size
    assert np.isfinite([result.disparity, result.confidence]).all()


def test_grey_beside_colour(stereo):
    left, right, truth = box_on_wall()
    assert bad(stereo.predict(left, cv2.cvtColor(right, cv2.COLOR_RGB2GRAY)).disparity, truth) < 3


@pytest.mark.parametrize("bits", [12, 16])
@pytest.mark.parametrize("colour", [False, True])
def test_sixteen_bit_files_match_as_eight_bit_ones_do(tmp_path, matcher, bits, colour):
    left, right, truth = box_on_wall()
    for name, view in ("left", left), ("right", right):
        deep = np.uint16((view if colour else view[..., 1]) / 255 * (2**bits - 1))
        cv2.imwrite(str(tmp_path / f"{name}.png"), deep[..., ::-1] if colour else deep)

    result = matcher.predict(tmp_path / "left.png", tmp_path / "right.png")

    assert bad(result.disparity, truth) < 2
    assert np.abs(result.image[..., 1] - left[..., 1].astype(int)).max() <= 1


@pytest.mark.parametrize("level", [0, 128, 255])
@pytest.mark.parametrize("both", [True, False])
def test_a_blank_view_has_no_confidence(stereo, level, both):
    blank = np.full((96, 192, 3), level, np.uint8)
    with pytest.warns(TheodoliteWarning, match="blank"):
        result = stereo.predict(blank if both else texture(96, 192), blank)
    assert result.confidence.max() < 0.05
    assert np.isfinite(result.disparity).all()


def test_a_covered_lens_with_sensor_noise_has_no_confidence(stereo):
    views = np.random.default_rng(0).normal(20, 2, (2, 240, 320)).astype(np.uint8)
    with pytest.warns(TheodoliteWarning):
        assert stereo.predict(*views).confidence.mean() < 0.05


def test_identical_views(stereo):
    with pytest.warns(TheodoliteWarning, match="identical"):
        result = stereo.predict(*wall(0))
    assert bad(result.disparity, 0, 0.5) < 1


def test_black_borders_are_not_matched(stereo):
    left, right = wall(9, 160, 320)
    border = np.ones(left.shape[:2], np.uint8)
    cv2.fillConvexPoly(border, np.int32([[30, 14], [300, 6], [308, 150], [22, 140]]), 0)
    left[border > 0] = right[border > 0] = 0

    result = stereo.predict(left, right)

    assert result.confidence[border > 0].max() == 0
    assert bad(result.disparity[border == 0], 9) < 1


def test_a_repeating_texture_is_matched_to_some_period(matcher):
    wide = np.tile(texture(200, 24), (1, 30, 1))
    with warnings.catch_warnings(action="ignore", category=TheodoliteWarning):
        result = matcher.predict(wide[:, :640], wide[:, 7:647])
    assert bad(result.disparity % 24, 7, 1) < 5


def test_a_calibration_made_at_another_resolution(tmp_path):
    calibration = tmp_path / "calib.txt"
    calibration.write_text(
        "cam0=[800 0 383.5; 0 800 191.5; 0 0 1]\ndoffs=8\nbaseline=100\nwidth=768\nheight=384\n"
    )
    stereo = Stereo(method="matcher", calibration=calibration)

    assert np.median(stereo.predict(*wall(8)).depth) == pytest.approx(200 * 0.1 / 10, rel=0.01)
    with pytest.raises(TheodoliteError, match=r"768 x 384 .* 192 x 128, another aspect ratio"):
        stereo.predict(*wall(8, height=128))


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "do not exist"),
        (lambda path: path.write_bytes(DEFAULT_WEIGHTS.read_bytes()[:-9]), "truncated"),
        (lambda path: path.write_text("version 1 of a pointer to large files"), "another kind"),
        (lambda path: ModelFile(task="pose", parts={}).save(path), "for the task 'pose'"),
    ],
)
def test_bad_weights_are_named_and_nothing_is_written(tmp_path, cli, make, cause):
    views, weights = save_pair(tmp_path, wall(4)), tmp_path / "weights.safetensors"
    make(weights)

    status, _, said = cli("stereo", *views, "-o", tmp_path / "out/map.pfm", "--weights", weights)

    assert (status, len(said.splitlines())) == (2, 1)
    assert str(weights) in said
    assert cause in said
    assert not (tmp_path / "out").exists()


def test_a_failed_run_leaves_the_earlier_output_and_no_other(tmp_path, cli):
    views, output = save_pair(tmp_path, wall(4)), save(tmp_path / "out/map.png", texture(4, 4))
    (tmp_path / "out/map-picture.png").mkdir()

    assert cli("stereo", *views, "-o", output, "--picture", "--method", "matcher")[0] == 2

    assert_array_equal(read_image(output), texture(4, 4))
    assert len(list(output.parent.iterdir())) == 2


def test_an_output_without_a_suffix_is_a_folder(tmp_path, cli):
    views = save_pair(tmp_path, wall(4))
    assert cli("stereo", *views, "-o", tmp_path / "out", "--method", "matcher")[0] == 0
    assert [path.suffix for path in (tmp_path / "out").iterdir()] == [".pfm"]


def test_a_range_past_the_limit_is_refused_at_once():
    with pytest.raises(TheodoliteError, match="at most 4096"):
        Stereo(min_disparity=0, max_disparity=10**6)
    with pytest.raises(TheodoliteError, match="from 30 to 10"):
        Stereo(min_disparity=30, max_disparity=10)
