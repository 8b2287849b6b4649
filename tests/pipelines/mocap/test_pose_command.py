"""`theodolite pose` for tables and for 3D, with known keypoints in place of the network's."""

import csv
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from tests.files import save_video
from tests.motions import cameras, figure, save_toml, seen_by, tracked, walker
from theodolite import MotionCapture, Pose, TheodoliteError, TheodoliteWarning
from theodolite.cli import main
from theodolite.geometry import se3
from theodolite.io.calibration.common import StereoCalibration, lens_of
from theodolite.io.calibration.opencv import encode_rig
from theodolite.io.video import Video
from theodolite.pipelines.mocap.cameras import Calibration

SIZE = 180, 320
GROUP = [camera.resized(SIZE) for camera in cameras()]
WALKER = walker()


def grey_video(path, level=0, frames=30, size=SIZE):
    return save_video(Path(path), [np.full((*size, 3), level, np.uint8)] * frames)


@pytest.fixture
def views(tmp_path, monkeypatch):
    """Keypoints for each grey level over 50. The network finds those of a video's level."""
    monkeypatch.chdir(tmp_path)
    known = [seen_by(c, [WALKER], start_s=(n == 2) * 7 / 30) for n, c in enumerate(GROUP)]

    def buffered_tracker(*_, **__):
        levels = []

        def push(frame, time_s=None):
            levels.append(round(frame.pixels.mean() / 50))
            (result,) = tracked(known[levels[-1]][len(levels) - 1][None])
            return [replace(result, image=frame.pixels, time_s=frame.time_s)]

        return SimpleNamespace(push=push, flush=list)

    monkeypatch.setattr(Pose, "__init__", lambda *_, **__: None)
    monkeypatch.setattr(Pose, "buffered_tracker", buffered_tracker)
    save_toml(tmp_path / "cameras.toml", GROUP)
    return known


def run(line):
    return main(["pose", *line.split()])


def columns(path, *names):
    rows = csv.DictReader(Path(path).read_text().splitlines())
    return np.array([[float(row[name] or "nan") for name in names] for row in rows])


def test_a_video_gives_a_table_a_plot_and_an_overlay(views):
    knees = np.tile(np.arange(12) * 5, (2, 1))
    pixels = 90 * figure(knee=knees)[..., [2, 1]] * [1, -1] + [160, 170]
    views[0] = np.dstack([pixels, np.ones((12, 23))])[:, None]
    views[0][5, 0, 15, 2] = 0
    grey_video("clip.mp4", frames=12)

    assert run("clip.mp4 --format csv --cutoff 8 -o out") == 0

    times, angles, filled = columns(
        "out/clip.csv", "time_s", "left_knee_flexion_deg", "left_ankle_filled"
    ).T
    assert_allclose(times, np.arange(12) / 30, atol=1e-6)
    assert_allclose(angles, knees[0], atol=0.2)
    assert np.flatnonzero(filled).tolist() == [5]
    plot, frames = (
        np.asarray(Image.open("out/clip_angles.png")),
        [*Video(Path("out/clip_angles.mp4"))],
    )
    assert [frame.shape for frame in frames] == [(720, 1280 + plot.shape[1], 3)] * 12
    assert frames[0][:, :1280].max(axis=(0, 2))[620:660].max() > 200  # The skeleton.
    cursors = [np.abs(frame[:, 1280:] - 1.0 * plot).sum(axis=(0, 2)).argmax() for frame in frames]
    assert (np.diff(cursors) > 30).all()


def test_python_writes_one_table_for_each_video_and_skips_the_finished(views):
    views[1][:] = 0
    videos = [grey_video("a.mp4", 0, 3), grey_video("empty.mp4", 50, 3)]

    assert Pose().process(videos[0], "out/a.csv", format="csv").done["a/000002"] == Path(
        "out/a.csv"
    )
    assert Pose().process(videos, "out", format="csv", skip_existing=True).skipped == ["a"]

    assert sorted(path.name for path in Path("out").iterdir()) == ["a.csv", "empty.csv"]
    assert_allclose(columns("out/a.csv", "nose_x", "nose_y"), views[0][:3, 0, 0, :2], atol=0.01)
    assert len(columns("out/empty.csv", "nose_x")) == 0


def test_several_cameras_give_every_file_and_their_errors(views, capsys):
    for number in range(4):
        grey_video(f"cam{number + 1}.mp4", 50 * number)

    assert run("cam1.mp4 cam4.mp4 cam3.mp4 cam2.mp4 --calibration cameras.toml -o out") == 0

    printed = capsys.readouterr()
    assert "cam3: offset +7.0 frames, reprojection error 0.0 px" in printed.out
    assert not printed.err
    names = ["motion.csv", "person0.bvh", "person0.trc", "report.html"]
    assert sorted(path.name for path in Path("out").iterdir()) == names
    nose = columns("out/motion.csv", "nose_x", "nose_y", "nose_z")
    assert_allclose(nose, WALKER(np.arange(30) / 30)[:, 0], atol=1e-4)


def test_a_video_that_is_cut_short_is_named_and_its_frames_are_used(views, capsys):
    grey_video("cam1.mp4"), grey_video("cam4.mp4", 150)
    path = grey_video("cam2.mp4", 50)
    path.write_bytes(path.read_bytes()[:-500])

    assert run(". --calibration cameras.toml --offsets 0 0 0 -o a.csv") == 1

    assert "cam2.mp4 breaks off" in capsys.readouterr().err
    assert columns("a.csv", "nose_cameras")[[0, -1], 0].tolist() == [3, 2]


