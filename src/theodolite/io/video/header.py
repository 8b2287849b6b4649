"""What a video file says about its frames, and which frames it really holds."""

import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.sidedata.sidedata import Type as SideData
from av.stream import Disposition
from av.video.reformatter import ColorRange

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.limits import check_pixels

BT709, BT601 = 1, 6
"""Colour matrices, numbered as in ITU-T H.273."""
_YUV_MATRICES = BT709, 4, 5, BT601, 7, 9
_UNSPECIFIED = 2
_PROGRESSIVE = 1


@dataclass(frozen=True, kw_only=True)
class Colours:
    """A video's colour tags. The names are those of PyAV's frames and encoders."""

    colorspace: int = BT709
    color_range: int = ColorRange.MPEG
    color_primaries: int = _UNSPECIFIED
    color_trc: int = _UNSPECIFIED

    @classmethod
    def of(cls, frame: av.VideoFrame) -> "Colours":
        """Read a frame's tags. Players take untagged HD for BT.709, and the rest for BT.601."""
        usual = BT709 if frame.width >= 1280 or frame.height > 576 else BT601
        return cls(
            colorspace=frame.colorspace if frame.colorspace in _YUV_MATRICES else usual,
            color_range=frame.color_range or ColorRange.MPEG,
            color_primaries=frame.color_primaries or _UNSPECIFIED,
            color_trc=frame.color_trc or _UNSPECIFIED,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class Header:
    """How a video's frames are shown."""

    rate: Fraction
    time_base: Fraction
    """The unit of timestamps, in seconds."""
    start_s: Fraction
    """The timestamp that a player shows as zero, in seconds."""
    stored_size: tuple[int, int]
    """(height, width) of the first frame, before any rotation."""
    display_matrix: np.ndarray
    """(2, 2) of -1, 0 and 1. A stored (x, y) is shown at (x, y) @ display_matrix."""
    pixel_aspect: Fraction
    """The width of an upright frame's pixel over its height."""
    colours: Colours


@dataclass(frozen=True, kw_only=True, eq=False)
class Index:
    """The frames that a video file really holds."""

    timestamps: np.ndarray
    """(N,) increasing, in the time base."""
    last_duration: int
    """How long the last frame is shown, in the time base. Zero if it is not stated."""
    is_seekable: bool
    """Whether the timestamps identify decoded frames."""
    is_cut: bool
    """Whether the file ends before its own header says that it does."""
    stated_count: int
    """The number of frames by the header, or zero."""


@contextmanager
def open_video(path: Path) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a file's main video stream. Errors inside the block are reported with its name."""
    with (
        reading(path, "a video", av.FFmpegError, ValueError),
        av.open(str(path.resolve()), metadata_errors="replace") as container,
    ):
        streams = [
            s for s in container.streams.video if Disposition.attached_pic not in s.disposition
        ]
        if not streams:
            raise TheodoliteError(f"{path} holds no picture; give a video.")
        if streams[0].codec_context is None:
            raise TheodoliteError(f"{path} has a codec that we cannot decode; convert it to H.264.")
        check_pixels(path, streams[0].width * streams[0].height)
        yield container, streams[0]


def read_header(path: Path) -> Header:
    """Read a video's header and its first frame, once for as long as the file is unchanged."""
    return _read_header(path, _version(path))


def read_index(path: Path) -> Index:
    """List a video's frames from its packets, once for as long as the file is unchanged."""
    return _read_index(path, _version(path))


def _version(path: Path) -> tuple[int, ...]:
    with reading(path, "a video"):
        status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns


@lru_cache(64)
def _read_header(path: Path, _: object) -> Header:
    with open_video(path) as (container, stream):
        for packet in container.demux(stream):
            with suppress(av.InvalidDataError):  # A recording may begin between two keyframes.
                if frames := packet.decode():
                    break
        else:
            raise ValueError("no frame can be decoded")
        first, matrix = frames[0], np.eye(2)
        if (stored := first.side_data.get(SideData.DISPLAYMATRIX)) is not None:
            matrix = np.frombuffer(bytes(stored), np.int32).reshape(3, 3)[:2, :2].astype(float)
        is_turned = abs(matrix[0, 1]) > abs(matrix[0, 0])
        aspect = stream.sample_aspect_ratio or Fraction(1)
        rates = stream.guessed_rate, stream.average_rate
        return Header(
            rate=next((rate for rate in rates if rate and rate < 1000), Fraction(30)),
            time_base=stream.time_base or Fraction(1, av.time_base),
            start_s=Fraction(max(container.start_time or 0, 0), av.time_base),
            stored_size=(first.height, first.width),
            display_matrix=np.sign(matrix) * (np.eye(2)[::-1] if is_turned else np.eye(2)),
            pixel_aspect=1 / aspect if is_turned else aspect,
            colours=Colours.of(first),
        )


@lru_cache(64)
def _read_index(path: Path, _: object) -> Index:
    with open_video(path) as (container, stream):
        stamps, last, is_seekable = array("q"), (0, 0), has_timestamps(stream)
        with suppress(av.InvalidDataError):  # The reader reports it, after the frames before it.
            for frame in _shown_frames(container, stream):
                is_seekable &= frame.pts is not None
                stamps.append(frame.pts or 0)
                last = max(last, (stamps[-1], frame.duration or 0))
        hidden = sum(entry.is_discard for entry in stream.index_entries)
        end = max((entry.pos + entry.size for entry in stream.index_entries), default=0)
        timestamps = np.sort(stamps)
        return Index(
            timestamps=timestamps,
            last_duration=last[1],
            is_seekable=is_seekable and bool(np.diff(timestamps).all()),
            is_cut=max(end, _stated_bytes(path)) > path.stat().st_size,
            stated_count=max(stream.frames - hidden, 0),
        )


def _shown_frames(
    container: InputContainer, stream: av.VideoStream
) -> Iterator[av.Packet | av.VideoFrame]:
    """Yield a packet for each frame that is shown, or the frame if only decoding can tell."""
    codec = stream.codec_context
    # A packet may be one field of interlaced H.264, or a reference frame that VP8 never shows.
    must_decode = codec.name == "vp8" or (codec.name == "h264" and codec.field_order > _PROGRESSIVE)
    first_key, second = None, 1 / (stream.time_base or 1)
    for packet in container.demux(stream):
        if first_key is None and packet.is_keyframe:
            first_key = packet.pts or 0
        if first_key is None:
            continue
        # Trimming without re-encoding leaves packets that are hidden, or lack their references.
        is_leading = packet.pts is not None and 0 < first_key - packet.pts < second
        if must_decode:
            with suppress(av.InvalidDataError):
                yield from packet.decode()
        elif packet.size and not (packet.is_discard or is_leading):
            yield packet


def has_timestamps(stream: av.VideoStream) -> bool:
    """Whether frames carry the times at which they are shown. AVI has only those of decoding."""
    return stream.container.format.name != "avi" or not stream.codec_context.has_b_frames


def _stated_bytes(path: Path) -> int:
    """The size that an AVI, Matroska or WMV file states, or zero if it was written live.

    A stated duration would not show a cut, since it may be the sound's, or only an estimate.
    """
    with path.open("rb") as file:
        head = file.read(1024)
    if head.startswith(b"RIFF") and head[4:8] != b"\xff" * 4:
        return int.from_bytes(head[4:8], "little")
    if segment := re.match(rb"(?s)\x1a\x45\xdf\xa3.{,64}?\x18\x53\x80\x67(.{8})", head):
        length = 9 - segment[1][0].bit_length()  # The leading zeros give the number's length.
        unknown = (1 << 7 * length) - 1
        size = int.from_bytes(segment[1][:length]) & unknown
        return 0 if size == unknown else size
    if properties := re.match(rb"(?s)\x30\x26\xb2\x75.*?\xa1\xdc\xab\x8c.{36}(.{8})", head):
        return int.from_bytes(properties[1], "little")
    return 0
