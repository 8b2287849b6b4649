"""Random generators that are seeded by a position in the run, so no state needs saving."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

CPU = torch.device("cpu")


def keyed_generator(*key: object) -> np.random.Generator:
    """Make a generator that is seeded by `key`, which holds integers and strings."""
    return np.random.default_rng(_digest(key))


def seed_globals(*key: object, device: torch.device = CPU) -> None:
    """Seed the global generators of Python, NumPy and PyTorch, for dropout and other libraries."""
    seed = _digest(key)
    random.seed(seed)
    np.random.seed(seed % 2**32)  # noqa: NPY002
    torch.default_generator.manual_seed(seed)
    if device.type != "cpu":
        torch.get_device_module(device).manual_seed(seed)


@contextmanager
def restoring_globals() -> Iterator[None]:
    """Restore the states of the global generators when the context ends."""
    python, numpy, pytorch = random.getstate(), np.random.get_state(), torch.get_rng_state()  # noqa: NPY002
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002
        torch.set_rng_state(pytorch)


def _digest(key: tuple[object, ...]) -> int:
    return int.from_bytes(hashlib.blake2b(repr(key).encode(), digest_size=8).digest())
