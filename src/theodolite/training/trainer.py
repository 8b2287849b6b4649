"""Start a run or take it up again, and see it through its stages."""

import logging
import platform
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically
from theodolite.core.settings import differences, encode_settings, to_plain
from theodolite.io.model_file import ModelFile, describe_mismatch, load_exactly
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import Checkpoint, Position, newest_checkpoint
from theodolite.training.config import TrainConfig
from theodolite.training.distributed import World, join_world
from theodolite.training.learner import Learner
from theodolite.training.loop import Loop
from theodolite.training.metric_logger import Logbook
from theodolite.training.randomness import restoring_globals, seed_globals
from theodolite.training.recipe import Recipe
from theodolite.training.run_lock import SCREEN_ONLY, claim
from theodolite.training.stages import Stage, plan_stages, stage_bounds
from theodolite.training.stopping import StopRequest

logger = logging.getLogger(__name__)

Config = TypeVar("Config", bound=TrainConfig)


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How a call of `train` ended."""

    step: int
    finished: bool
    """False if a signal or the time limit stopped it. The same call goes on from there."""
    weights: Path
    """The last weights."""


def train(recipe: Callable[[Config], Recipe[Config]], config: Config, folder: PathLike) -> Outcome:
    """Train into `folder`, or go on from the checkpoint that is there.

    Under `torchrun` every rank calls this, and they share the work.

    Args:
        recipe: a subclass of `Recipe`, or any function that makes a recipe from a config.
    """
    stop, run = StopRequest(config.time_limit), RunFolder(Path(folder))
    with join_world(config.device) as world, restoring_globals(), ExitStack() as stack:
        stages = plan_stages(recipe, config, world.size)
        steps = config.steps or stages[0].clock.steps(f"{config.epochs:f} epochs")
        world.on_leader(lambda: stack.enter_context(claim(run)))
        checkpoint = world.on_leader(lambda: _find_checkpoint(run, stages))
        if checkpoint is not None and checkpoint.position.step >= steps:
            world.on_leader(lambda: _leave_finished(run, checkpoint))
            return Outcome(step=checkpoint.position.step, finished=True, weights=run.model)

        position = checkpoint.position if checkpoint else Position(planned_steps=steps)
        if world.device.type == "cuda":
            cudnn = torch.backends.cudnn
            stack.callback(setattr, cudnn, "benchmark", cudnn.benchmark)
            cudnn.benchmark = config.autotune
        model = _build_model(stages[position.stage].recipe, world, checkpoint)
        _report_run(run, config, world, checkpoint, steps)
        written = {run.config: encode_settings(config, task=stages[0].recipe.task)}

        for stage, learner, span in _remaining(stages, model, world, position, checkpoint, steps):
            world.on_leader(lambda: write_atomically(written))
            _report_stage(stage, learner, len(span))
            stage.recipe.prepare()
            logbook = Logbook(run, position, steps, tensorboard=config.tensorboard)
            loop = Loop(
                run=run,
                world=world,
                stage=stage,
                learner=learner,
                position=position,
                logbook=logbook,
                stop=stop,
                settings=to_plain(config),
                first=span.start,
                last=span.stop,
            )
            with logbook if world.leads else ExitStack():
                reason = loop.train()
            if reason is not None and position.step < steps:
                logger.info(
                    "stopped by %s and saved at step %d of %d. To go on, run the same command "
                    "again.",
                    *(reason, position.step, steps),
                )
                return Outcome(step=position.step, finished=False, weights=run.model)
        logger.info("finished at step %d: %s", position.step, run.model)
        return Outcome(step=position.step, finished=True, weights=run.model)


def _remaining(
    stages: list[Stage],
    model: nn.Module,
    world: World,
    position: Position,
    checkpoint: Checkpoint | None,
    steps: int,
) -> Iterator[tuple[Stage, Learner, range]]:
    """Enter each stage that has steps left, in turn. Its range is in steps of the whole run."""
    bounds = stage_bounds(stages, position.planned_steps)
    for index in range(position.stage, len(stages)):
        stage, first, planned_end = stages[index], bounds[index], bounds[index + 1]
        last = steps if stage is stages[-1] else min(planned_end, steps)
        learner = Learner(stage.recipe, model, world, stage.clock, planned_end - first)
        if index != position.stage:
            position.stage, position.batches, position.samples = index, 0, 0
            position.memory, position.unreadable = {}, []
        elif checkpoint is not None:
            learner.restore(checkpoint.learner, checkpoint.path)
        if position.step < last:
            yield stage, learner, range(first, last)
        if position.step == steps:
            return
        if learner.average is not None:
            model.load_state_dict(learner.average.state_dict())


def _find_checkpoint(run: RunFolder, stages: list[Stage]) -> Checkpoint | None:
    checkpoint, task = newest_checkpoint(run), stages[0].recipe.task
    if checkpoint is None:
        return None
    if checkpoint.task != task:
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


def _leave_finished(run: RunFolder, checkpoint: Checkpoint) -> None:
    """Change nothing, unless a kill came between the last checkpoint and the last weights."""
    weights = ModelFile.read(checkpoint.path).encode()
    if not run.model.exists() or run.model.read_bytes() != weights:
        write_atomically({run.model: weights})
    message = "%s is already finished, at step %d. Give it more steps to go on."
    logger.info(message, run.root, checkpoint.position.step, extra=SCREEN_ONLY)


def _build_model(recipe: Recipe[Any], world: World, checkpoint: Checkpoint | None) -> nn.Module:
    """A model with the checkpoint's weights, or else those of `init`, or else new ones."""
    config, initial = recipe.config, None
    if checkpoint is None and config.init is not None:
        initial = world.on_leader(lambda: recipe.read_weights(config.init))
    seed_globals("model", config.seed, device=world.device)
    model = recipe.build_model()
    if checkpoint is not None:
        source = f"{checkpoint.path}, which was made with other settings,"
        load_exactly(model, checkpoint.learner["model"], source)
    elif initial is not None:
        _warm_start(model, initial, config.init)
    if world.size > 1 and world.device.type == "cuda" and config.sync_batch_norm:
        model = nn.SyncBatchNorm.convert_sync_batchnorm(model)
    return model.to(world.device)


