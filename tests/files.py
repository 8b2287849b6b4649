"""Files as cameras and phones write them."""

import json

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


def losses(run):
    """The loss of each logged step of a run."""
    lines = map(json.loads, (run / "metrics.jsonl").read_text().splitlines())
    return [line["loss"] for line in lines if "loss" in line]
