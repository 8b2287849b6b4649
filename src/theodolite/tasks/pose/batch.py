"""Many photos and videos into the files of one format. File names follow OpenPose's."""

import fileinput
import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack
from itertools import accumulate, chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import UNFINISHED, PathLike, atomic_path, refuse_overwriting, writing
from theodolite.core.reads import identity
from theodolite.inference.batch import BatchReport, FrameJob
from theodolite.inference.inputs import Frame, Inputs, Source, count_frames, find_inputs, frames
from theodolite.inference.ranks import Ranks
from theodolite.tasks.pose.result import Format, PoseResult, describe_count, format_of, suffix_of

if TYPE_CHECKING:
    from theodolite.tasks.pose.predictor import Pose


class PoseJob(FrameJob["Pose"]):
    """Writes the people in each photo and frame. `Pose.process` documents the arguments.

    Args:
        tracking: keyword arguments for `Pose.buffered_tracker`.
        cleaning: for "csv", keyword arguments for `Cleaning`.
    """

    def __init__(
        self,
        inputs: Inputs,
        output: PathLike,
        format: Format | Literal["csv"],
        joints: int,
        tracking: Mapping[str, Any],
        skip_existing: bool,
        cleaning: Mapping[str, Any] | None = None,
    ) -> None:
        sources, output = find_inputs(inputs), Path(output)
        self._coco = self._tables = None
        if format == "csv":
            from theodolite.tasks.pose.mocap.tables import Cleaning, TableWriter

            self._tables = TableWriter(output, sources, Cleaning(**cleaning or {}))
            output, format = self._tables.folder, "json"
        suffix = suffix_of(format)
        if format == "coco":
            if skip_existing:
                raise TheodoliteError("--skip-existing needs a file per input; coco writes one.")
            path = output if output.suffix.lower() == suffix else output / "results.json"
            self._coco, output = CocoWriter(path, sources), path.parent
        suffixes = () if self._coco or self._tables else (".json", ".png", ".mp4")
        super().__init__(sources, output, suffixes, skip_existing=skip_existing)
        if self.file and (format not in ("overlay", "controlnet") or sources[0].video is None):
            format = format_of(self.file, None if format == "overlay" else format)
        self._format, self._joints, self._tracking = format, joints, tracking
        self._track_ids: dict[Source, set[int]] = defaultdict(set)
        self._waiting: deque[Frame] = deque()
        """The frames whose results the tracker still holds back."""
        if self._coco:
            self.check_outputs([self._coco.path])
        elif self._tables:
            self.check_outputs(map(self._tables.table, sources))
        else:
            photos = [p for s in sources if s.video is None for p in self._files(s, None).values()]
            self.check_outputs([*photos, *filter(None, map(self._video_file, sources))])

    def items(self, ranks: Ranks) -> tuple[Iterable[tuple[str, Frame]], int]:
        """A finished video is one item, which is skipped without being decoded."""
        whole = [(source.name, Frame(source=source)) for source in ranks.share(self.sources)]
        done = dict(item for item in whole if self.skip_existing and self.is_done(*item))
        waiting = [item.source for name, item in whole if name not in done]
        return chain(done.items(), _marking_ends(frames(waiting))), count_frames(waiting)

    def is_done(self, name: str, item: Frame) -> bool:
        """No single frame is skipped: an unfinished video is tracked again, to keep its IDs."""
        return item.index is None and super().is_done(name, item)

    def outputs(self, name: str, item: Frame) -> Iterable[Path]:
        """List the files of the whole photo or video that `item` belongs to."""
        source = item.source
        if self._tables:
            return [self._tables.table(source)]
        indices = [None] if source.video is None else range(count_frames([source]))
        paths = [path for index in indices for path in self._files(source, index).values()]
        return [*paths, video] if indices and (video := self._video_file(source)) else paths

    def start(self, predictor: "Pose", ranks: Ranks, cleanup: ExitStack) -> None:
        self._tracker = predictor.buffered_tracker(**self._tracking)  # This checks the arguments.
        if self._coco:
            refuse_overwriting([self._coco.path])
            self._coco.open(ranks, cleanup)

    def process(self, predictor: "Pose", name: str, item: Frame) -> Path:
        source = item.source
        if source.video is None:
            self._save(item, result := predictor.predict(item.picture))
            if self._tables:
                self._tables.finish(source)
            self.log(f"{source.path}: {result.summary()}")
            return self._main_file(item)
        try:
            image = item.picture
            if not item.index:
                self._tracker = predictor.buffered_tracker(**self._tracking, rate=source.video.rate)
                self._waiting.clear()
            results = self._tracker.push(image)
            self._waiting.append(item)
            self._save_waiting(results)
        finally:
            if isinstance(item, _LastFrame):
                self._save_waiting(self._tracker.flush())
                if self._tables:
                    self._tables.finish(source)
        return self._main_file(item)

    def run(self, predictor: "Pose", log: Callable[[str], None] | None = None) -> BatchReport[Path]:
        report = super().run(predictor, log)
        for source, ids in self._track_ids.items():
            self.log(f"{source.path}: {describe_count(len(ids))}")
        return report

    def _save_waiting(self, results: list[PoseResult]) -> None:
        for frame, result in [(self._waiting.popleft(), result) for result in results]:
            self._save(frame, result)
            self._track_ids[frame.source].update(() if result.ids is None else result.ids)

    def _save(self, frame: Frame, result: PoseResult) -> None:
        if self._coco:
            self._coco.write(frame, result)
            return
        if self._tables:
            self._tables.add(result)
            return
        if video := self._video_file(frame.source):
            picture = result.picture() if self._format == "overlay" else result.controlnet()
            self.write_video_frame(video, frame, picture)
        paths = self._files(frame.source, frame.index)
        wanted = {kind: p for kind, p in paths.items() if not (self.skip_existing and identity(p))}
        self.write({p: result.encode(kind, joints=self._joints) for kind, p in wanted.items()})

    def _main_file(self, frame: Frame) -> Path:
        if self._coco:
            return self._coco.path
        if self._tables:
            return self._tables.table(frame.source)
        return (
            self._video_file(frame.source) or self._files(frame.source, frame.index)[self._format]
        )

    def _video_file(self, source: Source) -> Path | None:
        if source.video is None or not (self.file or self._format == "overlay"):
            return None
        return self.file or self.folder / f"{source.name}_rendered.mp4"

    def _files(self, source: Source, index: int | None) -> dict[Format, Path]:
        """One frame's files, by their format. "overlay" also writes OpenPose's JSON."""
        if self.file is not None:
            return {self._format: self.file} if index is None else {}
        if self._format not in ("overlay", "openpose"):
            stem = source.name if index is None else f"{source.name}/{index:06}"
            return {self._format: self.folder / f"{stem}{suffix_of(self._format)}"}
        stem = source.name if index is None else f"{source.name}_{index:012}"
        files: dict[Format, Path] = {"openpose": self.folder / f"{stem}_keypoints.json"}
        if self._format == "overlay" and index is None:
            files["overlay"] = self.folder / f"{stem}_rendered.png"
        return files


