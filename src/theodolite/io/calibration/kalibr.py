"""Kalibr's `camchain.yaml` and EuRoC's `sensor.yaml`, which describe a camera in the same way."""

from collections.abc import Sequence

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.common import StereoCalibration, inverse, lens_of
from theodolite.io.calibration.entries import Entries


def parse_camchain(chain: Entries) -> Rig:
    """Make a rig from `cam0` and `cam1`. Any further cameras are passed over."""
    if "cam1" not in chain:
        raise TheodoliteError("it describes one camera; calibrate the two as a stereo pair.")
    first, second = chain.section("cam0"), chain.section("cam1")
    lenses = _lens(first), _lens(second)
    # T_a_b takes points from b's frame to a's. OpenVINS writes T_imu_cam in place of T_cam_imu.
    if "T_cn_cnm1" not in second and "T_cam_imu" in second:
        pose = _pose(second, "T_cam_imu") @ inverse(_pose(first, "T_cam_imu"))
    elif "T_cn_cnm1" not in second and "T_imu_cam" in second:
        pose = inverse(_pose(second, "T_imu_cam")) @ _pose(first, "T_imu_cam")
    else:
        pose = _pose(second, "T_cn_cnm1")
    return _rig(lenses, pose)


def parse_sensors(sensors: Sequence[Entries]) -> Rig:
    """Make a rig from two cameras' files, in either order. T_BS takes points to the body frame."""
    if len(sensors) != 2:
        raise TheodoliteError("a sensor.yaml describes one camera; give cam0's and cam1's.")
    first, second = sensors
    pose = inverse(_pose(second, "T_BS")) @ _pose(first, "T_BS")
    return _rig((_lens(first), _lens(second)), pose)


def _pose(camera: Entries, name: str) -> np.ndarray:
    return camera.numbers(name, count=16).reshape(4, 4)


def _lens(camera: Entries) -> Lens:
    if (model := camera.text("camera_model", "pinhole")) != "pinhole":
        raise TheodoliteError(
            f"its camera model '{model}' is not supported; calibrate with pinhole-radtan or "
            "pinhole-equi."
        )
    fx, fy, cx, cy = camera.numbers("intrinsics", count=4).tolist()
    width, height = camera.numbers("resolution", count=2)
    camera.value("distortion_model")  # Both models have four coefficients, so it is required.
    return lens_of(
        Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=(int(height), int(width))),
        camera.numbers("distortion_coeffs", "distortion_coefficients"),
        camera.text("distortion_model"),
    )


def _rig(lenses: tuple[Lens, Lens], second_from_first: np.ndarray) -> Rig:
    """The cameras are only numbered, so their positions tell which is the left one."""
    pose = second_from_first
    if pose[0, 3] > 0:
        lenses, pose = (lenses[1], lenses[0]), inverse(pose)
    cameras = StereoCalibration(lenses=lenses, rotation=pose[:3, :3], translation=pose[:3, 3])
    return cameras.rectified()
