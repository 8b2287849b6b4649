"""Divide a run into stages, and check each stage's data before any work is done."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.settings import override
from theodolite.training.config import TrainConfig
from theodolite.training.optim import SpanConverter
from theodolite.training.recipe import Recipe


class Stage:
    """A stage's recipe and data sets. A run without `stages` has one, whose name is None."""

    def __init__(self, name: str | None, share: float, recipe: Recipe[Any]) -> None:
        self.name, self.share, self.recipe = name, share, recipe
        self.training, self.validation = recipe.training_data(), recipe.validation_data()
        if not len(self.training):
            raise TheodoliteError(f"the training set of {name or recipe.task} is empty.")

    @property
    def spans(self) -> SpanConverter:
        return SpanConverter(len(self.training), self.recipe.config.batch.size)


def plan_stages(make_recipe: Callable, config: TrainConfig, world_size: int) -> list[Stage]:
    """Make each stage's recipe and data sets, and raise if any stage cannot run."""

    def plan(name: str | None, share: float, settings: dict[str, Any]) -> Stage:
        own = override(config, settings) if settings else config
        if own.batch.size % (parts := world_size * own.batch.accumulate):
            raise TheodoliteError(
                f"batch.size={own.batch.size} cannot be split evenly over {world_size} ranks and "
                f"{own.batch.accumulate} passes; make it a multiple of {parts}."
            )
        return Stage(name, share, make_recipe(own))

    stages = [plan(name, stage.share, stage.settings) for name, stage in config.stages.items()]
    return stages or [plan(None, 1, {})]


def stage_bounds(stages: list[Stage], planned_steps: int) -> list[int]:
    """Return the first step of each stage, followed by the planned end of the last one."""
    if planned_steps < len(stages):
        raise TheodoliteError(f"steps={planned_steps} is too few for {len(stages)} stages.")
    shares = [0, *accumulate(stage.share for stage in stages)]
    spare = planned_steps - len(stages)  # Each stage gets one step, however small its share.
    return [index + round(spare * share / shares[-1]) for index, share in enumerate(shares)]