class _LastFrame(Frame):
    """A video's last frame, or the error that ends it."""


def _marking_ends(items: Iterable[tuple[str, Frame]]) -> Iterator[tuple[str, Frame]]:
    waiting = iter(items)
    following = next(waiting, None)
    while following is not None:
        (name, frame), following = following, next(waiting, None)
        last = frame.index is not None and (following is None or not following[1].index)
        yield name, _LastFrame(**vars(frame)) if last else frame


class CocoWriter:
    """Streams all results into one JSON list. If all images are named by numbers, those are IDs."""

    def __init__(self, path: Path, sources: list[Source]) -> None:
        if path.is_dir() or path.parent.is_file():
            raise TheodoliteError(f"cannot write {path}; name a .json file or a folder.")
        self.path = path
        self._ids = {s: int(s.name) for s in sources if s.video is None and s.name.isdecimal()}
        if len({*self._ids.values()}) < len(sources):
            # Each video gets ten million IDs, so that they do not depend on its length.
            counts = (1 if source.video is None else 10**7 for source in sources)
            self._ids = dict(zip(sources, accumulate(counts, initial=0), strict=False))

    def open(self, ranks: Ranks, cleanup: ExitStack) -> None:
        """Open this process's part of the list. On `cleanup`, rank 0 joins all the parts."""
        parts = [self.path.parent / f"{UNFINISHED}{n}-{self.path.name}" for n in range(ranks.count)]

        def finish(failure: object, *_: object) -> None:
            try:
                if failure is None:
                    ranks.barrier()
                    if ranks.rank == 0:
                        self._join(parts)
            finally:
                for part in parts if ranks.rank == 0 else [parts[ranks.rank]] * bool(failure):
                    part.unlink(missing_ok=True)

        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            cleanup.push(finish)
            self._file = cleanup.enter_context(parts[ranks.rank].open("w", encoding="utf-8"))

    def write(self, frame: Frame, result: PoseResult) -> None:
        """Add one line for each person."""
        image_id = self._ids[frame.source] + (frame.index or 0)
        extra = {} if frame.index is None else {"frame": frame.index}
        with writing(self.path):
            for person in result.to_coco(image_id=image_id, file_name=frame.source.path.name):
                print(json.dumps(person | extra), file=self._file)

    def _join(self, parts: list[Path]) -> None:
        with (
            atomic_path(self.path) as waiting,
            writing(self.path),
            waiting.open("w", encoding="utf-8") as file,
            fileinput.FileInput(parts, encoding="utf-8") as lines,
        ):
            file.write("[\n")
            file.writelines(f"{',' if count else ''}{line}" for count, line in enumerate(lines))
            file.write("]\n")
