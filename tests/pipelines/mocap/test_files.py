"""TRC and BVH as independent readers see them, and the table."""

import csv
from dataclasses import replace

import numpy as np
import pybvh
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation
from trc import TRCData

from tests.motions import figure, walker
from theodolite import CameraFit, Motion, MotionCaptureResult, TheodoliteError, TheodoliteWarning
from theodolite.tasks.pose.mocap.armature import fit_armature
from theodolite.tasks.pose.skeleton import COCO, WITH_FEET, Skeleton
from theodolite.tasks.pose.whole_body import HALPE, WHOLE_BODY

TIMES_S = np.arange(10, 50) / 50
WALK = walker(heading_deg=70)(TIMES_S)
JOINTS = {"UpLeg": "hip", "Leg": "knee", "Foot": "ankle", "ToeBase": "big_toe"}
JOINTS |= {"Arm": "shoulder", "ForeArm": "elbow", "Hand": "wrist"}
FIT = CameraFit(name="cam", offset_s=0, rate=50, error_px=1, used=1, swapped=0)


def result_of(*tracks, skeleton=WITH_FEET):
    people = [
        Motion(
            person=number,
            skeleton=skeleton,
            frames=np.arange(10, 50),
            times_s=TIMES_S,
            rate=50,
            points=points,
            confidence=0.5 * ~np.isnan(points[..., 0]),
            cameras=3 * ~np.isnan(points[..., 0]),
        ).with_gaps_filled(0.1)
        for number, points in enumerate(tracks)
    ]
    return MotionCaptureResult(people=people, skeleton=skeleton, cameras=[FIT])


def with_gaps():
    points = WALK.copy()
    points[[3, 4, *range(20, 30)], WITH_FEET.names.index("left_knee")] = np.nan
    return points


def read_trc(result, path):
    result.save(path)
    (data := TRCData()).load(path)
    return data


def read_bvh(result, path):
    result.save(path)
    data = pybvh.read_bvh_file(path, world_up="+y")
    assert data.frame_time == pytest.approx(0.02)
    return dict(zip(data.joint_names, data.joint_positions().swapaxes(0, 1), strict=True))


def test_trc_holds_the_measured_points_under_the_names_of_pose2sim(tmp_path):
    points = with_gaps()

    data = read_trc(result_of(points), tmp_path / "my walk.trc")

    assert (data["Units"], data["DataRate"], data["NumFrames"]) == ("m", 50, 40)
    assert_allclose(data["Time"], TIMES_S)
    assert data["Markers"][:3] == ["Nose", "LEye", "REye"]
    assert data["Markers"][-6:] == ["LHeel", "RBigToe", "RSmallToe", "RHeel", "Hip", "Neck"]
    read = np.stack([data[name] for name in data["Markers"]], axis=1)
    assert_allclose(read[:, :23], points, atol=1e-5)
    assert_allclose(data["Hip"], points[:, 11:13].mean(axis=1), atol=1e-5)


@pytest.mark.parametrize(
    ("skeleton", "markers"),
    [
        (HALPE, {"Head": 17, "Neck": 18, "Hip": 19, "RBigToe": 21, "LHeel": 24}),
        (WHOLE_BODY, {"LThumb": 93, "LIndex": 96, "LPinky": 108, "RIndex": 117, "RKnee": 14}),
    ],
)
def test_larger_skeletons_have_their_markers_and_a_bvh(tmp_path, skeleton, markers):
    points = WITH_FEET.select(WALK, skeleton.names, fill=np.nan)
    points = np.where(np.isnan(points), np.arange(len(skeleton))[:, None], points)
    result = result_of(points, skeleton=skeleton)

    data = read_trc(result, tmp_path / "a.trc")

    assert len({*data["Markers"]}) == len(data["Markers"])
    for name, index in markers.items():
        assert_allclose(data[name], points[:, index], atol=1e-5)
    toe = read_bvh(result, tmp_path / "a.bvh")["RightToeBase"]
    assert_allclose(toe, result.people[0]["right_big_toe"], atol=2e-4)


