"""The batch driver: many inputs through one predictor, with progress, skipping and failures."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError, TheodoliteWarning, enough_memory
from theodolite.core.files import check_folder, refuse_overwriting, write_atomically
from theodolite.core.reads import files_read_by, identity, note_read, recording_reads
from theodolite.core.threads import prefetched
from theodolite.inference.inputs import Frame, Source, count_frames, frames
from theodolite.inference.ranks import Ranks
from theodolite.io import video
from theodolite.io.images import decode_early, time_of

Item = TypeVar("Item")
Predictor = TypeVar("Predictor")
Result = TypeVar("Result")


@dataclass
class BatchReport(Generic[Result]):
    """The inputs that succeeded, failed or were skipped. A frame's name is like "clip/000012"."""

    done: dict[str, Result] = field(default_factory=dict)
    """For each input that succeeded: from a predictor's `process`, its main output's path."""
    failed: dict[str, str] = field(default_factory=dict)
    """The error message for each input that failed."""
    skipped: list[str] = field(default_factory=list)
    """The inputs whose outputs existed already."""
    times_s: dict[str, float] = field(default_factory=dict)
    """When each frame of a video is shown, in seconds from the video's start."""


def process_each(
    items: Iterable[tuple[str, Item]],
    action: Callable[[str, Item], Result],
    *,
    total: int | None,
    partial: bool = False,
) -> BatchReport[Result]:
    """Apply `action` to named items. If one fails, that is a warning and the others still run.

    The next item is drawn from `items`, and so decoded, while the current one is processed. An
    error from `items` itself, such as a truncated video, ends the work and keeps what is done.

    Args:
        partial: this call has only part of the work, so do not raise even if all of it fails.
    """
    report: BatchReport[Result] = BatchReport()
    with progress_bar() as bar:
        try:
            for name, item in bar.track(prefetched(items), total=total, description=""):
                with warnings.catch_warnings(record=True) as caught:
                    warnings.simplefilter("always", TheodoliteWarning)
                    try:
                        with enough_memory():
                            report.done[name] = action(name, item)
                    except TheodoliteError as error:
                        report.failed[name] = str(error)
                for warning in caught:
                    warnings.warn(f"{name}: {warning.message}", warning.category, stacklevel=2)
        except TheodoliteError as error:
            report.failed["the rest"] = str(error)
    if report.failed and not (report.done or partial):
        raise TheodoliteError(next(iter(report.failed.values())))
    for name, cause in report.failed.items():
        warnings.warn(f"{name} failed: {cause}", TheodoliteWarning, stacklevel=2)
    return report


