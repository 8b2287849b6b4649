"""Make sure that a cloud's three axes are lengths, in one unit."""

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.geometry.cloud import PointCloud

_UNITS = {
    "millimetres": ("mm|millimet(re|er)s?", 0.001),
    "centimetres": ("cm|centimet(re|er)s?", 0.01),
    "metres": ("m|met(re|er)s?", 1.0),
    "kilometres": ("km|kilomet(re|er)s?", 1000.0),
    "inches": ("inch(es)?", 0.0254),
    "feet": ("(us|s|i)?(ft|feet|foot)(us)?", 0.3048),  # The US survey foot is 2 ppm longer.
}
"""The spellings of each unit, and its length in metres."""
_MAX_SLENDERNESS = 200
"""A cloud that is this many times as tall as it is wide may have degrees for x and y."""


def words_of(label: str) -> list[str]:
    """Split a label into lower-case words: "GridX_ft" gives grid, x and ft."""
    return re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", label).lower())


def unit_of(label: str) -> str | None:
    """Find the unit of length that a label such as "Height (ft)" names last."""
    words = words_of(label)
    if words[-1:] == ["in"]:  # Anywhere else, it is the preposition.
        return "inches"
    for word in reversed(words):
        for unit, (spellings, _) in _UNITS.items():
            if re.fullmatch(spellings, word):
                return unit
    return None


def in_one_unit(cloud: PointCloud, labels: Sequence[str], name: object) -> PointCloud:
    """Convert a cloud to the first unit that the labels of its x, y and z name, with a warning."""
    units = [unit_of(label) for label in labels]
    if len(stated := list(dict.fromkeys(filter(None, units)))) < 2:
        return cloud
    message = f"{name} mixes {' and '.join(stated)}; it was converted to {stated[0]}."
    warnings.warn(message, TheodoliteWarning, stacklevel=2)
    metres = np.array([_UNITS[unit or stated[0]][1] for unit in units])
    return replace(cloud, positions=cloud.positions * (metres / _UNITS[stated[0]][1]))


def degrees_error(name: object) -> TheodoliteError:
    """Make the error for a file that says that it holds geographic coordinates."""
    return TheodoliteError(
        f"{name} has latitudes and longitudes, in degrees; project it to lengths, such as UTM."
    )


def check_not_degrees(positions: np.ndarray, name: object) -> None:
    """Refuse a cloud whose x and y look like degrees: in their range, and tiny beside its z.

    A degree is about 100 km, so any terrain becomes a needle that stands far from the origin.
    """
    sample = positions[:: len(positions) // 10_000 + 1].astype(float)
    sample = sample[np.isfinite(sample).all(axis=1)]
    if len(sample) < 50:
        return
    low, high = np.percentile(sample, [1, 99], axis=0)
    width, height = (high - low)[:2].max(), (high - low)[2]
    latitude, longitude = np.sort(np.abs(low[:2]))
    in_range = latitude <= 90 and 2 * width < longitude <= 360
    if in_range and 0 < _MAX_SLENDERNESS * width < height:
        raise TheodoliteError(
            f"{name} seems to have latitudes and longitudes, in degrees: x and y span {width:.2g} "
            f"and z spans {height:.3g}. Project it to lengths first, such as UTM. If it really is "
            "that thin, centre it on the origin."
        )
