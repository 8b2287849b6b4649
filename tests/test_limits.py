"""What is past a stated limit is refused without being read."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

from theodolite.io.points import columns


def refusal(cli, *command):
    cli(*command)  # Its imports are not to be counted.
    tracemalloc.start()
    status, _, said = cli(*command)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (status, len(said.splitlines())) == (2, 1)
    assert peak < 20e6
    return said


@pytest.mark.parametrize("task", ["stereo", "normals", "pose", "face"])
def test_pixels(cli, tmp_path, task):
    Image.new("1", (14_000, 8_000)).save(tmp_path / "a.png")
    said = refusal(
        cli, task, tmp_path / "a.png", "-o", tmp_path / "out" / ("a.pfm" * (task == "stereo"))
    )
    assert "over the limit of 100 megapixels" in said


@pytest.mark.parametrize("suffix", [".xyz", ".obj", ".npy", ".ply"])
def test_points(cli, tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(columns, "MAX_POINTS", 1_000_000)
    count, path = 2_000_000, tmp_path / f"cloud{suffix}"
    header = f"ply\nformat ascii 1.0\nelement vertex {count}\n"
    header += "".join(f"property float {axis}\n" for axis in "xyz") + "end_header\n"
    if suffix == ".npy":
        np.save(path, np.zeros((count, 3)))
    else:
        path.write_text(
            header * (suffix == ".ply") + ("v " * (suffix == ".obj") + "1 2 3\n") * count
        )
    assert "over 1,000,000 points" in refusal(cli, "surface", path, "-o", tmp_path / "a.stl")


@pytest.mark.parametrize("setting", ["network.resolution=4096", "network.grid=1024"])
def test_grids(cli, tmp_path, setting):
    assert "at most 256" in refusal(cli, "train", "surface", "-o", tmp_path, "--set", setting)


def test_settings(cli, tmp_path):
    (tmp_path / "a.yaml").write_text("seed: 1\n" * 200_000)
    said = refusal(cli, "train", "pose", "-o", tmp_path / "run", "--config", tmp_path / "a.yaml")
    assert "over 1 MB" in said
