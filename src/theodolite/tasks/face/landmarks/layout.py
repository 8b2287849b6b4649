"""Where the dense landmarks lie on a head. Lengths are in millimetres.

The first 51 are iBUG's, without its jaw, and the next two are the pupils. More are spread over the
face and the ears. The last ones slide over the skin, and stay on the outline that a camera sees.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.special import softmax

from theodolite.geometry.mesh import dots, lengths, unit
from theodolite.tasks.face.fitting.terms import surface_samples
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks

FIRST_OF_68 = 17
"""The iBUG number of the first dense landmark."""
PUPILS = [51, 52]
OUTLINE = 25
"""How many landmarks are on the outline, from the left temple around the chin."""

_MIRROR = np.array([-1, 1, 1])
_SOFTNESS_MM = 0.7
"""Vertices within about this distance of the outline share a landmark, so it slides smoothly."""


class LandmarkLayout:
    """The L dense landmarks of a head model that has iBUG's 68.

    Args:
        spread: the vertices that are landmarks too, as `spread_vertices` chooses them.
    """

    def __init__(self, head: HeadModel, spread: Sequence[int]) -> None:
        assert head.landmarks68 is not None
        self.head, self.spread, mean = head, list(spread), 1000 * head.mean.astype(float)
        parts = head.landmarks68[FIRST_OF_68:], head.pupils, Landmarks.at(spread, len(mean))
        self.fixed = Landmarks(np.vstack([part.weights for part in parts]))
        """The landmarks that do not slide."""

        jaw, along = head.landmarks68(mean)[:FIRST_OF_68], np.linspace(0.5, 15.5, OUTLINE)
        anchors = np.stack([np.interp(along, range(len(jaw)), axis) for axis in jaw.T], axis=1)
        self._anchors = anchors = (anchors + anchors[::-1] * _MIRROR) / 2
        self._tangents = unit(np.gradient(anchors, axis=0) * [1, 1, 0])
        # Each landmark slides on a strip that runs from the edge of the face towards its middle.
        offsets = mean - anchors[:, None]
        across = dots(offsets, self._tangents[:, None])
        inwards = dots(offsets, np.cross([0, 0, 1], self._tangents)[:, None])
        beyond = np.maximum(-offsets[..., 2] - 8, 0) + np.maximum(inwards - 28, 0)
        costs = np.square(across / 4) / 2 + np.square(beyond / 2)
        self.strips = np.flatnonzero(_outer_skin(head) & ~_ears(head) & (costs < 12).any(axis=0))
        """The vertices that the outline slides over."""
        self._costs = np.where(costs < 12, costs, np.inf)[:, self.strips]

    def __len__(self) -> int:
        return len(self.fixed.weights) + OUTLINE

    def outline(self, strips: np.ndarray, eye: np.ndarray) -> np.ndarray:
        """Weigh the (S, 3) vertices of the `strips`, to get the outline that is seen from `eye`.

        Both are in the head's frame. Returns (`OUTLINE`, S) weights.
        """
        rays = self._anchors - eye
        outwards, seen = unit(np.cross(rays, self._tangents)), (strips - eye).T
        extents = (outwards @ seen) / (unit(rays) @ seen) * lengths(rays)[:, None]
        weights = softmax(extents / _SOFTNESS_MM - self._costs, axis=1)
        weights[weights < 0.005] = 0
        return weights / weights.sum(axis=1, keepdims=True)

    def points(self, vertices: np.ndarray, eye: np.ndarray) -> np.ndarray:
        """The (L, 3) landmarks on (V, 3) vertices that are seen from `eye`, in the head's frame."""
        strips = vertices[self.strips]
        return np.vstack([self.fixed(vertices), self.outline(strips, eye) @ strips])

    def frontal(self, expression: np.ndarray | float = 0.0) -> np.ndarray:
        """The mean head's (L, 3) landmarks from the front, after (V, 3) moves in metres."""
        return self.points(1000 * (self.head.mean + expression), np.array([0, 0, 1200]))

    @cached_property
    def axes(self) -> np.ndarray:
        """(L, 2, 2) unit vectors in an upright crop, along which errors are measured, as rows.

        On the outline they run along it and across it. Elsewhere they are x and y.
        """
        axes = np.tile(np.eye(2), (len(self), 1, 1))
        x, y, _ = self._tangents.T
        axes[-OUTLINE:] = np.array([[x, -y], [y, x]]).transpose(2, 0, 1)
        return axes

    @cached_property
    def mirrored(self) -> np.ndarray:
        """(L,) the landmark that takes each one's place in a mirror."""
        points = self.frontal(self.head.expressions("jawOpen")[0])  # This parts the lips.
        return linear_sum_assignment(cdist(points, points * _MIRROR, "sqeuclidean"))[1]


def spread_vertices(head: HeadModel, count: int) -> list[int]:
    """Choose about `count` vertices of the face and the ears, symmetrically, far from each other.

    They are densest on the nose, whose shape varies most.
    """
    assert head.landmarks68 is not None
    mean = 1000 * head.mean.astype(float)
    marks, (x, y, z) = head.landmarks68(mean), mean.T
    above_neck = z > np.interp(y, marks[8::-1, 1], marks[8::-1, 2]) - 8
    face = head.face_mask & above_neck & (y < marks[19, 1] + 25)
    allowed = np.flatnonzero(_outer_skin(head) & (face | _ears(head)) & ((x > 3) | (abs(x) < 0.5)))
    spacing = np.where(_ears(head), 3, 1 + lengths(mean - marks[30]).clip(0, 55) / 55)[allowed]
    gaps = cdist(mean[allowed], marks[FIRST_OF_68:]).min(axis=1)
    chosen: dict[int, None] = {}
    twins = KDTree(mean).query(mean * _MIRROR)[1]
    while len(chosen) < count:
        vertex = allowed[(gaps / spacing).argmax()]
        chosen |= dict.fromkeys([int(vertex), int(twins[vertex])])
        gaps = np.minimum(gaps, lengths(mean[allowed] - mean[vertex]))
    return list(chosen)


def _outer_skin(head: HeadModel) -> np.ndarray:
    return np.isin(range(len(head.mean)), surface_samples(head).triangles) & ~head.eyeball_mask


def _ears(head: HeadModel) -> np.ndarray:
    return np.zeros(len(head.mean), bool) if head.ear_mask is None else head.ear_mask
