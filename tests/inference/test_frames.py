"""Pictures and video frames of every kind, through the tasks."""

import base64
import json
import subprocess
import sys
from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.files import record, save_turned, trim
from tests.scenes import wall
from theodolite import Normals, Stereo, TheodoliteError
from theodolite.inference.inputs import find_inputs
from theodolite.io.maps.normals import encode_floats, read_stored

PHOTO = np.ascontiguousarray(data.coffee()[::8, ::8][:48, :72])
TIMES = [0, 0.04, 0.5]
HEIC = base64.b64decode(
    "AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAVZtZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAA"
    "AAAAAAAAACJpbG9jAAAAAERAAAEAAQAAAAABegABAAAAAAAAABwAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABo"
    "dmMxAAAAAA5waXRtAAAAAAABAAAA1mlwcnAAAAC3aXBjbwAAAHhodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEA"
    "GEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQArQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbqSSmubgIaDAgAAAMAyAAA"
    "AwAIQGIAAQAHRAHBcrAiQAAAABNjb2xybmNseAABAA0ABoAAAAAUaXNwZQAAAAAAAABAAAAAQAAAABBwaXhpAAAAAAMI"
    "CAgAAAAXaXBtYQAAAAAAAAABAAEEgQIDBAAAACRtZGF0AAAAGCgBrxOA5qhw0//9AVH+154fbZ8tJ5v3wA=="
)
"""64 x 64 pixels of (200, 40, 90). The `heic` extra cannot encode."""


def test_a_heic_named_jpg_is_read(tmp_path):
    """In a new process, because Pillow keeps a decoder once it has been registered."""
    (path := tmp_path / "a.jpg").write_bytes(HEIC)
    code = f"from theodolite.io.images import *; print(*read_image({str(path)!r})[9, 9])"
    colour = subprocess.check_output([sys.executable, "-c", code]).split()
    assert [*map(int, colour)] == pytest.approx([200, 40, 90], abs=4)


def test_every_kind_of_picture_is_taken_from_a_folder(tmp_path):
    names = ["a.JFIF", "b.jpe", "c.gif", "d.Tga", "e.jp2", "f.pnm", "g.JPG"]
    for name in names:
        Image.fromarray(PHOTO).save(tmp_path / name)
    (tmp_path / "notes.pdf").touch()
    assert [source.path.name for source in find_inputs(tmp_path)] == names


@pytest.mark.parametrize("form", ["file", "palette", "turned", "array"])
def test_a_cut_out_has_no_normals_where_it_is_transparent(tiny_run, tmp_path, form):
    opaque = np.zeros((48, 72), bool)
    opaque[5:30, 10:40] = True
    given = rgba = np.dstack([PHOTO, 255 * opaque]).astype("u1")
    if form == "turned":
        given = save_turned(tmp_path / "a.png", rgba)
    elif form != "array":
        image = Image.fromarray(rgba)
        (image.quantize() if form == "palette" else image).save(given := tmp_path / "a.png")
    result = Normals(weights=tiny_run("normals")).predict(given)
    assert np.array_equal(result.normals.any(axis=2), opaque)
    assert np.array_equal(np.isfinite(result.expected_error_deg), opaque)
    assert result.picture().shape[2] == 3


def test_a_video_of_normals_keeps_its_times_shape_and_sound(cli, tiny_run, tmp_path):
    how = {"times": TIMES, "sound": ("aac", 1), "aspect": Fraction(4, 3)}
    clip = record(tmp_path / "a.mkv", [PHOTO] * 3, **how)
    status, _, said = cli(
        "normals", clip, "-o", tmp_path / "b.mp4", "--weights", tiny_run("normals")
    )
    with av.open(tmp_path / "b.mp4") as video:
        assert (status, said, len(video.streams.audio)) == (0, "", 1)
        assert video.streams.video[0].display_aspect_ratio == 2
        assert [frame.time for frame in video.decode(video=0)] == TIMES


def test_stereo_frames_have_their_times(tmp_path):
    clip = record(tmp_path / "a.mkv", [np.hstack(wall(4))] * 3, times=TIMES)
    report = Stereo(method="matcher").process(clip, tmp_path / "out")
    assert report.times_s == {"000000": 0, "000001": 0.04, "000002": 0.5}


def test_heads_from_a_trimmed_anamorphic_video_are_quiet_and_timed(cli, tmp_path):
    squeezed = cv2.resize(data.astronaut()[:256, 96:352], (192, 256))
    whole = record(tmp_path / "whole.mp4", [squeezed] * 3, aspect=Fraction(4, 3))
    status, _, said = cli(
        "face", trim(whole, tmp_path / "a.mp4", 1), "--same-person", "-o", tmp_path
    )
    views = json.loads((tmp_path / "a/pose.json").read_text())["views"]
    assert (status, said, [view["time_s"] for view in views]) == (0, "", [0, 0.04])
    assert views[0]["camera"]["size"] == [256, 256]


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("suffix", [".npy", ".pfm", ".pgm", ".exr"])
def test_a_huge_depth_map_is_refused_from_its_header(tmp_path, suffix):
    path = tmp_path / f"depth{suffix}"
    if suffix == ".npy":
        np.lib.format.open_memmap(path, "w+", "u1", (1, 10000, 10100))
    elif suffix == ".exr":
        small, window = encode_floats(np.ones((3, 5)), suffix), np.array([0, 0, 4, 2], "<i4")
        huge = np.array([0, 0, 10099, 9999], "<i4")
        path.write_bytes(small.replace(window.tobytes(), huge.tobytes()) + bytes(10**5))
    else:
        path.write_bytes(
            b"Pf\n10100 10000\n-1\n" if suffix == ".pfm" else b"P5 10100 10000 65535\n"
        )
    with pytest.raises(TheodoliteError, match="over the limit of 100 megapixels"):
        read_stored(path)
