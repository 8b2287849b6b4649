"""Random postures of daily life and sport, as bone rotations from standing at attention.

The body faces +z with y up, so its left is +x. The tables give means and standard deviations in
degrees, for the left side. The right side is mirrored.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

Distribution = tuple[tuple[float, ...], tuple[float, ...]]

# Arm angles: elevation, direction (0 is ahead, 90 is sideways), inward twist, elbow flexion.
_ARMS: dict[str, Distribution] = {
    "hanging": ((13, 80, 25, 22), (6, 45, 20, 14)),
    "swinging": ((28, 35, 20, 35), (12, 20, 15, 22)),
    "trailing": ((35, 150, 30, 50), (15, 18, 20, 35)),
    "holding": ((22, 50, 35, 88), (11, 40, 22, 22)),
    "folded": ((28, 25, 72, 102), (8, 15, 8, 10)),
    "at the face": ((45, 25, 28, 132), (20, 22, 14, 10)),
    "on the hip": ((42, 118, 82, 85), (8, 12, 10, 14)),
    "resting": ((36, 22, 42, 58), (13, 22, 18, 22)),
    "reaching": ((72, 15, 30, 32), (22, 32, 25, 24)),
    "across": ((55, -25, 50, 40), (22, 18, 20, 28)),
    "spread": ((58, 85, 20, 32), (24, 24, 40, 24)),
    "cocked": ((75, 78, -55, 95), (24, 26, 28, 24)),
    "raised": ((140, 52, -10, 38), (20, 26, 35, 30)),
}
# The relative probability of each arm position, for three kinds of activity.
_CALM = {"hanging": 5, "holding": 6, "folded": 1, "at the face": 2, "on the hip": 1.0, "resting": 2}
_CALM |= {"reaching": 1.5, "spread": 0.7, "cocked": 0.5, "raised": 0.5, "trailing": 0.7}
_SEATED = {"resting": 7, "holding": 4, "at the face": 2.5, "folded": 1, "reaching": 1, "hanging": 1}
_LIVELY = {"spread": 5.0, "reaching": 3, "across": 2, "cocked": 2, "raised": 2, "holding": 3}
_LIVELY |= {"trailing": 2, "swinging": 2, "at the face": 1}

# Leg angles: hip flexion, abduction, inward twist, knee flexion.
_STRAIGHT: Distribution = (3, 3, -8, 7), (7, 4, 10, 7)
_SITTING: Distribution = (72, 10, -8, 82), (12, 12, 14, 24)
_CROUCHED: Distribution = (48, 13, -5, 50), (18, 9, 12, 20)
_ASTRIDE: Distribution = (55, 18, -5, 68), (20, 10, 10, 24)
_FREE: Distribution = (35, 14, -8, 55), (38, 16, 20, 42)


class _Activity(NamedTuple):
    share: float
    lean: tuple[float, float]
    """The mean and standard deviation of the pelvis's forward tilt."""
    sway: float
    """The standard deviation of the trunk's angles."""
    legs: tuple[Distribution, Distribution]
    arms: dict[str, float]


_ACTIVITIES = {
    "standing": _Activity(20, (0, 4), 5, (_STRAIGHT, _STRAIGHT), _CALM),
    "walking": _Activity(
        18,
        (3, 3),
        4,
        (((0, 0, -5, 0), (4, 3, 6, 6)),) * 2,
        {"hanging": 4, "swinging": 3, "trailing": 2, "holding": 3, "at the face": 0.7},
    ),
    "running": _Activity(
        8,
        (12, 8),
        9,
        (((12, 4, -5, 0), (9, 6, 8, 12)),) * 2,
        _LIVELY | {"holding": 8, "trailing": 8},
    ),
    "sitting": _Activity(16, (-8, 11), 8, (_SITTING, _SITTING), _SEATED),
    "riding": _Activity(5, (12, 14), 6, (_ASTRIDE, _ASTRIDE), {"resting": 1, "reaching": 1}),
    "balancing": _Activity(12, (24, 14), 11, (_CROUCHED, _CROUCHED), _LIVELY),
    "lunging": _Activity(
        10,
        (14, 12),
        13,
        (((42, 18, -15, 38), (20, 11, 15, 22)), ((-2, 18, -10, 25), (16, 11, 18, 20))),
        _LIVELY,
    ),
    "bending": _Activity(3, (45, 15), 10, (((50, 6, -8, 16), (10, 5, 10, 12)),) * 2, _SEATED),
    "squatting": _Activity(3, (20, 12), 9, (((95, 18, -8, 122), (28, 12, 12, 16)),) * 2, _SEATED),
    "on the ground": _Activity(
        3, (-22, 14), 10, (((85, 20, -28, 75), (22, 15, 30, 50)),) * 2, _SEATED
    ),
    "lying": _Activity(3, (-75, 20), 8, (_STRAIGHT, _FREE), _CALM),
    "leaping": _Activity(4, (15, 35), 17, (_FREE, _FREE), _LIVELY),
    "tumbling": _Activity(4, (170, 75), 12, (((55, 8, -5, 60), (40, 10, 12, 45)),) * 2, _LIVELY),
}
# Hip and knee flexion at each eighth of a stride, from the heel's strike. They add to `legs`.
STRIDES = {
    "walking": ((28, 22, 8, -6, -14, -4, 22, 30), (4, 17, 10, 5, 14, 48, 60, 22)),
    "running": ((35, 25, -2, -18, -8, 18, 48, 50), (20, 42, 25, 18, 70, 105, 88, 35)),
}
_MIRROR = np.diag([-1.0, 1, 1])


