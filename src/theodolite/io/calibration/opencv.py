"""OpenCV's YAML, XML and JSON files, as its stereo sample writes them. Our rig file is one."""

from collections.abc import Sequence
from contextlib import suppress
from functools import reduce
from operator import or_

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Rig
from theodolite.io.calibration.common import (
    StereoCalibration,
    camera_of,
    common_size,
    lens_of,
    require_central,
)
from theodolite.io.calibration.entries import Entries

FORMAT_VERSION = 1

NAMES = {
    "M1": ("M1", "K1", "cameraMatrix1", "cameraMatrixLeft", "K_left", "left_K", "cameraMatrixL"),
    "M2": ("M2", "K2", "cameraMatrix2", "cameraMatrixRight", "K_right", "right_K", "cameraMatrixR"),
    "D1": ("D1", "distCoeffs1", "distCoeffsLeft", "D_left", "left_D", "distCoeffsL"),
    "D2": ("D2", "distCoeffs2", "distCoeffsRight", "D_right", "right_D", "distCoeffsR"),
    "R": ("R",),
    "T": ("T",),
}
"""The names under which programs store each matrix."""


def encode_rig(cameras: StereoCalibration) -> bytes:
    """Encode a calibration as a rig file."""
    height, width = common_size(*cameras.lenses)
    storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
    storage.write("theodolite_format", FORMAT_VERSION)
    storage.write("image_width", width)
    storage.write("image_height", height)
    storage.write("distortion_model", "fisheye" if cameras.lenses[0].fisheye else "plumb_bob")
    for number, lens in enumerate(cameras.lenses, 1):
        storage.write(f"M{number}", lens.camera.matrix)
        storage.write(f"D{number}", lens.distortion.reshape(1, -1))
    storage.write("R", cameras.rotation)
    storage.write("T", cameras.translation.reshape(3, 1))
    return storage.releaseAndGetString().encode()


def parse_rig(texts: Sequence[str], size: Size | None) -> Rig:
    """Parse one file, or the pair `intrinsics.yml` and `extrinsics.yml` of OpenCV's sample."""
    entries = reduce(or_, map(_entries, texts))
    if entries.number("theodolite_format", default=FORMAT_VERSION) != FORMAT_VERSION:
        raise TheodoliteError("its format version is newer than this release; update Theodolite.")

    def array(name: str, *sizes: int) -> np.ndarray:
        if not any(alias in entries for alias in NAMES[name]):
            raise TheodoliteError(
                f"it has no {name}. M1, D1, M2, D2, R and T are needed; if they are in two files, "
                "give both."
            )
        values = entries.numbers(*NAMES[name])
        if values.size not in (sizes or (values.size,)):
            raise TheodoliteError(f"its {name} is not a matrix of the right size.")
        return values

    left, right = array("M1", 9).reshape(3, 3), array("M2", 9).reshape(3, 3)
    if stated := _stated_size(entries):
        size = stated
    else:
        centre = left[0, 2], left[1, 2]
        require_central(centre, size, within=0.1, add="image_width and image_height")
        size = size or (max(round(2 * left[1, 2]), 1), max(round(2 * left[0, 2]), 1))

    flagged = "fisheye_model" in entries and entries.value("fisheye_model") not in (0, "0", "false")
    model = entries.text("distortion_model", "fisheye" if flagged else "")
    if not model and array("D1").size == 4:
        raise TheodoliteError(
            "its four distortion coefficients may be a fisheye's or a pinhole's. Add the line "
            "'distortion_model: fisheye' or 'distortion_model: plumb_bob'."
        )
    rotation = array("R", 3, 9)
    return StereoCalibration(
        lenses=(
            lens_of(camera_of(left, size), array("D1"), model),
            lens_of(camera_of(right, size), array("D2"), model),
        ),
        rotation=rotation.reshape(3, 3) if rotation.size == 9 else cv2.Rodrigues(rotation)[0],
        translation=array("T", 3),
    ).rectified()


def _stated_size(entries: Entries) -> Size | None:
    for prefix in ("", "image_"):
        if f"{prefix}width" in entries and f"{prefix}height" in entries:
            return int(entries.number(f"{prefix}height")), int(entries.number(f"{prefix}width"))
    for name in ("image_size", "size"):
        with suppress(TheodoliteError):  # `size` may also be that of the board's squares.
            width, height = entries.numbers(name, count=2)
            return int(height), int(width)
    return None


def _entries(text: str) -> Entries:
    """Parse a file's top-level entries. Its matrices may be OpenCV's own, or plain lists."""

    def value(node: cv2.FileNode) -> object:
        if node.isMap():
            return node.mat() if "dt" in node.keys() else None  # noqa: SIM118
        if node.isSeq():
            return [value(node.at(index)) for index in range(node.size())]
        return node.string() if node.isString() else node.real()

    text = text.strip()
    if "opencv-matrix" not in text and not text.startswith("<"):
        return Entries.parse(text)
    if not text.startswith(("%YAML", "<", "{")):
        text = f"%YAML:1.0\n{text}"
    try:
        storage = cv2.FileStorage(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        names = storage.root().keys()
        return Entries({name: value(storage.getNode(name)) for name in names})
    except (cv2.error, SystemError, RecursionError) as error:
        cause = str(error.__cause__ or error).partition("error:")[2].strip().partition("\n")[0]
        raise TheodoliteError(f"OpenCV cannot read it; it may be truncated ({cause}).") from error
