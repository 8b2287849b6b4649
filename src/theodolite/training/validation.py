"""Validation: compute metrics, make previews, and save the best weights so far."""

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
from theodolite.training.distributed import DistributedContext
from theodolite.training.loading import ValidationBatches, load_batches, to_device
from theodolite.training.recipe import Data, Recipe

logger = logging.getLogger(__name__)

MIN_BATCHES_PER_WORKER = 32
"""A worker takes seconds to start, so a small set is loaded without workers."""


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Use evaluation mode without gradients, and restore each module's own mode afterwards."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            yield
    finally:
        for module, training in modes:
            module.training = training


def validate(
    recipe: Recipe[Any], model: nn.Module, data: Data, ranks: DistributedContext
) -> dict[str, float]:
    """Average each metric over `data`. The ranks share the batches, and no batch is padded."""
    batches = ValidationBatches(recipe, data, recipe.config.batch.validation)
    own = range(ranks.rank, len(batches), ranks.world_size)
    workers = min(recipe.config.workers, len(own) // MIN_BATCHES_PER_WORKER)
    with load_batches(batches, own, ranks.device, workers) as loaded:
        return measure(recipe, model, loaded, ranks)


def measure(
    recipe: Recipe[Any], model: nn.Module, batches: Iterable[Any], ranks: DistributedContext
) -> dict[str, float]:
    """Average each metric over all ranks' `batches`. A metric whose count is 0 is left out."""
    ranks.broadcast_buffers(model)
    rows, failure = [], None
    with evaluating(model):
        for batch in batches:
            if isinstance(batch, TheodoliteError):
                failure = batch
                break
            measured = recipe.measure(model, to_device(batch, ranks.device))
            rows += [(name, float(total), float(n)) for name, (total, n) in measured.items()]
    totals, counts = defaultdict(list), defaultdict(list)
    for their_rows, their_failure in ranks.all_gather((rows, failure)):
        if their_failure is not None:
            raise their_failure
        for name, total, count in their_rows:
            totals[name].append(total if isfinite(total) else float("nan"))
            counts[name].append(count)
    # An exact sum does not depend on the order, so the number of ranks does not change it.
    return {name: fsum(totals[name]) / fsum(counts[name]) for name in totals if any(counts[name])}


def make_previews(
    recipe: Recipe[Any], model: nn.Module, data: Data, device: torch.device
) -> dict[str, np.ndarray | bytes]:
    """Make the recipe's previews of evenly spaced samples, which are the same each time."""
    batches = ValidationBatches(recipe, data, 1)
    shown: dict[str, np.ndarray | bytes] = {}
    count = min(recipe.config.previews, len(data))
    with evaluating(model):
        for index in (len(data) * number // count for number in range(count)):
            if not isinstance(batch := batches[index], TheodoliteError):
                made = recipe.preview(model, to_device(batch, device))
                shown |= {f"{index}-{name}": preview for name, preview in made.items()}
    return shown


def save_if_best(
    run: RunFolder, rules: Iterable[str], scores: Mapping[str, float], model: ModelFile
) -> None:
    """For each rule, save `model` if it scores better than the best weights saved so far.

    The score to beat is read from the weights file, so the two always agree, even after a kill.
    """
    for number, rule in enumerate(rules):
        metric, sign = parse_rule(rule)
        if metric not in scores:
            logger.warning("best=%s is ignored: validation gives %s", rule, ", ".join(scores))
            continue
        path, score = run.best(metric if number else None), scores[metric]
        try:
            notes = ModelFile.read(path).notes
        except TheodoliteError:
            notes = {}
        comparable = (notes.get("rule"), notes.get("stage")) == (rule, model.notes["stage"])
        if isfinite(score) and (not comparable or sign * score < sign * notes["score"]):
            replace(model, notes={**model.notes, "rule": rule, "score": score}).save(path)
