"""Files as cameras and phones write them."""

import json
from fractions import Fraction

import av
import numpy as np
from PIL import Image


def save_turned(path, upright, exif=None):
    """Store a picture on its side, with the tag that stands it up again."""
    exif = exif or Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(upright)).save(path, exif=exif)
    return path


def save_video(path, frames, *, turned=False):
    """A `turned` one is stored on its side, as a phone's is."""
    frames = [np.ascontiguousarray(np.rot90(frame) if turned else frame) for frame in frames]
    options = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream("libx264", 30, {"crf": "12", "g": "1", "preset": "ultrafast"})
        stream.height, stream.width = frames[0].shape[:2]
        if turned:
            stream.set_display_rotation(-90)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
        container.mux(stream.encode())
    return path


def record(path, frames, *, codec="libx264", times=None, sound=None, muxing=None, **shown):
    """Encode at 25 frames a second, or at `times`, with a keyframe every ten frames.

    `sound` is a codec and a length in seconds; it beeps from 0.5 s after the first frame. `shown`
    may hold a pixel `aspect`, a `display` rotation and flip, and colour `tags`.
    """
    base = Fraction(1, 25 if times is None else 1000)
    times = times or [n / 25 for n in range(len(frames))]
    frames = [av.VideoFrame.from_ndarray(f) if isinstance(f, np.ndarray) else f for f in frames]
    with av.open(str(path), "w", options=muxing or {}) as container:
        options = {"g": "10", "sc_threshold": "0", "crf": "12"} if codec == "libx264" else {}
        video = container.add_stream(codec, 25, options)
        video.width, video.height = frames[0].width, frames[0].height
        video.pix_fmt = frames[0].format.name.replace("rgb24", "yuv420p")
        settings = {"time_base": base, "sample_aspect_ratio": shown.get("aspect", Fraction(1))}
        for name, value in (settings | shown.get("tags", {})).items():
            setattr(video.codec_context, name, value)
        if "display" in shown:
            video.set_display_rotation(*shown["display"])
        audio = sound and container.add_stream(sound[0], 48000, layout="mono")
        packets = []
        for frame, time in zip(frames, times, strict=True):
            frame.pts, frame.time_base = round(time / base), base
            packets += video.encode(frame)
        packets += video.encode()
        if audio:
            seconds = np.arange(48000 * sound[1])[None] / 48000
            beep = (0.5 * np.sin(3000 * seconds) * (seconds > 0.5)).astype("f4")
            frame = av.AudioFrame.from_ndarray(beep, "fltp", "mono")
            frame.rate, frame.time_base = 48000, Fraction(1, 48000)
            frame.pts = round(48000 * times[0])
            packets += audio.encode(frame) + audio.encode()
        container.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def trim(source, path, count):
    """Drop the first frames without re-encoding. An MP4 file keeps them, and hides them."""
    with av.open(str(source)) as whole, av.open(str(path), "w") as container:
        stream = container.add_stream_from_template(whole.streams.video[0])
        packets = [packet for packet in whole.demux(video=0) if packet.size]
        shift = round(count / 25 / packets[0].time_base)
        for packet in packets[0 if path.suffix == ".mp4" else count :]:
            packet.pts, packet.dts, packet.stream = packet.pts - shift, packet.dts - shift, stream
            container.mux(packet)
    return path


def losses(run):
    """The loss of each logged step of a run."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line["loss"] for line in lines if "loss" in line]
