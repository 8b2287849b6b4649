"""Read camera calibrations. A file's format is detected from its contents, not from its name."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Protocol

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.text import read_text
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Rig
from theodolite.io.calibration import benchmarks, kalibr, oak, opencv, ros, zed
from theodolite.io.calibration.entries import Entries, plain_name
from theodolite.io.sides import other_view

_KINDS = (
    "These are read: our rig file, OpenCV's M1 D1 M2 D2 R T, ROS's camera_info, Kalibr's camchain, "
    "EuRoC's sensor.yaml, ZED's .conf, OAK's JSON, and Middlebury's, ETH3D's and KITTI's calib.txt."
)
_ONE_CAMERA_A_FILE = "ROS", "EuRoC"
# Any camera's file may call its distortion coefficients k1 and k2.
_OPENCV_NAMES = {plain_name(name) for names in opencv.NAMES.values() for name in names}
_OPENCV_NAMES -= {"k1", "k2", "r", "t"}


class CameraInfo(Protocol):
    """A `sensor_msgs/CameraInfo` message of ROS 1 or ROS 2."""

    distortion_model: str


Source = PathLike | CameraInfo | Mapping[str, Any]
"""A calibration file, or one camera's `camera_info` as a message or a dictionary."""


def read_rig(sources: Sequence[Source], *, size: Size | None = None, grey: bool = False) -> Rig:
    """Read a stereo rig from one or two files, or from two `camera_info` in memory.

    Args:
        size: (height, width) of the images, for a file that states no size, or several.
        grey: use KITTI's grey cameras instead of its colour ones.
    """
    if messages := [Entries(s) for s in sources if not isinstance(s, str | os.PathLike)]:
        if not all("K" in message or "camera_matrix" in message for message in messages):
            raise TheodoliteError(
                "a calibration is a Rig, one or two files, or a list of the left and the right "
                "camera's camera_info, as messages or dictionaries."
            )
        try:
            return ros.parse_rig(messages, size)
        except TheodoliteError as error:
            raise TheodoliteError(f"the camera_info: {error}") from error

    texts = {path: _read(path) for path in calibration_files(sources)}
    try:
        return _parse(texts, size, grey)
    except TheodoliteError as error:
        raise TheodoliteError(f"{' and '.join(map(str, texts))}: {error}") from error


def calibration_files(sources: Sequence[Source]) -> list[Path]:
    """The files that `read_rig` reads: those given, and the other camera's if only one is."""
    paths = [Path(source) for source in sources if isinstance(source, str | os.PathLike)]
    if len(paths) == 1 and (kind := _kind(_read(paths[0]))) in _ONE_CAMERA_A_FILE:
        with suppress(TheodoliteError, OSError):
            if (other := other_view(paths[0])) and _kind(_read(other)) in (kind, None):
                paths.append(other)
    return paths


def _read(path: Path) -> str:
    try:
        return read_text(path, "a calibration")
    except TheodoliteError as error:
        if isinstance(error.__cause__, UnicodeDecodeError):
            raise TheodoliteError(f"{path} is not a calibration in UTF-8. {_KINDS}") from error
        raise


def _kind(text: str) -> str | None:
    """Tell a format by names that no other one uses, so that a damaged file is still known."""
    keys = re.findall(r"(?<![\w.])([\w.]+)[\"']?[ \t]*:|<(\w+)", re.sub(r"#.*", "", text))
    names = {plain_name(key or tag) for key, tag in keys}
    if "cameradata" in names:
        return "OAK"
    if re.search(r"(?im)^[ \t]*\[(left|right)_cam_\w+\]", text):
        return "ZED"
    if "tbs" in names:
        return "EuRoC"
    if "cam0" in names and names & {"cameramodel", "distortioncoeffs", "camoverlaps", "tcamimu"}:
        return "Kalibr"
    if names & {"projectionmatrix", "rectificationmatrix"} or {"k", "d", "height"} <= names:
        return "ROS"
    if benchmarks.holds_rig(text):
        return "KITTI or Middlebury"
    if names & {*_OPENCV_NAMES, "theodoliteformat"}:
        return "OpenCV"
    return "OpenCV" if "opencv-matrix" in text and {"r", "t"} <= names else None


def _parse(files: dict[Path, str], size: Size | None, grey: bool) -> Rig:
    kinds, texts = {path: _kind(text) for path, text in files.items()}, [*files.values()]
    known = sorted({kind for kind in kinds.values() if kind})
    if not known:
        raise TheodoliteError(f"it is no calibration of two cameras in a known format. {_KINDS}")
    if len(known) > 1:
        raise TheodoliteError(f"they are of different kinds, {' and '.join(known)}; give one kind.")
    if known[0] in _ONE_CAMERA_A_FILE and None in kinds.values():
        path = next(path for path, kind in kinds.items() if kind is None)
        raise TheodoliteError(f"{path.name} is truncated, or is not {known[0]}'s kind of file.")
    own = [text for path, text in files.items() if kinds[path]]
    if len(own) > 1 and known[0] in ("Kalibr", "ZED", "OAK"):
        raise TheodoliteError("each of them describes both cameras; give only one.")
    match known[0]:
        case "OpenCV":
            return opencv.parse_rig(texts, size)
        case "ROS":
            return ros.parse_rig([*map(Entries.parse, texts)], size)
        case "EuRoC":
            return kalibr.parse_sensors([*map(Entries.parse, texts)])
        case "Kalibr":
            return kalibr.parse_camchain(Entries.parse(own[0]))
        case "ZED":
            return zed.parse_rig(own[0], size)
        case "OAK":
            return oak.parse_rig(Entries.parse(own[0]), size)
    return benchmarks.parse_rig("\n".join(texts), size, grey=grey)
