import numpy as np
import pytest

from theodolite import TheodoliteError
from theodolite.geometry import se3
from theodolite.io.trajectory import encode_trajectory, read_trajectory

# A quarter turn about z, which takes x to y, at (1, 2, 3.5).
POSE = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3.5], [0, 0, 0, 1]])
MATRIX = "0 -1 0 1\n1 0 0 2\n0 0 1 3.5\n0 0 0 1\n"


def read(tmp_path, text):
    (tmp_path / "poses.txt").write_text(text)
    return read_trajectory(tmp_path / "poses.txt")


@pytest.mark.parametrize(
    "text",
    [
        "# ground truth\n0 1 2 3.5 0 0 0.7071068 0.7071068\n",
        "A title\ntime;tx;ty;tz;qx;qy;qz;qw\n\n0;1;2;3,5;0;0;0,7071068;0,7071068\r\n",
        "#timestamp,x,y,z,q_w,q_x,q_y,q_z\n0,1,2,3.5,0.7071068,0,0,0.7071068\n",
        "1 1 2 3.5 0 0 0.7071068 0.7071068\n",
        "0 -1 0 1 1 0 0 2 0 0 1 3.5\n",
        MATRIX.replace("\n", " "),
        MATRIX,
        f"0 0 1\n{MATRIX}",
    ],
)
def test_each_format_gives_the_same_pose(tmp_path, text):
    assert np.allclose(read(tmp_path, text).pose_of(0, None, 1), POSE, atol=1e-6)


def test_a_folder_has_a_matrix_in_each_file_and_may_lack_some(tmp_path):
    (tmp_path / "frame-000000.pose.txt").write_text("-inf -inf -inf -inf\n" * 4)
    (tmp_path / "frame-000001.pose.txt").write_text(MATRIX)
    (tmp_path / "intrinsics.txt").write_text("500 500 320 240")
    trajectory = read_trajectory(tmp_path)
    assert trajectory.pose_of(0, None, 2) is None
    assert np.allclose(trajectory.pose_of(1, None, 2), POSE)


def test_poses_are_interpolated_in_time_but_not_across_gaps(tmp_path):
    times = 1305031102 + np.array([0.0, 0.01, 0.02, 0.03, 1.03])
    poses = se3.from_vector(np.arange(5)[:, None] * np.array([0, 0, 0.1, 0, 0, 0.2]))
    trajectory = read(tmp_path, encode_trajectory(times, poses).decode())

    middle = se3.to_vector(trajectory.pose_of(0, times[0] + 0.015, 9))
    assert middle == pytest.approx([0, 0, 0.15, 0, 0, 0.3], abs=1e-4)
    assert trajectory.pose_of(0, times[0] + 0.5, 9) is None
    assert trajectory.pose_of(0, times[0] - 0.1, 9) is None
    with pytest.raises(TheodoliteError, match="5 poses for 9 frames"):
        trajectory.pose_of(0, None, 9)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no numbers"),
        ("0 1 2 3 0 0 0 1\n1 1 2", "3 or 8 numbers"),
        ("n/a 1 2 3 0 0 0 1\n1 1 2 3 0 0 0 1", "line 1"),
        ("0 0 0 0 1 5 6 7", "not a unit quaternion"),
        ("0 1 2 3 0 0 0 1\n1 one 2 3 0 0 0 1", "line 2"),
        (" ".join(map(str, POSE.T.ravel())), "not a rigid transform"),
    ],
)
def test_what_is_not_a_trajectory_is_refused(tmp_path, text, message):
    with pytest.raises(TheodoliteError, match=message):
        read(tmp_path, text)


def test_the_adjoint_moves_a_small_motion_between_frames():
    motion = 1e-5 * np.array([1, -2, 3, 2, 1, -1.0])
    expected = se3.to_vector(POSE @ se3.from_vector(motion) @ se3.invert(POSE))
    assert se3.adjoint(POSE) @ motion == pytest.approx(expected, abs=1e-8)
