"""Maps of one number a pixel: PFM, NPY and 16-bit PNG. In memory, unknown is NaN."""

import io
import re
import warnings
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning, reading
from theodolite.io.images import encode_png, open_image

MAP_SUFFIXES = (".pfm", ".npy", ".png", ".tif", ".tiff", ".pgm")
"""The kinds that are read. The first three are also written."""

_PFM_HEADER = re.compile(rb"(P[fF])\s+(\d+)\s+(\d+)\s+(\S+)[ \t]*(?:\r\n|\s)")


def read_map(path: Path, *, eight_bit_scale: float | None = None, scale: float = 256) -> np.ndarray:
    """An (H, W) float32 map.

    Args:
        scale: how many counts of a 16-bit picture make one unit. KITTI's disparities have 256.
        eight_bit_scale: the same for an 8-bit picture, where no convention holds.
    """
    if path.suffix.lower() == ".pfm":
        values = _read_pfm(path)
    elif path.suffix.lower() == ".npy":
        with reading(path, "a NumPy array", ValueError, EOFError):
            values = np.load(path, allow_pickle=False)
    else:
        with open_image(path) as image:
            values = np.asarray(image.convert("L") if image.mode in ("P", "RGB", "RGBA") else image)
    if values.ndim == 3 and 1 in (values.shape[0], values.shape[2]):
        values = values[0] if values.shape[0] == 1 else values[..., 0]
    if values.ndim != 2 or values.dtype.kind not in "fiu":
        raise TheodoliteError(
            f"{path} holds {values.dtype} {values.shape}, not one number a pixel."
        )
    if values.dtype.kind == "f":
        return np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    counts = eight_bit_scale if values.dtype == np.uint8 else scale
    if counts is None:
        raise TheodoliteError(
            f"{path} has 8 bits, so its unit is unknown; save it as PFM, NPY or a 16-bit PNG."
        )
    return np.where(values > 0, values / counts, np.nan).astype(np.float32)


def encode_map(values: np.ndarray, path: Path, *, scale: float) -> bytes:
    """An (H, W) map in the format of `path`'s suffix. A PNG holds `scale` counts to the unit."""
    values, suffix = values.astype(np.float32), path.suffix.lower()
    if suffix == ".pfm":
        header = f"Pf\n{values.shape[1]} {values.shape[0]}\n-1.0\n".encode()
        return header + np.where(np.isnan(values), np.inf, values)[::-1].astype("<f4").tobytes()
    if suffix == ".npy":
        buffer = io.BytesIO()
        np.save(buffer, values)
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


def _read_pfm(path: Path) -> np.ndarray:
    """OpenCV and Pillow will not do: one divides by the header's number, the other has no `PF`."""
    with reading(path, "a PFM file", ValueError):
        data = path.read_bytes()
        header = _PFM_HEADER.match(data)
        if header is None:
            raise ValueError("it does not begin with Pf and a size")
        shape = int(header[3]), int(header[2]), 3 if header[1] == b"PF" else 1
        order = "<f4" if float(header[4]) < 0 else ">f4"
        values = np.frombuffer(data, order, shape[0] * shape[1] * shape[2], header.end())
        return values.reshape(shape)[::-1, :, 0]