class Job(ABC, Generic[Predictor, Item]):
    """What a task tells the driver: its items, each item's output files, and how to make them.

    A subclass checks its arguments in its constructor, so that mistakes are reported before any
    network is loaded.

    Args:
        inputs: the files to process. Neither they nor any other file that is read is overwritten.
    """

    def __init__(self, inputs: Iterable[Path], *, skip_existing: bool) -> None:
        self.inputs, self.skip_existing = {path.resolve() for path in inputs}, skip_existing
        self.log: Callable[[str], None] = lambda _: None
        """Takes a line of text about a result."""
        self._encoder, self._video = ExitStack(), dict[Path, "video.Write"]()

    @abstractmethod
    def items(self, ranks: Ranks) -> tuple[Iterable[tuple[str, Item]], int]:
        """This process's share of the named items, and about how many they are."""

    @abstractmethod
    def outputs(self, name: str, item: Item) -> Iterable[Path]:
        """The files that exist once an item is done."""

    @abstractmethod
    def process(self, predictor: Predictor, name: str, item: Item) -> Path:
        """Predict one item, `write` its files, and return the path of the main one."""

    def prefetch(self, item: Item) -> Item:
        """Decode an item on a second thread, while the one before it is processed."""
        return item

    def time_s(self, item: Item) -> float | None:
        """An item's time in its video, or None for a photo."""
        return None

    def is_done(self, name: str, item: Item) -> bool:
        """Whether `skip_existing` skips an item."""
        paths = list(self.outputs(name, item))
        return bool(paths) and all(map(identity, paths))

    def start(self, predictor: Predictor, ranks: Ranks, cleanup: ExitStack) -> None:
        """Called before the first item. What is added to `cleanup` runs after the last."""

    def run(
        self, predictor: Predictor, log: Callable[[str], None] | None = None
    ) -> BatchReport[Path]:
        """Process all the items. Under torchrun, each process takes its share."""
        self.log, skipped, times_s = log or self.log, [], {}

        def waiting(items: Iterable[tuple[str, Item]]) -> Iterator[tuple[str, Item]]:
            for name, item in items:
                if (time_s := self.time_s(item)) is not None:
                    times_s[name] = time_s
                if self.skip_existing and self.is_done(name, item):
                    skipped.append(name)
                else:
                    yield name, self.prefetch(item)

        with Ranks() as ranks, recording_reads(), ExitStack() as cleanup, self._encoder:
            for path in (*self.inputs, *files_read_by(predictor)):
                note_read(path)
            self.start(predictor, ranks, cleanup)
            items, total = self.items(ranks)
            report = process_each(
                waiting(items),
                lambda name, item: self.process(predictor, name, item),
                total=total,
                partial=self.skip_existing or ranks.count > 1,
            )
        return replace(report, skipped=skipped, times_s=times_s)

    def check_outputs(self, paths: Iterable[Path]) -> None:
        """Raise if any of these files is an input, or if two of them would be the same file."""
        seen: dict[str, Path] = {}
        for path in paths:
            if seen.setdefault(str(path).casefold(), path) is not path:
                raise TheodoliteError(f"two results would both be {path}; rename an input.")
        refuse_overwriting(seen.values(), self.inputs)

    def write(self, files: Mapping[Path, bytes]) -> None:
        """Write one item's files, all or none, and never over an input."""
        refuse_overwriting(files)
        write_atomically(files)

    def write_video_frame(self, path: Path, frame: Frame, image: np.ndarray) -> None:
        """Add the RGB `image` made from `frame` to a video. Starting another video ends it."""
        assert frame.source.video is not None
        if path not in self._video:
            self._encoder.close()
            refuse_overwriting([path])
            encoder = video.writing_video(path, frame.source.video)
            self._video = {path: self._encoder.enter_context(encoder)}
        self._video[path](image, time_of(frame.decoded))


class FrameJob(Job[Predictor, Frame]):
    """A job whose items are photos and the frames of videos.

    Args:
        output: a folder, or a file for the result of a single input.
        suffixes: those that make `output` a file. Only an `.mp4` file takes a video's result.
        every: take one in so many frames of a video.
    """

    def __init__(
        self,
        sources: list[Source],
        output: Path,
        suffixes: Collection[str],
        *,
        skip_existing: bool,
        every: int = 1,
    ) -> None:
        super().__init__((source.path for source in sources), skip_existing=skip_existing)
        if every < 1:
            raise TheodoliteError(f"one frame in {every} cannot be taken; give 1 or more.")
        self.sources, self.every, suffix = sources, every, output.suffix.lower()
        self.file = output if suffix in suffixes and not output.is_dir() else None
        self.folder = output.parent if self.file else output
        if self.file and (len(sources) > 1 or (sources[0].video is None) == (suffix == ".mp4")):
            raise TheodoliteError(f"{output} cannot hold what these inputs give; name a folder.")
        if self.file is None:
            check_folder(output, ", ".join(suffixes))
        elif self.folder.is_file():
            raise TheodoliteError(f"{self.folder} is a file; give a folder for the results.")

    def items(self, ranks: Ranks) -> tuple[Iterable[tuple[str, Frame]], int]:
        own = [*ranks.share(self.sources)]
        total = sum(-(-count_frames([source]) // self.every) for source in own)
        return frames(own, self.every), total

    def time_s(self, item: Frame) -> float | None:
        return time_of(item.decoded)

    def is_done(self, name: str, item: Frame) -> bool:
        return not isinstance(item.decoded, TheodoliteError) and super().is_done(name, item)

    def prefetch(self, item: Frame) -> Frame:
        return replace(item, decoded=decode_early(item.source.path)) if item.index is None else item
