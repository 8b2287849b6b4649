"""The largest inputs that are accepted. Larger ones are refused before any work is done."""

from theodolite.core.errors import TheodoliteError

MAX_PIXELS = 100_000_000
"""The maximum number of pixels in one image."""
MAX_DISPARITIES = 4096
"""The maximum width of the disparity search range, in pixels."""
MAX_TEXT_BYTES = 1 << 20
"""The maximum size of a settings or calibration file."""
MAX_POINTS = 50_000_000
"""The maximum number of points in one cloud."""
MAX_GRID = 512
"""The maximum number of cells along one side of a dense grid."""
MAX_FACES = 20_000_000
"""The maximum number of faces in an output mesh."""


def check_pixels(source: object, count: float) -> None:
    """Raise if a picture or a map of `count` pixels is too large."""
    if count > MAX_PIXELS:
        raise TheodoliteError(
            f"{source} is over the limit of {MAX_PIXELS // 10**6} megapixels; make it smaller."
        )
