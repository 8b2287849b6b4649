"""Share a command's inputs among the processes that torchrun starts."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import timedelta
from itertools import islice
from typing import Any, Self, TypeVar

Item = TypeVar("Item")


class Ranks:
    """This process's place among them. Outside torchrun it is alone.

    torchrun ends all processes once one fails, so none leaves this context before all are done.
    """

    def __init__(self) -> None:
        self.rank, self.count, self._meetings = 0, 1, 0
        self._store: Any = None
        if "TORCHELASTIC_RUN_ID" in os.environ:
            from torch.distributed import rendezvous

            place = rendezvous("env://", timeout=timedelta(days=20))
            self._store, self.rank, self.count = next(place)

    def share(self, items: Iterable[Item]) -> Iterator[Item]:
        """The items that are this process's to do."""
        return islice(items, self.rank, None, self.count)

    def meet(self) -> None:
        """Wait until every process has come this far, or has left."""
        if self._store is not None:
            self._meetings += 1
            self._store.set(f"met/{self._meetings}/{self.rank}", "")
            self._store.wait([f"met/{self._meetings}/{rank}" for rank in range(self.count)])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._store is None or kind is KeyboardInterrupt:
            return
        # The store's host may be gone as soon as it has heard from the last of us.
        with suppress(RuntimeError):
            self._store.set(f"met/{self._meetings + 1}/{self.rank}", "")
            self._store.set(f"left/{self.rank}", "")
            self._store.wait([f"left/{rank}" for rank in range(self.count)])
