"""The step loop of one stage."""

import logging
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from math import isfinite
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import write_atomically
from theodolite.io.model_file import ModelFile
from theodolite.io.run_folder import RunFolder
from theodolite.training.checkpoints import Position, save_checkpoint
from theodolite.training.curves import draw_curves
from theodolite.training.distributed import World
from theodolite.training.learner import Learner, Update
from theodolite.training.loading import Batches, Share, batch_keys, loading
from theodolite.training.metric_logger import Logbook
from theodolite.training.randomness import seed_globals
from theodolite.training.recipe import Progress
from theodolite.training.stages import Stage
from theodolite.training.stopping import StopRequest
from theodolite.training.validation import keep_if_best, measure, previews, validate

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Loop:
    """Takes a stage from where the run stands to the step `last`."""

    run: RunFolder
    world: World
    stage: Stage
    learner: Learner
    position: Position
    logbook: Logbook
    stop: StopRequest
    settings: dict[str, Any]
    """The whole run's, for its checkpoints."""
    first: int
    """The run's step at which the stage began."""
    last: int

    def train(self) -> str | None:
        """Returns the reason for stopping, if it was asked to. Either way it has saved."""
        position, world, config = self.position, self.world, self.stage.recipe.config
        batches = Batches(
            self.stage.recipe, self.stage.training, position.stage, world.rank, world.size
        )
        keys = batch_keys(position.batches, position.samples, config.batch.size)
        failures = 0
        with self.stop.listening(), loading(batches, keys, world, workers=config.workers) as shares:
            while position.step < self.last:
                share, update = self._step(shares)
                stopping, troubled = update.flags
                if troubled:
                    self._count_unreadable(world.gather(share.unreadable))
                if update.applied:
                    failures = 0
                    self._after_update(share, stopping)
                else:
                    failures += not update.rescaled
                    self._skipped(share, update, failures)
                    if stopping:
                        self.world.on_leader(self._save)
                if stopping:
                    return next(filter(None, world.gather(self.stop.reason)))
        return None

    def _step(self, shares: Iterator[Share]) -> tuple[Share, Update]:
        position, world, config = self.position, self.world, self.stage.recipe.config
        began = time.perf_counter()
        share = next(shares)
        waited = time.perf_counter() - began
        if not share.passes:
            raise _too_many_unreadable(share.unreadable, config.max_unreadable)

        key = config.seed, position.stage, position.batches, world.rank
        seed_globals("step", *key, device=world.device)
        epoch = position.samples // len(self.stage.training)
        progress = Progress(step=position.step - self.first, epoch=epoch)
        flags = [self.stop.reason is not None, bool(share.unreadable)]
        update = self.learner.update(share.passes, progress, flags)

        position.batches += 1
        position.samples += config.batch.size
        if update.applied:
            position.step += 1
        if update.applied and world.leads:
            seconds = time.perf_counter() - began
            self.logbook.add(update, samples=config.batch.size, seconds=seconds, waited=waited)
        return share, update

    def _after_update(self, share: Share, stopping: bool) -> None:
        """Validate, log and save, as far as this step calls for them."""
        stage, position, config = self.stage, self.position, self.stage.recipe.config
        clock, step, ended = stage.clock, position.step - self.first, position.step == self.last
        early = config.early_log_every is not None and step <= config.early_steps
        logs = clock.due(config.early_log_every if early else config.log_every, step)
        looks = ended or any(clock.due(span, step) for span in config.validate_every)
        keeps = clock.due(config.keep_every, step)
        saves = ended or stopping or keeps or clock.due(config.checkpoint_every, step)
        if not (logs or looks or saves):
            return

        model, scores = self.learner.published, {}
        if config.measure_training:
            scores["training"] = measure(stage.recipe, model, share.passes, self.world)
        if looks and len(stage.validation):
            means = validate(stage.recipe, model, stage.validation, self.world)
            summary = stage.recipe.summarise(means, position.memory)
            scores["validation"] = {name: float(value) for name, value in summary.items()}
        if keeps:
            position.kept.append(position.step)

        def record() -> None:
            self._log(**scores)
            if scores.get("validation"):
                keep_if_best(self.run, config.best, scores["validation"], self._export())
            if looks:
                shown = stage.validation if len(stage.validation) else stage.training
                self.logbook.show(previews(stage.recipe, model, shown, self.world.device))
            if ended:
                write_atomically({self.run.curves: draw_curves(self.run.metrics)})
            if saves:
                self._save()

        self.world.on_leader(record)

    def _log(self, **scores: dict[str, float]) -> None:
        epoch = round(self.position.samples / len(self.stage.training), 4)
        self.logbook.write(epoch=epoch, stage=self.stage.name, **scores)

    def _save(self) -> None:
        self._log()
        self.logbook.seal()
        keep = self.stage.recipe.config.keep
        state = self.learner.state()
        save_checkpoint(self.run, self._export(), self.position, self.settings, state, keep=keep)

    def _export(self) -> ModelFile:
        model = self.stage.recipe.export(self.learner.published)
        return replace(model, notes={"step": self.position.step, "stage": self.stage.name})

    def _skipped(self, share: Share, update: Update, failures: int) -> None:
        self.position.skipped += 1
        if update.rescaled:
            logger.info("an update overflowed and was skipped; the loss scale is now lower")
            return
        terms = [name for name, value in update.terms.items() if not isfinite(value)]
        culprit = f"the loss term {', '.join(terms)}" if terms else "the gradient"
        samples = [index for indices in self.world.gather(share.indices) for index in indices]
        what = f"after step {self.position.step}, {culprit} was not finite on samples {samples}"
        if failures >= self.stage.recipe.config.max_non_finite:
            raise TheodoliteError(
                f"{what}, and that makes {failures} batches in a row. Check those samples, or "
                "lower optimizer.lr; the last checkpoint is sound."
            )
        if self.world.leads:
            logger.warning("%s; the update was skipped", what)

    def _count_unreadable(self, of_each_rank: list[dict[int, str]]) -> None:
        known, allowed = self.position.unreadable, self.stage.recipe.config.max_unreadable
        for index, cause in (item for found in of_each_rank for item in found.items()):
            if index not in known:
                known.append(index)
                if len(known) > allowed:
                    raise _too_many_unreadable({index: cause}, allowed)
                if self.world.leads:
                    logger.warning("sample %d is replaced by another: %s", index, cause)


def _too_many_unreadable(causes: dict[int, str], allowed: int) -> TheodoliteError:
    index, cause = list(causes.items())[-1]
    return TheodoliteError(
        f"training sample {index} cannot be read: {cause}\n"
        f"Mend it, or raise max_unreadable (now {allowed}) to skip such samples."
    )
