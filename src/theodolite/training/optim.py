"""The optimisers and learning rate schedules that a config can name."""

from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache
from math import ceil, cos, pi
from typing import Any

import torch
from torch import Tensor

from theodolite.core.config import Span, parse_span
from theodolite.training.config import OptimizerConfig, ScheduleConfig


@dataclass(frozen=True)
class SpanConverter:
    """Converts epochs and samples to steps. An epoch need not be a whole number of steps."""

    samples: int
    batch_size: int

    def steps(self, span: Span) -> int:
        """Convert `span` to steps, rounding up."""
        return ceil(_exact_steps(span, self.samples, self.batch_size))

    def count(self, span: Span, step: int) -> int:
        """Count the complete intervals of length `span` after `step` steps."""
        return step // _exact_steps(span, self.samples, self.batch_size)

    def is_due(self, span: Span | None, step: int) -> bool:
        """Whether something that happens once every `span` is due after `step` steps."""
        return span is not None and self.count(span, step) > self.count(span, step - 1)


@cache
def _exact_steps(span: Span, samples: int, batch_size: int) -> Fraction:
    amount, unit = parse_span(span)
    return amount * {"step": batch_size, "epoch": samples, "sample": 1}[unit] / batch_size


class Schedule:
    """A learning rate schedule. Steps count from 0, and past the end the rate stays constant."""

    def __init__(self, config: ScheduleConfig, spans: SpanConverter, length: int) -> None:
        self.config, self.spans = config, spans
        self.length = length if config.length is None else spans.steps(config.length)

    def factor(self, step: int) -> float:
        """Return the factor by which `optimizer.lr` is multiplied at `step`."""
        config, spans, step = self.config, self.spans, min(step, self.length - 1)
        if config.kind == "one_cycle":
            start = 1 / 25 if config.start is None else config.start
            return self._cycle(step, start, 1, 1 / 250_000 if config.end is None else config.end)
        warmup, factor = spans.steps(config.warmup), 1.0
        if config.kind == "step" and config.every is not None:
            factor = config.factor ** spans.count(config.every, step)
        elif config.kind == "milestones":
            factor = config.factor ** sum(step >= spans.steps(at) for at in config.milestones)
        elif config.kind == "cosine" and step > warmup:
            end = 0.01 if config.end is None else config.end
            factor = _cosine(1, end, (step - warmup) / (self.length - 1 - warmup))
        if step < warmup:
            start = 1 / warmup if config.start is None else config.start
            factor *= start + (1 - start) * step / warmup
        return factor

    def beta1(self, step: int) -> float | None:
        """Return Adam's beta1 for `one_cycle`, where it falls as the rate rises, or else None."""
        if self.config.kind != "one_cycle":
            return None
        return self._cycle(min(step, self.length - 1), 0.95, 0.85, 0.95)

    def _cycle(self, step: int, start: float, peak: float, end: float) -> float:
        top = max(self.config.peak * self.length - 1, 0)
        if step <= top:
            return _cosine(start, peak, step / top) if top else peak
        return _cosine(peak, end, (step - top) / (self.length - 1 - top))


def _cosine(start: float, end: float, fraction: float) -> float:
    return end + (start - end) * (1 + cos(pi * fraction)) / 2


def build_optimizer(groups: list[dict[str, Any]], config: OptimizerConfig) -> torch.optim.Optimizer:
    """Build the optimiser that `config` describes, for PyTorch parameter groups."""
    kind = {"adam": torch.optim.Adam, "adamw": torch.optim.AdamW, "muon": Muon}[config.name]
    return kind(
        groups, lr=config.lr, betas=config.betas, eps=config.eps, weight_decay=config.weight_decay
    )


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024) for weight matrices, and AdamW for vectors.

    PyTorch's Muon takes only 2D parameters, which excludes convolutions and biases. Here a 3D
    parameter is a stack of matrices. Updates are scaled to AdamW's typical size, so that one
    learning rate suits all parameters.
    """

    def __init__(self, params: Any, **defaults: Any) -> None:
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> Any:
        for group in self.param_groups:
            beta1, beta2 = group["betas"]
            for parameter in group["params"]:
                if (gradient := parameter.grad) is None:
                    continue
                state = self.state[parameter]
                if not state:
                    state.update(step=0, mean=torch.zeros_like(parameter))
                state["step"] += 1
                mean = state["mean"].lerp_(gradient, 1 - beta1)
                if parameter.ndim > 1:
                    matrix = gradient.lerp(mean, beta1)
                    matrix = matrix if matrix.ndim == 3 else matrix.flatten(1)[None]
                    update = _orthogonalise(matrix).view(parameter.shape)
                    update *= 0.2 * max(matrix.shape[1:]) ** 0.5
                else:
                    square = state.setdefault("square", torch.zeros_like(parameter))
                    square.lerp_(gradient * gradient, 1 - beta2)
                    denominator = (square / (1 - beta2 ** state["step"])).sqrt() + group["eps"]
                    update = mean / (1 - beta1 ** state["step"]) / denominator
                parameter.mul_(1 - group["lr"] * group["weight_decay"])
                parameter.sub_(update, alpha=group["lr"])


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Bring every singular value of (N, R, C) matrices near 1 by five Newton-Schulz steps."""
    if matrix.shape[1] > matrix.shape[2]:
        return _orthogonalise(matrix.mT).mT.contiguous()
    matrix = matrix / (matrix.norm(dim=(1, 2), keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrix @ matrix.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315)
        matrix = torch.baddbmm(matrix, polynomial, matrix, beta=3.4445)
    return matrix
