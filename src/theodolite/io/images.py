"""Read images as upright 8-bit RGB, and encode PNG files."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.core.limits import check_pixels
from theodolite.core.optional import require
from theodolite.geometry.camera import Camera

ImageLike = PathLike | np.ndarray | Image.Image

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".jif", ".jfi", ".pjpeg", ".pjp", ".mpo"),
    *(".png", ".apng", ".tif", ".tiff", ".bmp", ".dib", ".webp", ".gif"),
    *(".avif", ".avifs", ".heic", ".heics", ".heif", ".heifs", ".hif"),
    *(".jp2", ".j2k", ".j2c", ".jpc", ".jpf", ".jpx", ".ppm", ".pgm", ".pbm", ".pnm"),
    *(".tga", ".pcx", ".psd", ".qoi", ".dds", ".sgi", ".ras", ".ico"),
)
"""The files that are taken from a folder. Their contents, not their names, choose the decoder."""

_EXIF_ORIENTATION = 0x0112
_QUARTER_TURNS = 5, 6, 7, 8


@dataclass(frozen=True, eq=False)
class Decoded(os.PathLike[str]):
    """A path together with its decoded pixels, or with one frame of its video.

    It can be used wherever the path of a picture can.
    """

    path: Path
    pixels: np.ndarray
    time_s: float | None = None
    """When a player shows this frame, in seconds from the start. None for a photo."""
    pixel_aspect: float = 1.0
    """A pixel's width over its height. It differs from 1 in anamorphic video."""

    def __fspath__(self) -> str:
        return str(self.path)

    __str__ = __fspath__


def time_of(image: object) -> float | None:
    """The time of a video's frame in seconds, or None for any other image."""
    return image.time_s if isinstance(image, Decoded) else None


def with_square_pixels(image: ImageLike) -> np.ndarray:
    """Read an image as `read_image` does, and stretch an anamorphic frame as a player does."""
    if not isinstance(image, Decoded) or image.pixel_aspect == 1:
        return read_image(image)
    height, width = image.pixels.shape[:2]
    return cv2.resize(image.pixels, (max(round(width * image.pixel_aspect), 1), height))


def decode_early(path: Path) -> Decoded | Path:
    """Decode an image ahead of use. On failure, return the path, so the error is raised on use."""
    try:
        return Decoded(path, read_image(path))
    except TheodoliteError:
        return path


def read_image(source: ImageLike) -> np.ndarray:
    """Read an upright (H, W, 3) uint8 RGB image from a path, a PIL image or an array.

    Arrays are (H, W) or (H, W, 1, 3 or 4), and hold uint8, uint16, or floats from 0 to 1.
    Cameras often leave the upper bits of 16 empty, so such data is taken to have the fewest of 8,
    10, 12, 14 or 16 bits that hold its brightest pixel. Transparency is blended with black.
    """
    if isinstance(source, Decoded):
        return source.pixels
    if isinstance(source, np.ndarray):
        return _from_array(source)
    if isinstance(source, Image.Image):
        return _from_pillow(source)
    with open_image(Path(source)) as image:
        pixels = _from_pillow(image)
        if image.mode in ("RGB", "RGBA") and pixels.max() < 64:
            # Pillow keeps only the upper byte of 16-bit colour, and here it is nearly zero.
            deep = decode_full_range(Path(source))
            if deep is not None and deep.dtype == np.uint16:
                return _from_array(deep)
        return pixels


def read_transparency(source: ImageLike) -> np.ndarray | None:
    """Find the (H, W) upright pixels of a cut-out that are under half opaque. None if no alpha."""
    if time_of(source) is not None:
        return None
    if isinstance(source, np.ndarray):
        alpha = source[..., 3] if source.shape[2:] == (4,) else None
    else:
        opened = (
            nullcontext(source) if isinstance(source, Image.Image) else open_image(Path(source))
        )
        with opened as image:
            if not image.has_transparency_data:
                return None
            alpha = np.asarray(ImageOps.exif_transpose(image).convert("RGBA").getchannel("A"))
    return None if alpha is None else alpha <= alpha.max() / 2


