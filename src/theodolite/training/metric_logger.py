"""The record of a run: `metrics.jsonl`, previews, TensorBoard, and progress on the screen."""

import json
import logging
import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from datetime import timedelta
from math import isfinite
from typing import Any, Self

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.files import write_atomically, writing
from theodolite.core.optional import require
from theodolite.io.images import encode_png
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import Position
from theodolite.training.learner import Update

logger = logging.getLogger(__name__)


class Logbook:
    """Gathers updates, and writes one line for each logged step. Only the leader opens one."""

    def __init__(
        self, run: RunFolder, position: Position, steps: int, *, tensorboard: bool
    ) -> None:
        self._run, self._position, self._steps = run, position, steps
        self._tensorboard = tensorboard
        self._board: Any = None
        self._began, self._first_step = time.perf_counter(), position.step
        self._open_window()

    def __enter__(self) -> Self:
        with ExitStack() as stack, writing(self._run.metrics):
            self._file = stack.enter_context(self._run.metrics.open("a+b", buffering=0))
            self._rewind()
            if self._tensorboard:
                writer = require("torch.utils.tensorboard", extra="tensorboard").SummaryWriter
                folder, first = self._run.root / "tensorboard", self._position.step + 1
                self._board = stack.enter_context(writer(folder, purge_step=first))
            self._bar = stack.enter_context(progress_bar())
            self._task = self._bar.add_task("", total=self._steps, completed=self._position.step)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add(self, update: Update, *, samples: int, seconds: float, waited: float) -> None:
        """Count an applied update that took `seconds`, of which it `waited` some for its data."""
        self._last = update
        self._terms.update(update.terms)
        self._sums.update(
            updates=1, samples=samples, seconds=seconds, waited=waited, norm=update.gradient_norm
        )
        if not self._bar.disable:
            loss = f"loss {sum(update.terms.values()):.4g}"
            self._bar.update(self._task, completed=self._position.step, description=loss)

    def write(self, **entries: Any) -> None:
        """Write the means since the last line, and `entries`, unless this step has its line."""
        sums, position = self._sums, self._position
        if not sums["updates"]:
            return
        terms = {name: total / sums["updates"] for name, total in self._terms.items()}
        pace = (time.perf_counter() - self._began) / (position.step - self._first_step)
        line = {
            "step": position.step,
            "loss": sum(terms.values()),
            "terms": terms if len(terms) > 1 else None,
            "rate": self._last.rates,
            "gradient_norm": sums["norm"] / sums["updates"],
            "samples_per_s": round(sums["samples"] / sums["seconds"], 2),
            "data_wait_s": round(sums["waited"] / sums["updates"], 5),
            "time_left_s": round(pace * (self._steps - position.step)),
            "skipped": position.skipped,
            "unreadable": len(position.unreadable),
            **entries,
        }
        line = {key: value for key, value in line.items() if value is not None}
        data = json.dumps(_without_non_finite(line)).encode() + b"\n"
        with writing(self._run.metrics):
            while data:  # On a full disk a write is first cut short, and only the next one fails.
                data = data[self._file.write(data) :]
            for tag, value in _scalars(line) if self._board else ():
                self._board.add_scalar(tag, value, position.step)
        self._announce(line)
        self._open_window()

    def show(self, previews: Mapping[str, np.ndarray | bytes]) -> None:
        """Save previews under the current step."""
        step, files = self._position.step, {}
        for name, preview in previews.items():
            if isinstance(preview, bytes):
                files[self._run.preview(step, name)] = preview
                continue
            files[self._run.preview(step, f"{name}.png")] = encode_png(preview)
            if self._board:
                self._board.add_image(name, preview, step, dataformats="HWC")
        write_atomically(files)

    def seal(self) -> None:
        """Put the log safely on disk and note its length, for a checkpoint to return to."""
        with writing(self._run.metrics):
            os.fsync(self._file.fileno())
            self._position.metrics_bytes = self._file.seek(0, os.SEEK_END)
            if self._board:
                self._board.flush()

    def _rewind(self) -> None:
        """Drop the lines written after the checkpoint, without reading the ones before."""
        length = self._position.metrics_bytes
        if self._file.seek(0, os.SEEK_END) < length:
            self._file.seek(0)
            length = self._file.read().rfind(b"\n") + 1
        self._file.truncate(length)

    def _open_window(self) -> None:
        self._terms: Any = Counter()
        self._sums: Any = Counter()

    def _announce(self, line: dict[str, Any]) -> None:
        logger.info(
            "step %d/%d  loss %.4g  rate %s  %.3g samples/s  %s left",
            line["step"],
            self._steps,
            line["loss"],
            " ".join(f"{rate:.2g}" for rate in line["rate"].values()),
            line["samples_per_s"],
            timedelta(seconds=line["time_left_s"]),
            extra={"log_only": not self._bar.disable},
        )
        if scores := line.get("validation"):
            figures = "  ".join(f"{name} {value:.4g}" for name, value in scores.items())
            logger.info("validation at step %d: %s", line["step"], figures)


def _without_non_finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _without_non_finite(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not isfinite(value) else value


def _scalars(line: Mapping[str, Any]) -> Iterator[tuple[str, float]]:
    for key, value in line.items():
        if isinstance(value, dict):
            yield from ((f"{key}/{name}", inner) for name, inner in value.items())
        elif key not in ("step", "stage"):
            yield f"train/{key}", value
