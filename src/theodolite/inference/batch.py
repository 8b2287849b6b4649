"""Work through inputs one at a time, so that a bad one costs only itself."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.threads import ahead
from theodolite.inference.inputs import Frame, Source, count_frames, frames
from theodolite.io.images import decode_early

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass
class Tally(Generic[Result]):
    """What became of each input, by name."""

    done: dict[str, Result] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)


def process_each(
    items: Iterable[tuple[str, Item]],
    action: Callable[[str, Item], Result],
    *,
    total: int | None,
    partial: bool = False,
) -> Tally[Result]:
    """Apply `action` to named items. Its errors become warnings, and its warnings gain the name.

    Each item is drawn from `items`, and so decoded, while the one before is worked on.

    An error from `items` itself, such as a video that breaks off, ends the work and keeps what is
    done. If nothing at all could be done, the first error is raised.

    Args:
        partial: some of the work was done earlier, or is other processes'. No error is raised.
    """
    tally: Tally[Result] = Tally()
    with progress_bar() as bar:
        try:
            for name, item in bar.track(ahead(items), total=total, description=""):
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
    if tally.failed and not (tally.done or partial):
        raise TheodoliteError(next(iter(tally.failed.values())))
    for name, cause in tally.failed.items():
        warnings.warn(f"{name} failed: {cause}", TheodoliteWarning, stacklevel=2)
    return tally


def process_frames(
    sources: Sequence[Source],
    action: Callable[[str, Frame], Result],
    *,
    is_done: Callable[[str, Frame], bool] | None = None,
    every: int = 1,
    decode: bool = True,
    partial: bool = False,
) -> Tally[Result]:
    """`process_each` for all photos, and for one in `every` frames of each video.

    Args:
        is_done: tells the frames to pass over.
        decode: read photos ahead. Leave it out if the files are not pictures.
    """
    if every < 1:
        raise TheodoliteError(f"one frame in {every} cannot be taken; give 1 or more.")

    def waiting() -> Iterator[tuple[str, Frame]]:
        for name, frame in frames(sources, every):
            if is_done and not isinstance(frame.decoded, TheodoliteError) and is_done(name, frame):
                continue
            if decode and frame.index is None:
                yield name, replace(frame, decoded=decode_early(frame.source.path))
            else:
                yield name, frame

    total = sum(-(-count_frames([source]) // every) for source in sources)
    return process_each(waiting(), action, total=total, partial=partial or is_done is not None)
