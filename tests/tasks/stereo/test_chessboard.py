"""Calibration from chessboards: real ones, and rendered ones of a known camera."""

import re

import cv2
import numpy as np
import pytest

from tests.rigs import SIZE, Cameras, distance_to_plane, rotation
from tests.scenes import save, save_video
from theodolite import Stereo, TheodoliteWarning, calibrate
from theodolite.tasks.stereo.bundle_adjustment import Boards, fit_cameras
from theodolite.tasks.stereo.chessboard import find_corners
from theodolite.tasks.stereo.matcher.repeats import bridge_pits

BOARD = "--board", "9x6", "--square", 0.04


@pytest.fixture(scope="module")
def boards():
    return Cameras().boards(10)


def save_folders(root, pairs):
    for number, pair in enumerate(pairs):
        for side, view in zip(("left", "right"), pair, strict=True):
            save(root / side / f"{number}.png", view)
    return root / "left", root / "right"


@pytest.mark.parametrize("method", ["matcher", "network"])
def test_real_boards_calibrate_and_their_squares_measure_true(tmp_path, reference, method):
    folder = reference / "data/stereo/chessboard"
    fitted = calibrate(folder, board=(9, 6), square=0.025)
    fitted.save(tmp_path / "rig.yaml")
    assert len(fitted.used) == 13
    assert fitted.rms <= 0.3
    assert fitted.vertical_offset <= 0.2

    stereo = Stereo(calibration=tmp_path / "rig.yaml", method=method)
    result = stereo.predict(folder / "left01.jpg", folder / "right01.jpg")
    places = find_corners(result.image, (9, 6)).reshape(6, 9, 2)
    corners = cv2.remap(result.camera.unproject(result.depth), places, None, cv2.INTER_LINEAR)
    for axis in (0, 1):
        sides = np.linalg.norm(np.diff(corners, axis=axis), axis=2)
        assert sides.mean() == pytest.approx(0.025, rel=0.02)


def test_a_repeating_pattern_is_bridged_and_a_true_gap_is_not():
    columns = np.arange(300)
    stripes = np.uint8(128 + 100 * np.sin(columns * 2 * np.pi / 20))[None]
    other = np.random.default_rng(0).integers(256, size=(1, 300), dtype=np.uint8)
    pit = np.where((columns > 120) & (columns < 160), 30, 50).astype(np.float32)[None]
    for left, expected in (stripes, 50), (np.where(pit == 30, other, stripes), 30):
        checked, of_right = pit.copy(), np.zeros_like(pit)
        bridge_pits(checked, of_right, left, np.roll(stripes, -50))
        assert checked[0, 140] == expected


@pytest.mark.parametrize("form", ["folders", "lone folder", "side by side", "video"])
def test_a_known_camera_is_found_again(tmp_path, cli, boards, form):
    joined = [np.hstack(pair) for pair in boards]
    if form == "video":
        inputs = [save_video(tmp_path / "boards.avi", joined)]
    elif form == "side by side":
        inputs = {save(tmp_path / f"in/{n}.png", both).parent for n, both in enumerate(joined)}
    else:
        inputs = save_folders(tmp_path, boards)
        inputs = inputs if form == "folders" else [tmp_path]

    status, printed, _ = cli("calibrate", *inputs, *BOARD, "-o", tmp_path / "rig.yaml")

    assert status == 0
    assert "RMS error 0." in printed
    result = Stereo(calibration=tmp_path / "rig.yaml", method="matcher").predict(*Cameras().wall())
    assert result.rig.baseline == pytest.approx(0.1, rel=0.01)
    assert distance_to_plane(result.points.positions) == pytest.approx(1.5, rel=0.02)


