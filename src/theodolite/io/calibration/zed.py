"""The factory file of a Stereolabs ZED, `SN<serial>.conf`, with sections for each resolution."""

import configparser
import re

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera, Size, describe_size
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.common import StereoCalibration, lens_of
from theodolite.io.calibration.entries import Entries

_SIZES = {
    "4K": (2160, 3840),
    "QHDPLUS": (1800, 3200),
    "2K": (1242, 2208),
    "FHD1200": (1200, 1920),
    "FHD": (1080, 1920),
    "HD": (720, 1280),
    "SVGA": (600, 960),
    "VGA": (376, 672),
}


def parse_rig(text: str, size: Size | None) -> Rig:
    """Parse the sections for pictures of `size`, or else those of the highest resolution."""
    parser = configparser.ConfigParser(
        strict=False, interpolation=None, inline_comment_prefixes=("#", ";"), allow_no_value=True
    )
    try:
        parser.read_string("[title]\n" + re.sub(r"(?m)^[ \t]+", "", text).replace(",", "."))
    except configparser.Error as error:
        raise TheodoliteError(f"it is damaged ({' '.join(str(error).split())}).") from error
    file = Entries(parser)
    sizes = {mode: known for mode, known in _SIZES.items() if f"LEFT_CAM_{mode}" in file}
    # The modes are different crops of the sensor, so another size could have come from any of them.
    mode = next((mode for mode, known in sizes.items() if size in (None, known)), None)
    if mode is None:
        found = ", ".join(map(describe_size, sizes.values())) or "no known size"
        these = f", and these are {describe_size(size)}" if size else ""
        raise TheodoliteError(
            f"it is for views of {found}{these}. Give the camera's frames without resizing them."
        )
    stereo = file.section("STEREO")
    ty, tz = (stereo.number(f"{name}_{mode}", name, default=0) for name in ("TY", "TZ"))
    turn = [stereo.number(f"{name}_{mode}") for name in ("RX", "CV", "RZ")]
    return StereoCalibration(
        lenses=(_lens(file, "LEFT", mode), _lens(file, "RIGHT", mode)),
        rotation=cv2.Rodrigues(np.array(turn))[0],
        translation=np.array([-stereo.number("Baseline"), ty, tz]) / 1000,
    ).rectified()


def _lens(file: Entries, side: str, mode: str) -> Lens:
    section = file.section(f"{side}_CAM_{mode}")
    fx, fy, cx, cy = map(section.number, ("fx", "fy", "cx", "cy"))
    camera = Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=_SIZES[mode])
    if f"{side}_DISTO" in file:  # Newer cameras have a finer model, which holds for every mode.
        section = file.section(f"{side}_DISTO")
    if "k4" in section and "p1" not in section:
        return lens_of(camera, [*map(section.number, ("k1", "k2", "k3", "k4"))], "fisheye")
    higher = [section.number(name, default=0) for name in ("p1", "p2", "k3", "k4", "k5", "k6")]
    return lens_of(camera, [section.number("k1"), section.number("k2"), *higher])
