"""The trainer's settings. A task extends `TrainConfig` with its own."""

import re
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, Literal

Span = int | str
"""A length of training: a number of steps, or words such as "2 epochs" and "5000 samples"."""


def parse_span(span: Span, setting: str = "a length") -> tuple[Fraction, str]:
    """The amount of a span, and its unit: "step", "epoch" or "sample"."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?)\s*(?:(step|epoch|sample)s?)?", str(span).strip().lower())
    if not found:
        raise ValueError(f"{setting}={span} is not a number of steps, 'N epochs' or 'N samples'.")
    return Fraction(found[1]), found[2] or "step"


def parse_rule(rule: str) -> tuple[str, int]:
    """The metric of a rule such as "lowest error", and 1 if lower is better or else -1."""
    found = re.fullmatch(r"(lowest|highest)\s+([\w.-]+)", rule.strip(), re.IGNORECASE)
    if not found:
        raise ValueError(f"best={rule} should read 'lowest METRIC' or 'highest METRIC'.")
    return found[2], 1 if found[1].lower() == "lowest" else -1


def require_positive(config: object, prefix: str, *names: str, or_zero: bool = False) -> None:
    """Check numbers and spans, or tuples of them. Unset ones pass."""
    for name in names:
        given = getattr(config, name)
        for value in given if isinstance(given, tuple) else () if given is None else (given,):
            amount = parse_span(value, prefix + name)[0] if isinstance(value, str) else value
            if not (0 < amount < float("inf") or (or_zero and amount == 0)):
                allowed = "zero or more" if or_zero else "more than zero"
                raise ValueError(f"{prefix}{name}={value} must be {allowed}.")


@dataclass(frozen=True, kw_only=True)
class BatchConfig:
    """How many samples make one update, and how they are split."""

    size: int = 8
    """Samples per update, over all ranks."""
    accumulate: int = 1
    """Forward passes per update. Raise it to save memory."""
    validation: int = 1
    """Samples per forward pass in validation."""

    def __post_init__(self) -> None:
        require_positive(self, "batch.", "size", "accumulate", "validation")
        if self.size % self.accumulate:
            raise ValueError(
                f"batch.size={self.size} cannot be split into {self.accumulate} equal passes; "
                "set batch.accumulate to a divisor of it."
            )


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig:
    """The learning rate over time, as a share of `optimizer.rate`."""

    kind: Literal["constant", "step", "milestones", "cosine", "one_cycle"] = "constant"
    length: Span | None = None
    """After this the rate stays as it is. Unset: the length that the run was first given."""
    warmup: Span = 0
    """A straight rise from `start` to the full rate. `one_cycle` has its own."""
    start: float | None = None
    """The share at the first step. Unset: 1/25 for `one_cycle`, else 1/warmup."""
    end: float | None = None
    """The share at the last step. Unset: 0.01 for `cosine`, 1/250000 for `one_cycle`."""
    peak: float = 0.3
    """How far through its length `one_cycle` reaches the full rate."""
    every: Span | None = None
    """`step` multiplies the rate by `factor` this often."""
    milestones: tuple[Span, ...] = ()
    """`milestones` multiplies the rate by `factor` at each of these."""
    factor: float = 0.1

    def __post_init__(self) -> None:
        require_positive(self, "schedule.", "length", "every", "milestones", "factor", "peak")
        require_positive(self, "schedule.", "warmup", "start", "end", or_zero=True)
        if self.kind == "step" and self.every is None:
            raise ValueError("schedule.kind=step needs schedule.every.")
        if self.kind == "milestones" and not self.milestones:
            raise ValueError("schedule.kind=milestones needs schedule.milestones.")
        if self.peak >= 1:
            raise ValueError(f"schedule.peak={self.peak} must be less than 1.")


@dataclass(frozen=True, kw_only=True)
class GroupConfig:
    """How one of the recipe's parameter groups differs from the rest."""

    multiplier: float = 1.0
    """Of the scheduled rate."""
    delay: Span = 0
    """The rate is zero for this long. Adam's moments gather meanwhile."""
    weight_decay: float | None = None
    schedule: ScheduleConfig | None = None

    def __post_init__(self) -> None:
        require_positive(self, "a group's ", "multiplier", "delay", "weight_decay", or_zero=True)


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig:
    """How gradients become updates."""

    name: Literal["adam", "adamw", "muon"] = "adamw"
    rate: float = 1e-3
    betas: tuple[float, float] = (0.9, 0.999)
    eps: float = 1e-8
    weight_decay: float = 0.0
    clip: float | None = None
    """The greatest norm of the whole gradient."""
    groups: dict[str, GroupConfig] = field(default_factory=dict)

    def __post_init__(self) -> None:
        require_positive(self, "optimizer.", "rate", "eps", "clip")
        require_positive(self, "optimizer.", "weight_decay", "betas", or_zero=True)
        if max(self.betas) >= 1:
            raise ValueError(f"optimizer.betas={list(self.betas)} must be less than 1.")


