"""Operations on time series in which NaN marks a missing value. Time is the first axis."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from theodolite.core.errors import TheodoliteError


def runs(mask: np.ndarray) -> Iterator[slice]:
    """Yield each stretch in which a (T,) mask is true."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return map(slice, edges[::2], edges[1::2])


def nan_mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Like `np.nanmean`, but with no warning where all the values are missing."""
    present = ~np.isnan(values)
    count = present.sum(axis)
    return np.where(count > 0, values.sum(axis, where=present) / np.maximum(count, 1), np.nan)


def nan_median(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Like `np.nanmedian`, but faster on short axes, and with no warning."""
    if not values.shape[axis]:
        return nan_mean(values, axis)
    ordered, count = np.sort(values, axis), (~np.isnan(values)).sum(axis, keepdims=True)
    low, high = (np.take_along_axis(ordered, i, axis) for i in ((count - 1) // 2, count // 2))
    return ((low + high) / 2).squeeze(axis)


def moving_median(values: np.ndarray, radius: int) -> np.ndarray:
    """The median of each value and the `radius` values on either side of it."""
    padding = [(radius, radius)] + [(0, 0)] * (values.ndim - 1)
    padded = np.pad(values, padding, constant_values=np.nan)
    return nan_median(sliding_window_view(padded, 2 * radius + 1, axis=0))


def fill_gaps(points: np.ndarray, times_s: np.ndarray, max_gap_s: float) -> np.ndarray:
    """Interpolate (T, K, D) points across gaps of at most `max_gap_s`, with a monotone cubic.

    A gap lasts from its first missing frame to the next frame that is not missing.
    """
    from scipy.interpolate import PchipInterpolator

    points = points.copy()
    for track in points.swapaxes(0, 1):
        seen, wanted = ~np.isnan(track[:, 0]), np.zeros(len(track), bool)
        for gap in runs(~seen):
            if gap.start > 0 and gap.stop < len(track):
                wanted[gap] = times_s[gap.stop] - times_s[gap.start] < max_gap_s + 1e-4
        if wanted.any():
            track[wanted] = PchipInterpolator(times_s[seen], track[seen])(times_s[wanted])
    return points


def check_cutoff(cutoff_hz: float, rate: float, source: object = "the motion") -> None:
    """Raise unless a filter with this cutoff can run at `rate` frames per second."""
    if not 0 < cutoff_hz < rate / 2:
        raise TheodoliteError(
            f"a cutoff of {cutoff_hz:g} Hz does not suit {source}, which has {rate:g} frames per "
            f"second; give one between 0 and {rate / 2:g} Hz."
        )


def low_pass(points: np.ndarray, times_s: np.ndarray, rate: float, cutoff_hz: float) -> np.ndarray:
    """Run a second-order Butterworth filter forwards and backwards over (T, K, D) points.

    Each stretch between gaps is filtered by itself, on even steps of about 1 / `rate`.
    """
    from scipy.interpolate import make_interp_spline
    from scipy.signal import butter, sosfiltfilt

    check_cutoff(cutoff_hz, rate)
    sections, points = butter(2, cutoff_hz, fs=rate, output="sos"), points.copy()
    for track in points.swapaxes(0, 1):
        for run in runs(~np.isnan(track[:, 0])):
            times = times_s[run]
            if (steps := round((times[-1] - times[0]) * rate)) < 2:
                continue
            even = np.linspace(times[0], times[-1], steps + 1)
            values = make_interp_spline(times, track[run], k=1)(even)
            # Without its trend, a short stretch does not bend while the filter settles.
            trend = np.linspace(values[0], values[-1], steps + 1)
            padding = min(steps, round(2 * rate / cutoff_hz))
            smooth = trend + sosfiltfilt(sections, values - trend, axis=0, padlen=padding)
            track[run] = make_interp_spline(even, smooth, k=1)(times)
    return points
