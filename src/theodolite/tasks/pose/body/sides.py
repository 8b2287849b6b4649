"""Keep left and right through the moments when two legs pass each other.

Seen from the side, the legs share one peak for a few frames, and look alike before and after. Legs
that meet at speed are more likely to pass than to bounce back. This weighs that against the
network's opinion of which side is which.
"""

from collections.abc import Sequence

import numpy as np

SPAN_S = 0.12
"""The ankles are compared this long before and after they meet."""
_MEETING, _SPREAD = 0.08, 0.05
"""In body heights: ankles this close meet, and their motion is this uncertain."""
_MOMENTUM = 5.0
"""The weight of the ankles' motion."""


class SideKeeper:
    """Decides in which frames one person's legs are exchanged, by Viterbi's algorithm."""

    def __init__(self) -> None:
        self._gaps, self._times_s = np.zeros(0, complex), np.zeros(0)
        self._exchanged = False

    def exchanges(
        self, gaps: np.ndarray, costs: np.ndarray, times_s: Sequence[float], count: int
    ) -> np.ndarray:
        """Return (count,) whether to exchange the legs. Later frames are to be given again.

        Args:
            gaps: (T,) from the right ankle to the left one, as x + iy in body heights.
            costs: (T,) of exchanging the legs, going by the network.
        """
        past = len(self._gaps)
        gaps, times = np.r_[self._gaps, gaps], np.r_[self._times_s, times_s]
        totals, origins = np.array([np.inf, 0] if self._exchanged else [0, np.inf]), []
        for step, cost in zip(_step_costs(gaps, times)[past:], costs, strict=True):
            ways = totals[:, None] + [step, step[::-1]]
            totals = ways.min(0) + np.array([0, cost])
            origins.append(ways.argmin(0))
        path = [totals.argmin()]
        for origin in origins[:0:-1]:
            path.append(origin[path[-1]])
        exchanged = np.array(path[::-1][:count], bool)
        self._exchanged = exchanged[-1]
        recent = slice(np.searchsorted(times, times[past + count - 1] - 2 * SPAN_S), past + count)
        self._gaps, self._times_s = gaps[recent], times[recent]
        return exchanged


def _step_costs(gaps: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """The (T, 2) costs of keeping the sides from the frame before, and of exchanging them."""
    costs, distances = np.tile([0, np.inf], (len(gaps), 1)), np.abs(gaps)
    for t in np.flatnonzero(distances[:-1] < _MEETING):
        near = np.flatnonzero(np.abs(times_s - times_s[t]) <= SPAN_S)
        if near[distances[near].argmin()] == t:
            meeting_s = times_s[near[distances[near] < _MEETING]].mean()
            before, after = np.interp([meeting_s - SPAN_S, meeting_s + SPAN_S], times_s, gaps)
            misses = np.abs([after + before, after - before])
            costs[t] = _MOMENTUM * np.log1p((misses / _SPREAD) ** 2)
    return costs
