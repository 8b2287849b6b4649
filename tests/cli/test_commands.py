"""The commands, as users type them."""

import json

import numpy as np
import pytest

from tests.processes import python
from tests.scenes import bad, box_on_wall, save, save_pair, save_pfm, wall
from tests.training import toy
from theodolite import Stereo
from theodolite.io.maps.scalar import read_map

CALIBRATION = "cam0=[200 0 95.5; 0 200 47.5; 0 0 1]\ndoffs=2\nbaseline=100\nwidth=192\nheight=96\n"
MATCHER = "--method", "matcher"


@pytest.fixture
def views(tmp_path):
    """A wall that is 2 m away, by the `calib.txt` beside it."""
    (tmp_path / "calib.txt").write_text(CALIBRATION)
    return save_pair(tmp_path, wall(8))


def read_ply(path):
    header, _, body = path.read_bytes().partition(b"end_header\n")
    points = np.frombuffer(body, [("position", "<f4", 3), ("colour", "u1", 3)])
    assert f"element vertex {len(points)}\n".encode() in header
    return points["position"], points["colour"]


def test_neither_the_help_nor_the_matcher_imports_torch(tmp_path, views):
    def imported(*arguments):
        output = python("-X", "importtime", "-m", "theodolite", *arguments)
        return {line.rpartition("|")[2].strip() for line in output.splitlines()}

    assert {"tyro", "torch", "numpy"} & imported("--help") == {"tyro"}
    assert "torch" not in imported("stereo", *views, "-o", tmp_path / "map.pfm", *MATCHER)


@pytest.mark.parametrize(
    ("name", "quantity", "expected"),
    [
        ("a.pfm", "disparity", 8),
        ("a.npy", "depth", 2),
        ("a.png", "disparity", 8 * 256),
        ("a.png", "depth", 2000),
        ("a.png", "confidence", 65535),
    ],
)
def test_each_format_holds_its_unit(tmp_path, cli, views, name, quantity, expected):
    flags = "--quantity", quantity, "--calibration", tmp_path / "calib.txt", *MATCHER
    status, printed, _ = cli("stereo", *views, "-o", tmp_path / name, *flags)

    assert status == 0
    assert "baseline 0.1 m, depth " in printed
    assert np.nanmedian(read_map(tmp_path / name, scale=1)) == pytest.approx(expected, rel=0.01)


def test_a_cloud_has_x_right_y_down_and_z_forward(tmp_path, cli, views):
    cli("stereo", *views, "-o", tmp_path / "a.ply", "--calibration", tmp_path / "calib.txt")
    positions, colours = read_ply(tmp_path / "a.ply")
    x, y = np.rint(positions[:, :2] / positions[:, 2:] * 200 + [95.5, 47.5]).astype(int).T

    assert np.median(positions[:, 2]) == pytest.approx(2, rel=0.01)
    assert (wall(8)[0][y, x] == colours).all()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["-o", "a.ply"], "needs a calibration"),
        (["-o", "a.pfm", "--quantity", "depth"], "needs a calibration"),
        (["-o", "a.jpg"], "name a .pfm"),
        (["-o", "left.png"], "is also an input"),
        (["-o", "a.pfm", "--calibration", "none.txt"], "none.txt does not exist"),
        (["-o", "a.pfm", "--device", "cuda:99"], "cuda:99 is not available"),
    ],
)
def test_a_refusal_is_one_line_and_writes_nothing(tmp_path, cli, views, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    status, _, said = cli("stereo", *views, *flags)

    assert (status, len(said.splitlines())) == (2, 1)
    assert cause in said
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_given_range_finds_a_near_object_that_the_range_estimate_misses():
    left, right = wall(4, 200, 640)
    left[90:110, 400:420] = right[90:110, 310:330] = wall(0, 20, 20, seed=3)[0]
    result = Stereo(method="matcher", max_disparity=100).predict(left, right)
    assert np.median(result.disparity[90:110, 400:420]) == pytest.approx(90, abs=0.5)


def test_eval_averages_over_pictures_and_goes_on_past_a_bad_one(tmp_path, cli):
    for name, error in ("a", 0), ("b", 2.5), ("c", 0):
        save_pair(tmp_path / name, wall(8, 64 + 64 * bool(error)))
        truth = np.full((64 + 64 * bool(error), 192), 8.0 + error)
        truth[:, :8] = np.inf  # The right view does not show these columns.
        save_pfm(tmp_path / name / "disp.pfm", truth)
    (tmp_path / "c/right.png").write_text("not a picture")

    status, printed, said = cli("eval", "stereo", "--data", tmp_path, "--json", *MATCHER)

    scores = json.loads(printed)
    assert (status, list(scores["failed"])) == (1, ["c"])
    assert "right.png" in said
    assert [scores[k] for k in ("epe", "bad2", "bad3")] == pytest.approx([1.25, 50, 0], abs=1)
    assert "mean of 2" in cli("eval", "stereo", "--data", tmp_path, *MATCHER)[1]


def test_a_run_takes_the_preset_then_the_file_then_flags_and_predicts(tmp_path, cli):
    (tmp_path / "mine.yaml").write_text("steps: 9\nseed: 5\noptimizer:\n  rate: 3e-4\n")
    run, flags = tmp_path / "run", ["--preset", "tiny", "--config", tmp_path / "mine.yaml"]

    assert cli("train", "stereo", "-o", run, *flags, "--steps", 3)[0] == 0
    assert cli("train", "stereo", "-o", run, "--steps", 4)[0] == 0

    assert [(line["step"], line["rate"]["model"]) for line in toy.lines(run)] == [
        (step, 3e-4) for step in range(1, 5)
    ]
    left, right, truth = box_on_wall()
    cli("stereo", *save_pair(tmp_path, (left, right)), "-o", tmp_path / "a.npy", "--weights", run)
    assert bad(np.load(tmp_path / "a.npy"), truth) < 5
    assert (np.load(tmp_path / "a.npy") != Stereo().predict(left, right).disparity).any()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--set", "optimizer.rat=1"], "optimizer.rat. Did you mean optimizer.lr?"),
        (["--data", "nowhere"], "nowhere does not exist"),
        (["--data", "empty"], "empty holds no stereo pairs"),
        (["--data", "lonely"], "1.png has no right view"),
        (["--init", "none.safetensors"], "none.safetensors do not exist"),
    ],
)
def test_bad_training_input_is_named_before_a_model_is_built(
    tmp_path, cli, monkeypatch, flags, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("theodolite.tasks.stereo.selector.recipe.Selector", None)
    (tmp_path / "empty").mkdir()
    for name in ("left/0.png", "left/1.png", "right/0.png"):
        save(tmp_path / "lonely" / name, wall(0)[0])

    status, _, said = cli("train", "stereo", "--preset", "tiny", "-o", "run", *flags)

    assert status == 2
    assert cause in said