@dataclass(frozen=True, kw_only=True)
class StageConfig:
    """A stretch of a run with its own settings, optimiser and schedule. The weights carry over."""

    share: float = 1.0
    """Its part of the run's length, relative to the other stages' shares."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What differs from the run's settings, by dotted name."""

    def __post_init__(self) -> None:
        require_positive(self, "a stage's ", "share")


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    """Everything that the loop needs to know."""

    steps: int | None = None
    """Updates in the whole run, counted from its very start. It overrides `epochs`."""
    epochs: float | None = None
    seed: int = 0
    init: str | None = None
    """Weights to start from. A run that has a checkpoint ignores them."""

    batch: BatchConfig = BatchConfig()
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    schedule: ScheduleConfig = ScheduleConfig()
    average: float | None = None
    """The decay of a moving average of the weights, which is then what is scored and saved."""
    stages: dict[str, StageConfig] = field(default_factory=dict)

    device: str = "auto"
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    loss_scale: float | None = None
    """A fixed loss scale. Unset: a dynamic one under float16, else none."""
    workers: int = 0
    """Loader processes on each rank."""
    sync_batch_norm: bool = True
    """Share batch statistics between GPUs."""
    unused_parameters: bool = False
    """Set it on several ranks if some steps leave a parameter without a gradient."""
    autotune: bool = False
    """Let cuDNN time its algorithms. It pays when all batches have one size."""

    checkpoint_every: Span = 500
    keep: int = 2
    """How many of the newest checkpoints stay."""
    keep_every: Span | None = None
    """Checkpoints at these steps stay for good."""
    time_limit: float | None = None
    """Seconds after which this process saves and stops."""

    validate_every: tuple[Span, ...] = (500,)
    """Validation runs at each of these intervals, and at the end."""
    best: tuple[str, ...] = ()
    """Rules such as "lowest error". The first chooses `best.safetensors`."""
    previews: int = 2
    """How many samples are shown at each validation."""
    log_every: Span = 20
    early_log_every: Span | None = None
    """In place of `log_every` during the first `early_steps`."""
    early_steps: int = 0
    measure_training: bool = False
    """Also score the training batch of every logged step."""
    tensorboard: bool = False

    max_non_finite: int = 5
    """This many skipped updates in a row stop the run."""
    max_unreadable: int = 0
    """How many unreadable training samples may be replaced by others."""

    def __post_init__(self) -> None:
        if self.steps is None and self.epochs is None:
            raise ValueError("the run has no length; set steps or epochs.")
        require_positive(self, "", "steps", "epochs", "loss_scale", "time_limit", "max_non_finite")
        require_positive(self, "", "checkpoint_every", "keep_every", "validate_every")
        require_positive(self, "", "log_every", "early_log_every")
        require_positive(self, "", "seed", "workers", "previews", "max_unreadable", or_zero=True)
        if self.keep < 2:
            raise ValueError(f"keep={self.keep} leaves no spare checkpoint; set it to 2 or more.")
        if self.average is not None and not 0 < self.average < 1:
            raise ValueError(f"average={self.average} must lie between 0 and 1.")
        for rule in self.best:
            parse_rule(rule)
