"""Many photos and videos into the files of one format. Names are OpenPose's, where it has any."""

import fileinput
import json
from contextlib import ExitStack
from itertools import accumulate
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import (
    UNFINISHED,
    appearing_whole,
    refuse_overwriting,
    writing,
)
from theodolite.inference.inputs import Frame, Source, count_frames
from theodolite.inference.ranks import Ranks
from theodolite.inference.writing import BatchWriter, named_file
from theodolite.tasks.pose.result import Format, PoseResult, format_of


class FolderWriter(BatchWriter):
    """Writes a file or two for each frame, or one input's result alone into a named file."""

    def __init__(
        self, folder: Path, sources: list[Source], format: Format, joints: int, *, keep: bool
    ) -> None:
        """With `keep`, files that exist stay as they are."""
        super().__init__(sources)
        self._keep = keep
        self._file = named_file(folder, sources, (".json", ".png", ".jpg", ".mp4"))
        if self._file is not None:
            filmed = sources[0].video is not None and format == "overlay"
            format = (
                format if filmed else format_of(folder, None if format == "overlay" else format)
            )
        elif folder.is_file():
            raise TheodoliteError(f"{folder} is a file; give a folder for the results.")
        self._folder, self._format, self._joints = folder, format, joints
        paths = [self._film(s) for s in sources if s.video is not None and format == "overlay"]
        paths += [p for s in sources if s.video is None for p in self._targets(s, None).values()]
        refuse_overwriting(paths, self._inputs)

    def write(self, frame: Frame, result: PoseResult) -> None:
        targets, video = self._targets(frame.source, frame.index), frame.source.video
        if video is not None and self._format == "overlay":
            self.add_to_film(self._film(frame.source), video.rate, result.picture())
        wanted = {kind: p for kind, p in targets.items() if not (self._keep and p.exists())}
        self.write_files({p: result.encode(k, joints=self._joints) for k, p in wanted.items()})

    def has_all_of(self, source: Source) -> bool:
        """If a video lacks any file it is followed from its start, so that numbers stay true."""
        count = count_frames([source])
        indices = [None] if source.video is None else range(count)
        paths = [path for index in indices for path in self._targets(source, index).values()]
        paths += (
            [self._film(source)] if source.video is not None and self._format == "overlay" else []
        )
        return count > 0 and all(path.exists() for path in paths)

    def _film(self, source: Source) -> Path:
        return self._file or self._folder / f"{source.name}_rendered.mp4"

    def _targets(self, source: Source, index: int | None) -> dict[Format, Path]:
        if self._file is not None:
            return {self._format: self._file} if index is None else {}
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
        self._ids = {s: int(s.name) for s in sources if s.video is None and s.name.isdecimal()}
        if len({*self._ids.values()}) < len(sources):
            # A video may have more frames than it says, so each has room for ten million.
            room = (1 if source.video is None else 10**7 for source in sources)
            self._ids = dict(zip(sources, accumulate(room, initial=0), strict=False))

    def begin(self, ranks: Ranks) -> None:
        """Each process writes a part. When all have, the first joins them."""
        parts = [
            self._path.with_name(f"{UNFINISHED}{n}-{self._path.name}") for n in range(ranks.count)
        ]

        def finish(failure: object, *_: object) -> None:
            try:
                if failure is None:
                    ranks.meet()
                    if ranks.rank == 0:
                        self._join(parts)
            finally:
                for part in parts if ranks.rank == 0 else [parts[ranks.rank]] * bool(failure):
                    part.unlink(missing_ok=True)

        with writing(self._path):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self.push(finish)
            self._file = self.enter_context(parts[ranks.rank].open("w", encoding="utf-8"))

    def write(self, frame: Frame, result: PoseResult) -> None:
        number = self._ids[frame.source] + (frame.index or 0)
        place = {} if frame.index is None else {"frame": frame.index}
        with writing(self._path):
            for person in result.to_coco(image_id=number, file_name=frame.source.path.name):
                print(json.dumps(person | place), file=self._file)

    def _join(self, parts: list[Path]) -> None:
        with (
            appearing_whole(self._path) as waiting,
            writing(self._path),
            waiting.open("w", encoding="utf-8") as file,
            fileinput.FileInput(parts, encoding="utf-8") as lines,
        ):
            file.write("[\n")
            file.writelines(f"{',' if count else ''}{line}" for count, line in enumerate(lines))
            file.write("]\n")
