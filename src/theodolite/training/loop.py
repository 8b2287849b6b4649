"""The training loop of one stage: step, validate, log, save, and stop when asked to."""

import itertools
import logging
import time
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import ModelFile
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import TrainState, save_checkpoint
from theodolite.training.distributed import DistributedContext
from theodolite.training.loading import LocalBatch, TrainingBatches, load_batches
from theodolite.training.metric_logger import MetricLogger, print_scores
from theodolite.training.randomness import seed_globals
from theodolite.training.recipe import Progress
from theodolite.training.stages import Stage
from theodolite.training.step import StepResult, TrainStep
from theodolite.training.stopping import StopRequest
from theodolite.training.validation import make_previews, measure, save_if_best, validate

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainLoop:
    """Trains one stage, from the step in `state` to the end of `span`."""

    run: RunFolder
    ranks: DistributedContext
    state: TrainState
    settings: dict[str, Any]
    """The settings of the whole run, which checkpoints store."""
    stage: Stage
    span: range
    """The stage's steps, counted from the start of the run."""
    train_step: TrainStep
    metrics: MetricLogger

    def train(self, stop: StopRequest) -> str | None:
        """Train and save. Return the reason if `stop` ended the loop, and None otherwise."""
        stage, state, ranks, config = self.stage, self.state, self.ranks, self.stage.recipe.config
        data = TrainingBatches(
            stage.recipe, stage.training, state.stage, ranks.rank, ranks.world_size
        )
        keys = enumerate(itertools.count(state.samples, config.batch.size), start=state.batches)
        failures = 0
        with (
            self.metrics.open() if ranks.is_main else nullcontext(),
            self.train_step.data_parallel(),
            load_batches(data, keys, ranks.device, config.workers) as batches,
        ):
            if config.validate_first and not state.step and len(stage.validation):
                self._validate_initial_weights()
            while state.step < self.span.stop:
                batch, result = self._step(batches, stop)
                stopping, any_unreadable = result.flags
                if any_unreadable:
                    self._count_unreadable(batch)
                if result.applied:
                    failures = 0
                    self._after_update(batch, stopping)
                else:
                    failures += not result.overflowed
                    self._after_skip(batch, result, failures)
                    if stopping:
                        ranks.on_main(self._save)
                if stopping:
                    return next(filter(None, ranks.all_gather(stop.reason)))
        return None

    def _step(self, batches: Iterator, stop: StopRequest) -> tuple[LocalBatch, StepResult]:
        state, ranks, config = self.state, self.ranks, self.stage.recipe.config
        began = time.perf_counter()
        batch = next(batches)
        waited = time.perf_counter() - began
        if not batch.micro_batches:
            raise self._too_many_unreadable(*batch.unreadable.popitem())

        key = config.seed, state.stage, state.batches, ranks.rank
        seed_globals("step", *key, device=ranks.device)
        epoch = state.samples // len(self.stage.training)
        progress = Progress(step=state.step - self.span.start, epoch=epoch)
        flags = [stop.reason is not None, bool(batch.unreadable)]
        result = self.train_step(batch.micro_batches, progress, flags)

        state.batches += 1
        state.samples += config.batch.size
        state.step += result.applied
        if result.applied and ranks.is_main:
            seconds = time.perf_counter() - began
            self.metrics.add(result, samples=config.batch.size, seconds=seconds, waited=waited)
        return batch, result

    def _after_update(self, batch: LocalBatch, stopping: bool) -> None:
        """Validate, log and save, if any of these is due at this step."""
        stage, state, config = self.stage, self.state, self.stage.recipe.config
        due, step = stage.spans.is_due, state.step - self.span.start
        ended = state.step == self.span.stop
        early = config.early_log_every is not None and step <= config.early_steps
        logs = due(config.early_log_every if early else config.log_every, step)
        validates = ended or any(due(span, step) for span in config.validate_every)
        keeps = due(config.keep_every, step)
        saves = ended or stopping or keeps or due(config.checkpoint_every, step)
        if not (logs or validates or saves):
            return

        model, scores = self.train_step.eval_model, {}
        if config.measure_training:
            scores["training"] = measure(stage.recipe, model, batch.micro_batches, self.ranks)
        if validates and len(stage.validation):
            scores["validation"] = self._validate(state.memory)
        if keeps:
            state.kept.append(state.step)

        def record() -> None:
            self._log(**scores)
            if scores.get("validation"):
                save_if_best(self.run, config.best, scores["validation"], self._export())
            if validates:
                data = stage.validation if len(stage.validation) else stage.training
                previews = make_previews(stage.recipe, model, data, self.ranks.device)
                self.metrics.save_previews(previews)
            if ended:
                self.metrics.save_curves()
            if saves:
                self._save()

        self.ranks.on_main(record)

    def _validate(self, memory: dict[str, Any]) -> dict[str, float]:
        recipe, model = self.stage.recipe, self.train_step.eval_model
        means = validate(recipe, model, self.stage.validation, self.ranks)
        return {name: float(value) for name, value in recipe.summarise(means, memory).items()}

    def _validate_initial_weights(self) -> None:
        scores, rules = self._validate(memory={}), self.stage.recipe.config.best

        def record() -> None:
            print_scores(0, scores)
            save_if_best(self.run, rules, scores, self._export())

        self.ranks.on_main(record)

    def _log(self, **scores: dict[str, float]) -> None:
        epoch = round(self.state.samples / len(self.stage.training), 4)
        self.metrics.write(epoch=epoch, stage=self.stage.name, **scores)

    def _save(self) -> None:
        self._log()
        self.metrics.sync()
        step_state, keep = self.train_step.state_dict(), self.stage.recipe.config.keep
        save_checkpoint(self.run, self._export(), self.state, self.settings, step_state, keep=keep)

    def _export(self) -> ModelFile:
        model = self.stage.recipe.export(self.train_step.eval_model)
        return replace(model, notes={"step": self.state.step, "stage": self.stage.name})

    def _after_skip(self, batch: LocalBatch, result: StepResult, failures: int) -> None:
        self.state.skipped += 1
        if result.overflowed:
            logger.info("an update overflowed and was skipped; the loss scale is now lower")
            return
        terms = [name for name, value in result.losses.items() if not isfinite(value)]
        culprit = f"the loss term {', '.join(terms)}" if terms else "the gradient"
        samples = [index for indices in self.ranks.all_gather(batch.indices) for index in indices]
        problem = f"after step {self.state.step}, {culprit} was not finite on samples {samples}"
        if failures >= self.stage.recipe.config.max_non_finite:
            raise TheodoliteError(
                f"{problem}. This has happened for {failures} batches in a row. Check those "
                "samples, or lower optimizer.lr. The last checkpoint is not affected."
            )
        if self.ranks.is_main:
            logger.warning("%s; the update was skipped", problem)

    def _count_unreadable(self, batch: LocalBatch) -> None:
        found = self.ranks.all_gather(batch.unreadable)
        for index, cause in (item for of_rank in found for item in of_rank.items()):
            if index not in self.state.unreadable:
                self.state.unreadable.append(index)
                if len(self.state.unreadable) > self.stage.recipe.config.max_unreadable:
                    raise self._too_many_unreadable(index, cause)
                if self.ranks.is_main:
                    logger.warning("sample %d is replaced by another: %s", index, cause)

    def _too_many_unreadable(self, index: int, cause: str) -> TheodoliteError:
        return TheodoliteError(
            f"training sample {index} cannot be read: {cause}\nFix it, or raise max_unreadable "
            f"(now {self.stage.recipe.config.max_unreadable}) to skip such samples."
        )
