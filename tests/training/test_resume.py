import os
import shutil
from pathlib import Path

import pytest
import torch
from safetensors import safe_open

from tests.training import toy
from theodolite import TheodoliteError
from theodolite.io.run_folder import RunFolder
from theodolite.training import ModelFile, checkpoints


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    toy.run(folder)
    return folder


def snapshot(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in files}


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"ema_decay": 0.9, "batch.accumulate": 2, "optimizer.clip": 0.5},
        {"optimizer.name": "muon", "schedule.kind": "one_cycle"},
        {"precision": "float16", "plain": True},
    ],
    ids=str,
)
def test_stops_within_an_epoch_change_no_bit(tmp_path, settings):
    toy.run(tmp_path / "whole", settings)
    for stop in (1, 2, 7, 12):  # An epoch is 2.75 steps.
        toy.run(tmp_path / "parts", settings, steps=stop)

    assert toy.model_bytes(tmp_path / "parts") == toy.model_bytes(tmp_path / "whole")
    assert toy.steps(tmp_path / "parts") == list(range(1, 13))


def test_the_seed_matters(tmp_path, whole):
    toy.run(tmp_path, seed=1)
    assert toy.model_bytes(tmp_path) != toy.model_bytes(whole)


def test_another_number_of_workers_changes_no_bit(tmp_path, whole):
    toy.run(tmp_path, steps=5)
    toy.run(tmp_path, workers=2)
    assert toy.model_bytes(tmp_path) == toy.model_bytes(whole)


def test_resuming_loads_no_skipped_sample(tmp_path):
    loaded = []

    class Counting(toy.Toy):
        def transform(self, item, draw):
            loaded.extend([item] if draw else [])
            return super().transform(item, draw)

    toy.run(tmp_path, steps=10)
    toy.run(tmp_path, recipe=Counting)
    assert len(loaded) == 2 * 4


def test_a_finished_run_is_left_untouched(tmp_path, capsys):
    toy.run(tmp_path)
    before = snapshot(tmp_path)

    outcome = toy.run(tmp_path)

    assert (outcome.step, outcome.finished) == (12, True)
    assert snapshot(tmp_path) == before
    assert "already finished" in capsys.readouterr().err


def test_last_weights_that_a_kill_left_stale_are_made_again(tmp_path, whole):
    toy.run(tmp_path, steps=8)
    stale = toy.model_bytes(tmp_path)
    toy.run(tmp_path)
    (tmp_path / "model.safetensors").write_bytes(stale)
    toy.run(tmp_path)
    assert toy.model_bytes(tmp_path) == toy.model_bytes(whole)


def test_an_extended_run_stays_at_the_last_rate_and_says_so(tmp_path, capsys):
    toy.run(tmp_path, {"schedule.length": None}, steps=6)
    toy.run(tmp_path, {"schedule.length": None}, steps=9)

    rates = [line["rate"]["head"] for line in toy.lines(tmp_path)]
    assert rates[0] == 0.02
    assert rates[5:] == [pytest.approx(0.02 * 0.01)] * 4
    assert "stays at the last rate" in capsys.readouterr().err


def test_changed_settings_are_named_and_take_effect(tmp_path, capsys):
    toy.run(tmp_path, {"schedule.kind": "constant"}, steps=4)
    toy.run(tmp_path, {"schedule.kind": "constant", "optimizer.lr": 0.5}, steps=5)

    assert "optimizer.lr 0.02 -> 0.5" in capsys.readouterr().err
    assert toy.lines(tmp_path)[-1]["rate"]["head"] == 0.5


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"width": 9}, "of another shape"), ({"optimizer.name": "muon"}, "another optimiser")],
)
def test_a_checkpoint_that_no_longer_fits_stops_the_run(tmp_path, change, cause):
    toy.run(tmp_path, steps=4)
    before = toy.model_bytes(tmp_path), (tmp_path / "config.yaml").read_text()
    with pytest.raises(TheodoliteError, match=cause):
        toy.run(tmp_path, change)
    assert (toy.model_bytes(tmp_path), (tmp_path / "config.yaml").read_text()) == before


def test_a_warm_start_takes_the_weights_alone(tmp_path, whole):
    still = {"optimizer.groups.body.multiplier": 0, "schedule.kind": "constant"}
    toy.run(tmp_path, still, init=str(whole / "model.safetensors"), steps=1)

    before, after = toy.weights(whole), toy.weights(tmp_path)
    assert torch.equal(after["0.0.weight"], before["0.0.weight"])
    assert toy.steps(tmp_path) == [1]
    # Only an Adam with no history moves every weight by exactly the rate.
    moved = (after["1.weight"] - before["1.weight"]).abs()
    torch.testing.assert_close(moved, torch.full_like(moved, 0.02))


def test_a_warm_start_reports_what_did_not_fit(tmp_path, whole, capsys):
    toy.run(tmp_path, init=str(whole), width=9, steps=1)
    assert "of another shape (0.0.weight" in capsys.readouterr().err


def test_a_checkpoint_wins_over_the_warm_start(tmp_path, whole):
    toy.run(tmp_path, steps=4)
    toy.run(tmp_path, init=str(whole))
    assert toy.model_bytes(tmp_path) == toy.model_bytes(whole)