def _warm_start(model: nn.Module, weights: Mapping[str, Tensor], source: str) -> None:
    own = model.state_dict()
    fitting = {k: v for k, v in weights.items() if k in own and v.shape == own[k].shape}
    if not fitting:
        raise TheodoliteError(
            f"none of the weights in {source} fits the model: {describe_mismatch(model, weights)}."
        )
    load_exactly(model, own | fitting, source)
    logger.info("starting from %s: %d of %d tensors", source, len(fitting), len(own))
    if mismatch := describe_mismatch(model, weights, most=20):
        logger.warning("not taken from %s: %s", source, mismatch)


def _report_run(
    run: RunFolder, config: TrainConfig, world: World, checkpoint: Checkpoint | None, steps: int
) -> None:
    packages = ", ".join(f"{name} {version(name)}" for name in ("theodolite", "torch", "numpy"))
    logger.info("%s, Python %s on %s", packages, platform.python_version(), platform.platform())
    hardware = f"{torch.get_num_threads()} threads"
    if world.device.type == "cuda":
        gpu = torch.cuda.get_device_properties(world.device)
        hardware = f"{gpu.name}, {gpu.total_memory / 2**30:.0f} GB"
    where = f"{world.size} x {world.device.type} ({hardware})"
    logger.info("%d steps in %s on %s, into %s", steps, config.precision, where, run.root)
    if checkpoint is None:
        return
    logger.info("resuming from %s, at step %d", checkpoint.path.name, checkpoint.position.step)
    if changed := differences(checkpoint.settings, config):
        logger.info("changed settings: %s", "; ".join(changed))
    if world.leads and run.best().exists():
        with suppress(TheodoliteError):
            best = ModelFile.read(run.best()).notes
            logger.info(
                "best so far: %s %.4g, at step %d", best["rule"], best["score"], best["step"]
            )


def _report_stage(stage: Stage, learner: Learner, steps: int) -> None:
    config, ranks = stage.recipe.config, learner.world.size
    if stage.name is not None:
        logger.info("stage %s: %d steps", stage.name, steps)
    logger.info(
        "%d training and %d validation samples; batches of %d, %d to a pass; %.3g epochs",
        *(len(stage.training), len(stage.validation), config.batch.size),
        config.batch.size // (ranks * config.batch.accumulate),
        steps * config.batch.size / len(stage.training),
    )
    sizes = {g["name"]: sum(p.numel() for p in g["params"]) for g in learner.optimizer.param_groups}
    frozen = sum(p.numel() for p in learner.model.parameters()) - sum(sizes.values())
    counts = ", ".join(f"{name} {size:,}" for name, size in sizes.items())
    logger.info("parameters: %s; %s frozen", counts, f"{frozen:,}")
    if (length := max(schedule.length for schedule in learner.schedules.values())) < steps:
        logger.info(
            "the schedule ends after %d steps, and the run stays at the last rate from there; "
            "schedule.length stretches it",
            length,
        )
