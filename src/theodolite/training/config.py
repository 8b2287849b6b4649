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
from theodolite.core.settings import override as override  # Public in `theodolite.training`.
from theodolite.core.settings import parse_assignments as parse_assignments


def parse_rule(rule: str) -> tuple[str, int]:
    """Parse a rule such as "lowest error" into its metric and a sign: 1 if lower is better."""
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
    """The learning rate over time, as a factor of `optimizer.lr`."""

    kind: Literal["constant", "step", "milestones", "cosine", "one_cycle"] = "constant"
    """The shape of the schedule."""
    length: Positive[Span | None] = None
    """The schedule's length, after which the rate is constant. Default: the run's first length."""
    warmup: NonNegative[Span] = 0
    """The length of a linear rise from `start` to the full rate. `one_cycle` ignores it."""
    start: NonNegative[float | None] = None
    """The factor at the first step. Default: 1/25 for `one_cycle`, otherwise 1/warmup."""
    end: NonNegative[float | None] = None
    """The factor at the last step. Default: 0.01 for `cosine`, 1/250000 for `one_cycle`."""
    peak: PositiveShare[float] = 0.3
    """For `one_cycle`: the fraction of the length at which the rate peaks."""
    every: Positive[Span | None] = None
    """For `step`: the interval at which the rate is multiplied by `factor`."""
    milestones: Positive[tuple[Span, ...]] = ()
    """For `milestones`: the points at which the rate is multiplied by `factor`."""
    factor: Positive[float] = 0.1
    """The decay factor of `step` and `milestones`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.kind == "step" and self.every is None:
            raise ValueError("schedule.kind=step needs schedule.every.")
        if self.kind == "milestones" and not self.milestones:
            raise ValueError("schedule.kind=milestones needs schedule.milestones.")


@dataclass(frozen=True, kw_only=True)
class GroupConfig(BaseConfig):
    """The optimiser settings of one of the recipe's parameter groups."""

    multiplier: NonNegative[float] = 1.0
    """A factor on this group's learning rate."""
    delay: NonNegative[Span] = 0
    """How long the learning rate stays at zero. Adam's moments are still updated."""
    weight_decay: NonNegative[float | None] = None
    """This group's weight decay. Default: `optimizer.weight_decay`."""
    schedule: ScheduleConfig | None = None
    """This group's schedule. Default: the run's `schedule`."""


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(BaseConfig):
    """The optimiser and its hyperparameters."""

    name: Literal["adam", "adamw", "muon"] = "adamw"
    """The algorithm. `muon` uses AdamW for biases and other vectors."""
    lr: Positive[float] = 1e-3
    """The peak learning rate."""
    betas: Share[tuple[float, float]] = (0.9, 0.999)
    """The decay rates of the first and second moments."""
    eps: Positive[float] = 1e-8
    """The term added to Adam's denominator."""
    weight_decay: NonNegative[float] = 0.0
    """The weight decay: an L2 penalty for `adam`, and decoupled for the others."""
    clip: Positive[float | None] = None
    """The maximum norm of the whole gradient. Default: no clipping."""
    groups: dict[str, GroupConfig] = field(default_factory=dict)
    """Settings for single parameter groups, by the names that the recipe gives them."""


@dataclass(frozen=True, kw_only=True)
class StageConfig(BaseConfig):
    """A part of a run with its own settings, optimiser and schedule. The weights carry over."""

    share: Positive[float] = 1.0
    """The stage's length, relative to the shares of the other stages."""
    settings: dict[str, Any] = field(default_factory=dict)
    """The settings that differ from the run's, by dotted name."""


@dataclass(frozen=True, kw_only=True)
class TrainConfig(BaseConfig):
    """The settings of a training run that all tasks share."""

    steps: Positive[int | None] = None
    """The total number of updates, including those before a resume. It overrides `epochs`."""
    epochs: Positive[float | None] = None
    """The length of the run, in passes over the training set."""
    seed: NonNegative[int] = 0
    """The seed of the initial weights, the data order and the augmentation."""
    init: str | None = None
    """Weights to start from. A run that has a checkpoint ignores them."""

    batch: BatchConfig = BatchConfig()
    """The batch sizes."""
    optimizer: OptimizerConfig = field(default_factory=OptimizerConfig)
    """The optimiser."""
    schedule: ScheduleConfig = ScheduleConfig()
    """The learning rate schedule."""
    ema_decay: PositiveShare[float | None] = None
    """The decay of a moving average of the weights. If set, the average is validated and saved."""
    stages: dict[str, StageConfig] = field(default_factory=dict)
    """The stages of the run by name, in order."""

    device: str = "auto"
    """The device: auto, cpu, cuda, cuda:N or mps."""
    precision: Literal["float32", "bfloat16", "float16"] = "float32"
    """The dtype for mixed precision. The weights stay in float32."""
    loss_scale: Positive[float | None] = None
    """A fixed loss scale. Default: dynamic scaling for float16, and none otherwise."""
    workers: NonNegative[int] = 0
    """The number of data loader processes on each rank."""
    sync_batch_norm: bool = True
    """Whether to synchronise batch norm statistics between GPUs."""
    unused_parameters: bool = False
    """DDP's `find_unused_parameters`. Set it if some steps give a parameter no gradient."""
    autotune: bool = False
    """Whether to set `cudnn.benchmark`, which helps when all batches have the same shape."""

    checkpoint_every: Positive[Span] = 500
    """The interval between checkpoints."""
    keep: Annotated[int, Range(2)] = 2
    """How many of the newest checkpoints are kept."""
    keep_every: Positive[Span | None] = None
    """The interval between checkpoints that are never deleted."""
    time_limit: Positive[float | None] = None
    """Seconds after which this process saves and stops."""

    validate_every: Positive[tuple[Span, ...]] = (500,)
    """Validation runs at each of these intervals, and at the end."""
    validate_first: bool = False
    """Whether to also validate the initial weights. They stay the best until others beat them."""
    best: tuple[str, ...] = ()
    """Rules such as "lowest error". The first chooses `best.safetensors`."""
    previews: NonNegative[int] = 2
    """The number of samples to preview at each validation."""
    log_every: Positive[Span] = 20
    """The interval between lines of `metrics.jsonl`."""
    early_log_every: Positive[Span | None] = None
    """The interval that replaces `log_every` during the first `early_steps`."""
    early_steps: int = 0
    """The number of steps for which `early_log_every` applies."""
    measure_training: bool = False
    """Whether to also compute the metrics on the training batch of every logged step."""
    tensorboard: bool = False
    """Whether to also write TensorBoard logs. It needs the `tensorboard` extra."""

    max_non_finite: Positive[int] = 5
    """The run stops after this many batches in a row with a non-finite loss or gradient."""
    max_unreadable: NonNegative[int] = 0
    """How many unreadable training samples may be replaced by others."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.steps is None and self.epochs is None:
            raise ValueError("the run has no length; set steps or epochs.")
        for rule in self.best:
            parse_rule(rule)