@pytest.mark.parametrize("inputs", ["right.mp4 left.mp4", "both.mp4"])
def test_our_own_stereo_rig(views, inputs):
    left, right = (c.resized(SIZE) for c in cameras([(4, 1, 0.3), (4, 1.02, -0.3)], (0, 1, 0)))
    views[:2] = [seen_by(camera, [WALKER]) for camera in (left, right)]
    pose = right.camera_from_world @ se3.invert(left.camera_from_world)
    lenses = [lens_of(camera.intrinsics, camera.distortion) for camera in (left, right)]
    rig = StereoCalibration(lenses=lenses, rotation=pose[:3, :3], translation=pose[:3, 3])
    Path("rig.yaml").write_bytes(encode_rig(rig))
    halves = Video(grey_video("left.mp4")).frame(0), Video(grey_video("right.mp4", 50)).frame(0)
    save_video(Path("both.mp4"), [np.hstack(halves)] * 30)

    assert run(f"{inputs} --calibration rig.yaml -o a.csv") == 0

    hip, knee = (columns("a.csv", *(f"left_{n}_{axis}" for axis in "xyz")) for n in ("hip", "knee"))
    assert_allclose(np.linalg.norm(hip - knee, axis=1), 0.44, atol=1e-3)
    assert_allclose(hip[:, 1], 0.94, atol=0.05)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("cam1.mp4 --format trc", "--format trc is for 3D"),
        ("cam1.mp4 --cutoff 6", "need --format csv"),
        ("cam1.mp4 --format csv --cutoff 20", "cam1.mp4, which has 30 frames per second"),
        ("cam1.mp4 --calibration cameras.toml", "has 4 cameras (cam1, cam2, cam3, cam4)"),
        ("cam1.mp4 side.mp4 --calibration cameras.toml", "side.mp4 is named after none"),
        ("cam1.mp4 cam2.mp4 --calibration cameras.toml", "cam2.mp4 is 180 x 320, but camera cam2"),
        ("cam1.mp4 cam3.mp4 --calibration cameras.toml", "cam3.mp4 does not exist"),
        ("cam1.mp4 cam2.mp4 --calibration cameras.toml --offsets 0", "give 2 offsets"),
        ("cam1.mp4 cam2.mp4 --calibration cameras.toml --format coco", "choose csv, trc or bvh"),
    ],
)
def test_mistakes_are_named_before_any_work(views, capsys, line, message):
    views.clear()
    grey_video("cam1.mp4", frames=2), grey_video("side.mp4", frames=2)
    grey_video("cam2.mp4", frames=2, size=SIZE[::-1])

    assert run(f"{line} -o out") == 2

    assert message in capsys.readouterr().err
    assert not Path("out").exists()


def matched(tmp_path, names, videos, sizes=(SIZE, SIZE)):
    group = [replace(camera, name=name) for camera, name in zip(GROUP, names, strict=False)]
    calibration = Calibration((save_toml(tmp_path / "c.toml", group),))
    return calibration.cameras(sizes, [Path(f"{video}.mp4") for video in videos]).cameras


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("names", "videos"),
    [
        (["A", "B"], ["2019-vid01-camB", "2019-vid01-camA"]),
        (["int_cam01_img", "int_cam10_img"], ["Cam10", "cam1"]),
        (["1", "2"], ["trial1-cam2", "trial1-cam1"]),
        (["front", "side"], ["jump_side", "jump_front"]),
        (["front", "side"], ["side/jump", "front/jump"]),
    ],
)
def test_videos_find_their_cameras_by_name(tmp_path, names, videos):
    assert [camera.name for camera in matched(tmp_path, names, videos)] == names[::-1]


def test_other_videos_go_by_order_with_a_warning(tmp_path):
    with pytest.warns(TheodoliteWarning, match=r"by order: cam1\.mp4 is cam_0, cam2\.mp4 is cam_1"):
        assert matched(tmp_path, ["cam_0", "cam_1"], ["cam1", "cam2"])[0].name == "cam_0"


def test_resized_and_padded_videos_are_named_and_cropped_ones_refused(tmp_path):
    with pytest.warns(TheodoliteWarning) as caught:
        double, padded = matched(tmp_path, "ab", "ab", [(360, 640), (192, 320)])

    assert [str(warning.message)[:18] for warning in caught] == [
        "a.mp4 is 640 x 360",
        "b.mp4 is 320 x 192",
    ]
    assert (double.intrinsics.fy, padded.intrinsics.fy) == (455, 227.5)
    with pytest.raises(TheodoliteError, match=r"b\.mp4 is 240 x 180.*cropped"):
        matched(tmp_path, "ab", "ab", [SIZE, (180, 240)])


def test_3d_is_precise_and_2d_on_request(views, monkeypatch):
    asked = []
    monkeypatch.setattr(Pose, "__init__", lambda _, precise, **__: asked.append(precise))
    for level in range(4):
        grey_video(f"cam{level + 1}.mp4", 50 * level)
    for line in "cam1.mp4", "cam1.mp4 --precise", ". --calibration cameras.toml":
        assert run(f"{line} --format csv -o a.csv") == 0
    MotionCapture(calibration="cameras.toml").predict(".")
    assert asked == [False, True, True, True]
