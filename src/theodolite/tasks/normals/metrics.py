"""The angular error metrics of normal benchmarks, over all the pixels of a data set."""

from math import sqrt

import numpy as np

THRESHOLDS_DEG = {f"under_{limit:g}": limit for limit in (5, 7.5, 11.25, 22.5, 30)}
METRICS = ("mean", "median", "rmse", *THRESHOLDS_DEG)

_BINS_PER_DEGREE = 2000


def angular_errors(normals: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The angles in degrees between (..., 3) vectors, as a flat array. Zero labels are skipped."""
    known = labels.any(axis=-1)
    first, second = normals[known].astype(np.float64), labels[known].astype(np.float64)
    dot = np.einsum("ij,ij->i", first, second)
    squares = np.einsum("ij,ij->i", first, first) * np.einsum("ij,ij->i", second, second)
    return np.degrees(np.arccos((dot / np.sqrt(squares).clip(1e-12)).clip(-1, 1)))


def summed_errors(errors_deg: np.ndarray) -> dict[str, tuple[float, int]]:
    """The sum and pixel count of each metric except the median, for `Recipe.measure`."""
    sums = {"mean": errors_deg.sum(), "mse": np.square(errors_deg).sum()}
    sums |= {name: 100 * (errors_deg < limit).sum() for name, limit in THRESHOLDS_DEG.items()}
    return {name: (float(total), errors_deg.size) for name, total in sums.items()}


def with_rmse(means: dict[str, float]) -> dict[str, float]:
    """Replace `mse` in the means of `summed_errors` by its square root, `rmse`."""
    return {
        "rmse" if name == "mse" else name: sqrt(value) if name == "mse" else value
        for name, value in means.items()
    }


class ErrorPool:
    """Accumulates errors in constant memory. The median is accurate to 0.0003 degrees."""

    def __init__(self) -> None:
        self.count = 0
        self._sums: dict[str, float] = {}
        self._histogram = np.zeros(180 * _BINS_PER_DEGREE + 1, np.int64)

    def add(self, errors_deg: np.ndarray) -> None:
        """Add the output of `angular_errors`."""
        self.count += errors_deg.size
        for name, (total, _) in summed_errors(errors_deg).items():
            self._sums[name] = self._sums.get(name, 0) + total
        bins = np.rint(errors_deg * _BINS_PER_DEGREE).astype(np.intp)
        self._histogram += np.bincount(bins, minlength=len(self._histogram))

    def scores(self) -> dict[str, float]:
        """The value of each of `METRICS`. The result is empty if nothing was added."""
        if not self.count:
            return {}
        middle = (self.count - 1) // 2, self.count // 2
        bins = np.searchsorted(self._histogram.cumsum(), middle, side="right")
        scores = with_rmse({name: total / self.count for name, total in self._sums.items()})
        scores["median"] = float(bins.mean()) / _BINS_PER_DEGREE
        return {name: scores[name] for name in METRICS}
