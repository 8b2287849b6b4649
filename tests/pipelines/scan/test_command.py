import json
import signal

import numpy as np
import pytest
import trimesh
from PIL import Image

from tests.pipelines.scan.sequences import position_errors, room, save_frames
from theodolite import Scan, TheodoliteError
from theodolite.geometry import se3
from theodolite.io.trajectory import encode_trajectory, read_trajectory
from theodolite.pipelines.scan.tracking.tracker import Tracker


@pytest.fixture
def folder(tmp_path):
    sequence, frames = room()
    return save_frames(tmp_path / "walk", frames[:5], sequence.camera)


def numbers(out):
    return read_trajectory(out / "trajectory.txt").times.tolist()


def test_a_folder_gives_a_trajectory_meshes_a_cloud_and_a_report(cli, folder, tmp_path):
    status, printed, errors = cli("scan", folder, "-o", out := tmp_path / "out")

    assert (status, errors) == (0, "")
    assert "tracked 5 of 5 frames" in printed
    assert (out / "trajectory.txt").read_text().startswith("0 0.0000000 0.0000000 0.0000000 0.0")
    poses = read_trajectory(out / "trajectory.txt").poses
    assert position_errors(poses, room()[0].poses[:5]).max() < 0.03
    mesh, turned = (trimesh.load(out / name, force="mesh") for name in ("mesh.ply", "mesh.glb"))
    assert np.allclose(turned.centroid, mesh.centroid * [1, -1, -1], atol=1e-3)
    assert mesh.visual.vertex_colors[:, :3].std() > 10
    assert np.allclose(trimesh.load(out / "cloud.ply").bounds, mesh.bounds)
    assert json.loads((out / "scan.json").read_text())["tracked"] == 5
    assert "5 of 5" in (out / "report.html").read_text()


def test_known_poses_are_only_fused_and_a_frame_without_one_is_named(cli, folder, tmp_path):
    truth, kept = room()[0].poses, np.array([0, 1, 3, 4])
    (tmp_path / "poses.txt").write_bytes(encode_trajectory(kept, truth[kept]))
    status, _, errors = cli("scan", folder, "--poses", tmp_path / "poses.txt", "-o", tmp_path)

    assert status == 0
    assert "no pose for frame 0002.png" in errors
    assert np.allclose(read_trajectory(tmp_path / "trajectory.txt").poses, truth[kept], atol=1e-6)
    heights = trimesh.load(tmp_path / "mesh.ply").vertices[:, 1]
    assert abs(np.median(heights[heights < 0.05])) < 0.02
    status, _, errors = cli("scan", folder, "--poses", tmp_path / "trajectory.txt", "-o", tmp_path)
    assert (status, "is also an input" in errors) == (2, True)


def test_one_frame_gives_a_mesh_even_of_a_blank_wall(cli, tmp_path):
    Image.fromarray(np.full((120, 160), 1500, np.uint16)).save(tmp_path / "wall.png")
    assert (
        cli("scan", tmp_path / "wall.png", "--intrinsics", "150,150,80,60", "-o", tmp_path)[0] == 0
    )
    assert trimesh.load(tmp_path / "mesh.ply").vertices[:, 2] == pytest.approx(1.5, abs=1e-3)


def test_damaged_and_unpaired_frames_are_named_and_the_rest_keep_their_numbers(cli, folder):
    damaged = folder / "depth/0001.png"
    damaged.write_bytes(damaged.read_bytes()[:200])
    (folder / "rgb/0003.png").unlink()
    status, _, errors = cli("scan", folder, "-o", folder / "out")

    assert status == 1
    assert "0001.png cannot be read" in errors
    assert "0003.png has no colour picture" in errors
    assert numbers(folder / "out") == [0, 2, 4]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--depth-scale", "1"], "the depth scale makes no sense"),
        (["--depth-scale", "0"], "the depth scale is 0"),
        (["--cell", "-1"], "the cell is -1"),
        (["--topic", "/depth"], "is not a ROS bag"),
        (["--intrinsics", "1,1,80,60"], "give focal lengths in pixels"),
    ],
)
def test_a_wrong_flag_is_refused_and_nothing_is_written(cli, folder, flags, message):
    status, _, errors = cli("scan", folder, *flags, "-o", folder / "out")
    assert (status, message in errors) == (2, True), errors
    assert not (folder / "out").exists()


def test_missing_intrinsics_are_named(cli, folder):
    (folder / "intrinsics.txt").unlink()
    status, _, errors = cli("scan", folder, "-o", folder / "out")
    assert (status, "intrinsics are missing" in errors) == (2, True)


def test_ctrl_c_keeps_the_frames_so_far(cli, folder, monkeypatch):
    track, calls = Tracker.track, []

    def interrupted(*arguments):
        calls.append(None)
        if len(calls) == 3:
            signal.raise_signal(signal.SIGINT)
        return track(*arguments)

    monkeypatch.setattr(Tracker, "track", interrupted)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        assert cli("scan", folder, "-o", folder / "out")[0] == 130
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert numbers(folder / "out") == [0, 1, 2]
    assert len(trimesh.load(folder / "out/mesh.ply").faces) > 1000


def test_intrinsics_of_larger_colour_pictures_and_depth_in_metres_give_the_same_scan():
    sequence, frames = room()
    scan = Scan(intrinsics=sequence.camera.resized((240, 320)).matrix)
    for colour, depth in frames[:3]:
        scan.add(colour.repeat(2, 0).repeat(2, 1), np.where(depth > 0, depth / 1000, np.nan))
    assert position_errors(scan.result().poses, sequence.poses[:3]).max() < 0.02


def test_misuse_from_python_is_refused():
    sequence, frames = room()
    scan, (colour, depth) = Scan(intrinsics=sequence.camera), frames[0]
    with pytest.raises(TheodoliteError, match="no frame was added"):
        scan.result()
    with pytest.raises(TheodoliteError, match="is not a depth map"):
        scan.add(depth, colour)
    scan.add(colour, depth)
    with pytest.raises(TheodoliteError, match="for every frame of a scan, or for none"):
        scan.add(colour, depth, pose=se3.from_vector(np.ones(6)))
    with pytest.raises(TheodoliteError, match="all must have one size"):
        scan.add(colour[:60, :80], depth[:60, :80])