def cut_in_half(data):
    return data[: len(data) // 2]


def change_a_weight(data):
    return data[:-5] + bytes([data[-5] ^ 1]) + data[-4:]


def change_the_position(data):
    assert b'samples\\": 32' in data
    return data.replace(b'samples\\": 32', b'samples\\": 33')


@pytest.mark.parametrize("damage", [cut_in_half, change_a_weight, change_the_position])
def test_a_damaged_checkpoint_is_named_and_the_one_before_used(tmp_path, whole, capsys, damage):
    toy.run(tmp_path, steps=8)
    newest = RunFolder(tmp_path).checkpoint(8)
    newest.write_bytes(damage(newest.read_bytes()))

    toy.run(tmp_path)

    assert f"{newest} is damaged" in capsys.readouterr().err
    assert toy.model_bytes(tmp_path) == toy.model_bytes(whole)
    assert toy.steps(tmp_path) == list(range(1, 13))


def test_a_run_whose_checkpoints_are_all_damaged_stops(tmp_path):
    toy.run(tmp_path, steps=8)
    for path in (tmp_path / "checkpoints").iterdir():
        path.write_bytes(cut_in_half(path.read_bytes()))
    before = snapshot(tmp_path)
    with pytest.raises(TheodoliteError, match=r"every checkpoint .* is damaged"):
        toy.run(tmp_path)
    assert snapshot(tmp_path) == before


def test_weights_without_checkpoints_are_not_overwritten(tmp_path):
    toy.run(tmp_path, steps=4)
    shutil.rmtree(tmp_path / "checkpoints")
    with pytest.raises(TheodoliteError, match="no checkpoint to resume from"):
        toy.run(tmp_path)


def test_rolling_and_numbered_checkpoints(tmp_path):
    toy.run(tmp_path, steps=7, checkpoint_every=2, keep_every=5)
    toy.run(tmp_path, steps=17, checkpoint_every=2, keep_every=5, keep=3)
    assert RunFolder(tmp_path).checkpoint_steps() == [17, 16, 15, 10, 5]
    assert len(list((tmp_path / "checkpoints").iterdir())) == 5


def test_a_checkpoint_is_flushed_then_named_and_only_then_are_others_pruned(tmp_path, monkeypatch):
    toy.run(tmp_path, steps=8)
    events, flushed = [], set()
    fsync, replace, unlink = os.fsync, Path.replace, Path.unlink
    monkeypatch.setattr(os, "fsync", lambda fd: (flushed.add(os.fstat(fd).st_ino), fsync(fd)))

    def watched_replace(source, target):
        if target.parent.name == "checkpoints":
            events.append((target.name, source.stat().st_ino in flushed))
        replace(source, target)
        flushed.discard(target.stat().st_ino)

    def watched_unlink(path):
        events.extend([(path.name, "removed")] if path.parent.name == "checkpoints" else [])
        unlink(path)

    monkeypatch.setattr(Path, "replace", watched_replace)
    monkeypatch.setattr(Path, "unlink", watched_unlink)
    toy.run(tmp_path)

    assert events == [("step-00000012.safetensors", True), ("step-00000004.safetensors", "removed")]


def test_a_checkpoint_is_plain_safetensors_and_a_model_file(whole):
    path = RunFolder(whole).checkpoint(12)
    with safe_open(path, "numpy") as file:
        names = file.keys()
        assert file.get_tensor("training:/optimizer/state/0/step") == 12
    assert "network/1.weight" in names
    assert ModelFile.read(path).encode() == toy.model_bytes(whole)


def test_a_checkpoint_from_a_later_release_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT_VERSION", 99)
        toy.run(tmp_path, steps=4)
    with pytest.raises(TheodoliteError, match="format version 99"):
        toy.run(tmp_path)


def test_another_tasks_run_is_refused(tmp_path):
    toy.run(tmp_path, steps=4)
    with pytest.raises(TheodoliteError, match="run of the task 'toy'"):
        toy.run(tmp_path, recipe=type("Other", (toy.Toy,), {"task": "other"}))


STAGES = {
    "stages": {
        "head": {"share": 1, "settings": {"frozen": True, "batch.size": 2}},
        "all": {"share": 2, "settings": {"optimizer.lr": 0.005}},
    },
    "schedule": {"kind": "constant"},
    "ema_decay": 0.5,
}


def test_stages_run_in_order_with_their_own_settings(tmp_path):
    toy.run(tmp_path, STAGES)
    expected = [("head", {"head": 0.02})] * 4 + [("all", {"body": 0.005, "head": 0.005})] * 8
    assert [(line["stage"], line["rate"]) for line in toy.lines(tmp_path)] == expected


def test_stages_resume_from_every_step(tmp_path):
    toy.run(tmp_path / "whole", STAGES)
    stops = []
    while not (outcome := toy.run(tmp_path / "parts", STAGES, time_limit=1e-9)).finished:
        stops.append(outcome.step)

    assert stops == list(range(1, 12))
    assert toy.model_bytes(tmp_path / "parts") == toy.model_bytes(tmp_path / "whole")


def test_a_run_that_is_cut_short_says_that_its_schedule_is_not(tmp_path):
    toy.run(tmp_path, {"schedule.kind": "cosine", "schedule.length": 12}, steps=3)
    assert "the schedule has 12 steps" in RunFolder(tmp_path).log.read_text()
