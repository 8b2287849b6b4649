"""Camera trajectories: TUM's format for writing, and TUM's, KITTI's and Redwood's for reading."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from theodolite.core.errors import TheodoliteError
from theodolite.core.text import read_text
from theodolite.geometry import se3
from theodolite.io.filenames import list_files

MAX_BYTES = 200 << 20
MAX_GAP = 0.1
"""Seconds. Poses are interpolated across this, or across one and a half of their usual steps."""
_NAMES = "tx ty tz qx qy qz qw"


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Known poses of a camera."""

    source: Path
    poses: np.ndarray
    """(N, 4, 4) world from camera. NaN for a frame that has none."""
    times: np.ndarray | None = None
    """(N,) in increasing order. None if there is simply one pose for each frame."""

    def pose_of(self, number: int, time: float | None, frame_count: int) -> np.ndarray | None:
        """The pose of a frame, by its time or else by its number. None if there is none."""
        if self._are_numbers and len(self.poses) == frame_count:  # They may count from 1.
            pose: np.ndarray | None = self.poses[number]
        elif self.times is not None and self._are_numbers:
            found = np.searchsorted(self.times, number)
            pose = self.poses[found] if number in self.times[found : found + 1] else None
        elif self.times is not None and time is not None:
            pose = self._interpolate(self.times, time)
        elif len(self.poses) == frame_count:
            pose = self.poses[number]
        else:
            raise TheodoliteError(
                f"{self.source} has {len(self.poses):,} poses for {frame_count:,} frames, and they "
                "cannot be matched by time. Give one pose for each frame, or number them from 0."
            )
        return None if pose is None or np.isnan(pose).any() else pose

    @cached_property
    def _are_numbers(self) -> bool:
        return self.times is not None and not (self.times % 1).any() and self.times[-1] < 1e8

    @cached_property
    def _usual_step(self) -> float:
        assert self.times is not None
        return float(np.median(np.diff(self.times)))

    def _interpolate(self, times: np.ndarray, time: float) -> np.ndarray | None:
        after = int(np.searchsorted(times, time - 1e-4))
        if after < len(times) and times[after] <= time + 1e-4:
            return self.poses[after]
        if after in (0, len(times)):
            return None
        gap, (first, second) = times[after] - times[after - 1], self.poses[after - 1 : after + 1]
        if gap > max(MAX_GAP, 1.5 * self._usual_step) or np.isnan(first + second).any():
            return None
        motion = se3.to_vector(se3.invert(first) @ second)
        return first @ se3.from_vector(motion * (time - times[after - 1]) / gap)


def encode_trajectory(times: np.ndarray, poses: np.ndarray) -> bytes:
    """TUM's lines, `time tx ty tz qx qy qz qw`, for (N, 4, 4) world-from-camera poses."""
    rows = np.hstack([poses[:, :3, 3], Rotation.from_matrix(poses[:, :3, :3]).as_quat(True)])
    digits = 6 if (times % 1).any() else 0
    lines = (
        f"{time:.{digits}f} " + " ".join(f"{value:z.7f}" for value in row) + "\n"
        for time, row in zip(times, rows, strict=True)
    )
    return "".join(lines).encode()


def read_trajectory(path: Path) -> Trajectory:
    """Read world-from-camera poses, in a format that is told by the numbers on each line.

    TUM has 8 numbers a line, and KITTI 12 or 16. Redwood's `.log` and plain 4 x 4 matrices have 4.
    A folder holds one matrix in each text file, as 7-Scenes and ScanNet have them.
    """
    files = [path]
    if path.is_dir():
        files = list_files(path, [".txt"])
        files = [file for file in files if "pose" in file.name.lower()] or files
    rows: list[list[float]] = []
    header = ""
    for file in files:
        text = read_text(file, "a trajectory", limit=MAX_BYTES)
        for number, line in enumerate(text.splitlines(), start=1):
            if (row := _numbers(line)) is None:
                if rows or len(re.findall(r"\d+(?:\.\d+)?", line)) > 6:  # Not just a title.
                    raise TheodoliteError(f"{file}, line {number}: '{line[:60]}' is not numbers.")
            elif row:
                rows.append(row)
            if not rows and line.strip():
                header = line.lower()
    if any(len(row) == 4 for row in rows[:2]):
        rows = [row for row in rows if len(row) != 3]  # Redwood's headings.
    widths = {len(row) for row in rows}
    if len(widths) != 1 or not widths <= {4, 8, 12, 16} or (widths == {4} and len(rows) % 4):
        raise TheodoliteError(
            f"{path} is not a trajectory: each line should be 'time {_NAMES}', or a 3 x 4 or "
            f"4 x 4 matrix, and they have {' or '.join(map(str, sorted(widths))) or 'no'} numbers."
        )
    values = np.array(rows)
    if widths == {8}:
        return _from_quaternions(path, values, header)
    matrices = values.reshape(-1, 3 if widths == {12} else 4, 4)
    poses = np.full((len(matrices), 4, 4), np.nan)
    for index in np.flatnonzero(np.isfinite(matrices).all(axis=(1, 2))):
        poses[index] = check_pose(matrices[index], f"{path}: pose {index}")
    return Trajectory(path, poses)


def check_pose(pose: np.ndarray, name: str) -> np.ndarray:
    """A 3 x 4 or 4 x 4 matrix as an exact rigid transform. Raises if it is far from one."""
    pose = np.asarray(pose, float)
    if pose.shape in ((3, 4), (4, 4)) and np.isfinite(pose).all():
        turn = pose[:3, :3]
        is_rotation = np.allclose(turn @ turn.T, np.eye(3), atol=0.02) and np.linalg.det(turn) > 0
        if is_rotation and np.allclose(pose[3:, :3], 0):
            return se3.orthonormalise(se3.compose(turn, pose[:3, 3]))
    raise TheodoliteError(
        f"{name} is not a rigid transform; give a 4 x 4 matrix with a rotation at the top left "
        "and the camera's position in the last column."
    )


def _numbers(line: str) -> list[float] | None:
    """The numbers on a line, apart from any comment. None if it has words."""
    line = line.partition("#")[0].replace('"', "").replace("\N{MINUS SIGN}", "-").strip()
    if "." not in line and re.search(r"\d[;\t ]+[-\d]", line):  # Its commas are decimal marks.
        line = line.replace(",", ".")
    try:
        return [float(word) for word in re.findall(r"[^\s,;|]+", line)]
    except ValueError:
        return None


def _from_quaternions(path: Path, values: np.ndarray, header: str) -> Trajectory:
    values = values[np.isfinite(values).all(axis=1)]
    values = values[np.argsort(values[:, 0], kind="stable")]
    if not len(values) or np.abs(np.linalg.norm(values[:, 4:], axis=1) - 1).max() > 0.02:
        raise TheodoliteError(
            f"{path}: the last four numbers of a line are not a unit quaternion; each line should "
            f"be 'time {_NAMES}'."
        )
    scalar_first = bool(re.search(r"q\w*w\b.*q\w*x\b", header))
    turns = Rotation.from_quat(values[:, 4:], scalar_first=scalar_first).as_matrix()
    times = values[:, 0] / (1e9 if values[-1, 0] > 1e17 else 1)  # EuRoC counts nanoseconds.
    return Trajectory(path, se3.compose(turns, values[:, 1:4]), times)
