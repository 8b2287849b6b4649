"""The TOML file of Anipose, FreeMoCap and Pose2Sim, which has a table for each camera."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.text import read_text
from theodolite.geometry import se3
from theodolite.geometry.multiview import CalibratedCamera
from theodolite.io.calibration.common import camera_of, lens_of

METRES_PER_UNIT = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_COUNTS = {
    "size": (2,),
    "matrix": (9,),
    "distortions": (0, 4, 5, 8, 12, 14),
    "rotation": (3, 9),
    "translation": (3,),
}
"""How many numbers each entry of a camera may have."""


@dataclass(frozen=True, kw_only=True)
class CameraGroup:
    """Cameras that were calibrated together."""

    cameras: tuple[CalibratedCamera, ...]
    unit: str | None = None
    """The unit of their positions: "m", "cm" or "mm". None of the three programs records it."""


def is_camera_group(path: Path) -> bool:
    """Whether a calibration is of this kind, even if it is damaged."""
    text = read_text(path, "a calibration")
    return path.suffix.lower() == ".toml" or bool(re.search(r"(?m)^\s*distortions\s*=", text))


def read_camera_group(path: Path) -> CameraGroup:
    """Read the cameras in the order of the file. Tables such as `[metadata]` are not cameras."""
    try:
        document = tomllib.loads(read_text(path, "a calibration"))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise TheodoliteError(f"{path} is not valid TOML: {error}.") from error
    tables = {
        key: {name.lower(): value for name, value in table.items()}
        for key, table in document.items()
        if isinstance(table, dict)
    }
    cameras = []
    for key, table in tables.items():
        if len(table.keys() & _COUNTS) > 1:
            try:
                cameras.append(_camera(key, table))
            except TheodoliteError as error:
                raise TheodoliteError(f"{path}, camera [{key}]: {error}") from error
    if len(cameras) < 2:
        raise TheodoliteError(
            f"{path} describes {'one camera' if cameras else 'no camera'}. 3D needs two or more, "
            f"each in a table with {', '.join(_COUNTS)}."
        )
    for number, camera in enumerate(cameras):
        for other in cameras[:number]:
            if camera.name == other.name:
                raise TheodoliteError(f"{path} has two cameras named {camera.name}; rename one.")
            if np.allclose(camera.position, other.position, rtol=0, atol=1e-9):
                raise TheodoliteError(
                    f"{path} puts the cameras {other.name} and {camera.name} in the same place. "
                    "Calibrate their extrinsics."
                )
    unit = tables.get("metadata", {}).get("unit")
    if unit not in (None, *METRES_PER_UNIT):
        raise TheodoliteError(f'{path} has the unit {unit!r}; write "m", "cm" or "mm".')
    return CameraGroup(cameras=tuple(cameras), unit=unit)


def _camera(key: str, table: Mapping[str, Any]) -> CalibratedCamera:
    size, matrix, distortion, rotation, translation = (_numbers(table, name) for name in _COUNTS)
    if not np.allclose(matrix[6:], [0, 0, 1]):
        raise TheodoliteError("the last row of its matrix must be [0, 0, 1]. Is it transposed?")
    rotation = cv2.Rodrigues(rotation)[0] if rotation.size == 3 else rotation.reshape(3, 3)
    if not np.allclose(rotation @ rotation.T, np.eye(3), atol=1e-3):
        raise TheodoliteError("its rotation is neither a Rodrigues vector nor a rotation matrix.")
    if (fisheye := table.get("fisheye", False)) not in (True, False):
        raise TheodoliteError(f"fisheye must be true or false, without quotes, not {fisheye!r}.")
    intrinsics = camera_of(matrix.reshape(3, 3), (round(size[1]), round(size[0])))
    return CalibratedCamera(
        name=str(table.get("name", "")) or key,
        intrinsics=intrinsics,
        distortion=lens_of(intrinsics, distortion, "fisheye" if fisheye else "").distortion,
        fisheye=bool(fisheye),
        camera_from_world=se3.compose(rotation, translation),
    )


def _numbers(table: Mapping[str, Any], name: str) -> np.ndarray:
    if name not in table:
        raise TheodoliteError(f"it has no '{name}'. A camera needs {', '.join(_COUNTS)}.")
    try:
        values = np.array(table[name], float).ravel()
    except (TypeError, ValueError, OverflowError):
        values = np.array([np.nan])
    if values.size not in _COUNTS[name] or not np.isfinite(values).all():
        counts = " or ".join(str(count) for count in _COUNTS[name] if count)
        raise TheodoliteError(f"its '{name}' must be a list of {counts} finite numbers.")
    return values
