"""Random postures of daily life and sport, as the turn of each bone from standing at attention.

The body faces +z with y up, so its left is +x. Tables give the left side, in degrees, as means and
standard deviations; the right side is their mirror image.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

Spread = tuple[tuple[float, ...], tuple[float, ...]]

# Raised from hanging; towards (0 ahead, 90 the side); twisted inwards; elbow bent.
_ARMS: dict[str, Spread] = {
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
_CALM = {"hanging": 5, "holding": 6, "folded": 1, "at the face": 2, "on the hip": 1.0, "resting": 2}
_CALM |= {"reaching": 1.5, "spread": 0.7, "cocked": 0.5, "raised": 0.5, "trailing": 0.7}
_SEATED = {"resting": 7, "holding": 4, "at the face": 2.5, "folded": 1, "reaching": 1, "hanging": 1}
_LIVELY = {"spread": 5.0, "reaching": 3, "across": 2, "cocked": 2, "raised": 2, "holding": 3}
_LIVELY |= {"trailing": 2, "swinging": 2, "at the face": 1}

# Hip bent; spread; twisted inwards; knee bent.
_STRAIGHT: Spread = (3, 3, -8, 7), (7, 4, 10, 7)
_SITTING: Spread = (72, 10, -8, 82), (12, 12, 14, 24)
_CROUCHED: Spread = (48, 13, -5, 50), (18, 9, 12, 20)
_ASTRIDE: Spread = (55, 18, -5, 68), (20, 10, 10, 24)
_FREE: Spread = (35, 14, -8, 55), (38, 16, 20, 42)


class _Activity(NamedTuple):
    share: float
    lean: tuple[float, float]
    """Of the pelvis, forwards."""
    sway: float
    """How much the trunk bends, twists and tips."""
    legs: tuple[Spread, Spread]
    arms: dict[str, float]


_ACTIVITIES = {
    "standing": _Activity(24, (0, 4), 5, (_STRAIGHT, _STRAIGHT), _CALM),
    "walking": _Activity(
        13,
        (3, 3),
        4,
        (((20, 0, -5, 14), (10, 3, 6, 12)), ((-10, 0, -5, 25), (9, 3, 6, 17))),
        {"hanging": 4, "swinging": 3, "trailing": 2, "holding": 3, "at the face": 0.7},
    ),
    "running": _Activity(
        7,
        (12, 8),
        9,
        (((50, 4, -5, 50), (20, 6, 8, 28)), ((-10, 4, -5, 58), (15, 6, 8, 32))),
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
    "lying": _Activity(2, (-75, 20), 8, (_STRAIGHT, _FREE), _CALM),
    "leaping": _Activity(4, (15, 35), 17, (_FREE, _FREE), _LIVELY),
}
_MIRROR = np.diag([-1.0, 1, 1])


@dataclass(frozen=True, kw_only=True)
class Posture:
    """How a body is held."""

    activity: str
    turns: dict[str, np.ndarray]
    """Each bone's (3, 3) rotation within its parent, by the rig's names."""
    grips: dict[str, float]
    """For "l" and "r", how far each finger joint is curled, in radians."""


def random_posture(rng: np.random.Generator) -> Posture:
    """A posture of some activity. Limbs keep to their ranges, but may pass through each other."""
    name = pick(rng, {name: activity.share for name, activity in _ACTIVITIES.items()})
    activity = _ACTIVITIES[name]
    lean, sway = rng.normal(*activity.lean), activity.sway
    bend = rng.normal([0.5 * sway, 0, 0], [sway, 1.7 * sway, 0.8 * sway])
    gaze = rng.normal([4 - 0.5 * (lean + bend[0]), 0, 0], [13, 27, 7])
    turns = {"pelvis": turn(lean, 0, rng.normal(0, 0.7 * sway))}
    turns |= dict.fromkeys(["spine_01", "spine_02", "spine_03"], turn(*bend / 3))
    turns |= dict.fromkeys(["neck_01", "head"], turn(*gaze / 2))

    arm = _draw(rng, _ARMS[pick(rng, activity.arms)])
    alike = rng.random() < 0.4
    other = rng.normal(arm, 9) if alike else _draw(rng, _ARMS[pick(rng, activity.arms)])
    legs = [_draw(rng, spread) for spread in activity.legs]
    if activity.legs[0] == activity.legs[1] and rng.random() < 0.6:
        legs[1] = rng.normal(legs[0], 6)
    for side, angles, leg in zip(rng.permutation(["l", "r"]), (arm, other), legs, strict=True):
        for bone, rotation in (_arm(rng, *angles) | _leg(rng, *leg)).items():
            turns[f"{bone}_{side}"] = rotation if side == "l" else _MIRROR @ rotation @ _MIRROR
    return Posture(activity=name, turns=turns, grips={side: rng.uniform(0, 1.2) for side in "lr"})


def turn(x: float, y: float, z: float) -> np.ndarray:
    """The (3, 3) rotation for a rotation vector in degrees."""
    return cv2.Rodrigues(np.radians([x, y, z]))[0]


def pick(rng: np.random.Generator, shares: dict[str, float]) -> str:
    """One of the keys, in proportion to its value."""
    ends = np.cumsum(list(shares.values()))
    return list(shares)[int(np.searchsorted(ends, rng.random() * ends[-1]))]


def _draw(rng: np.random.Generator, spread: Spread) -> np.ndarray:
    return rng.normal(*spread)


def _arm(
    rng: np.random.Generator, raised: float, towards: float, twist: float, elbow: float
) -> dict[str, np.ndarray]:
    raised, heading = min(abs(raised), 175), np.radians(towards)
    swing = turn(-raised * np.cos(heading), 0, raised * np.sin(heading))
    shrug = turn(0, *rng.normal([-0.1 * raised * np.cos(heading), 0.2 * max(raised - 45, 0)], 4))
    roll = rng.normal(20, 35)
    return {
        "clavicle": shrug,
        "upperarm": shrug.T @ swing @ turn(0, -twist, 0),
        "lowerarm": turn(-min(abs(elbow), 148), 0, 0) @ turn(0, -roll / 2, 0),
        "hand": turn(0, -roll / 2, 0) @ turn(rng.normal(0, 10), 0, rng.normal(0, 20)),
    }


def _leg(
    rng: np.random.Generator, hip: float, spread: float, twist: float, knee: float
) -> dict[str, np.ndarray]:
    return {
        "thigh": turn(-np.clip(hip, -35, 130), 0, 0) @ turn(0, 0, spread) @ turn(0, -twist, 0),
        "calf": turn(min(abs(knee), 150), 0, 0),
        "foot": turn(rng.normal(2, 11), rng.normal(4, 6), 0),
    }
