"""Calibration files. Their kind is told from what they hold, never from their names."""

import re
from collections.abc import Sequence
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.text import read_text
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Rig
from theodolite.io.calibration import benchmarks, opencv, ros


def read_rig(paths: Sequence[Path], *, size: Size | None = None, grey: bool = False) -> Rig:
    """The rig in a file of ours, OpenCV's, Middlebury's or KITTI's, or in two of ROS's.

    Args:
        size: (height, width) of the pictures, for a file that does not say what it was made for.
        grey: take KITTI's grey cameras, not its colour ones.
    """
    texts = {path: read_text(path, "a calibration") for path in paths}
    everything = "\n".join(texts.values())
    try:
        if "opencv-matrix" in everything:
            return opencv.parse_rig(texts.values(), size)
        if re.search(r"camera_matrix\W*:|distortion_model\W*:", everything):
            return ros.parse_rig(_with_partner(texts))
        return benchmarks.parse_rig(everything, size, grey=grey)
    except TheodoliteError as error:
        raise TheodoliteError(f"{' and '.join(map(str, paths))}: {error}") from error


def _with_partner(texts: dict[Path, str]) -> list[str]:
    """Given `left.yaml` alone, read the `right.yaml` beside it too."""
    if len(texts) == 1:
        (path,) = texts
        other = {"left": "right", "right": "left"}
        wanted = re.sub("left|right", lambda side: other[side[0]], path.name.lower())
        partners = (p for p in path.parent.iterdir() if p.name.lower() == wanted and p != path)
        texts = texts | {partner: read_text(partner, "a calibration") for partner in partners}
    return list(texts.values())
