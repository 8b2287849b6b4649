"""The pixels of ROS's `Image` and `CompressedImage` messages."""

from typing import Any

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError

_ENCODINGS: dict[str, tuple[str, int, int | None]] = {
    "mono8": ("u1", 1, None),
    "8uc1": ("u1", 1, None),
    "mono16": ("u2", 1, None),
    "16uc1": ("u2", 1, None),
    "32fc1": ("f4", 1, None),
    "rgb8": ("u1", 3, None),
    "bgr8": ("u1", 3, cv2.COLOR_BGR2RGB),
    "8uc3": ("u1", 3, cv2.COLOR_BGR2RGB),
    "rgba8": ("u1", 4, cv2.COLOR_RGBA2RGB),
    "bgra8": ("u1", 4, cv2.COLOR_BGRA2RGB),
    "yuv422": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": ("u1", 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": ("u1", 2, cv2.COLOR_YUV2RGB_YUY2),
    "bayer_rggb8": ("u1", 1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": ("u1", 1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": ("u1", 1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": ("u1", 1, cv2.COLOR_BayerGRBG2RGB),
}
"""The type of a value, the number of channels, and the conversion to RGB."""
_DEPTH_HEADER_BYTES = 12
"""`compressedDepth` starts with a format code and two float32 parameters of its quantisation."""


def is_depth(message: Any, topic: str) -> bool:
    """Whether a topic holds depth maps, judging by its first message."""
    encoding = (getattr(message, "encoding", None) or message.format).lower()
    if any(word in topic.lower() for word in ("infra", "/ir/", "confidence", "disparity")):
        return False
    is_wide = encoding.startswith(("mono16", "png")) and "depth" in topic.lower()
    return is_wide or encoding.startswith(("16uc1", "32fc1"))


def decode_image(message: Any) -> np.ndarray:
    """An RGB or grey picture, or a depth map in uint16 millimetres or float32 metres."""
    if not hasattr(message, "encoding"):
        return _decompress(message.format.lower(), np.asarray(message.data))
    if message.encoding.lower() not in _ENCODINGS:
        raise TheodoliteError(
            f"the bag's images are encoded as '{message.encoding}', which is not supported; "
            "record them as rgb8, mono8, 16UC1 or 32FC1."
        )
    kind, channels, conversion = _ENCODINGS[message.encoding.lower()]
    stored = np.dtype((">" if message.is_bigendian else "<") + kind)
    used = message.width * channels * stored.itemsize
    if len(message.data) != message.height * message.step or not 0 < used <= message.step:
        raise TheodoliteError("an image in the bag is damaged: its data do not fit its size.")
    rows = np.reshape(message.data, (message.height, message.step))[:, :used]
    pixels = rows.copy().view(stored).astype(kind).reshape(message.height, message.width, channels)
    pixels = pixels[..., 0] if channels == 1 else pixels
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)


def _decompress(description: str, data: np.ndarray) -> np.ndarray:
    if "rvl" in description:
        raise TheodoliteError("the bag's depth is compressed as RVL; record it raw or as PNG.")
    start = _DEPTH_HEADER_BYTES if "compresseddepth" in description else 0
    pixels = cv2.imdecode(data[start:], cv2.IMREAD_UNCHANGED) if len(data) > start else None
    if pixels is None:
        raise TheodoliteError("an image in the bag is damaged: it cannot be decompressed.")
    if start and description.startswith("32fc1"):  # Quantised inverse depth.
        a, b = np.frombuffer(data[4:start].tobytes(), "<f4")
        return np.divide(a, pixels - b, out=np.zeros(pixels.shape, np.float32), where=pixels > 0)
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels[..., :3], cv2.COLOR_BGR2RGB)
