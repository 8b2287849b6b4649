"""Write a batch's results as they come."""

from collections.abc import Container, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import refuse_overwriting, write_atomically
from theodolite.inference.inputs import Source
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
