"""The largest inputs that are taken. Larger ones are refused before any work is done."""

MAX_PIXELS = 100_000_000
"""In one picture."""
MAX_DISPARITIES = 4096
"""From the least disparity that is searched to the greatest."""
MAX_TEXT_BYTES = 1 << 20
"""In a settings or calibration file."""
MAX_POINTS = 50_000_000
"""In one cloud."""
MAX_GRID = 512
"""Cells along a side of a dense volume that a setting asks for."""
MAX_FACES = 20_000_000
"""In a mesh that we make."""
