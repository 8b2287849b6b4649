"""Measure the training loop's overhead against a bare PyTorch loop and Lightning."""

import argparse
import shutil
import sys
import tempfile
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from statistics import median

from measuring import Contestant, print_table

from theodolite.io.run_folder import RunFolder
from theodolite.training import ModelFile
from theodolite.training.checkpoints import newest_checkpoint, save_checkpoint

SCRIPT = Path(__file__).with_name("trainer_contestant.py")


def overhead(peer_python):
    pythons = {"bare": sys.executable, "theodolite": sys.executable, "lightning": peer_python}
    with ExitStack() as stack:
        loops = {n: stack.enter_context(Contestant(p, SCRIPT, n)) for n, p in pythons.items()}
        rows = 40
        for _ in range(4):  # Size the work, so that a bare step takes 50 ms on this machine.
            rows = max(1, round(rows * 0.05 / loops["bare"].ask(rows=rows, steps=20)["step"]))
        turns = [
            {name: loop.ask(rows=rows, steps=43)["step"] for name, loop in loops.items()}
            for _ in range(15)
        ]
    table = [
        (
            name,
            f"{1000 * median(turn[name] for turn in turns):.1f}",
            f"{median(turn[name] / turn['bare'] for turn in turns):.3f}",
        )
        for name in loops
    ]
    print_table("Medians of 15 turns of 40 steps", ("loop", "ms a step", "against bare"), table)


def memory(_):
    table = []
    for steps in (1000, 10_000):
        with Contestant(sys.executable, SCRIPT, "theodolite") as loop:
            table.append((f"{steps:,}", round(loop.ask(rows=1, steps=steps)["peak"])))
    print_table("Memory of a run", ("steps", "peak MB"), table)


def resume(_):
    times = {10: [], 1_000_000: []}
    with (
        tempfile.TemporaryDirectory() as top,
        Contestant(sys.executable, SCRIPT, "theodolite") as loop,
    ):
        young, copy = RunFolder(Path(top, "10")), Path(top, "copy")
        loop.ask(rows=1, steps=10, folder=str(young.root))
        age(young, RunFolder(Path(top, "1000000")), 1_000_000)
        for step in [*times] * 9:
            shutil.copytree(Path(top, str(step)), copy)
            times[step].append(loop.ask(rows=1, steps=step + 1, folder=str(copy))["first"])
            shutil.rmtree(copy)
    table = [(f"{step:,}", f"{1000 * median(seconds):.0f}") for step, seconds in times.items()]
    print_table("From the call to the first step", ("resumed at step", "ms"), table)


def age(young, old, step):
    """Write the run `young` to `old` as if it had reached `step`, metric log included."""
    checkpoint, line = newest_checkpoint(young), young.metrics.read_bytes()
    old.root.mkdir()
    state = replace(
        checkpoint.state,
        planned_steps=step,
        step=step,
        batches=step,
        samples=step * checkpoint.settings["batch"]["size"],
        metrics_bytes=old.metrics.write_bytes(line * (step // 20)),
    )
    model = ModelFile.read(young.model)
    save_checkpoint(old, model, state, checkpoint.settings, checkpoint.step_state, keep=2)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (overhead, memory, resume)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", required=True, help="one with lightning")
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.peer_python)
