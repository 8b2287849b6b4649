"""Find the unit and the upward direction of a calibration, which its file does not state."""

import warnings
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from theodolite.core.errors import TheodoliteWarning
from theodolite.geometry import se3
from theodolite.geometry.mesh import dots, unit
from theodolite.geometry.multiview import CalibratedCamera
from theodolite.io.calibration.anipose import METRES_PER_UNIT
from theodolite.tasks.pose.mocap.markers import SIDES, Landmarks, has_human_limbs
from theodolite.tasks.pose.mocap.motion import Motion
from theodolite.tasks.pose.mocap.signals import nan_median

_TRUNK_M = 0.5
"""An adult's distance from the hips to the shoulders."""
_MAX_SPACING_M = 60
"""If there is no person to judge by, cameras that are farther apart are taken to be in mm."""
_MAX_TILT = np.radians(25)


def find_unit(cameras: Sequence[CalibratedCamera], motion: Motion, stated: str | None) -> str:
    """Choose the unit in which the person is of human size. Warn if they are not."""
    body = Landmarks(motion.points, motion.skeleton)
    trunk = float(nan_median(np.linalg.norm(body.middle("shoulder") - body.middle("hip"), axis=1)))
    if not (has_human_limbs(motion.skeleton) and trunk > 0):
        return stated or ("mm" if _spacing(cameras) > _MAX_SPACING_M else "m")
    ratios = {name: trunk * metres / _TRUNK_M for name, metres in METRES_PER_UNIT.items()}
    name = stated or min(ratios, key=lambda name: abs(np.log(ratios[name])))
    if not 0.45 < ratios[name] < 1.6:
        warnings.warn(
            f"the calibration's scale looks wrong: in {name}, the person's trunk is "
            f"{ratios[name] * _TRUNK_M:.2f} m long. Check the size that was given for the "
            "board's squares. Angles are not affected.",
            TheodoliteWarning,
            stacklevel=2,
        )
    return name


def upright_frame(cameras: Sequence[CalibratedCamera], motion: Motion) -> tuple[np.ndarray, str]:
    """Find a (4, 4) `world_from_calibration` that has y up, in the calibration's unit.

    If one of the calibration's axes points up, the axes are only exchanged. A calibration in a
    camera's own frame is levelled, and its floor is put at y = 0.

    Returns:
        The transform, and the axis that was up, such as "z". That is "" if it was levelled.
    """
    up = _upward(cameras, motion)
    axis = int(np.abs(up).argmax())
    sign = np.sign(up[axis])
    nearest = min(np.linalg.norm(camera.position) for camera in cameras)
    is_a_cameras = (axis, sign) == (1, -1) and nearest < 0.1 * _spacing(cameras)
    if abs(up[axis]) > np.cos(_MAX_TILT) and not is_a_cameras:
        # With z up, this gives Pose2Sim's (y, z, x).
        rotation = np.roll(np.eye(3), 1 - axis, axis=0) * [[1], [sign], [sign]]
        return se3.compose(rotation, np.zeros(3)), "-" * int(sign < 0) + "xyz"[axis]
    ahead = unit(np.cross(cameras[0].camera_from_world[0, :3], up))
    rotation, body = (
        np.stack([np.cross(up, ahead), up, ahead]),
        Landmarks(motion.points, motion.skeleton),
    )
    feet = [body[f"{side}_{part}"] for side in SIDES for part in ("ankle", "heel", "big_toe")]
    floor = np.nan_to_num(nan_median(np.fmin.reduce(np.stack(feet) @ up)))
    return se3.compose(rotation, np.array([0, -floor, 0])), ""


def _upward(cameras: Sequence[CalibratedCamera], motion: Motion) -> np.ndarray:
    """Estimate it by least squares: cameras are seldom rolled, and people mostly stand upright."""
    rotations = np.stack([camera.camera_from_world[:3, :3] for camera in cameras])
    rough, body = unit(-rotations[:, 1].sum(axis=0)), Landmarks(motion.points, motion.skeleton)
    level = [rotations[:, 0] / 6, rotations[:, 2] / 30]  # Each is divided by its error in degrees.
    trunks, legs = (
        unit(body.middle(top) - body.middle(bottom))
        for top, bottom in (("shoulder", "hip"), ("hip", "ankle"))
    )
    stands = (dots(trunks, legs) > 0.95) & (legs @ rough > 0.5)
    if stands.any():
        spine = unit((trunks + legs)[stands].mean(axis=0))
        level.append((np.eye(3) - np.outer(spine, spine)) / 3)
        # A walk is level, unless it is clearly on stairs. A longer one counts for more.
        path = np.diff(body.middle("hip")[stands][[0, -1]], axis=0)
        trunk = np.linalg.norm((body.middle("shoulder") - body.middle("hip"))[stands][0])
        if abs(unit(path) @ spine) < 0.1:
            level.append(path / (5 * trunk))
    up = np.linalg.svd(np.vstack(level))[2][-1]
    return up if up @ rough > 0 else -up


def _spacing(cameras: Sequence[CalibratedCamera]) -> float:
    return max(float(np.linalg.norm(a.position - b.position)) for a, b in combinations(cameras, 2))
