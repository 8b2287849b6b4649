"""Training batches as a pure function of their position in the run."""

import atexit
import dataclasses
import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from theodolite.core.errors import TheodoliteError
from theodolite.training.distributed import World
from theodolite.training.randomness import keyed_generator, seed_globals
from theodolite.training.recipe import Data, Draw, Recipe
from theodolite.training.stopping import ignore_interrupts, shielding_children


class Share(NamedTuple):
    """One rank's part of a batch."""

    passes: list[Any]
    """A collated batch for each forward pass."""
    indices: list[int]
    unreadable: dict[int, str]
    """Why samples were replaced, by their index."""


@dataclass(frozen=True)
class Batches(Dataset[Share]):
    """The batches of a stage, looked up by their number and the position of their first sample."""

    recipe: Recipe[Any]
    data: Data
    stage: int
    rank: int
    ranks: int

    def __getitem__(self, key: tuple[int, int]) -> Share:
        number, first = key
        config = self.recipe.config
        seed, own = (config.seed, self.stage), config.batch.size // self.ranks
        samples, indices, unreadable = [], [], {}
        for position in range(first + self.rank * own, first + (self.rank + 1) * own):
            epoch, place = divmod(position, len(self.data))
            order = _permutation(seed, epoch, len(self.data))
            for attempt in range(len(order)):
                index = int(order[(place + attempt) % len(order)])
                seed_globals(seed, "loading", epoch, index)
                draw = Draw(sample=(seed, "sample", epoch, index), batch=(seed, "batch", number))
                try:
                    samples.append(self.recipe.transform(self.data[index], draw))
                    indices.append(index)
                    break
                except (TheodoliteError, OSError) as error:
                    # Raised in a worker, it would arrive wrapped in that worker's traceback.
                    unreadable[index] = str(error)
                    if len(unreadable) > min(config.max_unreadable, len(order) - 1):
                        return Share([], indices, unreadable)
        size = own // config.batch.accumulate
        passes = [self.recipe.collate(samples[at : at + size]) for at in range(0, own, size)]
        return Share(passes, indices, unreadable)


@lru_cache(maxsize=2)
def _permutation(seed: tuple[int, int], epoch: int, length: int) -> np.ndarray:
    return keyed_generator(seed, "order", epoch).permutation(length)


@dataclass(frozen=True)
class ValidationBatches(Dataset[Any]):
    """A whole set in order, each sample once. A batch that cannot be read is an error object."""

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


def batch_keys(number: int, position: int, size: int) -> Iterator[tuple[int, int]]:
    """The keys of `Batches` from a place in the run on. Nothing before it is touched."""
    return zip(itertools.count(number), itertools.count(position, size))


@contextmanager
def loading(
    batches: Dataset[Any], keys: Iterable[Any], world: World, *, workers: int
) -> Iterator[Iterator[Any]]:
    """The batches at `keys`, in order, made ahead by spawned `workers` or else on demand."""
    if not workers:
        yield (batches[key] for key in keys)
        return
    loader = DataLoader(
        batches,
        batch_size=None,
        sampler=keys,
        collate_fn=_unchanged,
        num_workers=workers,
        multiprocessing_context="spawn",
        worker_init_fn=_prepare_worker,
        pin_memory=world.device.type == "cuda",
        generator=torch.Generator(),
    )
    with shielding_children():
        iterator = iter(loader)
    try:
        yield iterator
    finally:
        # Shielded workers outlive the SIGTERM with which Python ends its children at exit.
        iterator._shutdown_workers()  # type: ignore[attr-defined]


def _prepare_worker(number: int) -> None:
    ignore_interrupts(number)
    atexit.register(_finish_sending)


def _finish_sending() -> None:
    """A thread that is inside PyTorch, sharing a tensor, aborts the process if Python ends it."""
    for thread in threading.enumerate():
        if thread.name == "QueueFeederThread":
            thread.join(timeout=3)  # It may be waiting, harmlessly, on a pipe that nobody reads.


def to_device(batch: Any, device: torch.device) -> Any:
    """Move the tensors in nested dictionaries, lists, tuples and dataclasses."""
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


def _unchanged(batch: Any) -> Any:
    return batch
