"""Write a batch's results as they come."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import refuse_overwriting, write_atomically
from theodolite.inference.batch import BatchReport, Result, process_each
from theodolite.inference.inputs import Frame, Source, count_frames, frames
from theodolite.io.images import decode_early
from theodolite.io.video import Write, writing_video


def named_file(output: Path, sources: list[Source], suffixes: Container[str]) -> Path | None:
    """`output` if it is named like one result's file, or None if it is a folder.

    A file takes the result of one photo or, if it is an `.mp4`, of one video.
    """
    suffix = output.suffix.lower()
    if suffix not in suffixes or output.is_dir():
        return None
    if len(sources) > 1 or (sources[0].video is not None) != (suffix == ".mp4"):
        raise TheodoliteError(f"{output} cannot hold what these inputs give; name a folder.")
    return output


class BatchWriter(ExitStack):
    """Takes frames in their order. A video is finished when the next begins, or the block ends."""

    def __init__(self, sources: Iterable[Source]) -> None:
        super().__init__()
        self._inputs = {source.path.resolve() for source in sources}
        self._films: dict[Path, Write] = {}

    def write_files(self, contents: Mapping[Path, bytes]) -> None:
        """Never over an input. A video's files cannot be checked sooner: their count is unknown."""
        refuse_overwriting(contents, self._inputs & {path.resolve() for path in contents})
        write_atomically(contents)

    def add_to_film(self, path: Path, rate: float, picture: np.ndarray) -> None:
        """One more RGB frame."""
        if path not in self._films:
            self.close()
            self._films = {path: self.enter_context(writing_video(path, rate))}
        self._films[path](picture)


def process_frames(
    sources: Sequence[Source],
    action: Callable[[str, Frame], Result],
    *,
    is_done: Callable[[str, Frame], bool] | None = None,
    every: int = 1,
    decode: bool = True,
    partial: bool = False,
) -> BatchReport[Result]:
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
