"""The `calib.txt` of Middlebury and ETH3D, and KITTI's calibration files. All are rectified."""

import re
from contextlib import suppress

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Rig
from theodolite.io.calibration.common import require_central

# A name, then its value: a bracket, which may span lines, or else the rest of the line.
_ENTRY = re.compile(r"^[^\w\n#]*([a-z]\w*)[^\w\n\[.+-]+(\[[^\]]*\]|.*)", re.MULTILINE)
_KITTI_PAIRS = ("p_rect_02", "p_rect_03"), ("p2", "p3"), ("p_rect_00", "p_rect_01"), ("p0", "p1")


def holds_rig(text: str) -> bool:
    """Whether the text has a camera's matrix as one of these files has it, even if cut short."""
    entries = _Entries(_with_labels(text))
    return any(entries.is_matrix(left) for left in ("cam0", *dict(_KITTI_PAIRS)))


def parse_rig(text: str, size: Size | None, *, grey: bool) -> Rig:
    """Parse the text of a Middlebury, ETH3D or KITTI calibration."""
    entries = _Entries(_with_labels(text))
    for left, right in reversed(_KITTI_PAIRS) if grey else _KITTI_PAIRS:
        if left in entries and "cam0" not in entries:
            return _kitti(entries, left, right, size)
    return _middlebury(entries, size)


def _with_labels(text: str) -> str:
    """Name the projection matrices P0, P1 and so on, in a KITTI file that has only numbers."""
    lines = (line.partition("#")[0] for line in text.lower().splitlines())
    bare = " ".join(line for line in lines if not re.search("[a-df-z]", line))
    bare = bare.replace("\N{MINUS SIGN}", "-")
    for reading in bare, bare.replace(",", "."):  # Commas may be separators or decimal marks.
        with suppress(ValueError):
            numbers = np.array(re.findall(r"[^\s;,\[\]\"']+", reading), float)
            matrices = numbers[: len(numbers) // 12 * 12].reshape(-1, 12)
            # KITTI's poses are also rows of 12 numbers, but none starts with a focal length.
            cameras = [m for m in matrices if m[0] > 1 and m[8:11].tolist() == [0, 0, 1]]
            if cameras:
                rows = (f"P{i}: {' '.join(map(str, m))}\n" for i, m in enumerate(cameras))
                return "".join(rows) + text
    return text


def _middlebury(entries: "_Entries", size: Size | None) -> Rig:
    left = entries.numbers("cam0", 9)
    if "doffs" in entries or "cam1" not in entries:
        offset = entries.numbers("doffs", 1)[0]
    else:
        offset = entries.numbers("cam1", 9)[2] - left[2]
    if "width" in entries or "height" in entries:
        size = int(entries.numbers("height", 1)[0]), int(entries.numbers("width", 1)[0])
    else:
        require_central((left[2], left[5]), size, within=0.2, add="width=W and height=H")
    return Rig(
        focal_length=left[0],
        baseline=entries.numbers("baseline", 1)[0] / 1000,
        principal_point=(left[2], left[5]),
        size=size,
        disparity_offset=offset,
        pixel_aspect=left[4] / (left[0] or 1),
    )


def _kitti(entries: "_Entries", left_name: str, right_name: str, size: Size | None) -> Rig:
    left, right = entries.numbers(left_name, 12), entries.numbers(right_name, 12)
    if (size_name := f"s_rect_0{left_name[-1]}") in entries:
        width, height = entries.numbers(size_name, 2)
        size = int(height), int(width)
    else:
        add = f"S_rect_0{left_name[-1]}: WIDTH HEIGHT"
        require_central((left[2], left[6]), size, within=0.06, add=add)
    return Rig(
        focal_length=left[0],
        baseline=(left[3] - right[3]) / (left[0] or 1),
        principal_point=(left[2], left[6]),
        size=size,
        disparity_offset=right[2] - left[2],
        pixel_aspect=left[5] / (left[0] or 1),
    )


class _Entries:
    """The `name: numbers` lines of a file, in any letter case and with any separators."""

    def __init__(self, text: str) -> None:
        self._values: dict[str, list[str]] = {}
        for name, value in _ENTRY.findall(text.lower().replace("\N{MINUS SIGN}", "-")):
            self._values.setdefault(name, []).append(value.partition("#")[0].strip())
        self._has_points = re.search(r"\d\.\d", " ".join(v[0] for v in self._values.values()))

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def is_matrix(self, name: str) -> bool:
        """Whether `name` holds several numbers. In other files, p1 and p2 are single ones."""
        value = self._values.get(name, [""])[0]
        return len(re.findall(r"[\d.]+(?:e[-+]?\d+)?", value)) >= 4

    def numbers(self, name: str, count: int) -> list[float]:
        if name not in self._values:
            raise TheodoliteError(f"it has no {name}; the file may be truncated.")
        first, *others = (self._parse(name, value, count) for value in self._values[name])
        if any(other != first for other in others):
            raise TheodoliteError(f"it gives {name} twice, with different values; remove one.")
        return first

    def _parse(self, name: str, value: str, count: int) -> list[float]:
        words = re.findall(r"[^\s;,\[\]\"']+", value)
        if len(words) != count and not self._has_points:  # Then try commas as decimal marks.
            words = re.findall(r"[^\s;\[\]\"']+", value.replace(",", "."))
        try:
            return np.asarray_chkfinite(words, float).reshape(count).tolist()
        except ValueError:
            wanted = "one number" if count == 1 else f"{count} numbers"
            raise TheodoliteError(f"{name} should be {wanted}, not '{value}'.") from None
