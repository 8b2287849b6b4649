"""Lengths of training in steps, and the learning rate as a pure function of the step."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import ceil, cos, pi

from theodolite.core.config import Span, parse_span
from theodolite.training.config import ScheduleConfig


@dataclass(frozen=True)
class Clock:
    """Turns epochs and samples into steps. Batches span epochs, so an epoch may be 2.5 steps."""

    samples: int
    batch_size: int

    def steps(self, span: Span) -> int:
        """The fewest steps that cover `span`."""
        return ceil(_exact_steps(span, self.samples, self.batch_size))

    def count(self, span: Span, step: int) -> int:
        """How many whole spans have passed after `step` steps."""
        return step // _exact_steps(span, self.samples, self.batch_size)

    def due(self, span: Span | None, step: int) -> bool:
        """Whether the `step`-th step completes another `span`."""
        return span is not None and self.count(span, step) > self.count(span, step - 1)


@cache
def _exact_steps(span: Span, samples: int, batch_size: int) -> Fraction:
    amount, unit = parse_span(span)
    return amount * {"step": batch_size, "epoch": samples, "sample": 1}[unit] / batch_size


class Schedule:
    """A schedule with its lengths settled. Steps count from 0; past its length it stands still."""

    def __init__(self, config: ScheduleConfig, clock: Clock, length: int) -> None:
        self.config, self.clock = config, clock
        self.length = length if config.length is None else clock.steps(config.length)

    def share(self, step: int) -> float:
        """The share of the full rate."""
        config, clock, step = self.config, self.clock, min(step, self.length - 1)
        if config.kind == "one_cycle":
            start = 1 / 25 if config.start is None else config.start
            return self._cycle(step, start, 1, 1 / 250_000 if config.end is None else config.end)
        warmup, share = clock.steps(config.warmup), 1.0
        if config.kind == "step" and config.every is not None:
            share = config.factor ** clock.count(config.every, step)
        elif config.kind == "milestones":
            share = config.factor ** sum(step >= clock.steps(at) for at in config.milestones)
        elif config.kind == "cosine" and step > warmup:
            end = 0.01 if config.end is None else config.end
            share = _ease(1, end, (step - warmup) / (self.length - 1 - warmup))
        if step < warmup:
            start = 1 / warmup if config.start is None else config.start
            share *= start + (1 - start) * step / warmup
        return share

    def beta1(self, step: int) -> float | None:
        """Adam's first beta, which one-cycle moves against the rate. None for the other kinds."""
        if self.config.kind != "one_cycle":
            return None
        return self._cycle(min(step, self.length - 1), 0.95, 0.85, 0.95)

    def _cycle(self, step: int, start: float, peak: float, end: float) -> float:
        top = max(self.config.peak * self.length - 1, 0)
        if step <= top:
            return _ease(start, peak, step / top) if top else peak
        return _ease(peak, end, (step - top) / (self.length - 1 - top))


def _ease(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + cos(pi * fraction)) / 2
