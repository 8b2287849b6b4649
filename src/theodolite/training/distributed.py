"""The processes ("ranks") of a run: one, or as many as `torchrun` started."""

import os
import pickle
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from importlib import import_module
from typing import Any, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError

Result = TypeVar("Result")

TIMEOUT = timedelta(hours=2)
"""How long a rank waits for another one, which may still be preparing data."""


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank and device. Each method must be called on all ranks."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """Whether this is rank 0, the only rank that writes to the run folder."""
        return self.rank == 0

    def all_reduce_mean(self, values: Tensor) -> Tensor:
        """Average `values` over the ranks, in place."""
        if self.world_size > 1:
            dist.all_reduce(values)
            values /= self.world_size
        return values

    def all_gather(self, value: Result) -> list[Result]:
        """Collect a picklable value from every rank, in the order of the ranks."""
        values = [value] * self.world_size
        if self.world_size > 1:
            dist.all_gather_object(values, value)
        return values

    def on_main(self, action: Callable[[], Result]) -> Result:
        """Run `action` on rank 0. Every rank returns its result, or raises its error."""
        if self.world_size == 1:
            return action()
        outcome = [_attempt(action) if self.is_main else None]
        dist.broadcast_object_list(outcome, src=0)
        return _unwrap(outcome[0])

    def broadcast_buffers(self, model: nn.Module) -> None:
        """Give every rank the batch norm statistics of rank 0, which are the ones saved."""
        for name in saved_buffer_names(model) if self.world_size > 1 else ():
            dist.broadcast(model.get_buffer(name), src=0)


def saved_buffer_names(model: nn.Module) -> list[str]:
    """List the buffers in the state dict. The others are constants, such as a frozen backbone."""
    saved = model.state_dict()
    return [name for name, _ in model.named_buffers() if name in saved]


@contextmanager
def from_main(action: Callable[[], Result]) -> Iterator[Result]:
    """Like `on_main`, for use before `init_distributed`, which must be inside this context."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield action()
        return
    store, rank, _ = next(dist.rendezvous("env://", timeout=TIMEOUT))
    if rank == 0:
        store.set("theodolite/from_main", pickle.dumps(_attempt(action)))
    yield _unwrap(pickle.loads(store.get("theodolite/from_main")))


def _attempt(action: Callable[[], Result]) -> Result | TheodoliteError:
    try:
        return action()
    except TheodoliteError as error:
        return TheodoliteError(str(error))


def _unwrap(outcome: Any) -> Any:
    if isinstance(outcome, TheodoliteError):
        raise outcome
    return outcome


@contextmanager
def init_distributed(device_name: str) -> Iterator[DistributedContext]:
    """Join the other ranks, if `torchrun` started any. GPUs use NCCL, and CPUs use gloo."""
    world_size = int(os.environ.get("WORLD_SIZE", 1))
    device = choose_device(device_name, index=int(os.environ.get("LOCAL_RANK", 0)))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if world_size == 1:
        yield DistributedContext(device)
        return
    if device.type == "mps":
        raise TheodoliteError("Apple GPUs cannot train in several processes; start just one.")
    if owns_group := not dist.is_initialized():
        # If PyTorch imports this module later, its default arguments keep the group alive.
        # Gloo's threads then outlive the run, and sometimes abort the process as it exits.
        import_module("torch.distributed.nn")
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=TIMEOUT)
    try:
        yield DistributedContext(device, dist.get_rank(), world_size)
        dist.barrier()
    finally:
        if owns_group:
            dist.destroy_process_group()
