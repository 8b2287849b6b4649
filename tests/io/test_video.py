"""Videos as cameras, phones, browsers and editors write them."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tests.files import record, trim
from theodolite import TheodoliteError
from theodolite.inference.inputs import find_inputs
from theodolite.io.footage import Footage
from theodolite.io.video import Video, writing_video

FRAME = np.kron(np.random.default_rng(0).integers(0, 256, (3, 4, 3)), np.ones((16, 16, 1))).astype(
    "u1"
)
RAMP = [np.full((48, 64, 3), 10 + 8 * n, "u1") for n in range(30)]
STEADY = [n / 25 for n in range(30)]
VARIABLE = [n / 25 if n < 15 else n / 5 - 2.4 for n in range(30)]


def numbers(frames):
    """Which frames of `RAMP` these are."""
    return [round((frame.mean() - 10) / 8) for frame in frames]


def copy(source, path):
    with writing_video(path, Video(source)) as write:
        for frame in Video(source).frames():
            write(frame.pixels, frame.time_s)
    return path


def test_a_video_reads_back(tmp_path):
    with writing_video(path := tmp_path / "a.mp4", 25) as write:
        for _ in range(3):
            write(FRAME)
    assert (Video(path).rate, [f.time_s for f in Video(path).frames()]) == (25, [0, 0.04, 0.08])
    assert np.abs(np.array([*Video(path)]) - np.array([FRAME] * 3, int)).mean() < 8


@pytest.mark.parametrize(
    ("name", "how", "times"),
    [
        ("a.mkv", {"sound": ("aac", 3)}, STEADY),
        ("a.mkv", {"times": VARIABLE}, VARIABLE),
        ("a.mp4", {"times": VARIABLE}, VARIABLE),
        ("a.mp4", {"muxing": {"movflags": "frag_keyframe+delay_moov"}}, STEADY),
        ("a.webm", {"codec": "libvpx", "muxing": {"live": "1"}}, STEADY),
        ("a.mts", {"times": [1.4 + time for time in STEADY]}, STEADY),
        ("a.mpg", {"codec": "mpeg2video"}, STEADY),
        ("a.wmv", {"codec": "wmv2"}, STEADY),
        ("a.avi", {}, STEADY),
        ("a.h264", {}, STEADY),
    ],
)
def test_every_frame_is_read_counted_found_and_written_at_its_time(tmp_path, name, how, times):
    video = Video(record(tmp_path / name, RAMP, **how))
    assert (len(video), numbers(video)) == (30, [*range(30)])
    assert numbers(map(video.frame, (0, 29, 13, 10))) == [0, 29, 13, 10]
    assert [frame.time_s for frame in video.frames()] == pytest.approx(times, abs=1e-3)
    with av.open(copy(video.path, tmp_path / "copy.mp4")) as written:
        assert [frame.time for frame in written.decode(video=0)] == pytest.approx(times, abs=1e-3)


@pytest.mark.parametrize(("name", "first"), [("b.mp4", 4), ("b.ts", 10)])
def test_a_video_that_was_trimmed_without_re_encoding_is_whole(tmp_path, name, first):
    video = Video(trim(record(tmp_path / "a.mp4", RAMP), tmp_path / name, 4))
    assert (len(video), numbers(video)) == (30 - first, [*range(first, 30)])
    assert numbers([video.frame(0), video.frame(9)]) == [first, first + 9]


@pytest.mark.parametrize(
    ("name", "how"),
    [
        ("a.mp4", {"muxing": {"movflags": "faststart"}}),
        ("a.mkv", {"sound": ("aac", 1)}),
        ("a.webm", {"codec": "libvpx"}),
        ("a.avi", {"codec": "mpeg4"}),
        ("a.wmv", {"codec": "wmv2"}),
    ],
)
def test_a_cut_file_is_named_after_its_frames(tmp_path, name, how):
    noise = np.random.default_rng(0).integers(0, 256, (30, 48, 64, 3), "u1")
    data = record(path := tmp_path / name, noise, **how).read_bytes()
    path.write_bytes(data[: len(data) * 2 // 3])
    frames = []
    with pytest.raises(TheodoliteError, match=f"{name} breaks off after") as caught:
        frames.extend(Video(path))
    assert 5 < len(frames) < 30
    assert f"after {len(frames)} " in str(caught.value)


def test_two_videos_pair_up_by_their_true_frames(tmp_path):
    left = trim(record(tmp_path / "whole.mp4", RAMP), tmp_path / "left.mp4", 4)
    footage = Footage.find(left, record(tmp_path / "right.mkv", RAMP[4:], sound=("aac", 3)))
    assert [numbers(v.pixels for v in views) for _, views in footage] == [
        [n, n] for n in range(4, 30)
    ]
    assert [numbers(views) for _, views in footage.sample(2)] == [[10, 10], [23, 23]]
    with pytest.raises(TheodoliteError, match=r"has 26 and .* has 30"):
        Footage.find(left, tmp_path / "whole.mp4")


@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_rotated_and_flipped_as_a_player_does(tmp_path, degrees, mirrored):
    path = record(tmp_path / "a.mp4", [FRAME], display=(degrees, mirrored), aspect=Fraction(4, 3))
    [frame] = Video(path).frames()
    shown = np.rot90(FRAME, degrees // 90)[:, :: -1 if mirrored else 1]
    assert np.abs(frame.pixels.astype(int) - shown).mean() < 8
    with av.open(copy(path, tmp_path / "b.mp4")) as written:
        ratio = written.streams.video[0].display_aspect_ratio
    assert ratio == (Fraction(9, 16) if degrees % 180 else Fraction(16, 9))


@pytest.mark.parametrize(
    ("width", "tags", "bits", "matrix"),
    [
        (64, {}, 8, 6),
        (1280, {}, 8, 1),
        (1280, {"colorspace": 5}, 8, 5),
        (64, {"colorspace": 1, "color_primaries": 1, "color_trc": 1}, 8, 1),
        (64, {"colorspace": 1, "color_range": 2}, 8, 1),
        (64, {"colorspace": 1, "color_range": 2}, 10, 1),
        (64, {"colorspace": 9, "color_primaries": 9, "color_trc": 18}, 10, 9),
    ],
)
def test_colours_follow_the_tags_and_keep_them(tmp_path, width, tags, bits, matrix):
    red, green, blue = colour = np.array([200, 40, 90]) / 255
    kr, kb = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)}.get(matrix, (0.299, 0.114))
    luma = kr * red + (1 - kr - kb) * green + kb * blue
    yuv = np.array([luma, (blue - luma) / (2 - 2 * kb), (red - luma) / (2 - 2 * kr)])
    full, steps = tags.get("color_range") == 2, 2 ** (bits - 8)
    yuv = yuv * (2**bits - 1 if full else np.array([219, 224, 224]) * steps)
    yuv = np.rint(yuv + np.array([0 if full else 16, 128, 128]) * steps)
    frame = av.VideoFrame(width, 32, "yuv420p" if bits == 8 else "yuv420p10le")
    for plane, value in zip(frame.planes, yuv, strict=True):
        np.frombuffer(plane, "u1" if bits == 8 else "<u2")[:] = value
    path = record(tmp_path / "a.mp4", [frame], tags=tags)

    for video in path, copy(path, tmp_path / "b.mp4"):
        assert np.abs(Video(video).frame(0) - 255 * colour).max() <= 2.01
    with av.open(tmp_path / "b.mp4") as written:
        frame = next(written.decode(video=0))
    wanted = tags | {"colorspace": matrix}
    assert {name: getattr(frame, name) for name in wanted} == wanted


@pytest.mark.parametrize(
    ("name", "codec", "start_s"),
    [
        ("a.mp4", "aac", 0),
        ("a.mkv", "libopus", 0),
        ("a.mkv", "flac", 0),
        ("a.mov", "pcm_s16le", 0),
        ("a.avi", "pcm_s16le", 0),
        ("a.mts", "ac3", 5),
        ("a.mts", "aac", 5),
        ("a.mts", "mp2", 5),
    ],
)
def test_sound_is_carried_whole_and_in_step(tmp_path, name, codec, start_s):
    times = [start_s + time for time in STEADY]
    path = copy(record(tmp_path / name, RAMP, times=times, sound=(codec, 2)), tmp_path / "b.mp4")
    with av.open(path) as written:
        frames = [*written.decode(audio=0)]
    samples = np.hstack([frame.to_ndarray()[0] for frame in frames])
    beep_s = frames[0].time + np.argmax(np.abs(samples) > 0.1) / 48000
    assert beep_s - next(Video(path).frames()).time_s == pytest.approx(0.5, abs=0.025)
    assert len(samples) / 48000 == pytest.approx(2, abs=0.07)


def test_the_rate_is_read_once(tmp_path, monkeypatch):
    assert Video(path := record(tmp_path / "a.mp4", RAMP)).rate == 25
    monkeypatch.setattr(av, "open", None)
    assert Video(path).rate == 25


def test_an_interrupted_video_leaves_no_file(tmp_path):
    def interrupted():
        with writing_video(tmp_path / "a.mp4", 25) as write:
            write(FRAME)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not [*tmp_path.iterdir()]


def test_names_stay_apart_where_letter_case_does_not(tmp_path):
    names = "x/a.jpg", "x/a.png", "y/A.jpg", "y/b.jpg", "y/../y/b.jpg"
    found = [source.name for source in find_inputs(tmp_path / name for name in names)]
    assert found == ["a-1", "a-png", "y-A", "b"]
    with pytest.raises(TheodoliteError, match="holds no file"):
        find_inputs([tmp_path])
