"""Decode a video's frames, upright and in the colours that a player shows."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from theodolite.core.errors import TheodoliteError
from theodolite.io.images import Decoded
from theodolite.io.video.header import (
    Colours,
    Header,
    has_timestamps,
    open_video,
    read_header,
    read_index,
)

ACCURATE = Interpolation.BILINEAR | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
"""Flags for converting colours. FFmpeg's faster default darkens them by a level or two."""


@dataclass(frozen=True)
class Video:
    """A video file that yields upright (H, W, 3) uint8 RGB frames, one at a time.

    Pixels that are not square are kept as they are stored, since calibrations describe those.
    """

    path: Path

    def __len__(self) -> int:
        """The number of frames that the file holds. Most are counted without decoding."""
        return len(read_index(self.path).timestamps)

    @property
    def rate(self) -> float:
        """The nominal frames per second, or 30. Each frame's `time_s` is the true time."""
        return float(read_header(self.path).rate)

    @property
    def is_cut(self) -> bool:
        """Whether the end of the file is missing, as after an interrupted copy."""
        return read_index(self.path).is_cut

    def __iter__(self) -> Iterator[np.ndarray]:
        return (frame.pixels for frame in self.frames())

    def frames(self, every: int = 1, *, skip_damaged: bool = True) -> Iterator[Decoded]:
        """Yield every `every`-th frame with its time. Raise at the end if any were lost.

        Args:
            skip_damaged: go on after a frame that cannot be decoded. Later frames then move up.
        """
        header, reformatter = read_header(self.path), VideoReformatter()
        for frame, time_s in islice(self._decode(header, skip_damaged), 0, None, every):
            yield self._convert(frame, time_s, header, reformatter)

    def frame(self, index: int) -> np.ndarray:
        """Seek to one frame and decode it."""
        header, listed = read_header(self.path), read_index(self.path)
        found = None
        if listed.is_seekable and index < len(listed.timestamps):
            found = self._seek(int(listed.timestamps[index]), header)
        if found is None:
            found, _ = next(islice(self._decode(header, True), index, None), (None, 0))
        if found is None:
            raise TheodoliteError(f"frame {index} of {self.path} cannot be read.")
        return self._convert(found, Fraction(0), header, VideoReformatter()).pixels

    def _seek(self, timestamp: int, header: Header) -> av.VideoFrame | None:
        for lead_s in 0, 10:  # In MPEG streams, seeking may land after the frame's keyframe.
            with open_video(self.path) as (container, stream), suppress(av.FFmpegError):
                container.seek(timestamp - round(lead_s / header.time_base), stream=stream)
                later = (f for f in container.decode(stream) if (f.pts or 0) >= timestamp)
                if (frame := next(later, None)) and frame.pts == timestamp:
                    return frame
        return None

    def _decode(
        self, header: Header, skip_damaged: bool
    ) -> Iterator[tuple[av.VideoFrame, Fraction]]:
        """Yield each frame with its time in seconds, which always increases."""
        count, lost, time_s, zero_s = 0, 0, -1 / header.rate, header.start_s
        with open_video(self.path) as (container, stream):
            is_timed = has_timestamps(stream)
            for packet in container.demux(stream):
                try:
                    frames = packet.decode()
                except av.InvalidDataError:
                    frames, lost = [], lost + bool(count)
                if lost and not skip_damaged:
                    break
                for frame in frames:
                    expected_s = time_s + 1 / header.rate
                    if frame.pts is None or not is_timed:
                        time_s = expected_s
                    else:
                        stated_s = frame.pts * header.time_base
                        if count and stated_s - zero_s <= time_s:  # Joined recordings start again.
                            zero_s = stated_s - expected_s
                        time_s = stated_s - zero_s
                    count += 1
                    yield frame, time_s
        if self.is_cut:
            stated = read_index(self.path).stated_count
            whole = f" of its {stated}" if stated > count else ""
            raise TheodoliteError(f"{self.path} breaks off after {count}{whole} frames.")
        if lost:
            raise TheodoliteError(f"{self.path} is damaged: only {count} frames could be decoded.")

    def _convert(
        self, frame: av.VideoFrame, time_s: Fraction, header: Header, reformatter: VideoReformatter
    ) -> Decoded:
        if not frame.format.is_rgb:
            frame.colorspace = Colours.of(frame).colorspace
        height, width = header.stored_size  # A video call's size changes, and players scale it.
        pixels = reformatter.reformat(
            frame,
            width,
            height,
            "gbrp",  # FFmpeg fills planes twice as fast as packed RGB. The array is RGB.
            interpolation=ACCURATE,
            src_color_range=frame.color_range,
            threads=1,
        ).to_ndarray()
        if header.display_matrix[0, 1]:
            pixels = pixels.swapaxes(0, 1)
        across, down = (int(sign) or 1 for sign in header.display_matrix.sum(axis=0))
        return Decoded(
            self.path,
            np.ascontiguousarray(pixels[::down, ::across]),
            time_s=max(round(float(time_s), 6), 0.0),
            pixel_aspect=float(header.pixel_aspect),
        )
