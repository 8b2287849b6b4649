"""Detect labels that were read in the wrong axis convention."""

import itertools
import warnings

import numpy as np

from theodolite.core.errors import TheodoliteWarning
from theodolite.tasks.normals.conventions import DESCRIPTIONS, Convention, signs_between
from theodolite.tasks.normals.data.sample import NormalsSample

_FLIPS = list(itertools.product((1, -1), repeat=3))
_PIXEL_STEP = 4
_SUSPECT_SHARE = 0.03


class ConventionCheck:
    """Counts the labels of surfaces that face away from the camera, and so could not be visible.

    It counts them for every combination of axis signs. The correct one leaves almost none.
    """

    def __init__(self) -> None:
        self._hidden, self._count = np.zeros(len(_FLIPS)), 0

    def add(self, sample: NormalsSample) -> None:
        """Count the labels of one sample."""
        labels = sample.normals[::_PIXEL_STEP, ::_PIXEL_STEP]
        rays = sample.camera.unproject(np.ones(sample.size, np.float32))[
            ::_PIXEL_STEP, ::_PIXEL_STEP
        ]
        self._hidden += ((labels * rays).reshape(-1, 3) @ np.transpose(_FLIPS) < 0).sum(axis=0)
        self._count += int(labels.any(axis=2).sum())

    def warn(self, source: object, assumed: Convention | None, flag: str) -> None:
        """Warn if other signs fit the labels much better, and suggest a value for `flag`."""
        shares = dict(zip(_FLIPS, self._hidden / max(self._count, 1), strict=True))
        share, best, assumed = shares[1, 1, 1], min(shares.values()), assumed or "dsine"
        if share < _SUSPECT_SHARE or share < 3 * best:
            return
        name = min(DESCRIPTIONS, key=lambda name: shares[signs_between(assumed, name)])
        remedy = f"They look like '{name}'; give {flag}{name}."
        if shares[signs_between(assumed, name)] > best + _SUSPECT_SHARE / 3:
            signs = min(shares, key=shares.__getitem__)
            axes = [axis for axis, sign in zip("xyz", signs, strict=True) if sign < 0]
            remedy = f"They seem to need {' and '.join(axes)} negated."
        warnings.warn(
            f"the labels of {source} seem to be in another convention: read as '{assumed}', "
            f"{share:.0%} of them face away from the camera. {remedy}",
            TheodoliteWarning,
            stacklevel=2,
        )
