"""Many photos and videos into the files of one format. Names are OpenPose's, where it has any."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import appearing_whole, refuse_overwriting, write_atomically, writing
from theodolite.inference.inputs import Frame, Source
from theodolite.io.video import Write, writing_video
from theodolite.tasks.pose.result import Format, PoseResult


class FolderWriter(ExitStack):
    """Writes results in the order of their frames. A video is finished when the next begins."""

    def __init__(self, folder: Path, sources: list[Source], format: Format, joints: int) -> None:
        super().__init__()
        if folder.is_file() or (
            folder.suffix.lower() in (".json", ".png", ".jpg", ".mp4") and not folder.is_dir()
        ):
            raise TheodoliteError(
                f"the format {format} needs a folder, not {folder}; only coco is one file."
            )
        self._folder, self._format, self._joints = folder, format, joints
        self._films: dict[Path, Write] = {}
        self._inputs = {source.path.resolve() for source in sources}
        paths = [self._film(s) for s in sources if s.video is not None and format == "overlay"]
        paths += [p for s in sources if s.video is None for p in self._targets(s, None).values()]
        refuse_overwriting(paths, self._inputs)

    def write(self, frame: Frame, result: PoseResult) -> None:
        targets, video = self._targets(frame.source, frame.index), frame.source.video
        if video is not None and self._format == "overlay":
            if (film := self._film(frame.source)) not in self._films:
                self.close()
                self._films = {film: self.enter_context(writing_video(film, video.rate))}
            self._films[film](result.picture())
        # How many frames a video has is known only once it is read.
        refuse_overwriting(targets.values(), self._inputs & {p.resolve() for p in targets.values()})
        write_atomically(
            {p: result.encode(kind, joints=self._joints) for kind, p in targets.items()}
        )

    def _film(self, source: Source) -> Path:
        return self._folder / f"{source.name}_rendered.mp4"

    def _targets(self, source: Source, index: int | None) -> dict[Format, Path]:
        cmu = source.name if index is None else f"{source.name}_{index:012}"
        own = source.name if index is None else f"{source.name}/{index:06}"
        names: dict[Format, str] = {
            "overlay": f"{cmu}_rendered.png",
            "openpose": f"{cmu}_keypoints.json",
            "controlnet": f"{own}.png",
            "json": f"{own}.json",
        }
        kinds: list[Format] = [self._format]
        if self._format == "overlay":
            kinds = ["openpose", "overlay"] if index is None else ["openpose"]
        return {kind: self._folder / names[kind] for kind in kinds}


class CocoWriter(ExitStack):
    """Streams every result into one list. Pictures named by numbers keep those as their ids."""

    def __init__(self, path: Path, sources: list[Source]) -> None:
        super().__init__()
        self._path = path if path.suffix.lower() == ".json" else path / "results.json"
        if self._path.is_dir() or self._path.parent.is_file():
            raise TheodoliteError(f"cannot write {self._path}; name a .json file or a folder.")
        refuse_overwriting([self._path], [source.path for source in sources])
        numbers = {int(s.name) for s in sources if s.video is None and s.name.isdecimal()}
        self._numbered = len(numbers) == len(sources)
        self._file: TextIO | None = None
        self._frames = self._people = 0

    def write(self, frame: Frame, result: PoseResult) -> None:
        number = int(frame.source.name) if self._numbered else self._frames
        place = {} if frame.index is None else {"frame": frame.index}
        file = self._file = self._file or self._begin()
        with writing(self._path):
            for person in result.to_coco(image_id=number, file_name=frame.source.path.name):
                file.write(("," if self._people else "") + "\n" + json.dumps(person | place))
                self._people += 1
        self._frames += 1

    def _begin(self) -> TextIO:
        waiting = self.enter_context(appearing_whole(self._path))
        self.enter_context(writing(self._path))
        file = self.enter_context(waiting.open("w", encoding="utf-8"))
        file.write("[")
        self.callback(file.write, "\n]\n")
        return file
