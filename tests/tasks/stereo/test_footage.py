"""Frame after frame: folders, videos, side-by-side pictures and depth cameras."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

from tests.processes import ROOT, python
from tests.rigs import Cameras, distance_to_plane
from tests.scenes import bad, box_on_wall, save, save_pair, save_video, wall
from theodolite import Rig, Stereo, TheodoliteError, TheodoliteWarning
from theodolite.io.maps.scalar import read_map
from theodolite.tasks.stereo import find_frames
from theodolite.tasks.stereo.config import StereoDataConfig
from theodolite.tasks.stereo.data.sources import find_sources

DISPARITIES = 5, 9, 14
MATCHER = "--method", "matcher"
RIG = Rig(focal_length=200, baseline=0.1)


def save_footage(root, form):
    """Walls at `DISPARITIES`. Returns the command's inputs."""
    pairs = [wall(disparity) for disparity in DISPARITIES]
    joined = [np.hstack(pair) for pair in pairs]
    if form == "two videos":
        sides = zip(("left", "right"), zip(*pairs, strict=True), strict=True)
        return [save_video(root / f"{side}.avi", frames) for side, frames in sides]
    if form == "one video":
        return [save_video(root / "both.avi", joined)]
    for number, pair in enumerate(pairs):
        if form == "side by side":
            save(root / f"{number}.png", joined[number])
            continue
        for side, view in zip(("Left", "Right"), pair, strict=True):
            name = f"{side}/{number}.png" if form == "two folders" else f"{side}_{number}.PNG"
            save(root / name, view)
    return [root / "Left", root / "Right"] if form == "two folders" else [root]


