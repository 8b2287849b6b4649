"""Where results go: never over a file that was read, and never into a folder named like a file."""

import io
import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from tests.files import record
from theodolite import Normals, TheodoliteError
from theodolite.cli import main
from theodolite.io.model_file import locate_weights

MATRIX = np.array([[60.0, 0, 32], [0, 60, 24], [0, 0, 1]])
PHOTO = np.full((48, 64, 3), 90, "u1")


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("a.png")
    np.save("depth.npy", np.ones((48, 64)))
    return tmp_path


@pytest.mark.parametrize("kind", ["given", "beside", "linked", "weights"])
def test_no_file_that_was_read_is_overwritten(cli, here, tiny_run, kind):
    name = "a_intrins.npy" if kind == "beside" else "K.npy"
    np.save(name, MATRIX)
    given = {"weights": tiny_run("normals")}
    if kind == "weights":
        given["weights"] = shutil.copy(locate_weights(given["weights"]), name)
    elif kind != "beside":
        given["intrinsics"] = name
    if kind == "linked":
        (here / "link.npy").symlink_to(name)
        given["intrinsics"] = "link.npy"
    before = (here / name).read_bytes()

    status, _, said = cli("normals", "a.png", "-o", name, *(f"--{k}={v}" for k, v in given.items()))
    assert (status, "is also an input" in said) == (2, True)
    with pytest.raises(TheodoliteError, match="is also an input"):
        Normals(**given).process("a.png", name)
    with pytest.raises(TheodoliteError, match="is also an input"):
        Normals(**given).predict("a.png").save(name)
    assert (here / name).read_bytes() == before


def test_a_file_that_an_earlier_command_read_can_be_replaced(cli, here):
    shutil.copy("depth.npy", "other.npy")
    flags = "--from-depth", "--fov", 60
    assert cli("normals", "other.npy", "-o", "b.npy", *flags)[0] == 0
    assert cli("normals", "depth.npy", "-o", "other.npy", *flags)[0] == 0
    assert np.load("other.npy").shape == (48, 64, 3)


@pytest.mark.parametrize(
    "command",
    [
        "pose clip.mp4 -o joints.csv",
        "pose clip.mp4 -o JOINTS.C3D --format coco",
        "pose clip.mp4 -o overlay.mov",
        "pose a.png -o overlay.jpeg",
        "normals a.png -o normals.npz",
        "face a.png -o head.fbx",
        "stereo clip.mp4 -o depth.mp4",
        "stereo a.png -o depth.tiff",
        "scene a.png -o report.html",
        "demo -o report.html",
        "export pose -o pose.onnx",
        "fetch -o models.zip",
        "train pose -o model.safetensors",
    ],
)
def test_an_output_named_like_a_file_never_becomes_a_folder(cli, here, command):
    record(here / "clip.mp4", [PHOTO])
    before, words = {*here.iterdir()}, command.split()
    status, _, said = cli(*words)
    assert (status, words[words.index("-o") + 1] in said, {*here.iterdir()}) == (2, True, before)


@pytest.mark.parametrize("name", ["results.v2", "2024.05.01", "scale_0.5", "john.doe", "old.csv"])
def test_a_folder_may_have_a_dot_in_its_name(cli, here, name):
    (here / "old.csv").mkdir()
    assert cli("normals", "depth.npy", "--from-depth", "--fov", 60, "-o", name)[0] == 0
    assert (here / name / "depth.png").is_file()


def test_odd_names_do_not_end_a_batch(here, monkeypatch, capsys):
    (here / "in").mkdir()
    for name in "a" * 244, "b", "\u6df1\u5ea6", "\u6df1\u5ea62":
        shutil.copy("depth.npy", f"in/{name}.npy")
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "cp1252"))
    flags = "--from-depth --picture --skip-existing --format npy -o out"
    assert main(["normals", "in", *flags.split()]) == 1
    assert {p.stem for p in here.glob("out/*.npy")} == {"b", "\u6df1\u5ea6", "\u6df1\u5ea62"}
    assert "Use a shorter name" in capsys.readouterr().err
