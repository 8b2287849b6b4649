"""Cut a run into stages, and check each one's data before any work is done."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.optional import require
from theodolite.core.settings import override
from theodolite.training.config import StageConfig, TrainConfig
from theodolite.training.recipe import Data, Recipe
from theodolite.training.optim import SpanConverter


@dataclass(frozen=True, kw_only=True)
class Stage:
    """A stretch of a run. A run without stages is one, with no name."""

    name: str | None
    share: float
    recipe: Recipe[Any]
    training: Data
    validation: Data

    @property
    def clock(self) -> SpanConverter:
        return SpanConverter(len(self.training), self.recipe.config.batch.size)


def plan_stages(
    make_recipe: Callable[[Any], Recipe[Any]], config: TrainConfig, ranks: int
) -> list[Stage]:
    """Make each stage's recipe and data sets, and raise if any of them cannot run."""
    stages = []
    named: list[tuple[str | None, StageConfig]] = [*config.stages.items()]
    for name, stage in named or [(None, StageConfig())]:
        own = override(config, stage.settings) if stage.settings else config
        if own.batch.size % (ranks * own.batch.accumulate):
            raise TheodoliteError(
                f"batch.size={own.batch.size} cannot be split evenly over {ranks} ranks and "
                f"{own.batch.accumulate} passes; make it a multiple of "
                f"{ranks * own.batch.accumulate}."
            )
        recipe = make_recipe(own)
        training, validation = recipe.training_data(), recipe.validation_data()
        if not len(training):
            raise TheodoliteError(f"the training set of {name or recipe.task} is empty.")
        stages.append(
            Stage(
                name=name,
                share=stage.share,
                recipe=recipe,
                training=training,
                validation=validation,
            )
        )
    if config.tensorboard:
        require("torch.utils.tensorboard", extra="tensorboard")
    return stages


def stage_bounds(stages: list[Stage], planned_steps: int) -> list[int]:
    """The step at which each stage begins, and then that at which the last was planned to end."""
    if planned_steps < len(stages):
        raise TheodoliteError(f"steps={planned_steps} is too few for {len(stages)} stages.")
    shares = [0, *accumulate(stage.share for stage in stages)]
    spare = planned_steps - len(stages)  # Each stage has a step, however small its share.
    return [index + round(spare * share / shares[-1]) for index, share in enumerate(shares)]
