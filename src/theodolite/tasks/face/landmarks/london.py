"""Dense labels for the London set's photos, interpolated between its own 189 points."""

import numpy as np
from scipy.interpolate import CubicSpline, RBFInterpolator
from scipy.optimize import nnls

from theodolite.geometry.mesh import Mesh, dots
from theodolite.tasks.face.alignment import fit_similarity, transform
from theodolite.tasks.face.data.skin import LONDON_FROM_68
from theodolite.tasks.face.landmarks.layout import FIRST_OF_68, OUTLINE, PUPILS, LandmarkLayout

_FEATURES = {n: points for n, points in LONDON_FROM_68.items() if FIRST_OF_68 <= n < 60}
_UPPER_EDGE = {61: [95], 62: [96], 63: [97]}
_LOWER_EDGE = {67: [100], 66: [101], 65: [102]}
_JAW = [134, 109, 110, 111, *range(125, 134), 114, 113, 112, 144]
_NOSE_WINGS = [[62, 63], [67, 68]]
_WINGS_FROM_NOSE_BASE_MM = np.array([[-17.5, -6.5], [17.5, -6.5]])
"""Where those are on the mean head, with y down, model-labelled from a picture of it."""
_SMILE = "mouthSmile", "cheekSquint", "eyeSquint", "mouthUpperUp", "mouthLowerDown", "jawOpen"


class LondonLabeller:
    """Bends the mean head's frontal landmarks onto the labelled points of a photo."""

    def __init__(self, layout: LandmarkLayout) -> None:
        self.layout, head, points = layout, layout.head, layout.frontal()
        self._flat = _flatten(points)
        normals = layout.fixed(Mesh(vertices=head.mean, faces=head.triangles).vertex_normals)
        self._unknown = np.r_[
            (normals[:, 2] < 0.3) | (points[:-OUTLINE, 2] < -50), [False] * OUTLINE
        ]
        self._unknown[: PUPILS[-1] + 1] = False
        # London marks the brows' hair, and iBUG's points are on the bone.
        self._unknown |= points[:, 1] > points[PUPILS, 1].mean() + 9
        drop = (points - layout.frontal(head.expressions("jawOpen")[0]))[:, 1]
        self._lower = drop > drop[np.subtract([62, 66], FIRST_OF_68)].mean()
        self._smile = np.stack(
            [_flatten(layout.frontal(shape)) - self._flat for shape in head.expressions(*_SMILE)]
        )

    def landmarks(self, outline: np.ndarray) -> np.ndarray:
        """Label a photo from its (189, 2) points. Landmarks that they say nothing of are NaN."""
        flat = self._flat

        def pairs(named: dict[int, list[int]]) -> np.ndarray:
            return np.array([(flat[n - FIRST_OF_68], outline[p].mean(0)) for n, p in named.items()])

        wings = flat[33 - FIRST_OF_68] + _WINGS_FROM_NOSE_BASE_MM, outline[_NOSE_WINGS].mean(axis=1)
        known = np.vstack([pairs(_FEATURES), np.stack(wings, axis=1)])
        # London's points lie anywhere along the jaw, so only the curve through them is used.
        curve = CubicSpline(range(len(_JAW)), outline[_JAW])(np.linspace(0, len(_JAW) - 1, 2000))
        jaw = transform(fit_similarity(known[:, 0], known[:, 1]), flat[-OUTLINE:])
        gaps = curve - jaw[:, None]
        along = dots(gaps, self.layout.axes[-OUTLINE:, None, 0])
        jaw = curve[(25 * along**2 + dots(gaps, gaps)).argmin(axis=1)]
        known = np.vstack([known, np.stack([flat[-OUTLINE:], jaw], axis=1)])
        upper, lower = (
            RBFInterpolator(*np.vstack([known, pairs(edge)]).swapaxes(0, 1), smoothing=1)(flat)
            for edge in (_UPPER_EDGE, _LOWER_EDGE)
        )
        found = np.where(self._lower[:, None], lower, upper)
        found[PUPILS], found[self._unknown] = outline[:2], np.nan
        return found

    def expression(self, neutral: np.ndarray, smiling: np.ndarray) -> np.ndarray:
        """The (E,) blend shape weights that turn one photo's `landmarks` into another's."""
        known = ~self._unknown
        flat = self._flat[known]
        before, after = (
            transform(fit_similarity(x[known], flat), x[known]) for x in (neutral, smiling)
        )
        # The head may also have moved, which is removed from both sides.
        rigid = np.c_[flat, np.ones(len(flat)), self.layout.frontal()[known, 2]]
        without = np.eye(len(flat)) - rigid @ np.linalg.pinv(rigid)
        design = (without @ self._smile[:, known]).reshape(len(_SMILE), -1).T
        wanted = np.r_[(without @ (after - before)).ravel(), np.zeros(len(_SMILE))]
        weights = nnls(np.vstack([design, 3 * np.eye(len(_SMILE))]), wanted)[0]
        names = self.layout.head.expression_names
        return weights @ [np.char.startswith(names, group) for group in _SMILE]


def _flatten(points: np.ndarray) -> np.ndarray:
    """Project landmarks as `LandmarkLayout.frontal` sees them, in millimetres with y down."""
    return points[:, :2] * [1, -1] / (1 - points[:, 2:] / 1200)
