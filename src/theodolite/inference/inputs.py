"""Photos, folders and videos, as one stream of frames with distinct names."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.io import video as videos
from theodolite.io.filenames import list_files
from theodolite.io.images import IMAGE_SUFFIXES, Decoded, ImageLike, open_image, read_image
from theodolite.io.video import VIDEO_SUFFIXES, is_video

FOOTAGE_SUFFIXES = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)

Inputs = PathLike | Iterable[PathLike]
"""A photo, a video or a folder of them, or several of those."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """An input file: a photo or a video."""

    path: Path
    name: str
    """The base name of its outputs: the file's stem, extended if another input shares it."""

    @property
    def video(self) -> "videos.Video | None":
        return videos.Video(self.path) if is_video(self.path) else None


@dataclass(frozen=True, kw_only=True)
class Frame:
    """A photo, which may not have been read yet, or one frame of a video."""

    source: Source
    index: int | None = None
    """The frame's index in its video, or None for a photo."""
    decoded: Decoded | Path | TheodoliteError | None = None
    """The decoded image, or the error that ended the video at this frame."""

    @property
    def picture(self) -> ImageLike:
        """The input for a predictor. It has its path, and a video's frame has its time."""
        if isinstance(self.decoded, TheodoliteError):
            raise self.decoded
        return self.source.path if self.decoded is None else self.decoded

    def read(self) -> np.ndarray:
        """Read the frame as an upright (H, W, 3) uint8 RGB array."""
        return read_image(self.picture)


def as_paths(inputs: Inputs) -> list[Path]:
    """Convert one path, or several, to a list of paths."""
    return [*map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def find_inputs(paths: Inputs, *, suffixes: Sequence[str] = FOOTAGE_SUFFIXES) -> list[Source]:
    """List the given files, and the files with these `suffixes` in given folders, once each.

    A bad file is listed too, and fails later without stopping the others. Only if the single
    input is a bad photo does this raise, so that no network is loaded for it.
    """
    files: dict[Path, Path] = {}
    for path in as_paths(paths):
        found = list_files(path, suffixes) if path.is_dir() else [path]
        if not found:
            kinds = "pictures, videos" if suffixes == FOOTAGE_SUFFIXES else " ".join(suffixes)
            raise TheodoliteError(f"{path} holds no file of these kinds: {kinds}.")
        for file in found:
            files.setdefault(file.parent.resolve() / file.name, file)
    if not files:
        raise TheodoliteError("there is no input; give a photo, a video or a folder.")
    only, *others = files.values()
    if not others and suffixes == FOOTAGE_SUFFIXES and not is_video(only):
        with open_image(only):
            pass
    names = _distinct_names(list(files))
    return [Source(path=path, name=name) for path, name in zip(files.values(), names, strict=True)]


def frames(sources: Iterable[Source], every: int = 1) -> Iterator[tuple[str, Frame]]:
    """Yield each photo and every `every`-th video frame, with a name: "photo" or "clip/000012".

    A truncated video yields one more frame, which raises the error when it is read.
    """
    for source in sources:
        if source.video is None:
            yield source.name, Frame(source=source)
            continue
        index = 0
        try:
            for decoded in source.video.frames(every):
                yield (
                    f"{source.name}/{index:06}",
                    Frame(source=source, index=index, decoded=decoded),
                )
                index += every
        except TheodoliteError as error:
            yield source.name, Frame(source=source, index=index, decoded=error)


def count_frames(sources: Iterable[Source]) -> int:
    """Count the frames for a progress bar. An unreadable video has none."""
    total = 0
    for source in sources:
        with suppress(TheodoliteError):
            total += 1 if source.video is None else len(source.video)
    return total


def _distinct_names(files: Sequence[Path]) -> list[str]:
    """Name each file by its stem. If stems clash, add the suffix, the folder or a number."""

    def key(name: str) -> str:  # Windows and macOS compare file names in this way.
        return unicodedata.normalize("NFC", name).casefold()

    choices = [(f.stem, f"{f.stem}-{f.suffix[1:]}", f"{f.parent.name}-{f.stem}") for f in files]
    uses = Counter(key(name) for names in choices for name in names)
    taken, chosen = set(uses), []
    for names in choices:
        name, number = next((name for name in names if uses[key(name)] == 1), None), 0
        while name is None:
            number += 1
            name = None if key(f"{names[0]}-{number}") in taken else f"{names[0]}-{number}"
        taken.add(key(name))
        chosen.append(name)
    return chosen
