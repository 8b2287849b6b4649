"""Use all cores for functions that release the GIL.

We use plain threads, because numba's thread pool competes with PyTorch's, and aborts in a
process that was forked after using it.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def core_count() -> int:
    """Count the cores that this process may use. Like PyTorch, it respects `OMP_NUM_THREADS`."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(cores or 1, int(wanted))) if wanted.isdigit() else cores or 1


def thread_map(
    function: Callable[[Item], Result], items: Iterable[Item], *, at_most: int | None = None
) -> list[Result]:
    """Apply `function` to every item, `at_most` at a time, and return the results in order."""
    threads = min(core_count(), at_most or core_count())
    if threads == 1:
        return list(map(function, items))
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def prefetched(items: Iterable[Item]) -> Iterator[Item]:
    """Yield the items, and prefetch the next one on another thread while the caller works."""
    source = iter(items)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(list, islice(source, 1))
        while made := future.result():
            future = pool.submit(list, islice(source, 1))
            yield made.pop()


def together(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Call two functions in parallel, and return both results."""
    if core_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(second)
        return first(), other.result()
