"""The batch job that writes normal maps for photos, videos and depth maps."""

import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.inference.batch import FrameJob
from theodolite.inference.inputs import (
    FOOTAGE_SUFFIXES,
    Frame,
    Inputs,
    Source,
    as_paths,
    find_inputs,
)
from theodolite.io.filenames import frame_of, list_files, role_of
from theodolite.io.images import encode_png
from theodolite.io.maps.normals import normal_colours
from theodolite.tasks.normals.depth import DEPTH_SUFFIXES
from theodolite.tasks.normals.result import NO_EXPECTED_ERROR, NormalsResult, check_output

if TYPE_CHECKING:
    from theodolite.tasks.normals.predictor import Normals

Format = Literal["png", "npy", "exr", "mp4"]
_SUFFIXES = ".png", ".npy", ".exr", ".mp4"
"""An output with such a suffix is a file, not a folder."""


def find_sources(paths: Iterable[Path], *, from_depth: bool) -> list[Source]:
    """List the inputs. From a folder of RGB-D frames, take only the photos or the depth maps."""
    suffixes = DEPTH_SUFFIXES if from_depth else FOOTAGE_SUFFIXES
    choose: Callable[[list[Path]], list[Path]] = _depth_maps if from_depth else _photos
    files = []
    for path in paths:
        files += (choose(list_files(path, suffixes)) if path.is_dir() else []) or [path]
    sources = find_inputs(files, suffixes=suffixes)
    if from_depth and (videos := [source.path for source in sources if source.video is not None]):
        raise TheodoliteError(f"{videos[0]} is a video, which cannot hold depth; give depth maps.")
    return sources


def _depth_maps(files: list[Path]) -> list[Path]:
    files = [file for file in files if not file.stem.endswith("_intrins")]
    return [file for file in files if role_of(Path(file.name)) == "depth"] or files


def _photos(files: list[Path]) -> list[Path]:
    photos = {frame_of(file) for file in files if role_of(Path(file.name)) == "image"}
    labels = {
        file
        for file in files
        if file.suffix.lower() in DEPTH_SUFFIXES
        and role_of(Path(file.name)) != "image"
        and frame_of(file) in photos
    }
    if labels:
        more = f" and {len(labels) - 1} more" if len(labels) > 1 else ""
        message = f"skipped because it is the depth or normal map of a photo: {min(labels)}{more}."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return [file for file in files if file not in labels]


class NormalsJob(FrameJob["Normals"]):
    """Writes a normal map for each photo and frame. `Normals.process` documents the arguments."""

    def __init__(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        from_depth: bool,
        format: Format,
        bits: int,
        expected_error: bool,
        mask: bool,
        picture: bool,
        skip_existing: bool,
    ) -> None:
        sources = find_sources(as_paths(inputs), from_depth=from_depth)
        super().__init__(sources, Path(output), _SUFFIXES, skip_existing=skip_existing)
        self._format = self.file.suffix[1:].lower() if self.file else format
        self._bits, self._from_depth = bits, from_depth
        self._expected_error, self._mask, self._picture = expected_error, mask, picture
        self._stream: tuple[Source, Callable[..., NormalsResult]] | None = None
        check_output(self._files("any")["normals"], bits)
        if bits != 8 and self._format != "png":
            raise TheodoliteError(f"--bits is for png, not for {self._format}.")
        self.check_outputs(path for s in sources for path in self.outputs(s.name, Frame(source=s)))

    def outputs(self, name: str, item: Frame) -> Iterable[Path]:
        return [video] if (video := self._video_of(item)) else self._files(name).values()

    def prefetch(self, item: Frame) -> Frame:
        return item if self._from_depth else super().prefetch(item)

    def start(self, predictor: "Normals", *_: object) -> None:
        if self._expected_error and not predictor.tells_expected_error:
            raise TheodoliteError(NO_EXPECTED_ERROR)

    def process(self, predictor: "Normals", name: str, item: Frame) -> Path:
        if item.index is not None and (self._stream is None or self._stream[0] != item.source):
            self._stream = item.source, predictor.stream()
        predict = self._stream[1] if self._stream and item.index is not None else predictor.predict
        result, paths = predict(item.picture), self._files(name)
        files = {}
        if video := self._video_of(item):
            self.write_video_frame(video, item, normal_colours(result.normals))
        else:
            files[paths["normals"]] = result.encode(paths["normals"], bits=self._bits)
        if self._expected_error:
            files[paths["error"]] = result.encode(paths["error"], quantity="expected_error")
        if self._mask:
            files[paths["mask"]] = result.encode(paths["mask"], quantity="mask")
        if self._picture:
            files[paths["picture"]] = encode_png(result.picture())
        self.write(files)
        if not item.index:
            shown = paths["normals"] if item.index is None else paths["normals"].parent
            self.log(f"{video or shown}: {result.summary()}")
        return video or paths["normals"]

    def _files(self, name: str) -> dict[str, Path]:
        """The output files of one frame, by kind. With the format "mp4", still images are PNG."""
        suffix = "png" if self._format == "mp4" else self._format
        names = {"normals": f"{name}.{suffix}"}
        if self.file is not None and self._format != "mp4":
            name, names = self.file.stem, {"normals": self.file.name}
        names |= {"error": f"{name}-error.{suffix}"} if self._expected_error else {}
        names |= {"mask": f"{name}-mask.png"} if self._mask else {}
        names |= {"picture": f"{name}-picture.png"} if self._picture else {}
        return {kind: self.folder / file for kind, file in names.items()}

    def _video_of(self, frame: Frame) -> Path | None:
        if self._format != "mp4" or frame.source.video is None:
            return None
        return self.file or self.folder / f"{frame.source.name}.mp4"
