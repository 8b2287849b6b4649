"""Look at a model without changing it: scores, previews, and the best weights so far."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from math import fsum, isfinite
from typing import Any

import numpy as np
import torch
from torch import nn

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import ModelFile
from theodolite.io.run_folder import RunFolder
from theodolite.training.config import parse_rule
from theodolite.training.distributed import World
from theodolite.training.loading import ValidationBatches, loading, to_device
from theodolite.training.recipe import Data, Recipe

logger = logging.getLogger(__name__)

BATCHES_WORTH_A_WORKER = 32
"""A worker takes seconds to start, so a small set is loaded without."""


@contextmanager
def looking(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Afterwards each module has the mode that it had."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def validate(recipe: Recipe[Any], model: nn.Module, data: Data, world: World) -> dict[str, float]:
    """The mean of each metric over `data`. Ranks take turns at whole batches; none is padded."""
    batches = ValidationBatches(recipe, data, recipe.config.batch.validation)
    own = range(world.rank, len(batches), world.size)
    workers = min(recipe.config.workers, len(own) // BATCHES_WORTH_A_WORKER)
    with loading(batches, own, world, workers=workers) as loaded:
        return measure(recipe, model, loaded, world)


def measure(
    recipe: Recipe[Any], model: nn.Module, batches: Iterable[Any], world: World
) -> dict[str, float]:
    """The mean of each metric over all ranks' `batches`. One that counted nothing is left out."""
    world.share_buffers(model)
    rows, failure = [], None
    with looking(model):
        for batch in batches:
            if isinstance(batch, TheodoliteError):
                failure = batch
                break
            measured = recipe.measure(model, to_device(batch, world.device))
            rows += [(name, float(total), float(n)) for name, (total, n) in measured.items()]
    totals, counts = defaultdict(list), defaultdict(list)
    for their_rows, their_failure in world.gather((rows, failure)):
        if their_failure is not None:
            raise their_failure
        for name, total, count in their_rows:
            totals[name].append(total if isfinite(total) else float("nan"))
            counts[name].append(count)
    # An exact sum does not depend on the order, and so not on the number of ranks.
    return {name: fsum(totals[name]) / fsum(counts[name]) for name in totals if any(counts[name])}


def previews(
    recipe: Recipe[Any], model: nn.Module, data: Data, device: torch.device
) -> dict[str, np.ndarray | bytes]:
    """The recipe's previews of samples spread over `data`, the same ones each time."""
    batches = ValidationBatches(recipe, data, 1)
    shown: dict[str, np.ndarray | bytes] = {}
    count = min(recipe.config.previews, len(data))
    with looking(model):
        for index in (len(data) * place // count for place in range(count)):
            if not isinstance(batch := batches[index], TheodoliteError):
                made = recipe.preview(model, to_device(batch, device))
                shown |= {f"{index}-{name}": preview for name, preview in made.items()}
    return shown


def keep_if_best(
    run: RunFolder, rules: Iterable[str], scores: Mapping[str, float], model: ModelFile
) -> None:
    """Save `model` under each rule by which it beats the file that is there.

    The score to beat is read from that file, so the two cannot disagree, however a run ended.
    """
    for number, rule in enumerate(rules):
        metric, sign = parse_rule(rule)
        if metric not in scores:
            logger.warning("best=%s is ignored: validation gives %s", rule, ", ".join(scores))
            continue
        path, contest = run.best(metric if number else None), [rule, model.notes["stage"]]
        try:
            notes = ModelFile.read(path).notes
        except TheodoliteError:
            notes = {}
        rival = [notes.get("rule"), notes.get("stage")] == contest
        if isfinite(scores[metric]) and not (
            rival and sign * notes["score"] <= sign * scores[metric]
        ):
            replace(model, notes={**model.notes, "rule": rule, "score": scores[metric]}).save(path)
