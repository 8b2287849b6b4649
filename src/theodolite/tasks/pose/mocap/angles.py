"""Joint and segment angles in degrees. In 2D they follow Sports2D's conventions.

A joint's angle is 0 in upright standing, and flexion, abduction and dorsiflexion are positive. A
segment's angle is measured anticlockwise from the horizontal, with the person facing right.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d

from theodolite.geometry.mesh import dots, unit
from theodolite.tasks.pose.mocap.markers import SIDES, Landmarks, has_human_limbs
from theodolite.tasks.pose.mocap.signals import nan_mean
from theodolite.tasks.pose.skeleton import Skeleton

_SEGMENTS = {
    "thigh": ("hip", "knee"),
    "shank": ("knee", "ankle"),
    "foot": ("heel", "big_toe"),
    "upper_arm": ("shoulder", "elbow"),
    "forearm": ("elbow", "wrist"),
}
"""Each segment points from its first keypoint to its second."""
_FACING_S = 0.6
"""The direction in which a person faces is judged over this many seconds."""
_UP = np.array([0.0, 1, 0])


def angles_deg(points: np.ndarray, skeleton: Skeleton, rate: float) -> dict[str, np.ndarray]:
    """Compute each (T,) angle that the skeleton allows. It is NaN where a keypoint is missing.

    Args:
        points: (T, K, 2) in an image with square pixels, or (T, K, 3) with y up.
        skeleton: the K keypoints.
        rate: frames per second.
    """
    if not has_human_limbs(skeleton):
        return {}
    if points.shape[2] == 2:
        angles = _planar(Landmarks(points * [1, -1], skeleton), rate)
    else:
        angles = _spatial(Landmarks(points, skeleton))
    return {name: np.degrees(values) for name, values in angles.items()}


def _segments(body: Landmarks) -> dict[str, np.ndarray]:
    return {
        f"{side}_{name}": body[f"{side}_{end}"] - body[f"{side}_{start}"]
        for name, (start, end) in _SEGMENTS.items()
        for side in SIDES
        if f"{side}_{start}" in body and f"{side}_{end}" in body
    }


def _planar(body: Landmarks, rate: float) -> dict[str, np.ndarray]:
    def centre(part: str) -> np.ndarray:  # From the side, the far hip or shoulder may be hidden.
        return nan_mean(np.stack([body[f"{side}_{part}"] for side in SIDES]), axis=0)

    vectors = _segments(body) | {"trunk": centre("shoulder") - centre("hip")}
    facing = _facing(vectors, body["nose"] - centre("ear"), rate)
    slopes = {name: np.arctan2(v[:, 1], facing * v[:, 0]) for name, v in vectors.items()}
    down, joints = slopes["trunk"] - np.pi, {}
    for side in SIDES:
        thigh, shank, arm, forearm = (
            slopes[f"{side}_{name}"] for name in ("thigh", "shank", "upper_arm", "forearm")
        )
        joints[f"{side}_hip_flexion"] = thigh - down
        joints[f"{side}_knee_flexion"] = thigh - shank
        if (foot := slopes.get(f"{side}_foot")) is not None:
            joints[f"{side}_ankle_dorsiflexion"] = foot - shank - np.pi / 2
        joints[f"{side}_shoulder_flexion"] = arm - down
        joints[f"{side}_elbow_flexion"] = forearm - arm
    return {name: _wrapped(angle) for name, angle in joints.items()} | slopes | _tilts(body)


def _facing(vectors: dict[str, np.ndarray], gaze: np.ndarray, rate: float) -> np.ndarray:
    """(T,) 1 where the person would face right if they were turned upright, and else -1."""

    def turn(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        (a, b), (c, d) = unit(first).T, unit(second).T
        return np.nan_to_num(a * d - b * c)

    votes = turn(gaze, vectors["trunk"])
    for side in SIDES:
        votes += turn(vectors[f"{side}_shank"], vectors[f"{side}_thigh"])
        votes += turn(vectors[f"{side}_upper_arm"], vectors[f"{side}_forearm"]) / 2
        if f"{side}_foot" in vectors:
            votes += turn(vectors[f"{side}_shank"], vectors[f"{side}_foot"])
    return np.where(uniform_filter1d(votes, 1 + 2 * round(_FACING_S * rate / 2)) < 0, -1, 1)


def _spatial(body: Landmarks) -> dict[str, np.ndarray]:
    vectors = _segments(body) | {"trunk": body.middle("shoulder") - body.middle("hip")}
    joints = {}
    for side, sign in zip(SIDES, (1, -1), strict=True):
        for joint, upper, hinge, lower in (
            ("hip", "thigh", "knee", "shank"),
            ("shoulder", "upper_arm", "elbow", "forearm"),
        ):
            # Flexion about the left-right axis and then abduction, as the ISB orders the hip's.
            left, limb = unit(body.across(joint)), unit(vectors[f"{side}_{upper}"])
            ahead = unit(np.cross(left, vectors["trunk"]))
            flexion = np.arctan2(dots(limb, ahead), dots(limb, np.cross(left, ahead)))
            joints[f"{side}_{joint}_flexion"] = _wrapped(flexion)
            joints[f"{side}_{joint}_abduction"] = np.pi / 2 - _between(limb, sign * left)
            joints[f"{side}_{hinge}_flexion"] = _between(limb, vectors[f"{side}_{lower}"])
        if (foot := vectors.get(f"{side}_foot")) is not None:
            angle = _between(vectors[f"{side}_shank"], foot)
            joints[f"{side}_ankle_dorsiflexion"] = angle - np.pi / 2
    ahead = unit(np.cross(body.across("hip"), _UP))
    slopes = {name: np.arctan2(v[:, 1], dots(v, ahead)) for name, v in vectors.items()}
    return joints | slopes | _tilts(body)


def _tilts(body: Landmarks) -> dict[str, np.ndarray]:
    """How far the hips and the shoulders are from level. Positive is higher on the left."""
    lines = {"pelvis": body.across("hip"), "shoulders": body.across("shoulder")}
    return {name: np.arcsin(unit(line)[:, 1].clip(-1, 1)) for name, line in lines.items()}


def _between(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.arccos(dots(unit(first), unit(second)).clip(-1, 1))


def _wrapped(angle: np.ndarray) -> np.ndarray:
    """Wrap to -135 ... 225 degrees, so that a raised arm does not jump as it passes 180."""
    return (angle + 0.75 * np.pi) % (2 * np.pi) - 0.75 * np.pi
