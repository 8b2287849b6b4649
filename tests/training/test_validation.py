import random

import pytest
import torch
from PIL import Image
from torch import nn

from tests.training import toy
from theodolite.training import ModelFile
from theodolite.training.validation import evaluating


def scripted(scores):
    """A recipe whose validations give these scores in turn, and their running sum."""

    class Scripted(toy.Toy):
        def summarise(self, means, memory):
            memory["turn"] = memory.get("turn", -1) + 1
            return {"score": scores[memory["turn"]], "turn": memory["turn"]}

    return Scripted


def best_step(folder, name="best.safetensors"):
    return ModelFile.read(folder / name).notes["step"]


@pytest.mark.parametrize("size", [1, 2, 5, 64])
def test_each_sample_counts_once_at_any_batch_size(tmp_path, size):
    toy.run(tmp_path, {"batch.validation": size}, steps=1)
    assert toy.lines(tmp_path)[0]["validation"]["index"] == 3  # The mean of 0 to 6.


def test_validating_more_or_less_often_changes_no_bit(tmp_path):
    toy.run(tmp_path / "never", validate_every=99, log_every=99, checkpoint_every=99, previews=0)
    toy.run(tmp_path / "always", validate_every=1, checkpoint_every=1, measure_training=True)

    assert toy.model_bytes(tmp_path / "always") == toy.model_bytes(tmp_path / "never")
    assert all("error" in line["training"] for line in toy.lines(tmp_path / "always"))


def test_evaluating_restores_the_mode_of_each_module():
    model = nn.Sequential(nn.Dropout(), nn.BatchNorm1d(1).eval())
    with evaluating(model):
        assert not model[0].training
    assert [module.training for module in model] == [True, False]


def test_training_leaves_the_callers_random_streams_alone(tmp_path):
    before = random.getstate(), torch.get_rng_state()
    toy.run(tmp_path, steps=1)
    assert random.getstate() == before[0]
    assert torch.equal(torch.get_rng_state(), before[1])


def test_best_weights_follow_each_rule_in_its_direction_over_a_resume(tmp_path):
    recipe = scripted([float("nan"), 3, 1, 2, float("-inf"), 2])
    for steps in (3, 6):
        rules = ["lowest score", "highest turn"]
        toy.run(tmp_path, recipe=recipe, steps=steps, validate_every=1, best=rules)

    assert best_step(tmp_path) == 3
    assert best_step(tmp_path, "best-turn.safetensors") == 6
    assert toy.lines(tmp_path)[0]["validation"] == {"score": None, "turn": 0}


def test_validation_runs_at_each_of_its_intervals_and_at_the_end(tmp_path):
    toy.run(tmp_path, validate_every=["1 epoch", "20 samples"], steps=7)
    assert [line["step"] for line in toy.lines(tmp_path) if "validation" in line] == [3, 5, 6, 7]


def test_a_run_explains_itself(tmp_path, capsys):
    toy.run(
        tmp_path,
        log_every=5,
        early_log_every=1,
        early_steps=2,
        validate_every=99,
        checkpoint_every=99,
    )

    assert toy.steps(tmp_path) == [1, 2, 5, 10, 12]
    line = toy.lines(tmp_path)[2]
    assert line["loss"] == pytest.approx(line["terms"]["fit"] + line["terms"]["size"])
    assert {"gradient_norm", "samples_per_s", "data_wait_s", "time_left_s", "epoch"} < line.keys()
    screen, log = capsys.readouterr().err, (tmp_path / "train.log").read_text()
    for fact in (f"torch {torch.__version__}", "11 training and 7", "body 30, head 7", "step 5/12"):
        assert fact in screen
        assert fact in log
    assert "\x1b" not in screen
    assert "keep: 2" in (tmp_path / "config.yaml").read_text()
    assert (tmp_path / "previews/step-00000012-3-notes.txt").read_bytes() == b"seen"
    assert Image.open(tmp_path / "previews/step-00000012-0-picture.png").size == (4, 4)
    assert len(Image.open(tmp_path / "curves.png").getcolors(99999)) > 50


def test_a_terminal_gets_a_bar_in_place_of_lines(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    toy.run(tmp_path)
    screen = capsys.readouterr().err
    assert "12/12" in screen
    assert "samples/s" not in screen


def test_tensorboard_has_every_step_once_after_a_replay(tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    toy.run(tmp_path, steps=8, tensorboard=True)
    (tmp_path / "checkpoints/step-00000008.safetensors").unlink()
    toy.run(tmp_path, tensorboard=True)

    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    losses = events.Scalars("train/loss")
    assert [event.step for event in losses] == list(range(1, 13))
    assert losses[-1].value == pytest.approx(toy.lines(tmp_path)[-1]["loss"])
    assert "validation/error" in events.Tags()["scalars"]
    assert "0-picture" in events.Tags()["images"]
