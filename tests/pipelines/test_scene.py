"""Several tasks on one rendered pair, whose lengths are known."""

import json
from itertools import combinations

import numpy as np
import pytest
import trimesh

from theodolite import Camera, Pose, PoseResult
from theodolite.io.maps.normals import read_normals
from theodolite.io.maps.scalar import read_map
from theodolite.pipelines.scene.skeletons import lift
from theodolite.tasks.pose import JOINTS

JOINTS_ON_CRATE = np.c_[
    np.random.default_rng(0).uniform([-0.4, -0.3], [0.6, 0.4], (17, 2)), [2] * 17
]


def sides_of_crate(points):
    """Of an even spread, which has 98 % of its length between its first and last percentile."""
    front = points[np.abs(points[:, 2] - 2) < 0.03]
    return np.diff(np.percentile(front[:, :2], [1, 99], axis=0), axis=0)[0] / 0.98


def test_every_file_is_in_metres_in_one_frame(cli, crate, tmp_path, monkeypatch):
    def someone_on_the_crate(_, image):
        pixels = JOINTS_ON_CRATE[:, :2] / 2 * 420 + [239.5, 179.5]
        joints = np.float32(np.c_[pixels, np.ones(17)])[None]
        return PoseResult(joints=joints, scores=np.ones(1), boxes=np.zeros((1, 4)), image=image)

    monkeypatch.setattr(Pose, "predict", someone_on_the_crate)
    status, printed, said = cli("scene", *crate[:2], "--calibration", crate[2], "-o", tmp_path)

    assert (status, said) == (0, "")
    assert printed.endswith(f"{tmp_path / 'report.html'}\n")
    depth, middle = read_map(tmp_path / "depth.pfm"), np.s_[130:250, 180:340]
    assert np.median(depth[middle]) == pytest.approx(2, rel=0.005)
    assert np.median(depth[:60]) == pytest.approx(3, rel=0.01)
    mesh, cloud = (trimesh.load(tmp_path / name) for name in ("mesh.ply", "cloud.ply"))
    for points in cloud.vertices, trimesh.sample.sample_surface(mesh, 50_000, seed=0)[0]:
        assert sides_of_crate(points) == pytest.approx([1.2, 0.9], rel=0.02)
    normals, convention = read_normals(tmp_path / "normals.png")
    assert convention == "opencv"
    assert normals[middle].mean(axis=(0, 1))[2] < -np.cos(np.radians(20))
    [person] = json.loads((tmp_path / "scene.json").read_text())["people"]
    joints = np.array([person["joints"][name] for name in JOINTS])
    assert joints == pytest.approx(JOINTS_ON_CRATE, abs=0.01)
    for pair in map(list, combinations(range(17), 2)):
        found, true = (np.linalg.norm(np.subtract(*a[pair])) for a in (joints, JOINTS_ON_CRATE))
        assert found == pytest.approx(true, rel=0.02)


def test_a_thin_limb_takes_its_owners_depth_and_a_hidden_joint_none():
    depth, joints = np.full((400, 400), 9, np.float32), np.zeros((1, 17, 3), np.float32)
    depth[50:350, 150:250], depth[99:102, 250:380], depth[330:] = 3, 2.8, 1
    joints[0, [5, 11, 9, 15]] = [200, 100, 1], [200, 250, 1], [350, 100, 1], [200, 380, 1]

    [lifted] = lift(joints, depth, Camera(fx=300, fy=300, cx=200, cy=200))

    assert lifted[[5, 11, 9]] == pytest.approx(
        np.array([[0, -1, 3], [0, 0.5, 3], [1.4, -2.8 / 3, 2.8]])
    )
    assert np.isnan(np.delete(lifted, [5, 11, 9], axis=0)).all()


def test_without_a_calibration_nothing_is_begun(cli, crate, tmp_path):
    status, _, said = cli("scene", *crate[:2], "-o", tmp_path / "out")
    assert (status, (tmp_path / "out").exists()) == (2, False)
    assert "needs a calibration" in said
