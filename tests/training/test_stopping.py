"""Kills, signals and failing disks, on real processes."""

import errno
import os
import random
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from tests.processes import TOY, finish, logged_steps, posix_only, python, started, wait_until
from tests.training import toy
from theodolite import TheodoliteError
from theodolite.io.run_folder import RunFolder
from theodolite.training import prepare_files

pytestmark = posix_only

KILLS = int(os.environ.get("THEODOLITE_KILLS", 4))
TINY = ("-m", "theodolite", "train", "stereo", "--preset", "tiny", "--steps", 60)
TINY += ("--checkpoint-every", 5, "--seed", 1, "-o")


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    python(*TINY, folder)
    return toy.model_bytes(folder)


@pytest.fixture
def one_thread():
    """As the processes have."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def being_written(run):
    return {path.name for path in run.glob(".unfinished-*")}


def test_kills_at_random_moments_lose_nothing(tmp_path, undisturbed):
    rng, runs, kills, inside_writes = random.Random(0), [tmp_path / "0"], 0, 0
    while kills < KILLS:
        run = runs[-1]
        left_over, done = being_written(run), max(RunFolder(run).checkpoint_steps(), default=0)
        if done == 60:
            runs.append(tmp_path / str(len(runs)))
            continue
        with started(*TINY, run) as process:
            target = min(done + rng.randint(1, 12), 59)
            wait_until(lambda: logged_steps(run) >= target, process)  # noqa: B023
            if kills % 2:
                time.sleep(rng.uniform(0, 0.1))
            else:
                wait_until(lambda: being_written(run) - left_over or process.poll() == 0, process)  # noqa: B023
            process.kill()
            kills += process.wait() == -signal.SIGKILL
        inside_writes += bool(being_written(run) - left_over)
    print(f"{kills} kills over {len(runs)} runs, {inside_writes} of them inside a write")

    for run in runs:
        python(*TINY, run)
        assert toy.model_bytes(run) == undisturbed
        assert toy.steps(run) == list(range(1, 61))
        assert not being_written(run)
        assert len(list((run / "checkpoints").iterdir())) in (2, 3)


@pytest.mark.parametrize("task", ["surface", "normals", "pose", "face"])
def test_every_other_task_resumes_bit_for_bit_after_a_kill(cli, one_thread, tmp_path, task):
    command = "train", task, "--preset", "tiny", "--steps", 24, "--checkpoint-every", 5, "-o"
    with started("-m", "theodolite", *command, run := tmp_path / "killed") as process:
        wait_until(lambda: logged_steps(run) >= 8, process)
        process.kill()
    assert logged_steps(run) < 24

    assert (cli(*command, run)[0], cli(*command, tmp_path / "whole")[0]) == (0, 0)

    assert "resuming from" in (run / "train.log").read_text()
    assert toy.model_bytes(run) == toy.model_bytes(tmp_path / "whole")
    assert toy.steps(run) == list(range(1, 25))


def test_sigterm_to_the_workers_too_then_damage_then_no_workers(tmp_path, undisturbed):
    with started(*TINY, tmp_path, "--workers", 2) as process:
        wait_until(lambda: logged_steps(tmp_path) >= 7, process)
        os.killpg(process.pid, signal.SIGTERM)
        output = finish(process)
    assert "stopped by SIGTERM" in output
    assert "Traceback" not in output
    newest = RunFolder(tmp_path).checkpoint(toy.steps(tmp_path)[-1])
    newest.write_bytes(newest.read_bytes()[:-100])

    assert f"{newest} is damaged" in python(*TINY, tmp_path)
    assert toy.model_bytes(tmp_path) == undisturbed
    assert toy.steps(tmp_path) == list(range(1, 61))


@pytest.mark.parametrize("name", ["SIGUSR1", "SIGINT"])
def test_a_signal_saves_the_very_step_and_says_how_to_go_on(tmp_path, name):
    with started(*TOY, tmp_path, "steps=99999", "checkpoint_every=99999") as process:
        wait_until(lambda: logged_steps(tmp_path) >= 3, process)
        process.send_signal(getattr(signal, name))
        output = finish(process)
    assert f"stopped by {name}" in output
    assert "run the same command again" in output
    assert RunFolder(tmp_path).checkpoint_steps() == toy.steps(tmp_path)[-1:]


def test_a_signal_while_the_workers_start(tmp_path):
    with started(*TOY, tmp_path, "workers=1") as process:
        wait_until((tmp_path / "metrics.jsonl").exists, process)
        time.sleep(0.4)  # They take seconds to import torch.
        os.killpg(process.pid, signal.SIGTERM)
        assert "stopped by SIGTERM and saved at step 1 " in finish(process)


class Preparing(toy.Toy):
    """Prepares four files, and may get a signal during the third."""

    folder, interruption = Path(), None

    def prepare(self):
        def make(index):
            if index == 2 and self.interruption:
                signal.raise_signal(self.interruption)
            return {"index": np.array(index)}

        prepare_files([self.folder / f"{index}.npz" for index in range(4)], make, what="files")


@pytest.fixture
def prepared(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(Preparing, "folder", tmp_path / "cache")
    return lambda: len(list(tmp_path.glob("cache/*")))


def test_the_time_limit_stops_the_preparation_and_each_start_goes_further(tmp_path, prepared):
    for count in range(1, 5):
        outcome = toy.run(tmp_path / "run", recipe=Preparing, time_limit=1e-9)
        assert (outcome.step, outcome.finished, prepared()) == (0, False, count)
    last = (tmp_path / "run/train.log").read_text().splitlines()[-1]
    assert "stopped by the time limit while preparing data" in last

    assert toy.run(tmp_path / "run", recipe=Preparing).finished
    toy.run(tmp_path / "whole")
    assert toy.model_bytes(tmp_path / "run") == toy.model_bytes(tmp_path / "whole")


@pytest.mark.parametrize("name", ["SIGTERM", "SIGUSR1", "SIGINT"])
def test_a_signal_stops_the_preparation_at_once(tmp_path, prepared, monkeypatch, name):
    monkeypatch.setattr(Preparing, "interruption", getattr(signal, name))
    assert not toy.run(tmp_path / "run", recipe=Preparing).finished
    assert prepared() == 2
    assert f"stopped by {name} while preparing" in (tmp_path / "run/train.log").read_text()


def test_a_second_process_is_refused_and_a_killed_one_leaves_no_lock(tmp_path):
    with started(*TOY, tmp_path, "steps=99999", "pause=0.05") as process:
        wait_until(lambda: logged_steps(tmp_path) >= 1, process)
        with pytest.raises(TheodoliteError, match="in use by another training process"):
            toy.run(tmp_path)
        assert process.poll() is None
    assert toy.run(tmp_path).finished


def test_a_full_disk_stops_the_run_and_spares_the_last_checkpoint(tmp_path):
    import resource

    toy.run(tmp_path / "whole", width=4000)
    run = tmp_path / "run"
    toy.run(run, steps=8, width=4000)
    before = {path: path.read_bytes() for path in (run / "checkpoints").iterdir()}

    def allow_only_small_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    output = python(*TOY, run, "width=4000", status=2, preexec_fn=allow_only_small_files)

    assert f"cannot write {RunFolder(run).checkpoint(12)}" in output
    assert "Free some space" in output
    assert {path: path.read_bytes() for path in (run / "checkpoints").iterdir()} == before
    assert not being_written(run)
    toy.run(run, width=4000)
    assert toy.steps(run) == list(range(1, 13))


def test_a_read_only_folder_stops_the_run(tmp_path, monkeypatch):
    toy.run(tmp_path, steps=8)
    before, open_file = toy.model_bytes(tmp_path), Path.open

    def read_only(path, mode="r", *rest, **options):  # Permissions would not bind root.
        if "r" not in mode:
            raise OSError(errno.EROFS, "Read-only file system")
        return open_file(path, mode, *rest, **options)

    monkeypatch.setattr(Path, "open", read_only)
    with pytest.raises(TheodoliteError, match=r"cannot write .*: Read-only file system"):
        toy.run(tmp_path)
    assert toy.model_bytes(tmp_path) == before
