"""The trainer's settings. A task extends `TrainConfig` with its own."""

import re
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from theodolite.core.config import (
    BaseConfig,
    NonNegative,
    Positive,
    PositiveShare,
    Range,
    Share,
    Span,
)


def parse_rule(rule: str) -> tuple[str, int]:
    """The metric of a rule such as "lowest error", and 1 if lower is better or else -1."""
    found = re.fullmatch(r"(lowest|highest)\s+([\w.-]+)", rule.strip(), re.IGNORECASE)
    if not found:
        raise ValueError(f"best={rule} should read 'lowest METRIC' or 'highest METRIC'.")
    return found[2], 1 if found[1].lower() == "lowest" else -1


@dataclass(frozen=True, kw_only=True)
class BatchConfig(BaseConfig):
    """How many samples make one update, and how they are split."""

    size: Positive[int] = 8
    """Samples per update, over all ranks."""
    accumulate: Positive[int] = 1
    """Forward passes per update. Raise it to save memory."""
    validation: Positive[int] = 1
    """Samples per forward pass in validation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size % self.accumulate:
            raise ValueError(
                f"batch.size={self.size} cannot be split into {self.accumulate} equal passes; "
                "set batch.accumulate to a divisor of it."
            )


@dataclass(frozen=True, kw_only=True)
class ScheduleConfig(BaseConfig):
    """The learning rate over time, as a share of `optimizer.lr`."""

    kind: Literal["constant", "step", "milestones", "cosine", "one_cycle"] = "constant"
    length: Positive[Span | None] = None
    """After this the rate stays as it is. Unset: the length that the run was first given."""
    warmup: NonNegative[Span] = 0
    """A straight rise from `start` to the full rate. `one_cycle` has its own."""
    start: NonNegative[float | None] = None
    """The share at the first step. Unset: 1/25 for `one_cycle`, else 1/warmup."""
    end: NonNegative[float | None] = None
    """The share at the last step. Unset: 0.01 for `cosine`, 1/250000 for `one_cycle`."""
    peak: PositiveShare[float] = 0.3
    """How far through its length `one_cycle` reaches the full rate."""
    every: Positive[Span | None] = None
    """`step` multiplies the rate by `factor` this often."""
    milestones: Positive[tuple[Span, ...]] = ()
    """`milestones` multiplies the rate by `factor` at each of these."""
    factor: Positive[float] = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind == "step" and self.every is None:
            raise ValueError("schedule.kind=step needs schedule.every.")
        if self.kind == "milestones" and not self.milestones:
            raise ValueError("schedule.kind=milestones needs schedule.milestones.")


@dataclass(frozen=True, kw_only=True)
class GroupConfig(BaseConfig):
    """How one of the recipe's parameter groups differs from the rest."""

    multiplier: NonNegative[float] = 1.0
    """Of the scheduled rate."""
    delay: NonNegative[Span] = 0
    """The rate is zero for this long. Adam's moments gather meanwhile."""
    weight_decay: NonNegative[float | None] = None
    schedule: ScheduleConfig | None = None


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(BaseConfig):
    """How gradients become updates."""

    name: Literal["adam", "adamw", "muon"] = "adamw"
    lr: Positive[float] = 1e-3
    betas: Share[tuple[float, float]] = (0.9, 0.999)
    eps: Positive[float] = 1e-8
    weight_decay: NonNegative[float] = 0.0
    clip: Positive[float | None] = None
    """The greatest norm of the whole gradient."""
    groups: dict[str, GroupConfig] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class StageConfig(BaseConfig):
    """A stretch of a run with its own settings, optimiser and schedule. The weights carry over."""

    share: Positive[float] = 1.0
    """Its part of the run's length, relative to the other stages' shares."""
    settings: dict[str, Any] = field(default_factory=dict)
    """What differs from the run's settings, by dotted name."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig(BaseConfig):
    """Everything that the loop needs to know."""

    steps: Positive[int | None] = None
    """Updates in the whole run, counted from its very start. It overrides `epochs`."""
    epochs: Positive[float | None] = None
    seed: NonNegative[int] = 0
    init: str | None = None
    """Weights to start from. A run that has a checkpoint ignores them."""

    batch: BatchConfig = BatchConfig()
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    schedule: ScheduleConfig = ScheduleConfig()
    ema_decay: PositiveShare[float | None] = None
    """The decay of a moving average of the weights, which is then what is scored and saved."""
    stages: dict[str, StageConfig] = field(default_factory=dict)

    device: str = "auto"
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    loss_scale: Positive[float | None] = None
    """A fixed loss scale. Unset: a dynamic one under float16, else none."""
    workers: NonNegative[int] = 0
    """Loader processes on each rank."""
    sync_batch_norm: bool = True
    """Share batch statistics between GPUs."""
    unused_parameters: bool = False
    """Set it on several ranks if some steps leave a parameter without a gradient."""
    autotune: bool = False
    """Let cuDNN time its algorithms. It pays when all batches have one size."""

    checkpoint_every: Positive[Span] = 500
    keep: Annotated[int, Range(2)] = 2
    """How many of the newest checkpoints stay."""
    keep_every: Positive[Span | None] = None
    """Checkpoints at these steps stay for good."""
    time_limit: Positive[float | None] = None
    """Seconds after which this process saves and stops."""

    validate_every: Positive[tuple[Span, ...]] = (500,)
    """Validation runs at each of these intervals, and at the end."""
    best: tuple[str, ...] = ()
    """Rules such as "lowest error". The first chooses `best.safetensors`."""
    previews: NonNegative[int] = 2
    """How many samples are shown at each validation."""
    log_every: Positive[Span] = 20
    early_log_every: Positive[Span | None] = None
    """In place of `log_every` during the first `early_steps`."""
    early_steps: int = 0
    measure_training: bool = False
    """Also score the training batch of every logged step."""
    tensorboard: bool = False

    max_non_finite: Positive[int] = 5
    """This many skipped updates in a row stop the run."""
    max_unreadable: NonNegative[int] = 0
    """How many unreadable training samples may be replaced by others."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is None and self.epochs is None:
            raise ValueError("the run has no length; set steps or epochs.")
        for rule in self.best:
            parse_rule(rule)
