import numpy as np
import pytest

from tests.files import save_video
from theodolite import TheodoliteError
from theodolite.inference.inputs import find_inputs
from theodolite.io import video
from theodolite.io.video import Video, writing_video

FRAME = np.kron(np.random.default_rng(0).integers(0, 256, (3, 4, 3)), np.ones((16, 16, 1))).astype(
    "u1"
)


@pytest.mark.parametrize("has_av", [True, False])
def test_a_video_reads_back_with_either_encoder(tmp_path, monkeypatch, has_av):
    monkeypatch.setattr(video, "find_spec", lambda _: has_av)
    with writing_video(path := tmp_path / "a.mp4", 25) as write:
        for _ in range(3):
            write(FRAME)
    assert Video(path).rate == 25
    assert np.abs(np.array([*Video(path)]) - np.array([FRAME] * 3, int)).mean() < 8


def test_a_phones_video_is_stood_upright(tmp_path):
    [frame] = Video(save_video(tmp_path / "a.mp4", [FRAME], turned=True))
    assert np.abs(frame.astype(int) - FRAME).mean() < 8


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
