"""Share a command's inputs among the processes that torchrun starts."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any, Self, TypeVar

Item = TypeVar("Item")


class Ranks:
    """This process's rank, and the number of ranks. Without torchrun there is one rank.

    torchrun kills all ranks when one exits with an error, so the context waits for all to finish.
    """

    def __init__(self) -> None:
        self.rank, self.count, self._barriers = 0, 1, 0
        self._store: Any = None
        if "TORCHELASTIC_RUN_ID" in os.environ:
            from torch.distributed import rendezvous

            stores = rendezvous("env://", timeout=timedelta(days=20))
            self._store, self.rank, self.count = next(stores)

    def share(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield this rank's share of the items."""
        return islice(items, self.rank, None, self.count)

    def barrier(self) -> None:
        """Wait, as at a barrier, until every rank has reached this call or left the context."""
        if self._store is not None:
            self._barriers += 1
            self._store.set(f"met/{self._barriers}/{self.rank}", "")
            self._store.wait([f"met/{self._barriers}/{rank}" for rank in range(self.count)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._store is None or kind is KeyboardInterrupt:
            return
        # The process that hosts the store may exit as soon as the last rank has reported.
        with suppress(RuntimeError):
            self._store.set(f"met/{self._barriers + 1}/{self.rank}", "")
            self._store.set(f"left/{self.rank}", "")
            self._store.wait([f"left/{rank}" for rank in range(self.count)])