def test_fisheyes_are_noticed_and_can_be_fitted(tmp_path, cli):
    matrix, bend = np.array([[140.0, 0, 161], [0, 140, 118], [0, 0, 1]]), np.array([0.01, 0, 0, 0])
    cameras = Cameras(M1=matrix, M2=matrix, D1=bend, D2=-bend, fisheye=True)
    inputs = save_folders(tmp_path, cameras.boards(10, distance=0.25, spread=1.5))
    with pytest.warns(TheodoliteWarning, match="--model fisheye"):
        calibrate(*inputs, board=(9, 6), square=0.04)

    _, printed, said = cli("calibrate", *inputs, *BOARD, "--model", "fisheye", "-o", tmp_path / "r")

    assert "warning" not in said
    assert re.search(r"left k4 .* \+/- ", printed)
    result = Stereo(calibration=tmp_path / "r", method="matcher").predict(*cameras.wall(0.6))
    assert result.rig.lenses[0].fisheye
    assert result.rig.lenses[0].camera.matrix == pytest.approx(matrix, abs=1)
    assert distance_to_plane(result.points.positions) == pytest.approx(0.6, rel=0.02)


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_a_board_held_at_one_angle_asks_for_more(tmp_path, model):
    straight = Cameras(D1=np.zeros(5), D2=np.zeros(5), R=np.eye(3))
    inputs = save_folders(tmp_path, straight.boards(6, tilt=0.02))
    with pytest.warns(TheodoliteWarning, match="uncertain by .* more angles"):
        calibrate(*inputs, board=(9, 6), square=0.04, model=model)


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_the_stated_uncertainty_is_the_size_of_the_true_error(model):
    real, rng = Cameras(), np.random.default_rng(0)
    points = np.mgrid[-4:5, -3:3, :1].T.reshape(-1, 3) * 0.04
    bend = real.D1[0, : 4 if model == "fisheye" else 5]
    project = (cv2.fisheye if model == "fisheye" else cv2).projectPoints
    placed = [
        points @ rotation(*rng.uniform(-0.5, 0.5, 3)).T + [*rng.uniform(-0.1, 0.1, 2), 0.7]
        for _ in range(6)
    ]
    views = (np.zeros(3), np.zeros(3), real.M1), (cv2.Rodrigues(real.R)[0], real.T, real.M2)
    exact = np.array(
        [[project(p[None], *v, bend)[0].reshape(-1, 2) for v in views] for p in placed]
    )
    truth = {"left fx": 300, "right cy": 123, "right k1": -0.2, "baseline": np.linalg.norm(real.T)}

    scores = []
    for _ in range(12):
        corners = exact + rng.normal(0, 0.2, exact.shape)
        found = fit_cameras(
            Boards(points=points, corners=corners, size=SIZE, model=model)
        ).parameters
        scores += [(found[name][0] - value) / found[name][1] for name, value in truth.items()]

    assert np.sqrt(np.mean(np.square(scores))) == pytest.approx(1, abs=0.3)


def test_poor_pairs_are_named_and_left_out(tmp_path, cli, boards):
    moved = boards[0][0], np.roll(boards[0][1], (3, 4), axis=(0, 1))
    covered = boards[1][0], np.full_like(boards[1][1], 90)
    inputs = save_folders(tmp_path, [*boards, moved, covered])

    status, printed, said = cli("calibrate", *inputs, *BOARD, "-o", tmp_path / "rig.yaml")

    assert status == 0
    assert "10 pairs" in printed
    assert "left out 10: it does not fit" in said
    assert "left out 11: the board was not found in the right view" in said


@pytest.mark.parametrize(
    ("count", "board", "cause"),
    [
        (4, "9x6", "only 4 of 4 pairs are usable, and at least 5"),
        (6, "10x7", "has 9x6 inner corners, not 10x7"),
        (6, "7x6", "has 9x6 inner corners, not 7x6"),
        (6, "54", "like 9x6"),
    ],
)
def test_a_wrong_board_or_too_few_pairs_are_refused(tmp_path, cli, boards, count, board, cause):
    inputs, rig = save_folders(tmp_path, boards[:count]), tmp_path / "rig.yaml"
    status, _, said = cli("calibrate", *inputs, "--board", board, "--square", 0.04, "-o", rig)
    assert (status, rig.exists()) == (2, False)
    assert cause in said


def test_swapped_cameras_are_refused(tmp_path, cli, boards):
    left, right = save_folders(tmp_path, boards)
    status, _, said = cli("calibrate", right, left, *BOARD, "-o", tmp_path / "rig.yaml")
    assert status == 2
    assert "swapped" in said
