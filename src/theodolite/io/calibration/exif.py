"""Read a photo's field of view from its EXIF data."""

import warnings
from math import hypot

from PIL import ExifTags, Image
from PIL.ExifTags import Base as Tag

from theodolite.core.errors import TheodoliteWarning
from theodolite.geometry.camera import Size

_FULL_FRAME_DIAGONAL_MM = hypot(36, 24)
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0, 5: 0.001}
"""Millimetres per unit, for each value of EXIF's FocalPlaneResolutionUnit."""
_APS_C_MM, _COMPACT_MM = 22.3, 6.2
"""The widths of the commonest large sensor and small sensor."""


def side_over_focal_length(exif: Image.Exif, size: Size) -> float:
    """The photo's longer side over its focal length, or zero if its EXIF data does not tell."""
    tags = exif.get_ifd(ExifTags.IFD.Exif)

    def number(tag: int) -> float:
        try:
            return max(0, float(tags[tag]))
        except (KeyError, TypeError, ValueError):
            return 0

    if equivalent_mm := number(Tag.FocalLengthIn35mmFilm):
        return _FULL_FRAME_DIAGONAL_MM * max(size) / hypot(*size) / equivalent_mm
    focal_mm, resolution = number(Tag.FocalLength), number(Tag.FocalPlaneXResolution)
    if not focal_mm or not resolution:
        return 0
    pitch_mm = _MM_PER_UNIT.get(int(number(Tag.FocalPlaneResolutionUnit)), 25.4) / resolution
    pixels = max(number(Tag.ExifImageWidth), number(Tag.ExifImageHeight)) or max(size)

    # Editors that shrink a photo update its size in the EXIF data, but not its resolution. Canon
    # writes that as a fraction over 1000 times the width as it was taken, which often survives.
    taken, rest = divmod(getattr(tags[Tag.FocalPlaneXResolution], "numerator", 1), 1000)
    if "Canon" in f"{exif.get(Tag.Make)} {exif.get(Tag.Model)}" and not rest:
        if taken == pixels:
            return pixels * pitch_mm / focal_mm
        pixels = max(pixels, taken)
    # Otherwise a shrunk photo shows as a sensor that is far too small for its pixels and its lens.
    sensor_mm = pixels * pitch_mm
    usual_mm = _APS_C_MM if pitch_mm > 0.003 and focal_mm >= 10 else _COMPACT_MM
    if sensor_mm < 0.55 * usual_mm:
        warnings.warn(
            f"the photo was resized, so its EXIF data no longer gives the sensor's width, and "
            f"{usual_mm} mm is assumed. If you know the intrinsics, give them.",
            TheodoliteWarning,
            stacklevel=2,
        )
        sensor_mm = usual_mm
    return sensor_mm / focal_mm
