"""Random streams as functions of a place in the run, so that there is no state to save."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def keyed_generator(*key: object) -> np.random.Generator:
    """A generator that depends on `key` alone: integers and strings."""
    return np.random.default_rng(_digest(key))


def seed_globals(*key: object, device: torch.device = CPU) -> None:
    """Seed the global streams of Python, NumPy and PyTorch, which dropout and others' code use."""
    seed = _digest(key)
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def restoring_globals() -> Iterator[None]:
    """Leave the caller's global streams as they were."""
    python, numpy, pytorch = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(pytorch)


def _digest(key: tuple[object, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())
