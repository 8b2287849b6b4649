"""The processes of a run: one, or as many as `torchrun` started."""

import os
import time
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

PATIENCE = timedelta(hours=2)
"""How long a rank waits for another, which may still be preparing data."""


@dataclass(frozen=True)
class World:
    """This process's place among the ranks. Every method must be called by all of them."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Only the leader reads and writes the run folder, so nodes need not share one."""
        return self.rank == 0

    def mean(self, values: Tensor) -> Tensor:
        """The mean over the ranks. It overwrites `values`."""
        if self.size > 1:
            dist.all_reduce(values)
            values /= self.size
        return values

    def gather(self, own: Result) -> list[Result]:
        """Every rank's value, in their order."""
        everyone = [own] * self.size
        if self.size > 1:
            dist.all_gather_object(everyone, own)
        return everyone

    def on_leader(self, action: Callable[[], Result]) -> Result:
        """Run `action` on the leader, and give every rank its result or its error."""
        if self.size == 1:
            return action()
        outcome: list[Any] = [None, None]
        if self.leads:
            try:
                outcome[0] = action()
            except TheodoliteError as error:
                outcome[1] = str(error)
        dist.broadcast_object_list(outcome, src=0)
        if outcome[1] is not None:
            raise TheodoliteError(outcome[1])
        return outcome[0]

    def share_buffers(self, model: nn.Module) -> None:
        """Give every rank the leader's batch statistics, which are the ones that are saved."""
        for name in saved_buffer_names(model) if self.size > 1 else ():
            dist.broadcast(model.get_buffer(name), src=0)


def saved_buffer_names(model: nn.Module) -> list[str]:
    """The buffers in the state dict. The others are constants, such as a frozen backbone."""
    saved = model.state_dict()
    return [name for name, _ in model.named_buffers() if name in saved]


@contextmanager
def join_world(device_name: str) -> Iterator[World]:
    """Join the other ranks, if `torchrun` started any: NCCL between GPUs, otherwise gloo."""
    size = int(os.environ.get("WORLD_SIZE", 1))
    device = choose_device(device_name, index=int(os.environ.get("LOCAL_RANK", 0)))
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if size == 1:
        yield World(device)
        return
    if device.type == "mps":
        raise TheodoliteError("Apple GPUs cannot train in several processes; start just one.")
    ours = not dist.is_initialized()
    if ours:
        # Imported later, as PyTorch would, this module keeps the group in its default arguments.
        # Gloo's threads then outlive the run, and now and then abort the process as it exits.
        import_module("torch.distributed.nn")
        dist.init_process_group("nccl" if device.type == "cuda" else "gloo", timeout=PATIENCE)
    try:
        yield World(device, dist.get_rank(), size)
        dist.barrier()
    finally:
        # Gloo's threads need the interpreter lock to drop their last tensors, and PyTorch may
        # hold that lock while it joins them. It offers nothing to wait on, so give them a turn.
        time.sleep(0.25)
        if ours:
            dist.destroy_process_group()
