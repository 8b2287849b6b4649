"""The calibration of a Luxonis OAK, as DepthAI dumps its EEPROM to JSON."""

from dataclasses import replace

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.common import StereoCalibration, camera_of, inverse, lens_of
from theodolite.io.calibration.entries import Entries

_MODELS = {0: "rational_polynomial", 1: "fisheye", 2: "equirectangular", 3: "radial division"}
_METRES_PER_UNIT = {0: 1, 1: 0.01, 2: 0.001, 3: 0.0254, 4: 0.3048}
"""For each `lengthUnit`. A file without one is in centimetres."""


def parse_rig(file: Entries, size: Size | None) -> Rig:
    """Make a rig from the two cameras that the file names as its stereo pair."""
    try:
        listed = {int(socket): camera for socket, camera in file.value("cameraData")}
    except (TypeError, ValueError, OverflowError) as error:
        raise TheodoliteError("its cameraData is not a list of sockets and cameras.") from error
    cameras = {socket: Entries(camera, f"camera {socket}") for socket, camera in listed.items()}
    pair = file.section("stereoRectificationData")
    left, right = (int(pair.number(f"{side}CameraSocket")) for side in ("left", "right"))
    if left not in cameras or right not in cameras:
        raise TheodoliteError("it has no stereo pair; the device may have only one camera.")
    (root, root_from_left), (other, root_from_right) = _chain(cameras, left), _chain(cameras, right)
    if root != other:
        raise TheodoliteError("its extrinsics do not link the left camera with the right.")
    pose = inverse(root_from_right) @ root_from_left
    return StereoCalibration(
        lenses=(_lens(cameras[left], size), _lens(cameras[right], size)),
        rotation=pose[:3, :3],
        translation=pose[:3, 3],
    ).rectified()


def _chain(cameras: dict[int, Entries], socket: int) -> tuple[int, np.ndarray]:
    """Follow each camera's link to the next. Returns the last one, and the transform to it."""
    pose = np.eye(4)
    for _ in cameras:
        link = cameras[socket].section("extrinsics")
        if (target := int(link.number("toCameraSocket"))) not in cameras:
            break
        if (unit := link.number("lengthUnit", default=1)) not in _METRES_PER_UNIT:
            raise TheodoliteError(f"its lengthUnit {unit:g} is not a known unit.")
        step = np.eye(4)
        step[:3, :3] = link.numbers("rotationMatrix", count=9).reshape(3, 3)
        step[:3, 3] = [*map(link.section("translation").number, "xyz")]
        step[:3, 3] *= _METRES_PER_UNIT[int(unit)]
        socket, pose = target, step @ pose
    return socket, pose


def _lens(entries: Entries, size: Size | None) -> Lens:
    height, width = int(entries.number("height")), int(entries.number("width"))
    camera = camera_of(entries.numbers("intrinsicMatrix", count=9).reshape(3, 3), (height, width))
    if size is not None and (rows := round(size[0] * width / size[1])) < height:
        # A wider mode, such as 720p on an 800p sensor, reads the middle rows.
        camera = replace(camera, cy=camera.cy - (height - rows) / 2, size=(rows, width))
    kind = int(entries.number("cameraType", default=0))
    distortion = entries.numbers("distortionCoeff")[: 4 if kind == 1 else None]
    return lens_of(camera, distortion, _MODELS.get(kind, f"number {kind}"))
