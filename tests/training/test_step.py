import pytest
import torch
from torch import nn
from torch.testing import assert_close

from tests.training import toy
from theodolite import TheodoliteError
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import newest_checkpoint
from theodolite.training.optim import Muon


class Slope(toy.Toy):
    """One weight from zero, a gradient of 3 and plain descent, so updates can be worked by hand."""

    def build_model(self):
        return nn.ParameterDict({"w": torch.zeros(())})

    def parameter_groups(self, model):
        return {"all": model.parameters()}

    def build_optimizer(self, groups):
        return torch.optim.SGD(groups, lr=99)

    def rate(self, group, step, length):
        return 0.1 * (step + 1)

    def loss(self, model, batch, progress):
        return 3 * model["w"]

    def validation_data(self):
        return []

    def preview(self, model, batch):
        return {}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, -3 * (0.1 + 0.2 + 0.3)),
        ({"batch.accumulate": 4}, -1.8),
        ({"loss_scale": 1024}, -1.8),
        ({"optimizer.clip": 1, "loss_scale": 1024}, -0.6),
        ({"optimizer.groups.all.multiplier": 0.5}, -0.9),
        ({"optimizer.groups.all.delay": 2}, -0.9),
        ({"schedule.length": 2}, -3 * (0.1 + 0.2 + 0.2)),
        # The weight goes -0.3, -0.9, -1.8, and the decay 0.1, 2/11, 0.2.
        ({"ema_decay": 0.2}, 0.2 * (2 / 11 * -0.27 + 9 / 11 * -0.9) + 0.8 * -1.8),
    ],
    ids=str,
)
def test_three_updates_by_hand(tmp_path, settings, expected):
    toy.run(tmp_path, settings, recipe=Slope, steps=3)
    assert toy.weights(tmp_path)["w"].item() == pytest.approx(expected, rel=1e-5)
    assert toy.lines(tmp_path)[0]["gradient_norm"] == pytest.approx(3)


def test_accumulation_equals_the_larger_batch(tmp_path):
    toy.run(tmp_path / "one", plain=True)
    toy.run(tmp_path / "four", {"batch.accumulate": 4}, plain=True)

    assert_close(toy.weights(tmp_path / "four"), toy.weights(tmp_path / "one"))
    losses = [[line["loss"] for line in toy.lines(tmp_path / name)] for name in ("one", "four")]
    assert losses[1] == pytest.approx(losses[0], rel=1e-4)


def test_groups_have_their_own_rates_schedules_and_decay(tmp_path):
    groups = {
        "body": {"multiplier": 0.1, "weight_decay": 0.3},
        "head": {"schedule": {"kind": "milestones", "milestones": [2]}},
    }
    toy.run(tmp_path, {"optimizer.groups": groups, "schedule.kind": "one_cycle"}, steps=3)

    rates = [line["rate"] for line in toy.lines(tmp_path)]
    assert rates[0]["body"] == pytest.approx(0.02 / 25 * 0.1)
    assert [rate["head"] for rate in rates] == pytest.approx([0.02, 0.02, 0.002])
    body, head = newest_checkpoint(RunFolder(tmp_path)).step_state["optimizer"]["param_groups"]
    assert (body["weight_decay"], head["weight_decay"]) == (0.3, 0)
    assert body["betas"][0] < head["betas"][0] == 0.9


@pytest.mark.parametrize(("parts", "count"), [([0], 0), ([0, 1, 1], 2)])
def test_every_parameter_must_be_in_exactly_one_group(tmp_path, parts, count):
    class Careless(toy.Toy):
        def parameter_groups(self, model):
            return {str(n): model[part].parameters() for n, part in enumerate(parts)}

    with pytest.raises(TheodoliteError, match=rf"1\.weight is in {count} groups"):
        toy.run(tmp_path, recipe=Careless)


def test_a_misspelt_group_is_refused(tmp_path):
    with pytest.raises(TheodoliteError, match=r"groups\.haed; this model has body, head"):
        toy.run(tmp_path, {"optimizer.groups.haed.multiplier": 2})


def test_a_non_finite_batch_is_skipped_named_and_leaves_no_trace(tmp_path, capsys):
    toy.run(tmp_path, poisoned=[3], ema_decay=0.9)

    assert all(tensor.isfinite().all() for tensor in toy.weights(tmp_path).values())
    assert toy.weights(tmp_path)["0.1.num_batches_tracked"] == 12
    assert toy.steps(tmp_path) == list(range(1, 13))
    warnings = [line for line in capsys.readouterr().err.splitlines() if "skipped" in line]
    assert len(warnings) == toy.lines(tmp_path)[-1]["skipped"] > 0
    assert all("the loss term fit, size" in line for line in warnings)
    assert all("3" in line.partition("samples")[2] for line in warnings)


def test_skipped_batches_do_not_upset_a_resume(tmp_path):
    toy.run(tmp_path / "whole", poisoned=[3])
    for stop in (5, 12):
        toy.run(tmp_path / "parts", poisoned=[3], steps=stop)
    assert toy.model_bytes(tmp_path / "parts") == toy.model_bytes(tmp_path / "whole")


def test_several_non_finite_batches_in_a_row_stop_the_run(tmp_path):
    toy.run(tmp_path, steps=4)
    before = toy.model_bytes(tmp_path)
    with pytest.raises(TheodoliteError, match="5 batches in a row"):
        toy.run(tmp_path, poisoned=list(range(11)))
    assert toy.model_bytes(tmp_path) == before


def test_weights_that_overflow_never_reach_a_checkpoint(tmp_path):
    class Exploding(Slope):
        def rate(self, group, step, length):
            return 0.1 if step < 3 else 3e38

    with pytest.raises(TheodoliteError, match="no longer finite"):
        toy.run(tmp_path, recipe=Exploding, checkpoint_every=1)
    assert RunFolder(tmp_path).checkpoint_steps() == [3, 2]


@pytest.mark.parametrize("precision", ["bfloat16", "float16"])
def test_mixed_precision_computes_in_it_and_keeps_float32_weights(tmp_path, precision):
    seen = set()

    class Watching(toy.Toy):
        def loss(self, model, batch, progress):
            seen.add(model(batch["x"]).dtype)
            return super().loss(model, batch, progress)

    toy.run(tmp_path, recipe=Watching, precision=precision, plain=True)

    assert seen == {getattr(torch, precision)}
    assert {tensor.dtype for tensor in toy.weights(tmp_path).values()} == {torch.float32}


def test_an_overflow_lowers_the_loss_scale_and_is_no_failure(tmp_path):
    toy.run(tmp_path, precision="float16", plain=True, max_non_finite=1)

    skipped = toy.lines(tmp_path)[-1]["skipped"]
    assert skipped > 0
    assert newest_checkpoint(RunFolder(tmp_path)).step_state["scaler"]["scale"] == 2 ** (
        16 - skipped
    )


def test_muon_moves_a_convolution_equally_in_all_its_directions():
    torch.manual_seed(0)
    kernel = nn.Parameter(torch.zeros(4, 2, 3, 3))
    kernel.grad = torch.randn(4, 2, 3, 3) * torch.tensor([1, 3, 10, 30]).view(4, 1, 1, 1)

    Muon([kernel], lr=1, betas=(0.9, 0.99), eps=1e-8, weight_decay=0).step()

    sizes = torch.linalg.svdvals(kernel.detach().flatten(1)) / (0.2 * 18**0.5)
    assert 0.6 < sizes.min() <= sizes.max() < 1.3
    assert (kernel * kernel.grad).sum() < 0
