"""Encode H.264 video that keeps the times, shape, colour tags and sound of its source."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from fractions import Fraction
from pathlib import Path
from typing import Protocol

import av
import numpy as np
from av.container import OutputContainer
from av.video.reformatter import VideoReformatter

from theodolite.core.files import atomic_path, writing
from theodolite.io.video.header import Colours, read_header, read_index
from theodolite.io.video.reader import ACCURATE, Video

_OPTIONS = {"preset": "veryfast", "crf": "20", "bf": "0"}
"""Without B-frames, an MP4 file's duration is exact at a variable frame rate too."""
_COPIED_SOUND = "aac", "mp3", "ac3", "eac3", "opus", "alac"
"""Players take these codecs in an MP4 file. Other sound is converted to AAC."""


class Write(Protocol):
    """Adds an RGB frame at `time_s`, or else one nominal period after the last frame."""

    def __call__(self, pixels: np.ndarray, time_s: float | None = None) -> None: ...


@contextmanager
def writing_video(path: Path, source: Video | float) -> Iterator[Write]:
    """Give a function that adds a frame to an `.mp4` file, which appears when the block ends.

    H.264 needs even sides, so an odd last row or column is dropped. With no frames there is no
    file.

    Args:
        source: the video that the frames are made from, or only their rate per second.
    """
    with atomic_path(path) as waiting, writing(path), ExitStack() as stack:
        encoder: _Encoder | None = None

        def add(pixels: np.ndarray, time_s: float | None = None) -> None:
            nonlocal encoder
            height, width = (max(side - side % 2, 2) for side in pixels.shape[:2])
            if encoder is None:
                file = stack.enter_context(waiting.open("wb"))
                container = stack.enter_context(av.open(file, "w", format="mp4"))
                encoder = _Encoder(container, source, (height, width), stack)
            encoder.add(np.ascontiguousarray(pixels[:height, :width]), time_s)

        yield add
        if encoder is not None:
            encoder.finish()


class _Encoder:
    def __init__(
        self,
        container: OutputContainer,
        source: Video | float,
        size: tuple[int, int],
        cleanup: ExitStack,
    ) -> None:
        self._sound: Iterator[av.Packet] = iter(())
        if isinstance(source, Video):
            header = read_header(source.path)
            rate, self._time_base, colours = header.rate, header.time_base, header.colours
            aspect, self._duration = header.pixel_aspect, read_index(source.path).last_duration
        else:
            rate = Fraction(source).limit_denominator(1001)
            self._time_base, colours, aspect, self._duration = 1 / rate, Colours(), Fraction(1), 1
        self._container, self._tags, self._reformatter = container, colours, VideoReformatter()
        self._period_s, self._time_s, self._pts, self._sound_s = 1 / rate, -float(1 / rate), -1, 0.0
        self._stream = stream = container.add_stream("libx264", rate, _OPTIONS)
        stream.height, stream.width = size
        stream.time_base = stream.codec_context.time_base = self._time_base
        stream.codec_context.sample_aspect_ratio = aspect
        for name, value in asdict(colours).items():
            setattr(stream.codec_context, name, value)
        if isinstance(source, Video):
            self._sound = _sound_packets(source.path, container, cleanup)

    def add(self, pixels: np.ndarray, time_s: float | None) -> None:
        self._time_s = self._time_s + self._period_s if time_s is None else time_s
        self._pts = max(round(self._time_s / self._time_base), self._pts + 1)
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.colorspace = self._tags.colorspace  # The converted frame inherits it.
        frame = self._reformatter.reformat(
            frame,
            format="yuv420p",
            interpolation=ACCURATE,
            dst_color_range=self._tags.color_range,
            threads=1,
        )
        frame.pts, frame.time_base = self._pts, self._time_base
        self._encode(frame)
        # Keep the sound just ahead of the picture, so that neither piles up in memory.
        while self._sound_s <= self._time_s and (packet := next(self._sound, None)) is not None:
            self._sound_s = float((packet.pts or 0) * packet.time_base)
            self._container.mux(packet)

    def finish(self) -> None:
        self._encode(None)
        for packet in self._sound:
            self._container.mux(packet)

    def _encode(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # Only the last duration counts. The others follow from the timestamps.
            packet.duration = self._duration or round(self._period_s / self._time_base)
            self._container.mux(packet)


def _sound_packets(path: Path, output: OutputContainer, cleanup: ExitStack) -> Iterator[av.Packet]:
    """Add the sound tracks of `path` to `output`, and return their packets in order."""
    start_s = read_header(path).start_s
    source = cleanup.enter_context(av.open(str(path.resolve()), metadata_errors="replace"))
    copied, converted = {}, {}
    for track in source.streams.audio:
        if track.codec_context is None or not track.rate:  # Such as an iPhone's spatial sound.
            continue
        if track.codec_context.codec.canonical_name in _COPIED_SOUND:
            copied[track.index] = output.add_stream_from_template(track)
        else:
            layout = "mono" if track.channels == 1 else "stereo"
            converted[track.index] = output.add_stream("aac", 48000, layout=layout)

    def packets() -> Iterator[av.Packet]:
        last_dts: dict[int, int] = {}
        for packet in source.demux([source.streams[index] for index in copied | converted]):
            index = packet.stream.index
            # An MP4 file cannot go back in time, as a damaged or joined recording may.
            if packet.dts is None or packet.dts <= last_dts.get(index, packet.dts - 1):
                continue
            last_dts[index] = packet.dts
            packet.pts = packet.dts = packet.dts - round(start_s / packet.time_base)
            if index in copied:
                packet.stream = copied[index]
                yield packet
            else:
                with suppress(av.InvalidDataError):
                    for frame in packet.decode():
                        assert isinstance(frame, av.AudioFrame)
                        yield from converted[index].encode(frame)
        for encoder in converted.values():
            yield from encoder.encode(None)

    return packets() if copied or converted else iter(())