def decode_full_range(path: Path) -> np.ndarray | None:
    """Decode a colour image to RGB with OpenCV, which keeps 16 bits. None if OpenCV cannot."""
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_COLOR)
    return None if pixels is None else pixels[..., ::-1]


@contextmanager
def open_image(path: Path) -> Iterator[Image.Image]:
    """Open an image without decoding it. Errors inside the block are reported with its name."""
    with reading(path, "an image", ValueError, SyntaxError, EOFError):
        with path.open("rb") as file:
            head = file.read(32)
        if re.match(rb"(?s).{4}ftyp(he[iv].|m[is]f1)", head) and b"avif" not in head:
            require("pi_heif", extra="heic").register_heif_opener()
        try:
            with Image.open(path) as image:
                check_pixels(path, image.width * image.height)
                yield image
        except Image.DecompressionBombError:  # Pillow's own limit, which is above ours.
            check_pixels(path, np.inf)


def upright_camera(camera: Camera, photo: Path | Image.Image) -> Camera:
    """Rotate the intrinsics of a photo's stored pixels, as `read_image` rotates the pixels.

    If the camera's size shows that it already describes the upright image, it is only scaled.
    """
    with open_image(photo) if isinstance(photo, Path) else nullcontext(photo) as image:
        # The HEIF decoder rotates the pixels itself, and stores the tag under another name.
        orientation = image.info.get("original_orientation")
        orientation = orientation or image.getexif().get(_EXIF_ORIENTATION)
        width, height = image.size
        if orientation in _QUARTER_TURNS and image.format in ("HEIF", "TIFF"):
            width, height = height, width  # These two report the upright size.
    rows, columns = camera.size or (height, width)
    if orientation in _QUARTER_TURNS and (rows - columns) * (height - width) < 0:
        return camera.resized((width, height))
    stored = camera.resized((height, width))
    fx, fy, cx, cy = stored.fx, stored.fy, stored.cx, stored.cy
    if orientation in _QUARTER_TURNS:
        fx, fy, cx, cy, width, height = fy, fx, cy, cx, height, width
    if orientation in (2, 3, 6, 7):
        cx = width - 1 - cx
    if orientation in (3, 4, 7, 8):
        cy = height - 1 - cy
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=(height, width))


def encode_png(pixels: np.ndarray) -> bytes:
    """Encode (H, W, 3) uint8 RGB, or (H, W) uint8 or uint16, as a PNG file."""
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "png", compress_level=3)
    return buffer.getvalue()


def _from_pillow(image: Image.Image) -> np.ndarray:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I"):
        return _from_array(np.asarray(image).clip(0, 65535).astype(np.uint16))
    if image.mode != "F":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    return _from_array(np.array(image))


def _from_array(array: np.ndarray) -> np.ndarray:
    if array.ndim not in (2, 3) or not array.size or np.atleast_3d(array).shape[2] not in (1, 3, 4):
        raise TheodoliteError(
            f"an array of shape {array.shape} is not a picture; give (H, W) or (H, W, 3)."
        )
    array = np.atleast_3d(array)
    if array.dtype == np.uint16:
        bits = max(8, int(array[..., :3].max()).bit_length())
        array = np.rint(np.minimum(array * np.float32(255 / (2 ** (bits + bits % 2) - 1)), 255))
    elif array.dtype != np.uint8:
        white = 1 if array.dtype.kind in "fb" else 255
        if not -0.01 <= array.min() <= array.max() <= white + 0.01:
            raise TheodoliteError(
                f"a {array.dtype} picture must lie between 0 and {white}, and this one spans "
                f"{array.min():g} to {array.max():g}; scale it, or give uint8."
            )
        array = np.rint(array.clip(0, white) * np.float32(255 / white))
    if array.shape[2] == 4:
        array = np.rint(array[..., :3] * (array[..., 3:] / np.float32(255)))
    if array.shape[2] == 1:
        array = np.dstack([array] * 3)
    return np.ascontiguousarray(array, np.uint8)
