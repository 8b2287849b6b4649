"""Start or resume a run, and train each of its stages."""

import logging
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically
from theodolite.core.optional import require
from theodolite.core.settings import differences, encode_settings, to_plain
from theodolite.io.model_file import ModelFile, describe_mismatch, load_exactly
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import Checkpoint, RunLock, TrainState, newest_checkpoint
from theodolite.training.config import TrainConfig
from theodolite.training.distributed import DistributedContext, init_distributed
from theodolite.training.loop import TrainLoop
from theodolite.training.metric_logger import MetricLogger, log_to_file
from theodolite.training.randomness import restoring_globals, seed_globals
from theodolite.training.recipe import Config, Recipe
from theodolite.training.stages import Stage, plan_stages, stage_bounds
from theodolite.training.step import TrainStep
from theodolite.training.stopping import StopRequest

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a call of `train` ended."""

    step: int
    """The number of updates that the run has made in all."""
    finished: bool
    """False if a signal or the time limit stopped the run. Call `train` again to resume it."""
    weights: Path
    """The file with the latest weights. It does not exist if `step` is 0."""


def train(recipe: Callable[[Config], Recipe[Config]], config: Config, folder: PathLike) -> Outcome:
    """Train a model, or resume its run. Under `torchrun`, call this on every rank.

    Args:
        recipe: A subclass of `Recipe`, or any function that makes a recipe from a config.
        config: The run's settings.
        folder: The run folder. If it holds a checkpoint, training resumes from there.
    """
    stop, run = StopRequest(config.time_limit), RunFolder(Path(folder))
    with init_distributed(config.device) as ranks, restoring_globals(), ExitStack() as stack:
        stages = plan_stages(recipe, config, ranks.world_size)
        if config.tensorboard:
            require("torch.utils.tensorboard", extra="tensorboard")
        total = config.steps or stages[0].spans.steps(f"{config.epochs:f} epochs")
        checkpoint = ranks.on_main(lambda: _open_run(run, stages, stack))
        state = checkpoint.state if checkpoint else TrainState(planned_steps=total)
        if checkpoint and state.step >= total:
            ranks.on_main(lambda: _report_finished(run, checkpoint))
            return Outcome(step=state.step, finished=True, weights=run.model)

        if ranks.device.type == "cuda":
            cudnn = torch.backends.cudnn
            stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            cudnn.benchmark = config.autotune
        model = _build_model(stages[state.stage].recipe, ranks, checkpoint)
        _report_run(run, config, ranks, checkpoint, total)
        config_file = {run.config: encode_settings(config, task=stages[0].recipe.task)}

        stack.enter_context(stop.listening())
        for stage, span, step in _remaining_stages(stages, model, ranks, state, checkpoint, total):
            ranks.on_main(lambda: write_atomically(config_file))
            _report_stage(stage, step, len(span))
            reasons = ranks.all_gather(stop.prepare(stage.recipe.prepare))
            if reason := next(filter(None, reasons), None):
                return _report_stop(run, f"{reason} while preparing data,", state.step, total)
            metrics = MetricLogger(run, state, total, tensorboard=config.tensorboard)
            loop = TrainLoop(run, ranks, state, to_plain(config), stage, span, step, metrics)
            if (reason := loop.train(stop)) and state.step < total:
                return _report_stop(run, f"{reason} and saved", state.step, total)
        logger.info("finished at step %d: %s", state.step, run.model)
        return Outcome(step=state.step, finished=True, weights=run.model)


def _remaining_stages(
    stages: list[Stage],
    model: nn.Module,
    ranks: DistributedContext,
    state: TrainState,
    checkpoint: Checkpoint | None,
    total: int,
) -> Iterator[tuple[Stage, range, TrainStep]]:
    """Set up each stage that has steps left. Its range counts steps from the start of the run."""
    bounds = stage_bounds(stages, state.planned_steps)
    for index in range(state.stage, len(stages)):
        stage, first, planned_end = stages[index], bounds[index], bounds[index + 1]
        end = total if stage is stages[-1] else min(planned_end, total)
        step = TrainStep(stage, model, ranks, planned_end - first)
        if index != state.stage:
            state.stage, state.batches, state.samples = index, 0, 0
            state.memory, state.unreadable = {}, []
        elif checkpoint is not None:
            step.load_state_dict(checkpoint.step_state, checkpoint.path)
        if state.step < end:
            yield stage, range(first, end), step
        if state.step == total:
            return
        if step.ema is not None:
            model.load_state_dict(step.ema.state_dict())


def _open_run(run: RunFolder, stages: list[Stage], stack: ExitStack) -> Checkpoint | None:
    """Lock the run folder, log to it until `stack` closes, and find the checkpoint to resume."""
    stack.enter_context(RunLock(run))
    stack.enter_context(log_to_file(run.log))
    if (checkpoint := newest_checkpoint(run)) is None:
        return None
    if checkpoint.task != (task := stages[0].recipe.task):
        raise TheodoliteError(
            f"{run.root} is a run of the task '{checkpoint.task}', not '{task}'; "
            "choose another folder."
        )
    names = [stage.name for stage in stages if stage.name is not None]
    if (before := list(checkpoint.settings["stages"])) != names:
        raise TheodoliteError(
            f"{run.root} has the stages {before}, not {names}. Start a new run with --init."
        )
    return checkpoint


def _build_model(
    recipe: Recipe[Any], ranks: DistributedContext, checkpoint: Checkpoint | None
) -> nn.Module:
    """Build the model, and load the checkpoint's weights or else those of `init`, if any."""
    config, initial = recipe.config, None
    if checkpoint is None and config.init is not None:
        initial = ranks.on_main(lambda: recipe.read_weights(config.init))
    seed_globals("model", config.seed, device=ranks.device)
    model = recipe.build_model()
    if checkpoint is not None:
        source = f"{checkpoint.path}, which was made with other settings,"
        load_exactly(model, checkpoint.step_state["model"], source)
    elif initial is not None:
        _warm_start(model, initial, config.init)
    if ranks.world_size > 1 and ranks.device.type == "cuda" and config.sync_batch_norm:
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    return model.to(ranks.device)


