"""A random person who walks, with the exact joints at any moment."""

import numpy as np
from scipy.interpolate import CubicSpline

from theodolite.synthetic.people.appearance import random_appearance
from theodolite.synthetic.people.clothes import random_outfit
from theodolite.synthetic.people.figure import random_body
from theodolite.synthetic.people.person import PosedPerson, posed_piece
from theodolite.synthetic.people.postures import STRIDES, Posture, rotation_deg

_MIN_HEIGHT = 1.5
"""Bodies that are shorter than this are children's."""
_CYCLE = np.array(STRIDES["walking"]).T
_FLEXIONS = CubicSpline(np.linspace(0, 1, 9), [*_CYCLE, _CYCLE[0]], bc_type="periodic")
"""The hip's and the knee's flexion in degrees, by the phase of the stride."""


class Walker:
    """An adult who walks in a straight line on the floor y = 0.

    Args:
        start: (x, z) where they are at time 0.
        heading_deg: their direction, as a rotation about y from +z.
    """

    def __init__(
        self, rng: np.random.Generator, *, start: tuple[float, float], heading_deg: float
    ) -> None:
        self._body = random_body(rng)
        while np.ptp(self._body.vertices[:, 1]) < _MIN_HEIGHT:
            self._body = random_body(rng)
        outfit = random_outfit(self._body, rng)
        self._surfaces = [*random_appearance(self._body, outfit.covered, rng), *outfit.surfaces]
        self._start, self._turn = np.array([start[0], 0, start[1]]), rotation_deg(0, heading_deg, 0)
        self._period_s, self._phase = rng.uniform(1, 1.2), rng.random()

    def at(self, time_s: float) -> PosedPerson:
        """The person at one moment."""
        strides, body = time_s / self._period_s, self._body
        motions = self._turn @ body.motions(walking_posture(self._phase + strides))
        motions[:, :, 3] += self._start + 1.2 * strides * self._turn[:, 2]
        motions[:, 1, 3] += 0.01 - body.feet(motions)[:, 1].min()
        return PosedPerson(
            pieces=[posed_piece(part, motions) for part in self._surfaces if len(part.faces)],
            belongings=[],
            joints=body.joints(motions),
            feet=body.feet(motions),
            head=motions[body.figure.bones.index("head"), :, :3],
            activity="walking",
        )


def walking_posture(phase: float) -> Posture:
    """The posture at `phase` strides after the left heel strikes the floor."""
    swing = np.cos(2 * np.pi * phase)
    rotations = {"pelvis": rotation_deg(3, -4 * swing, 0)}
    rotations |= dict.fromkeys(["spine_01", "spine_02", "spine_03"], rotation_deg(0, 3 * swing, 0))
    for side, sign, lag in ("l", 1, 0), ("r", -1, 0.5):
        hip, knee = _FLEXIONS((phase + lag) % 1)
        rotations |= {
            f"thigh_{side}": rotation_deg(-hip, 0, 0),
            f"calf_{side}": rotation_deg(knee, 0, 0),
            f"foot_{side}": rotation_deg(0, 5 * sign, 0),
            f"upperarm_{side}": rotation_deg(20 * sign * swing, 0, 10 * sign),
            f"lowerarm_{side}": rotation_deg(12 * sign * swing - 28, 0, 0),
        }
    return Posture(activity="walking", rotations=rotations, grips={"l": 0.4, "r": 0.4})
