"""One-channel maps, such as disparity and depth: PFM, NPY and 16-bit PNG. Unknown is NaN."""

import io
import re
import warnings
from math import prod
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning, reading
from theodolite.core.limits import check_pixels
from theodolite.io.images import encode_png, open_image

MAP_SUFFIXES = (".pfm", ".npy", ".png", ".tif", ".tiff", ".pgm")
"""The formats that can be read. The first three can also be written."""

_PFM_HEADER = re.compile(rb"(P[fF])\s+(\d+)\s+(\d+)\s+(\S+)[ \t]*(?:\r\n|\s)")


def read_map(path: Path, *, eight_bit_scale: float | None = None, scale: float = 256) -> np.ndarray:
    """Read an (H, W) float32 map.

    Args:
        scale: the integer value of one unit in a 16-bit image. KITTI's disparities use 256.
        eight_bit_scale: the same for an 8-bit image. There is no standard, so unset refuses one.
    """
    if path.suffix.lower() == ".pfm":
        values = _read_pfm(path)
    elif path.suffix.lower() == ".npy":
        values = read_npy(path)
    else:
        with open_image(path) as image:
            values = np.asarray(image.convert("L") if image.mode in ("P", "RGB", "RGBA") else image)
    if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "fiu":
        raise TheodoliteError(f"{path} holds {values.dtype} {values.shape}, not a one-channel map.")
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    counts = eight_bit_scale if values.dtype == np.uint8 else scale
    if counts is None:
        raise TheodoliteError(
            f"{path} has 8 bits, so its unit is unknown; save it as PFM, NPY or a 16-bit PNG."
        )
    return np.where(values > 0, values / counts, np.nan).astype(np.float32)


def encode_map(values: np.ndarray, path: Path, *, scale: float) -> bytes:
    """Encode an (H, W) map in the format of `path`. A PNG stores the values times `scale`."""
    values, suffix = values.astype(np.float32), path.suffix.lower()
    if suffix == ".pfm":
        header = f"Pf\n{values.shape[1]} {values.shape[0]}\n-1.0\n".encode()
        return header + np.where(np.isnan(values), np.inf, values)[::-1].astype("<f4").tobytes()
    if suffix == ".npy":
        np.save(buffer := io.BytesIO(), values)
        return buffer.getvalue()
    counts = np.rint(values * scale)
    fits = (counts >= 0) & (counts <= 65535)
    if lost := np.count_nonzero(~fits & ~np.isnan(values)):
        warnings.warn(
            f"{lost:,} values lie outside 0 to {65535 / scale:.5g} and are unknown in {path.name}; "
            "a .pfm or .npy file holds them all.",
            TheodoliteWarning,
            stacklevel=2,
        )
    return encode_png(np.where(fits, np.maximum(counts, 1), 0).astype(np.uint16))


def read_npy(path: Path) -> np.ndarray:
    """Read a map from a `.npy` file. One that holds Python objects is refused."""
    with reading(path, "a NumPy array", ValueError, EOFError):
        mapped = np.lib.format.open_memmap(path, "r")
        sides = sorted(mapped.shape)
        check_pixels(path, prod(sides[1:] if len(sides) > 2 and sides[0] <= 4 else sides))
        return np.array(mapped)


def _read_pfm(path: Path) -> np.ndarray:
    """Read the first channel. (OpenCV divides by the header's scale, and Pillow lacks `PF`.)"""
    with reading(path, "a PFM file", ValueError), path.open("rb") as file:
        header = _PFM_HEADER.match(file.read(1024))
        if header is None:
            raise ValueError("it does not begin with Pf and a size")
        shape = int(header[3]), int(header[2]), 3 if header[1] == b"PF" else 1
        order = "<f4" if float(header[4]) < 0 else ">f4"
        check_pixels(path, shape[0] * shape[1])
        file.seek(header.end())
        values = np.frombuffer(file.read(4 * prod(shape)), order, prod(shape))
        return values.reshape(shape)[::-1, :, 0]
