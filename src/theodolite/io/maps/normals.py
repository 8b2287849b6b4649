"""Normal maps: PNG, NPY and EXR. In memory they are (H, W, 3) float32, and zero where unknown.

A PNG stores round((n + 1) / 2 x its maximum value), and black where unknown. PNG and EXR files
name their axis convention in a text entry.
"""

import io
import struct
import zlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import ImageOps

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.limits import check_pixels
from theodolite.core.optional import require
from theodolite.geometry.camera import Size
from theodolite.io.foreign import read_pickle
from theodolite.io.images import decode_full_range, open_image
from theodolite.io.maps.scalar import read_map, read_npy

CONVENTION_KEY = "normal_convention"

_BAND = 64
"""How many rows are converted at a time, so that a large map is never copied as floats."""
_PNG_HEADER_BYTES = 33


def read_stored(path: Path) -> np.ndarray:
    """Read a map's raw values, upright and in their stored type: (H, W), or (H, W, C) as RGB."""
    match path.suffix.lower():
        case ".pfm":
            return read_map(path)
        case ".npy":
            return read_npy(path)
        case ".exr":
            return _read_exr(path)[0]
    with open_image(path) as image:
        image.load()  # Pillow explains what is wrong with a file, but cannot read 16-bit colour.
        values = None
        if image.mode in ("RGB", "RGBA", "P"):
            values = decode_full_range(path)
        return np.asarray(ImageOps.exif_transpose(image)) if values is None else values


def read_normals(path: Path) -> tuple[np.ndarray, str | None]:
    """Read a map of unit normals, and its convention if the file names one."""
    convention = None
    if path.suffix.lower() == ".exr":
        values, convention = _read_exr(path)
    else:
        values = read_stored(path)
    if path.suffix.lower() == ".png":
        with open_image(path) as image:
            convention = image.info.get(CONVENTION_KEY)
    if values.ndim == 3 and len(values) == 3 and values.shape[2] > 4:
        values = values.transpose(1, 2, 0)
    if values.ndim != 3 or values.shape[2] not in (3, 4) or values.dtype.kind not in "fu":
        raise TheodoliteError(f"{path} holds {values.dtype} {values.shape}, not a 3-channel map.")
    values = values[..., :3]
    if values.dtype.kind == "u":
        known = values.any(axis=2, keepdims=True)
        values = (values * np.float32(2 / np.iinfo(values.dtype).max) - 1) * known
    return _unit_or_zero(values), convention


def read_oasis(path: Path, size: Size) -> np.ndarray:
    """Read an OASIS label, which covers a box in a photo of `size`, as normals that point away."""
    kind = "an OASIS label"
    label, normals = read_pickle(path, kind), np.zeros((*size, 3), np.float32)
    with reading(path, kind, KeyError, TypeError, ValueError, IndexError):
        if label:  # Some photos have an empty one.
            rows, columns = (slice(label[f"min_{axis}"], label[f"max_{axis}"] + 1) for axis in "yx")
            normals[rows, columns] = np.multiply(label["normal"], (-1, -1, 1))
    return _unit_or_zero(normals)


def normal_colours(
    normals: np.ndarray, signs: Sequence[int] = (1, 1, 1), *, bits: int = 8
) -> np.ndarray:
    """Convert normals to (H, W, 3) RGB pixels, after multiplying x, y and z by `signs`."""
    pixels = np.empty(normals.shape, np.uint8 if bits == 8 else np.uint16)
    half = np.float32((2**bits - 1) / 2)
    for top in range(0, len(normals), _BAND):
        band = normals[top : top + _BAND]
        known = (band[..., :1] != 0) | (band[..., 1:2] != 0) | (band[..., 2:] != 0)
        levels = np.rint(band * (half * np.array(signs, np.float32)) + half)
        pixels[top : top + _BAND] = levels.clip(0, 2 * half) * known
    return pixels


def encode_normals(normals: np.ndarray, suffix: str, *, convention: str, bits: int = 8) -> bytes:
    """Encode normals as a ".png" file with 8 or 16 `bits`, or a float32 ".npy" or ".exr" file."""
    if suffix != ".png":
        return encode_floats(normals, suffix, {CONVENTION_KEY: convention})
    pixels = normal_colours(normals[..., ::-1], bits=bits)
    data = cv2.imencode(".png", pixels)[1].data
    entry = b"tEXt" + f"{CONVENTION_KEY}\0{convention}".encode()
    chunk = struct.pack(">I", len(entry) - 4) + entry + struct.pack(">I", zlib.crc32(entry))
    return b"".join([data[:_PNG_HEADER_BYTES], chunk, data[_PNG_HEADER_BYTES:]])


def encode_floats(values: np.ndarray, suffix: str, notes: dict[str, str] | None = None) -> bytes:
    """Encode an (H, W) or (H, W, 3) map as ".npy", or as ".exr" with `notes` in its header."""
    buffer, values = io.BytesIO(), np.ascontiguousarray(values, np.float32)
    if suffix == ".npy":
        np.save(buffer, values)
    else:
        exr = require("OpenEXR", extra="exr")
        header = {"compression": exr.ZIP_COMPRESSION, "type": exr.scanlineimage, **(notes or {})}
        exr.File(header, {"Y" if values.ndim == 2 else "RGB": values}).write(buffer)
    return buffer.getvalue()


def _read_exr(path: Path) -> tuple[np.ndarray, str | None]:
    exr = require("OpenEXR", extra="exr")
    with reading(path, "an EXR file", RuntimeError, ValueError, IndexError):
        with path.open("rb") as stream, exr.File(stream, header_only=True) as file:
            first, last = file.header()["dataWindow"]
            check_pixels(path, np.prod(np.subtract(last, first, dtype=float) + 1))
        with path.open("rb") as stream, exr.File(stream, separate_channels=True) as file:
            channels = {name: channel.pixels for name, channel in file.channels().items()}
            convention = file.header().get(CONVENTION_KEY)
    # A layer's channels are named as in `normal.X`.
    by_letter = {name.rpartition(".")[2].upper(): pixels for name, pixels in channels.items()}
    if len(by_letter) == len(channels):
        for letters in ("RGB", "XYZ"):
            if set(letters) <= set(by_letter):
                return np.stack([by_letter[letter] for letter in letters], axis=2), convention
    if len(channels) != 1:
        raise TheodoliteError(
            f"{path} has the channels {', '.join(channels)}; save the one map in a file of its own."
        )
    return channels.popitem()[1], convention


def _unit_or_zero(vectors: np.ndarray) -> np.ndarray:
    vectors = vectors.astype(np.float32)
    lengths = np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None]
    known = (lengths > 0.5) & np.isfinite(lengths)
    return np.divide(vectors, lengths, out=np.zeros(vectors.shape, np.float32), where=known)