def _warm_start(model: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    """Load the weights whose names and shapes fit the model, and report the others."""
    own = model.state_dict()
    fitting = {k: v for k, v in weights.items() if k in own and v.shape == own[k].shape}
    if not fitting:
        raise TheodoliteError(
            f"none of the weights in {source} fits the model: {describe_mismatch(model, weights)}."
        )
    load_exactly(model, own | fitting, source)
    logger.info("starting from %s: %d of %d tensors", source, len(fitting), len(own))
    if mismatch := describe_mismatch(model, weights, limit=20):
        logger.warning("not loaded from %s: %s", source, mismatch)


def _report_stop(run: RunFolder, how: str, step: int, total: int) -> Outcome:
    logger.info(
        f"stopped by {how} at step {step} of {total}. To resume, run the same command again."
    )
    return Outcome(step=step, finished=False, weights=run.model)


def _report_finished(run: RunFolder, checkpoint: Checkpoint) -> None:
    """Say that the run is finished. Rewrite its weights only if a kill left them out of date."""
    weights = ModelFile.read(checkpoint.path).encode()
    if not run.model.exists() or run.model.read_bytes() != weights:
        write_atomically({run.model: weights})
    message = "%s is already finished, at step %d. To continue it, give it more steps."
    logger.info(message, run.root, checkpoint.state.step, extra={"screen_only": True})


def _report_run(
    run: RunFolder,
    config: TrainConfig,
    ranks: DistributedContext,
    checkpoint: Checkpoint | None,
    total: int,
) -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ("theodolite", "torch", "numpy"))
    logger.info("%s, Python %s on %s", packages, platform.python_version(), platform.platform())
    hardware = f"{torch.get_num_threads()} threads"
    if ranks.device.type == "cuda":
        gpu = torch.cuda.get_device_properties(ranks.device)
        hardware = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GB"
    where = f"{ranks.world_size} x {ranks.device.type} ({hardware})"
    logger.info("%d steps in %s on %s, into %s", total, config.precision, where, run.root)
    if checkpoint is None:
        return
    logger.info("resuming from %s, at step %d", checkpoint.path.name, checkpoint.state.step)
    if changed := differences(checkpoint.settings, config):
        logger.info("changed settings: %s", "; ".join(changed))
    if ranks.is_main:
        with suppress(TheodoliteError):
            notes = ModelFile.read(run.best()).notes
            logger.info("best so far: %(rule)s %(score).4g, at step %(step)d", notes)


def _report_stage(stage: Stage, step: TrainStep, length: int) -> None:
    batch, samples = stage.recipe.config.batch, len(stage.training)
    if stage.name is not None:
        logger.info("stage %s: %d steps", stage.name, length)
    logger.info(
        f"{samples} training and {len(stage.validation)} validation samples; batches of "
        f"{batch.size}, {batch.size // (step.ranks.world_size * batch.accumulate)} per forward "
        f"pass; {length * batch.size / samples:.3g} epochs"
    )
    sizes = {g["name"]: sum(p.numel() for p in g["params"]) for g in step.optimizer.param_groups}
    frozen = sum(p.numel() for p in step.model.parameters()) - sum(sizes.values())
    counts = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    logger.info(f"parameters: {counts}; {frozen:,} frozen")
    if (scheduled := max(schedule.length for schedule in step.schedules.values())) < length:
        logger.info(
            f"the schedule ends after {scheduled} steps, and the run then stays at the last rate; "
            "set schedule.length to make the schedule longer"
        )
    elif scheduled > length and stage.recipe.config.schedule.kind != "constant":
        logger.info(
            f"the schedule has {scheduled} steps, so the run ends before its rate has fallen; "
            "set schedule.length to make the schedule shorter"
        )
