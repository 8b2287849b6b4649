"""A run's logs: `metrics.jsonl`, `train.log`, curves, previews, TensorBoard and the screen."""

import io
import json
import logging
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from math import inf, isfinite
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from theodolite.core.console import progress_bar
from theodolite.core.files import write_atomically, writing
from theodolite.io.images import encode_png
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import TrainState
from theodolite.training.step import StepResult

logger = logging.getLogger(__name__)

MAX_CURVE_POINTS = 1000
MAX_CURVE_PANELS = 12


class MetricLogger:
    """Averages the results of steps, and writes a line for each logged step. For rank 0 only."""

    def __init__(self, run: RunFolder, state: TrainState, total: int, *, tensorboard: bool):
        self._run, self._state, self._total, self._tensorboard = run, state, total, tensorboard
        self._writer: Any = None
        self._began, self._first_step = time.perf_counter(), state.step
        self._losses: Any = Counter()
        self._sums: Any = Counter()

    @contextmanager
    def open(self) -> Iterator[None]:
        """Open the logs, and remove the lines that were written after the checkpoint."""
        with ExitStack() as stack:
            with writing(self._run.metrics):
                self._file = stack.enter_context(self._run.metrics.open("a+b", buffering=0))
                if self._file.seek(0, os.SEEK_END) < (length := self._state.metrics_bytes):
                    length = self._run.metrics.read_bytes().rfind(b"\n") + 1
                self._file.truncate(length)
                if self._tensorboard:
                    from torch.utils.tensorboard import SummaryWriter

                    folder, first = self._run.root / "tensorboard", self._state.step + 1
                    self._writer = stack.enter_context(SummaryWriter(folder, purge_step=first))
            self._bar = stack.enter_context(progress_bar())
            self._task = self._bar.add_task("", total=self._total, completed=self._state.step)
            yield

    def add(self, result: StepResult, **counts: float) -> None:
        """Record an update, its `samples`, its `seconds`, and the seconds it `waited` for data."""
        self._lrs = result.lrs
        self._losses.update(result.losses)
        self._sums.update(counts, updates=1, norm=result.gradient_norm)
        if not self._bar.disable:
            loss = f"loss {sum(result.losses.values()):.4g}"
            self._bar.update(self._task, completed=self._state.step, description=loss)

    def write(self, **entries: Any) -> None:
        """Write a line with `entries` and the means since the last line, at most once a step."""
        sums, state = self._sums, self._state
        if not sums["updates"]:
            return
        terms = {name: total / sums["updates"] for name, total in self._losses.items()}
        seconds_per_step = (time.perf_counter() - self._began) / (state.step - self._first_step)
        line = {
            "step": state.step,
            "loss": sum(terms.values()),
            "terms": terms if len(terms) > 1 else None,
            "rate": self._lrs,
            "gradient_norm": sums["norm"] / sums["updates"],
            "samples_per_s": round(sums["samples"] / sums["seconds"], 2),
            "data_wait_s": round(sums["waited"] / sums["updates"], 5),
            "time_left_s": round(seconds_per_step * (self._total - state.step)),
            "skipped": state.skipped,
            "unreadable": len(state.unreadable),
            **entries,
        }
        line = {key: value for key, value in line.items() if value is not None}
        data = json.dumps(_finite_or_none(line)).encode() + b"\n"
        with writing(self._run.metrics):
            while data:  # On a full disk a write is first cut short, and only the next one fails.
                data = data[self._file.write(data) :]
            for tag, value in _scalars(line) if self._writer else ():
                self._writer.add_scalar(tag, value, state.step)
        self._print(line)
        self._losses, self._sums = Counter(), Counter()

    def save_previews(self, previews: Mapping[str, np.ndarray | bytes]) -> None:
        """Save previews under the number of the current step."""
        step, files = self._state.step, {}
        for name, preview in previews.items():
            if isinstance(preview, bytes):
                files[self._run.preview(step, name)] = preview
                continue
            files[self._run.preview(step, f"{name}.png")] = encode_png(preview)
            if self._writer:
                self._writer.add_image(name, preview, step, dataformats="HWC")
        write_atomically(files)

    def save_curves(self) -> None:
        """Plot the loss, learning rates, gradient norm and scores against the step."""
        panels: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for line in _sample_lines(self._run.metrics):
            step = line["step"]
            for name, value in {"total": line["loss"], **line.get("terms", {})}.items():
                panels["loss"][name][step] = value
            for name, value in line["rate"].items():
                panels["learning rate"][name][step] = value
            panels["gradient norm"]["before clipping"][step] = line["gradient_norm"]
            for split in ("validation", "training"):
                for name, value in line.get(split, {}).items():
                    panels[name][split][step] = value

        shown = list(panels.items())[:MAX_CURVE_PANELS]
        rows = max(1, -(-len(shown) // 3))
        figure = Figure((12, 3 * rows), layout="constrained")
        for number, (title, series) in enumerate(shown, start=1):
            axes = figure.add_subplot(rows, 3, number, title=title, xlabel="step")
            for name, points in series.items():
                marker = "o" if len(points) < 40 else None
                axes.plot([*points], [*points.values()], label=name, marker=marker, markersize=3)
            axes.grid(alpha=0.3)
            axes.legend(frameon=False, fontsize="small")
        figure.savefig(buffer := io.BytesIO(), format="png", dpi=90)
        write_atomically({self._run.curves: buffer.getvalue()})

    def sync(self) -> None:
        """Flush the log to disk, and store its length in the state for the next checkpoint."""
        with writing(self._run.metrics):
            os.fsync(self._file.fileno())
            self._state.metrics_bytes = self._file.seek(0, os.SEEK_END)
            if self._writer:
                self._writer.flush()

    def _print(self, line: dict[str, Any]) -> None:
        lrs = " ".join(f"{lr:.2g}" for lr in line["rate"].values())
        logger.info(
            f"step {line['step']}/{self._total}  loss {line['loss']:.4g}  lr {lrs}  "
            f"{line['samples_per_s']:.3g} samples/s  {timedelta(seconds=line['time_left_s'])} left",
            extra={"log_only": not self._bar.disable},
        )
        if scores := line.get("validation"):
            print_scores(line["step"], scores)


def print_scores(step: int, scores: Mapping[str, float]) -> None:
    """Log the scores of a validation."""
    figures = "  ".join(f"{name} {value:.4g}" for name, value in scores.items())
    logger.info("validation at step %d: %s", step, figures)


@contextmanager
def log_to_file(path: Path) -> Iterator[None]:
    """Send the package's log messages to standard error, and append them to `path`.

    A message whose `extra` sets "log_only" or "screen_only" goes to only one of the two.
    """

    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            message = ("warning: " if record.levelno > logging.INFO else "") + record.getMessage()
            if not getattr(record, "log_only", False):
                print(message, file=sys.stderr, flush=True)
            if not getattr(record, "screen_only", False):
                line = f"{time.strftime('%Y-%m-%d %H:%M:%S')} {message}\n"
                with writing(path), path.open("ab") as file:
                    file.write(line.encode(errors="replace"))

    package, handler = logging.getLogger("theodolite"), Handler()
    with ExitStack() as stack:
        stack.callback(package.setLevel, package.level)
        stack.callback(package.removeHandler, handler)
        package.setLevel(logging.INFO)
        package.addHandler(handler)
        yield


def _sample_lines(metrics: Path) -> Iterator[dict]:
    """Read every line with a validation, and about `MAX_CURVE_POINTS` evenly spaced others."""
    spacing, bytes_skipped = metrics.stat().st_size / MAX_CURVE_POINTS, inf
    with metrics.open("rb") as file:
        for text in file:
            bytes_skipped += len(text)
            if bytes_skipped >= spacing or b'"validation"' in text:
                bytes_skipped = 0
                with suppress(ValueError):  # A log that someone edited must not fail a run.
                    yield json.loads(text)


def _finite_or_none(value: Any) -> Any:
    """Replace NaN and infinity, which JSON cannot hold, by None."""
    if isinstance(value, dict):
        return {key: _finite_or_none(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value


def _scalars(line: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    for key, value in line.items():
        if isinstance(value, dict):
            yield from ((f"{key}/{name}", inner) for name, inner in value.items())
        elif key not in ("step", "stage"):
            yield f"train/{key}", value
