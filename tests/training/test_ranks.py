"""Several processes under torchrun, over gloo."""

import re
import signal
import sys
import weakref
from contextlib import suppress

import pytest
import torch
from torch.testing import assert_close

from tests.processes import (
    ROOT,
    TORCHRUN,
    TOY,
    finish,
    free_port,
    logged_steps,
    posix_only,
    started,
    torchrun,
    wait_until,
)
from tests.training import toy
from theodolite import TheodoliteError
from theodolite.io.run_folder import RunFolder
from theodolite.training.distributed import DistributedContext
from theodolite.training.stages import plan_stages
from theodolite.training.step import TrainStep


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    toy.run(folder, plain=True, poisoned=[3], trace=str(folder))
    return folder


def test_two_ranks_take_over_from_one_on_the_same_batches_and_skip_together(tmp_path, alone):
    toy.run(tmp_path, plain=True, poisoned=[3], steps=2)
    output = torchrun(2, *TOY, tmp_path, "plain=true", "poisoned=3", f"trace={tmp_path}")

    halves = zip(*(toy.lines(tmp_path, f"trace-{rank}.jsonl") for rank in (0, 1)), strict=True)
    together = [a | {key: a[key] + b[key] for key in ("index", "own", "shared")} for a, b in halves]
    assert together == [batch for batch in toy.lines(alone, "trace-0.jsonl") if batch["step"] >= 2]
    assert_close(toy.weights(tmp_path), toy.weights(alone))
    ours, theirs = toy.lines(tmp_path)[-1], toy.lines(alone)[-1]
    assert ours["skipped"] == theirs["skipped"] > 0
    assert ours["loss"] == pytest.approx(theirs["loss"], rel=1e-4)
    assert ours["rate"] == theirs["rate"]
    assert output.count("finished at step 12") == 1


def test_two_nodes_that_share_no_folder(tmp_path, alone):
    toy.run(tmp_path / "0", plain=True, poisoned=[3], steps=4)
    place = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    settings = "plain=true", "poisoned=3", "batch.accumulate=2"
    with (
        started(*TORCHRUN, *place, "--node-rank=0", *TOY, tmp_path / "0", *settings) as first,
        started(*TORCHRUN, *place, "--node-rank=1", *TOY, tmp_path / "1", *settings) as second,
    ):
        assert "on 2 x cpu" in finish(first)
        finish(second)

    assert_close(toy.weights(tmp_path / "0"), toy.weights(alone))
    assert not (tmp_path / "1").exists()


def test_a_node_without_the_run_folder_resumes_with_its_settings(cli, tmp_path):
    assert cli("train", "surface", "--preset", "tiny", "--steps", 1, "-o", tmp_path / "0")[0] == 0
    place = "--nnodes=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    command = "-m", "theodolite", "train", "surface", "--steps", 2, "-o"
    with (
        started(*TORCHRUN, *place, "--node-rank=0", *command, tmp_path / "0") as first,
        started(*TORCHRUN, *place, "--node-rank=1", *command, tmp_path / "1") as second,
    ):
        finish(second)
        assert "finished at step 2" in finish(first)


@posix_only
@pytest.mark.parametrize("passed_on", [True, False], ids=["the manual's flag", "torchrun dies"])
def test_sigusr1_to_torchrun_saves_and_leaves_no_rank_running(tmp_path, passed_on):
    manual = (ROOT / "docs/training.md").read_text(encoding="utf-8")
    flags = re.search(r"--signals-to-handle [A-Z1,]+", manual)[0].split() if passed_on else []
    flags += ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    with started(*TORCHRUN, *flags, *TOY, tmp_path, "steps=99999", "pause=0.02") as process:
        wait_until(lambda: logged_steps(tmp_path) >= 2, process)
        process.send_signal(signal.SIGUSR1)
        output = finish(process, 1 if passed_on else -signal.SIGUSR1)  # The ranks share its pipe.
    assert f"stopped by {'SIGUSR1' if passed_on else 'the end of torchrun'} and saved" in output
    assert RunFolder(tmp_path).checkpoint_steps()[0] == toy.steps(tmp_path)[-1]


@pytest.mark.parametrize("batch", [1, 7], ids=["unequal shares", "a rank gets nothing"])
def test_validation_of_the_same_weights_gives_the_same_figures(tmp_path, alone, batch):
    still = {f"optimizer.groups.{name}.multiplier": 0 for name in ("body", "head")}
    settings = still | {"plain": True, "steps": 1, "init": str(alone), "batch.validation": batch}
    toy.run(tmp_path / "one", settings)
    torchrun(2, *TOY, tmp_path / "two", *(f"{key}={value}" for key, value in settings.items()))

    one, two = (toy.lines(tmp_path / name)[0]["validation"] for name in ("one", "two"))
    assert two == one
    assert two["index"] == 3


@posix_only
def test_a_signal_to_one_rank_stops_both_and_they_resume_exactly(tmp_path):
    torchrun(2, *TOY, tmp_path / "whole")
    output = torchrun(2, *TOY, tmp_path / "parts", "signal_at=4", "validate_every=1")
    torchrun(2, *TOY, tmp_path / "parts")

    assert "stopped by SIGTERM and saved at step 6" in output
    assert toy.model_bytes(tmp_path / "parts") == toy.model_bytes(tmp_path / "whole")


@pytest.mark.skipif(sys.platform != "linux", reason="threads are listed in /proc")
def test_no_thread_of_gloo_outlives_the_run(tmp_path):
    program = (
        "import pathlib, sys; from tests.training import toy; toy.run(sys.argv[1], {}); "
        "print('left:', [p.read_text() for p in pathlib.Path('/proc/self/task').glob('*/comm')])"
    )
    left = torchrun(2, "--no-python", sys.executable, "-c", program, tmp_path).partition("left:")[2]
    assert left
    assert "gloo" not in left


def test_the_ddp_wrapper_is_freed_while_the_process_group_still_exists():
    """If it were the group's last owner, freeing it could deadlock with gloo's threads."""
    [stage] = plan_stages(toy.Toy, toy.config(), world_size=1)
    ranks = DistributedContext(torch.device("cpu"), world_size=2)
    step = TrainStep(stage, stage.recipe.build_model(), ranks, length=1)
    dist = torch.distributed
    dist.init_process_group("gloo", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with suppress(TheodoliteError), step.data_parallel():
            wrapper = weakref.ref(step._ddp)
            step._ddp(torch.rand(4, 3)).sum().backward()
            raise TheodoliteError
        assert wrapper() is None
    finally:
        dist.destroy_process_group()


def test_a_batch_that_does_not_divide_over_the_ranks_is_refused():
    with pytest.raises(TheodoliteError, match=r"batch\.size=4 cannot be split evenly over 3 ranks"):
        plan_stages(toy.Toy, toy.config(), world_size=3)
