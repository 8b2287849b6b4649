"""Read camera calibrations. A file's format is detected from its contents, not from its name."""

import re
from collections.abc import Sequence
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.text import read_text
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Rig
from theodolite.io.calibration import benchmarks, opencv, ros


def read_rig(paths: Sequence[Path], *, size: Size | None = None, grey: bool = False) -> Rig:
    """Read a stereo rig from our own, OpenCV's, Middlebury's, KITTI's or ROS's files.

    Args:
        size: (height, width) of the images, for a file that does not state its image size.
        grey: use KITTI's grey cameras instead of its colour ones.
    """
    texts = {path: read_text(path, "a calibration") for path in paths}
    everything = "\n".join(texts.values())
    try:
        if "opencv-matrix" in everything:
            return opencv.parse_rig(texts.values(), size)
        if re.search(r"camera_matrix\W*:|distortion_model\W*:", everything):
            return ros.parse_rig(_with_other_camera(texts))
        return benchmarks.parse_rig(everything, size, grey=grey)
    except TheodoliteError as error:
        raise TheodoliteError(f"{' and '.join(map(str, paths))}: {error}") from error


def _with_other_camera(texts: dict[Path, str]) -> list[str]:
    """If only `left.yaml` is given, also read the `right.yaml` beside it, and the reverse."""
    if len(texts) == 1:
        (path,) = texts
        other = {"left": "right", "right": "left"}
        wanted = re.sub("left|right", lambda side: other[side[0]], path.name.lower())
        partners = (p for p in path.parent.iterdir() if p.name.lower() == wanted and p != path)
        texts = texts | {partner: read_text(partner, "a calibration") for partner in partners}
    return list(texts.values())
