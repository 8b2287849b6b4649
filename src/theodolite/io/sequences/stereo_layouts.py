"""A stereo camera's recordings: KITTI's and EuRoC's layouts, plain folders, and videos."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.text import read_text
from theodolite.io.filenames import list_files
from theodolite.io.footage import Footage
from theodolite.io.images import time_of
from theodolite.io.sequences.recording import Capture, Recording, capture_of, child, failed_capture

_CAMERA_FOLDERS = (
    ("cam0", "cam1"),
    ("image_2", "image_3"),
    ("image_0", "image_1"),
    ("image_02", "image_03"),
    ("image_00", "image_01"),
)
_CALIBRATION_FILES = (
    *("calib.txt", "rig.yaml", "calibration.yaml", "calib_cam_to_cam.txt", "camchain.yaml"),
    "left.yaml",
)


def find(path: Path, second: Path | None) -> Recording:
    """The stereo recording in one input, or in a left and a right one."""
    root = child(path, "mav0") or path
    for names in _CAMERA_FOLDERS if second is None else ():
        left, right = (child(root, name) for name in names)
        if left and right:
            return _from_data_set(root, left, right)
    try:
        footage = Footage.find(path, second)
    except TheodoliteError as error:
        if second is not None or "pair up" in str(error) or not path.is_dir():
            raise
        raise TheodoliteError(
            f"no frames were found in {path}. It should hold the folders rgb and depth, or left "
            "and right, or be in the layout of TUM, 7-Scenes, Redwood, KITTI or EuRoC."
        ) from error
    calibration = _calibration_beside(path if path.is_dir() else path.parent)
    times = _read_times(child(path, "times.txt"), len(footage))

    def captures() -> Iterator[Capture]:
        number = -1
        try:
            for number, (name, views) in enumerate(footage):
                yield capture_of(
                    name, time_of(views[0]) if footage.videos else times[number], *views
                )
        except TheodoliteError as error:  # A video broke off. Its frames so far are good.
            yield failed_capture(f"{number + 1:06}", None, str(error))

    return Recording(
        captures=captures,
        length=len(footage),
        is_stereo=True,
        files=[*footage.files, *calibration],
        calibration=calibration,
    )


def _from_data_set(root: Path, left: Path, right: Path) -> Recording:
    """KITTI's or EuRoC's layout. A frame that only one camera has keeps its place, and fails."""
    lefts, rights = (
        {file.stem: file for file in list_files(child(side, "data") or side)}
        for side in (left, right)
    )
    if not lefts.keys() & rights.keys():
        raise TheodoliteError(f"the frames do not pair up: {left} and {right} share no file name.")
    names = sorted(lefts.keys() | rights.keys(), key=lambda name: name.zfill(24))
    times = _read_times(child(root, "times.txt") or child(left, "timestamps.txt"), len(names))
    captures = []
    for name, time in zip(names, times, strict=True):
        time = int(name) / 1e9 if re.fullmatch(r"\d{19}", name) else time
        if name in lefts and name in rights:
            captures.append(capture_of(name, time, lefts[name], rights[name]))
        else:
            alone = lefts.get(name) or rights[name]
            message = f"the frames do not pair up: the other camera has no view for {alone}."
            captures.append(failed_capture(name, time, message))
    sensors = [file for side in (left, right) if (file := child(side, "sensor.yaml"))]
    calibration = sensors or _calibration_beside(root)
    return Recording(
        captures=lambda: iter(captures),
        length=len(captures),
        is_stereo=True,
        files=[*lefts.values(), *rights.values(), *calibration],
        calibration=calibration,
    )


def _calibration_beside(folder: Path) -> list[Path]:
    file = child(folder, *_CALIBRATION_FILES) or child(
        folder.absolute().parent, *_CALIBRATION_FILES
    )
    return [file] if file else []


def _read_times(file: Path | None, count: int) -> Sequence[float | None]:
    """One time for each frame, from KITTI's lines of seconds or of dates."""
    if file is None:
        return [None] * count
    lines = [
        line.strip() for line in read_text(file, "a list of times", limit=100 << 20).split("\n")
    ]
    try:
        times = [
            datetime.fromisoformat(line).replace(tzinfo=UTC).timestamp()
            if ":" in line
            else float(line)
            for line in lines
            if line and line[0] != "#"
        ]
    except ValueError as error:
        raise TheodoliteError(f"{file} should have one time on each line ({error}).") from error
    if len(times) < count:
        raise TheodoliteError(f"{file} has {len(times)} times for {count} frames; add the rest.")
    return times[:count]
