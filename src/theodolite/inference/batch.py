"""Work through inputs one at a time, so that a bad one costs only itself."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError, TheodoliteWarning

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Tally(Generic[Result]):
    """What became of each input, by name."""

    done: dict[str, Result] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


def process_each(
    items: Iterable[tuple[str, Item]], action: Callable[[str, Item], Result], *, total: int | None
) -> Tally[Result]:
    """Apply `action` to named items. Its errors become warnings, and its warnings gain the name.

    An error from `items` itself, such as a video that breaks off, ends the work and keeps what is
    done. If nothing at all could be done, the first error is raised.
    """
    tally: Tally[Result] = Tally()
    with progress_bar() as bar:
        try:
            for name, item in bar.track(items, total=total, description=""):
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", TheodoliteWarning)
                    try:
                        tally.done[name] = action(name, item)
                    except TheodoliteError as error:
                        tally.failed[name] = str(error)
                for warning in caught:
                    warnings.warn(f"{name}: {warning.message}", warning.category, stacklevel=2)
        except TheodoliteError as error:
            tally.failed["the rest"] = str(error)
    if tally.failed and not tally.done:
        raise TheodoliteError(next(iter(tally.failed.values())))
    for name, cause in tally.failed.items():
        warnings.warn(f"{name} failed: {cause}", TheodoliteWarning, stacklevel=2)
    return tally
