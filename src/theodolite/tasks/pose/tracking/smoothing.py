"""Smooth a person's keypoints as they come, with little lag."""

import numpy as np


class OneEuroFilter:
    """A low-pass filter that smooths fast keypoints less (Casiez et al., 2012)."""

    def __init__(self) -> None:
        self._last: tuple[np.ndarray, float] | None = None

    def __call__(self, keypoints: np.ndarray, time_s: float, size: float) -> np.ndarray:
        """Smooth the next (K, 3) keypoints of a person whose box is `size` pixels long."""
        smoothed = keypoints.copy()
        if self._last is not None:
            before, elapsed_s = self._last[0], time_s - self._last[1]
            gaps = keypoints[:, :2] - before[:, :2]
            speeds = np.linalg.norm(gaps, axis=1) / elapsed_s / max(size, 1)
            lags = 1 / (1 + 2 * np.pi * (0.8 + 3 * speeds**2) * elapsed_s)
            smoothed[:, :2] -= np.where(keypoints[:, 2] * before[:, 2] > 0, lags, 0)[:, None] * gaps
        self._last = smoothed, time_s
        return smoothed
