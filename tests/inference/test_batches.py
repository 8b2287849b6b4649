"""Folders that are resumed, shared among ranks and interrupted."""

import json
import signal
import threading

import numpy as np
import pytest
from PIL import Image
from skimage import data

from tests.processes import finish, posix_only, started, torchrun, wait_until
from tests.scenes import save, wall
from theodolite.inference.batch import process_each

FLAGS = {
    "stereo": ("--method", "matcher"),
    "normals": ("--set", "tokens=16"),
    "pose": ("--format", "json"),
    "face": (),
}


def photos(folder, count, task="normals"):
    for number in range(count):
        pair = np.hstack(wall(4, 32, 64, seed=number))
        save(folder / f"{number}.png", data.astronaut()[:220, 120:340] if task == "face" else pair)
    return folder


def written(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("task", FLAGS)
def test_skip_existing_makes_only_what_is_missing(cli, tmp_path, task):
    command = task, tmp_path / "in", "-o", tmp_path / "out", "--skip-existing", *FLAGS[task]
    photos(tmp_path / "in", 2, task)
    assert cli(*command)[0] == 0
    before = written(tmp_path / "out")
    save(tmp_path / "in/new.png", np.array(Image.open(tmp_path / "in/0.png")))

    assert cli(*command)[0] == 0

    after = written(tmp_path / "out")
    assert (before.items() < after.items(), 2 * len(after)) == (True, 3 * len(before))
    assert (cli(*command)[0], written(tmp_path / "out")) == (0, after)


def test_ranks_write_each_input_once_though_one_fails(tmp_path):
    (photos(tmp_path / "in", 5) / "0-broken.png").write_text("not a picture")
    command = "normals", tmp_path / "in", "-o", tmp_path / "out", *FLAGS["normals"]

    output = torchrun(2, "-m", "theodolite", *command, status=1)

    assert sorted(path.name for path in written(tmp_path / "out")) == [f"{n}.png" for n in range(5)]
    assert [output.count(f"{tmp_path / 'out'}/{n}.png:") for n in range(5)] == [1] * 5
    assert output.count("0-broken failed") == 1


def test_ranks_join_their_coco_results(tmp_path):
    for number in range(3):
        save(tmp_path / f"in/{number}.png", data.camera()[::2, ::2])
    torchrun(2, "-m", "theodolite", "pose", tmp_path / "in", "-o", tmp_path, "--format", "coco")
    results = json.loads((tmp_path / "results.json").read_text())
    assert sorted(person["image_id"] for person in results) == [0, 1, 2]
    assert not [*tmp_path.glob(".*")]


@posix_only
def test_ctrl_c_leaves_whole_files_and_no_others(tmp_path):
    out = tmp_path / "out"
    command = "stereo", photos(tmp_path / "in", 400), "-o", out, "--format", "npy", *FLAGS["stereo"]
    with started("-m", "theodolite", *command) as process:
        wait_until(lambda: (out / "2.npy").exists() and any(out.glob(".unfinished*")), process)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in finish(process, 130)
    assert {np.load(path).shape for path in out.iterdir()} == {(32, 64)}
    assert not [*out.glob(".*")]


def test_the_next_item_is_read_during_the_work_and_no_more():
    read = [threading.Event() for _ in range(6)]

    def items():
        for number in range(4):
            read[number].set()
            yield str(number), number

    def work(_, number):
        return number == 3 or read[number + 1].wait(30), read[number + 2].is_set()

    assert [*process_each(items(), work, total=4).done.values()] == [(True, False)] * 4
