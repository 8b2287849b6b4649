"""Data loading. The contents of a training batch depend only on its position in the run."""

import atexit
import dataclasses
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from multiprocessing import resource_tracker
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from theodolite.core.errors import TheodoliteError
from theodolite.training.randomness import keyed_generator, seed_globals
from theodolite.training.recipe import Data, Draw, Recipe
from theodolite.training.stopping import STOP_SIGNALS


class LocalBatch(NamedTuple):
    """One rank's part of a batch."""

    micro_batches: list[Any]
    """One collated batch for each forward pass. Empty if too many samples were unreadable."""
    indices: list[int]
    unreadable: dict[int, str]
    """The error message of each sample that was replaced, by the sample's index."""


@dataclass(frozen=True)
class TrainingBatches(Dataset[LocalBatch]):
    """A stage's batches. The key is (number of the batch, number of samples before it)."""

    recipe: Recipe[Any]
    data: Data
    stage: int
    rank: int
    world_size: int

    def __getitem__(self, key: tuple[int, int]) -> LocalBatch:
        number, first = key
        config = self.recipe.config
        seed, count = (config.seed, self.stage), config.batch.size // self.world_size
        samples, indices, unreadable = [], [], {}
        for position in range(first + self.rank * count, first + (self.rank + 1) * count):
            epoch, offset = divmod(position, len(self.data))
            order = _permutation(seed, epoch, len(self.data))
            for attempt in range(len(order)):
                index = int(order[(offset + attempt) % len(order)])
                seed_globals(seed, "loading", epoch, index)
                draw = Draw(sample=(seed, "sample", epoch, index), batch=(seed, "batch", number))
                try:
                    samples.append(self.recipe.transform(self.data[index], draw))
                    indices.append(index)
                    break
                except (TheodoliteError, OSError) as error:
                    # If a worker raised it, the user would see that worker's whole traceback.
                    unreadable[index] = str(error)
                    if len(unreadable) > min(config.max_unreadable, len(order) - 1):
                        return LocalBatch([], indices, unreadable)
        size = count // config.batch.accumulate
        collated = [self.recipe.collate(samples[at : at + size]) for at in range(0, count, size)]
        return LocalBatch(collated, indices, unreadable)


@lru_cache(maxsize=2)
def _permutation(seed: tuple[int, int], epoch: int, length: int) -> np.ndarray:
    return keyed_generator(seed, "order", epoch).permutation(length)


@dataclass(frozen=True)
class ValidationBatches(Dataset[Any]):
    """A data set's batches in order. For an unreadable batch the error is returned, not raised."""

    recipe: Recipe[Any]
    data: Data
    size: int

    def __len__(self) -> int:
        return -(-len(self.data) // self.size)

    def __getitem__(self, number: int) -> Any:
        samples = []
        for index in range(number * self.size, min((number + 1) * self.size, len(self.data))):
            seed_globals(self.recipe.config.seed, "validation", index)
            try:
                samples.append(self.recipe.transform(self.data[index], None))
            except (TheodoliteError, OSError) as error:
                return TheodoliteError(f"validation sample {index} cannot be read: {error}")
        return self.recipe.collate(samples)


@contextmanager
def load_batches(
    batches: Dataset[Any], keys: Iterable[Any], device: torch.device, workers: int
) -> Iterator[Iterator[Any]]:
    """Iterate over the batches at `keys`. If there are `workers`, they load them in advance."""
    if not workers:
        yield (batches[key] for key in keys)
        return
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=keys,
        collate_fn=_identity,
        num_workers=workers,
        multiprocessing_context="spawn",
        worker_init_fn=_init_worker,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),
    )
    with _blocking_stop_signals():
        iterator = iter(loader)
    try:
        yield iterator
    finally:
        # The finaliser stops the workers. Call it now: a traceback could keep the iterator alive
        # until exit, where Python would wait for ever on workers that ignore its SIGTERM.
        iterator.__del__()  # type: ignore[attr-defined]


@contextmanager
def _blocking_stop_signals() -> Iterator[None]:
    """Make the processes started in this context ignore the stop signals from the very start.

    Terminals and schedulers signal a whole process group. If a loader worker died of that, the
    loop would fail before it has saved.
    """
    if os.name != "posix":
        yield
        return
    resource_tracker.ensure_running()  # Its first start unblocks signals.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _init_worker(_: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows has no signal mask to inherit.
    atexit.register(_finish_sending)


def _finish_sending() -> None:
    """Wait for the queue's thread. The process aborts if Python ends it while it sends a tensor."""
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(timeout=3)  # It may be blocked, harmlessly, on a pipe that nobody reads.


def _identity(batch: Any) -> Any:
    return batch


def to_device(batch: Any, device: torch.device) -> Any:
    """Move the tensors in nested dictionaries, lists, tuples and dataclasses to `device`."""
    if device.type == "cpu":
        return batch
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=device.type == "cuda")
    if isinstance(batch, Mapping):
        return {key: to_device(value, device) for key, value in batch.items()}
    if isinstance(batch, list | tuple):
        make = getattr(batch, "_make", type(batch))
        return make(to_device(value, device) for value in batch)
    if dataclasses.is_dataclass(batch) and not isinstance(batch, type):
        return dataclasses.replace(batch, **to_device(vars(batch), device))
    return batch
