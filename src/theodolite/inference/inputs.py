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
from theodolite.io.filenames import list_files
from theodolite.io.images import IMAGE_SUFFIXES, Decoded, ImageLike, open_image, read_image
from theodolite.io.video import VIDEO_SUFFIXES, Video, is_video

FOOTAGE_SUFFIXES = (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES)

Inputs = PathLike | Iterable[PathLike]
"""A photo, a video or a folder of them, or several of those."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """A photo or a video."""

    path: Path
    name: str
    """For its results: the file's stem, and more where another input has that stem too."""

    @property
    def video(self) -> Video | None:
        return Video(self.path) if is_video(self.path) else None


@dataclass(frozen=True, kw_only=True)
class Frame:
    """A photo that is still to be read, or one picture of a video."""

    source: Source
    index: int | None = None
    """In its video."""
    decoded: np.ndarray | Decoded | Path | TheodoliteError | None = None
    """Its picture, or why the video ends here."""

    @property
    def picture(self) -> ImageLike:
        """What a predictor takes. For a photo that is a path, so that its EXIF can be read."""
        if isinstance(self.decoded, TheodoliteError):
            raise self.decoded
        return self.source.path if self.decoded is None else self.decoded

    def read(self) -> np.ndarray:
        """Upright (H, W, 3) uint8 RGB."""
        return read_image(self.picture)


def as_paths(inputs: Inputs) -> list[Path]:
    """One path or several, as a list."""
    return [*map(Path, [inputs] if isinstance(inputs, str | os.PathLike) else inputs)]


def find_inputs(paths: Inputs, *, suffixes: Sequence[str] = FOOTAGE_SUFFIXES) -> list[Source]:
    """The files given, and each folder's own files with these `suffixes`, once each.

    A bad file among others is listed, and so fails alone when it is read. A photo that is the
    only input is refused here, before a network is loaded for it.
    """
    files: dict[Path, Path] = {}
    for path in as_paths(paths):
        found = list_files(path, suffixes) if path.is_dir() else [path]
        if not found:
            raise TheodoliteError(f"{path} holds no file of these kinds: {' '.join(suffixes)}.")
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
    """Each frame with its name: "photo", or "clip/000012" in a video, of which one in `every`.

    Where a video breaks off there is one more frame, which raises when it is read.
    """
    for source in sources:
        if source.video is None:
            yield source.name, Frame(source=source)
            continue
        index = 0
        try:
            for picture in source.video:
                if index % every == 0:
                    frame = Frame(source=source, index=index, decoded=picture)
                    yield f"{source.name}/{index:06}", frame
                index += 1
        except TheodoliteError as error:
            yield source.name, Frame(source=source, index=index, decoded=error)


def count_frames(sources: Iterable[Source]) -> int:
    """For a progress bar: videos are taken at their word."""
    total = 0
    for source in sources:
        with suppress(TheodoliteError):
            total += 1 if source.video is None else len(source.video)
    return total


def _distinct_names(files: Sequence[Path]) -> list[str]:
    """Stems; where they clash, with the suffix, or else the folder, or else a number."""

    def key(name: str) -> str:  # As the file systems of Windows and macOS compare names.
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