FORMS = ["two folders", "lone folder", "side by side", "two videos", "one video"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_footage_gives_a_map_a_frame(tmp_path, cli, form):
    inputs = save_footage(tmp_path / "in", form)
    assert cli("stereo", *inputs, "-o", tmp_path / "out", *MATCHER)[0] == 0
    medians = [np.median(read_map(path)) for path in sorted((tmp_path / "out").iterdir())]
    assert medians == pytest.approx(DISPARITIES, abs=0.2)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_footage_is_a_data_set(tmp_path, form):
    save_footage(tmp_path, form)
    pairs = [frame.load() for frame in find_frames(tmp_path)]
    results = [Stereo(method="matcher").predict(pair.left, pair.right) for pair in pairs]
    assert [np.median(r.disparity) for r in results] == pytest.approx(DISPARITIES, abs=0.2)


def test_ordinary_photos_are_not_taken_for_side_by_side_frames(tmp_path, motorcycle):
    save(tmp_path / "a.png", motorcycle.left[:, :740])
    with pytest.raises(TheodoliteError, match="no stereo pairs"):
        find_frames(tmp_path)


def test_frames_that_do_not_pair_up_are_refused_by_name(tmp_path, cli):
    left, right = save_footage(tmp_path, "two folders")
    (right / "1.png").rename(right / "7.png")
    short = save_video(tmp_path / "short.avi", wall(3))
    long = save_footage(tmp_path, "two videos")[0]
    for inputs, cause in ((left, right), "1.png has no right view"), ((long, short), "has 3 and"):
        status, _, said = cli("stereo", *inputs, "-o", tmp_path / "out", *MATCHER)
        assert (status, (tmp_path / "out").exists()) == (2, False)
        assert cause in said


def test_an_unreadable_frame_does_not_stop_the_others(tmp_path, cli):
    left, right = save_footage(tmp_path, "two folders")
    (right / "1.png").write_bytes((right / "1.png").read_bytes()[:200])
    status, _, said = cli("stereo", left, right, "-o", tmp_path / "out", *MATCHER)
    assert status == 1
    assert "1.png" in said
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["0.pfm", "2.pfm"]


def test_two_folders_are_one_call_that_reports_failures_and_resumes(tmp_path):
    left, right = save_footage(tmp_path, "two folders")
    intact, stereo = (right / "1.png").read_bytes(), Stereo(method="matcher", calibration=RIG)
    (right / "1.png").write_bytes(intact[:200])

    with pytest.warns(TheodoliteWarning, match="1 failed"):
        report = stereo.process((left, str(right)), tmp_path / "out", quantity="depth")
    assert ([*report.done], [*report.failed]) == (["0", "2"], ["1"])
    assert np.median(read_map(report.done["0"])) == pytest.approx(200 * 0.1 / 5, rel=0.02)

    (right / "1.png").write_bytes(intact)
    again = stereo.process((left, right), tmp_path / "out", quantity="depth", skip_existing=True)
    assert (again.done, again.skipped) == ({"1": tmp_path / "out/1.pfm"}, ["0", "2"])
    with pytest.raises(TheodoliteError, match="a left and a right input"):
        stereo.process((left, right, right), tmp_path / "out")


@pytest.mark.parametrize("method", ["matcher", "network"])
def test_a_poor_frame_neither_raises_nor_upsets_the_next(method):
    left, right, _ = box_on_wall()
    noise = np.random.default_rng(0).integers(256, size=(2, *left.shape), dtype=np.uint8)
    stereo = Stereo(method=method)
    before = stereo.predict(left, right)
    for poor in (0 * left, 0 * right), noise, (left, 0 * right), (left, left), (right, left):
        with pytest.warns(TheodoliteWarning):
            stereo.predict(*poor)
        with warnings.catch_warnings(action="error"):
            assert np.array_equal(stereo.predict(left, right).disparity, before.disparity)


def test_the_range_holds_for_a_steady_scene_and_follows_a_change():
    stereo = Stereo(method="matcher")
    first = stereo.predict(*box_on_wall(6, 40)[:2]).search_range
    assert stereo.predict(*box_on_wall(8, 36)[:2]).search_range == first
    left, right, truth = box_on_wall(6, 60)
    assert bad(stereo.predict(left, right).disparity, truth) < 12


def test_the_camera_loop_example_reads_a_video(tmp_path):
    cameras = Cameras()
    frames = [np.hstack(cameras.wall(distance)) for distance in (1, 1.5, 2)]
    video = save_video(tmp_path / "drive.avi", [frames[0], 0 * frames[0], *frames[1:]])
    output = python(
        ROOT / "examples/camera_loop.py", cameras.save_opencv(tmp_path / "a.yml"), video
    )
    distances = [float(line[:-2]) for line in output.splitlines() if line.endswith(" m")]
    assert distances == pytest.approx([1, 1.5, 2], rel=0.02)
    assert "nothing seen" in output


@pytest.mark.parametrize("method", ["matcher", "network"])
@pytest.mark.parametrize("unit", ["millimetres", "metres"])
def test_a_depth_cameras_map_stands_in_for_the_matcher(tmp_path, method, unit):
    # Stripes along the rows give a matcher nothing, so only the map can know the answer.
    view = np.repeat(wall(0)[0][:, :1], 192, axis=1)
    depth = np.full((96, 192), 2, np.float32)
    depth[40:50, 60:80] = 0 if unit == "millimetres" else np.nan
    given = save(tmp_path / "d.png", np.uint16(depth * 1000)) if unit == "millimetres" else depth
    with warnings.catch_warnings(action="ignore"):
        result = Stereo(calibration=RIG, method=method).predict(view, view, raw_depth=given)
    assert np.percentile(result.depth, [5, 95]) == pytest.approx(2, rel=0.03)


def test_a_raw_map_is_rectified_with_its_picture(tmp_path):
    stereo = Stereo(calibration=Cameras().save_opencv(tmp_path / "rig.yaml"), method="matcher")
    result = stereo.predict(*Cameras().wall(1.5), raw_depth=np.full((240, 320), 1.5, np.float32))
    assert distance_to_plane(result.points.positions) == pytest.approx(1.5, rel=0.001)


@pytest.mark.parametrize(("scale", "kind"), [(10000, np.uint16), (100, np.uint16), (1000, float)])
def test_a_raw_map_in_another_unit_is_noticed_and_can_be_scaled(tmp_path, scale, kind):
    raw = np.full((96, 192), 2 * scale, kind)  # The wall is 2 m away.
    np.save(tmp_path / "raw.npy", raw)
    with pytest.warns(TheodoliteWarning, match="map and the pictures disagree.*--depth-scale"):
        Stereo(calibration=RIG, method="matcher").predict(*wall(10), raw_depth=raw)
    for given in raw, tmp_path / "raw.npy":
        stereo = Stereo(calibration=RIG, method="matcher", depth_scale=scale)
        assert np.median(stereo.predict(*wall(10), raw_depth=given).depth) == pytest.approx(2)


def test_training_checks_and_scales_raw_maps_too(tmp_path):
    save(tmp_path / "in/0.png", np.hstack(wall(10)))
    save(tmp_path / "depth/0.png", np.full((96, 192), 20000, np.uint16))
    (tmp_path / "calib.txt").write_text("cam0=[200 0 96; 0 200 48; 0 0 1]\ndoffs=0\nbaseline=100")
    root, maps, rig = (str(tmp_path / name) for name in ("in", "depth", "calib.txt"))
    data = StereoDataConfig(root=root, raw_depth=maps, calibration=(rig,))
    with pytest.warns(TheodoliteWarning, match="disagree"):
        (wrong,) = find_sources(data, max_unlabelled=None).training
    (right,) = find_sources(replace(data, depth_scale=10000), max_unlabelled=None).training
    assert np.median(right.load().raw) == pytest.approx(10)
    assert right.fingerprint != wrong.fingerprint


def test_raw_maps_pair_up_with_frames_by_name(tmp_path, cli):
    inputs = save_footage(tmp_path / "in", "one video")
    for number in range(3):
        save(tmp_path / f"depth/depth_{number}.png", np.full((96, 192), 1000 + number, np.uint16))
    (tmp_path / "calib.txt").write_text("cam0=[200 0 96; 0 200 48; 0 0 1]\ndoffs=0\nbaseline=100")
    flags = "--raw-depth", tmp_path / "depth", "--calibration", tmp_path / "calib.txt", *MATCHER

    cli("stereo", *inputs, "-o", tmp_path / "out", "--quantity", "depth", *flags)

    medians = [np.median(read_map(path)) for path in sorted((tmp_path / "out").iterdir())]
    assert medians == pytest.approx([1, 1.001, 1.002], abs=1e-5)


@pytest.mark.parametrize(
    ("rig", "size", "cause"),
    [(None, (96, 192), "needs a calibration"), (RIG, (48, 96), "96 x 48 and .* is 192 x 96")],
)
def test_a_raw_map_that_cannot_be_used_is_refused(tmp_path, rig, size, cause):
    with pytest.raises(TheodoliteError, match=cause):
        Stereo(calibration=rig, method="matcher").predict(
            *save_pair(tmp_path, wall(4)), raw_depth=np.ones(size, np.float32)
        )