@pytest.mark.parametrize("skeleton", [COCO, WITH_FEET], ids=["17", "23"])
def test_bvh_has_the_positions_of_a_rigid_body_that_walks_and_tumbles(tmp_path, skeleton):
    turns = Rotation.from_rotvec(np.outer(np.linspace(0, 7, 40), [1, 0.8, 0.1])).as_matrix()
    result = result_of(WALK[:, : len(skeleton)] @ turns, skeleton=skeleton)

    joints = read_bvh(result, tmp_path / "a.bvh")

    for side in "left", "right":
        for bone, part in JOINTS.items():
            if (name := f"{side}_{part}") in skeleton.names:
                assert_allclose(joints[side.title() + bone], result.people[0][name], atol=2e-4)
    channels = np.loadtxt((tmp_path / "a.bvh").read_text().splitlines()[-40:])
    assert np.abs(np.diff(channels, axis=0)).max() < 120


def test_bvh_stays_rigid_and_near_through_noise_and_gaps(tmp_path):
    points = with_gaps() + np.random.default_rng(0).normal(0, 0.005, WALK.shape)
    points[:, WITH_FEET.names.index("right_wrist")] = np.nan

    joints = read_bvh(result_of(points), tmp_path / "a.bvh")

    assert np.isfinite([*joints.values()]).all()
    assert_allclose(
        np.linalg.norm(joints["LeftLeg"] - joints["LeftUpLeg"], axis=1), 0.44, atol=0.004
    )
    assert_allclose(joints["LeftLeg"], WALK[:, 13], atol=0.05)
    assert_allclose(joints["RightFoot"], WALK[:, 16], atol=0.025)


def test_a_bent_knee_turns_its_bone_about_x_alone():
    (motion,) = result_of(figure(knee=np.tile(np.linspace(0, 120, 40), (2, 1)))).people

    bones = {bone.name: bone.rotations for bone in fit_armature(motion).walk()}

    turns = Rotation.from_matrix(bones["LeftLeg"]).as_rotvec(degrees=True)
    assert_allclose(turns, np.outer(np.linspace(0, 120, 40), [1, 0, 0]), atol=1e-3)
    assert_allclose(bones["RightUpLeg"], np.tile(np.eye(3), (40, 1, 1)), atol=1e-5)


def test_the_table_marks_filled_points_and_leaves_missing_ones_empty(tmp_path):
    result_of(with_gaps(), WALK).save(tmp_path / "a.csv")

    rows = [*csv.DictReader((tmp_path / "a.csv").read_text().splitlines())]

    assert [(r["time_s"], r["frame"], r["person"]) for r in rows[39:41]] == [
        ("0.980000", "49", "0"),
        ("0.200000", "10", "1"),
    ]
    fields = [f"left_knee_{field}" for field in ("cameras", "filled")]
    assert [[rows[n][f] for f in fields] for n in (2, 3, 25)] == [
        ["3", "0"],
        ["0", "1"],
        ["0", "0"],
    ]
    assert float(rows[3]["left_knee_x"]) == pytest.approx(WALK[3, 13, 0], abs=0.005)
    assert (rows[25]["left_knee_x"], rows[25]["left_knee_flexion_deg"]) == ("", "")
    knee = 35 - 28 * np.sin(2 * np.pi * 0.2 / 1.1 + 0.4 * np.sin(0.2) + 0.5)
    assert float(rows[0]["left_knee_flexion_deg"]) == pytest.approx(knee, abs=0.01)


def test_an_animal_gets_its_table_and_its_trc(tmp_path):
    names = "snout", "left fore paw", "tail, tip"
    result = result_of(WALK[:, :3], skeleton=Skeleton(names=names, limbs=(), sigmas=(1, 1, 1)))

    with pytest.warns(TheodoliteWarning, match="BVH needs a human skeleton"):
        written = result.save(tmp_path)

    assert [path.name for path in written] == ["motion.csv", "person0.trc", "report.html"]
    assert "tail, tip_z" in next(csv.reader(written[0].read_text().splitlines()))
    assert read_trc(result, tmp_path / "a.trc")["Markers"] == ["Snout", "LForePaw", "TailTip"]
    with pytest.raises(TheodoliteError, match="BVH needs a human skeleton"):
        result.save(tmp_path, format="bvh")


def test_saving_again_removes_the_people_of_the_earlier_scene(tmp_path):
    for name in "person1.trc", "person1.bvh", "person1-scaled.trc":
        (tmp_path / name).touch()

    result_of(WALK).save(tmp_path, format="trc")

    names = {"person0.trc", "person1.bvh", "person1-scaled.trc", "report.html"}
    assert {path.name for path in tmp_path.iterdir()} == names
    with pytest.raises(TheodoliteError, match="also an input"):
        replace(result_of(WALK), sources=(tmp_path / "person0.trc",)).save(tmp_path / "person0.trc")
