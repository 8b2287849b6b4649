"""Decide in which frames of a video the detector runs. It costs as much as ten people's joints."""

from collections.abc import Sequence

import cv2
import numpy as np

URGENT_S, USUAL_S, IDLE_S = 0.25, 0.5, 2.0
"""The time between searches: when someone is missing, when a newcomer may be there, and else."""
_CELLS = 64
"""The side of the thumbnail in which changes are looked for."""
_CUT_LEVELS = 28
"""A mean change of this many grey levels between two frames is a cut to a new shot."""
_CHANGE_LEVELS = 16
"""A thumbnail's cell has changed if it differs by this many grey levels."""


class SearchSchedule:
    """Watches a video for cuts, and for changes that the known people do not explain.

    Args:
        every: search every this many frames. None searches as often as the changes call for.
    """

    def __init__(self, every: int | None) -> None:
        self._every, self._frames, self._searched_s = every, 0, -np.inf
        self._shape: tuple[int, ...] = ()
        self._now: np.ndarray = np.zeros((_CELLS, _CELLS, 3), np.uint8)
        self._searched = self._now
        self._explained = np.zeros((_CELLS, _CELLS), bool)

    def is_cut(self, image: np.ndarray) -> bool:
        """Take the next frame, and tell whether it starts a shot."""
        before, shape, self._shape = self._now, self._shape, image.shape
        sampled = cv2.resize(image, (4 * _CELLS, 4 * _CELLS))
        self._now = cv2.resize(sampled, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA)
        self._frames += 1
        old, new = (
            cv2.resize(x, (16, 16), interpolation=cv2.INTER_AREA) for x in (before, self._now)
        )
        return shape != image.shape or cv2.absdiff(old, new).mean() > _CUT_LEVELS

    def is_due(
        self, time_s: float, boxes: Sequence[np.ndarray], *, missing: bool, full: bool
    ) -> bool:
        """Tell whether to search this frame.

        Args:
            boxes: of the people who were followed into it.
            missing: someone who was there lately is not among them.
            full: no more people are wanted.
        """
        if self._every is not None:
            return self._frames >= self._every
        changes = cv2.absdiff(self._now, self._searched).max(2) > _CHANGE_LEVELS
        changed = not full and (changes & ~self._explained & ~self._cells(boxes)).any()
        wait_s = URGENT_S if missing else USUAL_S if changed else IDLE_S
        return time_s - self._searched_s > wait_s - 1e-3

    def note_search(self, time_s: float, boxes: Sequence[np.ndarray]) -> None:
        """Record that this frame was searched, and the boxes of its people."""
        self._frames, self._searched_s = 0, time_s
        self._searched, self._explained = self._now, self._cells(boxes)

    def _cells(self, boxes: Sequence[np.ndarray]) -> np.ndarray:
        covered = np.zeros((_CELLS, _CELLS), bool)
        for box in boxes:
            cells = box * _CELLS / np.tile(self._shape[1::-1], 2) + [-1, -1, 2, 2]
            left, top, right, bottom = cells.clip(0).astype(int)
            covered[top:bottom, left:right] = True
        return covered
