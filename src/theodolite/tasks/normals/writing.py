"""Many inputs into a folder of normal maps, or one into a file."""

import warnings
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, cast

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import refuse_overwriting
from theodolite.inference.inputs import FOOTAGE_SUFFIXES, Frame, Source, find_inputs
from theodolite.inference.writing import BatchWriter, named_file
from theodolite.io.images import encode_png
from theodolite.io.normal_maps import normal_colours
from theodolite.io.pairing import list_files
from theodolite.io.roles import frame_of, role_of
from theodolite.tasks.normals.depth import DEPTH_SUFFIXES
from theodolite.tasks.normals.result import NormalsResult, check_output

Format = Literal["png", "npy", "exr", "mp4"]
_SUFFIXES = ".png", ".npy", ".exr", ".mp4", ".jpg", ".tif"
"""That name a file and not a folder. The last two cannot be written, and are refused."""


def find_sources(paths: Iterable[Path], *, from_depth: bool) -> list[Source]:
    """As `find_inputs`, but a folder of a depth camera's frames gives its photos or its depth."""
    suffixes = DEPTH_SUFFIXES if from_depth else FOOTAGE_SUFFIXES
    choose: Callable[[list[Path]], list[Path]] = _depth_maps if from_depth else _photos
    files = []
    for path in paths:
        files += (choose(list_files(path, suffixes)) if path.is_dir() else []) or [path]
    sources = find_inputs(files, suffixes=suffixes)
    if from_depth and (videos := [source.path for source in sources if source.video is not None]):
        raise TheodoliteError(f"{videos[0]} is a video, which cannot hold depth; give its maps.")
    return sources


def _depth_maps(files: list[Path]) -> list[Path]:
    files = [file for file in files if not file.stem.endswith("_intrins")]
    return [file for file in files if role_of(Path(file.name)) == "depth"] or files


def _photos(files: list[Path]) -> list[Path]:
    shown = {frame_of(file) for file in files if role_of(Path(file.name)) == "image"}
    labels = {
        file
        for file in files
        if file.suffix.lower() in DEPTH_SUFFIXES
        and role_of(Path(file.name)) != "image"
        and frame_of(file) in shown
    }
    if labels:
        more = f" and {len(labels) - 1} more" if len(labels) > 1 else ""
        message = f"left out as a photo's depth or normals: {min(labels)}{more}."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return [file for file in files if file not in labels]


@dataclass(frozen=True, kw_only=True)
class Outputs:
    """Which files each frame gives."""

    folder: Path
    format: Format
    """With "mp4", all that is not a video's normals is PNG."""
    bits: int
    expected_error: bool
    picture: bool
    file: Path | None = None
    """That takes the only input's normals. Its other results are named after it."""

    def into_file(self, sources: list[Source]) -> Self:
        """These outputs or, if `folder` is named like a map or a video, those into that file."""
        if (file := named_file(self.folder, sources, _SUFFIXES)) is None:
            return self
        format = cast(Format, file.suffix[1:].lower())
        return replace(self, folder=file.parent, format=format, file=file)

    def targets(self, name: str) -> dict[str, Path]:
        """A frame's files, by what they hold."""
        suffix = "png" if self.format == "mp4" else self.format
        names = {"normals": f"{name}.{suffix}"}
        if self.file is not None and self.format != "mp4":
            name, names = self.file.stem, {"normals": self.file.name}
        names |= {"error": f"{name}-error.{suffix}"} if self.expected_error else {}
        names |= {"picture": f"{name}-picture.png"} if self.picture else {}
        return {kind: self.folder / file for kind, file in names.items()}

    def film(self, source: Source) -> Path | None:
        """The video that takes the normals of `source`, if one does."""
        filmed = self.format == "mp4" and source.video is not None
        return (self.file or self.folder / f"{source.name}.mp4") if filmed else None

    def finished(self, sources: list[Source]) -> Callable[[str, Frame], bool]:
        """Tells whether a frame has all its files. A video is written whole or not at all."""
        films = {source: film.exists() for source in sources if (film := self.film(source))}

        def is_done(name: str, frame: Frame) -> bool:
            return films.get(
                frame.source, all(path.exists() for path in self.targets(name).values())
            )

        return is_done

    def check(self, sources: list[Source]) -> None:
        """Raise if a file could not be written, or would replace an input or another result."""
        if self.folder.exists() and not self.folder.is_dir():
            raise TheodoliteError(f"{self.folder} is a file; give a folder for the results.")
        check_output(self.targets("any")["normals"], self.bits)
        if self.bits != 8 and self.format != "png":
            raise TheodoliteError(f"--bits is for png, not for {self.format}.")
        paths: dict[str, Path] = {}
        for source in sources:
            own = (
                self.targets(source.name).values() if source.video is None else [self.film(source)]
            )
            for path in filter(None, own):
                if paths.setdefault(path.name.casefold(), path) is not path:
                    raise TheodoliteError(
                        f"two results would both be {path}; rename {source.path}."
                    )
        refuse_overwriting(paths.values(), (source.path for source in sources))


class Writer(BatchWriter):
    """Writes each result as `outputs` says."""

    def __init__(self, outputs: Outputs, sources: list[Source]) -> None:
        super().__init__(sources)
        self._outputs = outputs

    def write(self, name: str, frame: Frame, result: NormalsResult) -> Path:
        """Write a frame's files. Returns the one with its normals, or a video's folder."""
        targets, film = self._outputs.targets(name), self._outputs.film(frame.source)
        if film is not None and frame.source.video is not None:
            self.add_to_film(film, frame.source.video.rate, normal_colours(result.normals))
        encoders = {
            "normals": lambda path: result.encode(path, bits=self._outputs.bits),
            "error": lambda path: result.encode(path, quantity="expected_error"),
            "picture": lambda _: encode_png(result.picture()),
        }
        wanted = (kind for kind in targets if film is None or kind != "normals")
        self.write_files({targets[kind]: encoders[kind](targets[kind]) for kind in wanted})
        return film or (targets["normals"] if frame.index is None else targets["normals"].parent)
