"""Tell from labels alone that they were read in the wrong convention."""

import itertools
import warnings

import numpy as np

from theodolite.core.errors import TheodoliteWarning
from theodolite.tasks.normals.conventions import MEANINGS, Convention, signs_between
from theodolite.tasks.normals.data.view import View

_FLIPS = list(itertools.product((1, -1), repeat=3))
_EVERY = 4
_SUSPECT_SHARE = 0.03


class FacingCheck:
    """Counts the labels that face away from the camera, as no visible surface can.

    It counts them under every change of signs. The right one leaves hardly any.
    """

    def __init__(self) -> None:
        self._hidden, self._count = np.zeros(len(_FLIPS)), 0

    def add(self, view: View) -> None:
        """Take in a view's labels."""
        labels = view.normals[::_EVERY, ::_EVERY]
        rays = view.camera.unproject(np.ones(view.size, np.float32))[::_EVERY, ::_EVERY]
        self._hidden += ((labels * rays).reshape(-1, 3) @ np.transpose(_FLIPS) < 0).sum(axis=0)
        self._count += int(labels.any(axis=2).sum())

    def warn(self, source: object, assumed: Convention | None, flag: str) -> None:
        """Warn if other signs suit the labels far better, and name the value to give `flag`."""
        shares = dict(zip(_FLIPS, self._hidden / max(self._count, 1), strict=True))
        own, least, assumed = shares[1, 1, 1], min(shares.values()), assumed or "dsine"
        if own < _SUSPECT_SHARE or own < 3 * least:
            return
        name = min(MEANINGS, key=lambda name: shares[signs_between(assumed, name)])
        remedy = f"They look like '{name}'; give {flag}{name}."
        if shares[signs_between(assumed, name)] > least + _SUSPECT_SHARE / 3:
            signs = min(shares, key=shares.__getitem__)
            axes = [axis for axis, sign in zip("xyz", signs, strict=True) if sign < 0]
            remedy = f"They seem to need {' and '.join(axes)} negated."
        warnings.warn(
            f"the labels of {source} seem to be in another convention: read as '{assumed}', "
            f"{own:.0%} of them face away from the camera. {remedy}",
            TheodoliteWarning,
            stacklevel=2,
        )
