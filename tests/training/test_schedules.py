import pytest
import torch

from theodolite.training import ScheduleConfig
from theodolite.training.optim import Schedule, SpanConverter

SPANS = SpanConverter(samples=10, batch_size=4)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [1] * 7),
        ({"warmup": 2, "start": 0}, [0, 0.5, 1, 1, 1, 1, 1]),
        ({"kind": "step", "every": 2, "factor": 0.5}, [1, 1, 0.5, 0.5, 0.25, 0.25, 0.25]),
        ({"kind": "step", "every": "1 epoch"}, [1, 1, 1, 0.1, 0.1, 0.01, 0.01]),
        ({"kind": "milestones", "milestones": (1, "16 samples")}, [1, 0.1, 0.1, 0.1] + [0.01] * 3),
        ({"kind": "cosine", "warmup": 2, "start": 0.2, "end": 0}, [0.2, 0.6, 1, 0.75, 0.25, 0, 0]),
    ],
    ids=str,
)
def test_six_steps_and_one_beyond_by_hand(settings, expected):
    schedule = Schedule(ScheduleConfig(**settings), SPANS, length=6)
    assert [schedule.factor(step) for step in range(7)] == pytest.approx(expected)


def test_one_cycle_is_pytorchs():
    optimizer = torch.optim.AdamW([torch.zeros(1, requires_grad=True)])
    theirs = torch.optim.lr_scheduler.OneCycleLR(optimizer, max_lr=1, total_steps=47)
    ours = Schedule(ScheduleConfig(kind="one_cycle"), SPANS, length=47)
    for step in range(47):
        group = optimizer.param_groups[0]
        assert (ours.factor(step), ours.beta1(step)) == pytest.approx(
            (group["lr"], group["betas"][0])
        )
        optimizer.step()
        theirs.step()


@pytest.mark.parametrize("kind", ["cosine", "one_cycle"])
@pytest.mark.parametrize("length", [1, 2, 3, 4])
def test_very_short_runs_have_sound_rates(kind, length):
    schedule = Schedule(ScheduleConfig(kind=kind, warmup=2), SPANS, length)
    assert all(0 < schedule.factor(step) <= 1 for step in range(6))


def test_intervals_in_epochs_do_not_drift():
    assert [step for step in range(1, 11) if SPANS.is_due("1 epoch", step)] == [3, 5, 8, 10]