@dataclass(frozen=True, kw_only=True)
class Posture:
    """The rotations of the bones and the curl of the fingers."""

    activity: str
    rotations: dict[str, np.ndarray]
    """Each bone's (3, 3) rotation within its parent, by the rig's names."""
    grips: dict[str, float]
    """For "l" and "r", how far each finger joint is curled, in radians."""


def random_posture(rng: np.random.Generator) -> Posture:
    """Draw a posture of a random activity. Limbs may pass through each other."""
    name = weighted_choice(rng, {name: activity.share for name, activity in _ACTIVITIES.items()})
    activity = _ACTIVITIES[name]
    lean, sway = rng.normal(*activity.lean), activity.sway
    bend = rng.normal([0.5 * sway, 0, 0], [sway, 1.7 * sway, 0.8 * sway])
    gaze = rng.normal([4 - 0.5 * (lean + bend[0]), 0, 0], [13, 27, 7])
    rotations = {"pelvis": rotation_deg(lean, 0, rng.normal(0, 0.7 * sway))}
    rotations |= dict.fromkeys(["spine_01", "spine_02", "spine_03"], rotation_deg(*bend / 3))
    rotations |= dict.fromkeys(["neck_01", "head"], rotation_deg(*gaze / 2))

    arm = rng.normal(*_ARMS[weighted_choice(rng, activity.arms)])
    alike = rng.random() < 0.4
    other = rng.normal(arm, 9) if alike else rng.normal(*_ARMS[weighted_choice(rng, activity.arms)])
    legs = [rng.normal(*spread) for spread in activity.legs]
    if name in STRIDES:
        phases, vigour = rng.random() + np.array([0, 0.5]), rng.uniform(0.7, 1.25)
        for leg, phase in zip(legs, phases, strict=True):
            flexions = [np.interp(phase, np.arange(8) / 8, at, period=1) for at in STRIDES[name]]
            leg[[0, 3]] += vigour * np.array(flexions)
    elif activity.legs[0] == activity.legs[1] and rng.random() < 0.6:
        legs[1] = rng.normal(legs[0], 6)
    for side, angles, leg in zip(rng.permutation(["l", "r"]), (arm, other), legs, strict=True):
        for bone, rotation in (_arm(rng, *angles) | _leg(rng, *leg)).items():
            rotations[f"{bone}_{side}"] = rotation if side == "l" else _MIRROR @ rotation @ _MIRROR
    return Posture(
        activity=name, rotations=rotations, grips={side: rng.uniform(0, 1.2) for side in "lr"}
    )


def rotation_deg(x: float, y: float, z: float) -> np.ndarray:
    """Convert a rotation vector in degrees to a (3, 3) matrix."""
    return cv2.Rodrigues(np.radians([x, y, z]))[0]


def weighted_choice(rng: np.random.Generator, shares: dict[str, float]) -> str:
    """Pick a key, with a probability in proportion to its value."""
    ends = np.cumsum(list(shares.values()))
    return list(shares)[int(np.searchsorted(ends, rng.random() * ends[-1]))]


def _arm(
    rng: np.random.Generator, raised: float, towards: float, twist: float, elbow: float
) -> dict[str, np.ndarray]:
    raised, heading = min(abs(raised), 175), np.radians(towards)
    swing = rotation_deg(-raised * np.cos(heading), 0, raised * np.sin(heading))
    shrug = rotation_deg(
        0, *rng.normal([-0.1 * raised * np.cos(heading), 0.2 * max(raised - 45, 0)], 4)
    )
    roll = rng.normal(20, 35)
    return {
        "clavicle": shrug,
        "upperarm": shrug.T @ swing @ rotation_deg(0, -twist, 0),
        "lowerarm": rotation_deg(-min(abs(elbow), 148), 0, 0) @ rotation_deg(0, -roll / 2, 0),
        "hand": rotation_deg(0, -roll / 2, 0)
        @ rotation_deg(rng.normal(0, 10), 0, rng.normal(0, 20)),
    }


def _leg(
    rng: np.random.Generator, hip: float, spread: float, twist: float, knee: float
) -> dict[str, np.ndarray]:
    return {
        "thigh": rotation_deg(-np.clip(hip, -35, 130), 0, 0)
        @ rotation_deg(0, 0, spread)
        @ rotation_deg(0, -twist, 0),
        "calf": rotation_deg(min(abs(knee), 150), 0, 0),
        "foot": rotation_deg(rng.normal(4, 15), rng.normal(4, 6), 0),
    }
