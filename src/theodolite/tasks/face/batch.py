"""Write the heads of many inputs into a folder, or one head into a mesh file."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, check_folder
from theodolite.inference.batch import BatchReport, FrameJob
from theodolite.inference.inputs import (
    FOOTAGE_SUFFIXES,
    Frame,
    Inputs,
    Source,
    as_paths,
    find_inputs,
)
from theodolite.inference.ranks import Ranks
from theodolite.io.filenames import list_files
from theodolite.io.meshes import MESH_SUFFIXES
from theodolite.tasks.face.fitting.scan import SCAN_SUFFIXES, is_scan
from theodolite.tasks.face.preprocess import check_pupil_distance
from theodolite.tasks.face.result import FaceResult, names_mesh
from theodolite.tasks.face.tracking import OVERLAY

if TYPE_CHECKING:
    from theodolite.tasks.face.predictor import Face

_SCANS_IN_FOLDERS = (*MESH_SUFFIXES, ".off", ".pcd", ".e57", ".xyz")


class FaceJob(FrameJob["Face"]):
    """Writes a head for each photo, frame and scan. `Face.process` documents the arguments."""

    def __init__(
        self,
        inputs: Inputs,
        output: PathLike,
        *,
        same_person: bool,
        all_faces: bool,
        pupil_distance_mm: float | None,
        every: int | None,
        skip_existing: bool,
        depth: PathLike | None = None,
        track: bool = False,
    ) -> None:
        if all_faces and (same_person or pupil_distance_mm is not None):
            other = "--same-person" if same_person else "--pupil-distance"
            raise TheodoliteError(f"{other} is for one person and --all-faces for many; drop one.")
        check_pupil_distance(pupil_distance_mm)
        paths, output = as_paths(inputs), Path(output)
        sources, file = _find_sources(paths), output if names_mesh(output) else None
        one_photo = len(sources) == 1 and sources[0].video is None
        scan = next((source.path for source in sources if is_scan(source.path)), None)
        if depth is not None and (scan or not one_photo):
            raise TheodoliteError("--depth is the depth map of one photo; give that photo alone.")
        if (scan or depth) and (same_person or all_faces):
            flag = "--same-person" if same_person else "--all-faces"
            raise TheodoliteError(f"{flag} is for photos, and {scan or depth} is not one; drop it.")
        if track:
            _check_tracking(sources, file, same_person=same_person, all_faces=all_faces)
        self.guesses_size = not (
            pupil_distance_mm or depth or all(is_scan(s.path) for s in sources)
        )
        self._depth, self._track = depth, track
        if file and (all_faces or not (same_person or one_photo)):
            raise TheodoliteError(f"{output} can hold one head only; name a folder.")
        if not file:
            check_folder(output, ", ".join(MESH_SUFFIXES))
        folder, step = output.parent if file else output, 1 if every is None else every
        super().__init__(sources, folder, (), skip_existing=skip_existing, every=step)
        self.file, self._all_faces, self._pupil_distance_mm = file, all_faces, pupil_distance_mm
        self._paths, self._fuse_every, self._same_person = paths, every, same_person
        self._fused_name = paths[0].resolve().name if paths[0].is_dir() else sources[0].name

    def items(self, ranks: Ranks) -> tuple[Iterable[tuple[str, Frame]], int]:
        if not self._track:
            return super().items(ranks)
        videos = [(source.name, Frame(source=source)) for source in ranks.share(self.sources)]
        return videos, len(videos)

    def outputs(self, name: str, item: Frame) -> Iterable[Path]:
        if self._track:
            return [self.folder / name / OVERLAY]
        folder = self.folder / name / ("face-1" if self._all_faces else "")
        return [self.file or folder / "preview.png"]  # It is the last file to be written.

    def prefetch(self, item: Frame) -> Frame:
        return item if self._track or is_scan(item.source.path) else super().prefetch(item)

    def process(self, predictor: "Face", name: str, item: Frame) -> Path:
        if self._track:
            track = predictor.track(
                item.source.path, pupil_distance_mm=self._pupil_distance_mm, every=self.every
            )
            track.save(self.folder / name)
            self.log(f"{self.folder / name}: {track.summary()}")
            return self.folder / name
        if not self._all_faces:
            image = item.source.path if is_scan(item.source.path) else item
            head = predictor.predict(
                image, pupil_distance_mm=self._pupil_distance_mm, depth=self._depth
            )
            return self._save(head, name)
        for number, head in enumerate(predictor.predict_all(item), start=1):
            self._save(head, f"{name}/face-{number}")
        return self.folder / name

    def run(self, predictor: "Face", log: Callable[[str], None] | None = None) -> BatchReport[Path]:
        """Process each input or, with `same_person`, fuse them all in the first process."""
        if not self._same_person:
            return super().run(predictor, log)
        self.log, name = log or self.log, self._fused_name
        with Ranks() as ranks:
            if ranks.rank:
                return BatchReport()
            if self.skip_existing and self.is_done(name, Frame(source=self.sources[0])):
                return BatchReport(skipped=[name])
            head = predictor.fuse(
                self._paths, pupil_distance_mm=self._pupil_distance_mm, every=self._fuse_every
            )
            return BatchReport(done={name: self._save(head, name)}, failed=head.skipped)

    def _save(self, head: FaceResult, name: str) -> Path:
        path = self.file or self.folder / name
        save = head.save if self.file else head.save_folder
        save(path)
        self.log(f"{path}: {head.summary()}")
        return path


def _check_tracking(
    sources: list[Source], file: Path | None, *, same_person: bool, all_faces: bool
) -> None:
    if same_person or all_faces:
        flag = "--same-person" if same_person else "--all-faces"
        raise TheodoliteError(f"--track follows one face through each video; drop {flag}.")
    if other := next((source.path for source in sources if source.video is None), None):
        raise TheodoliteError(f"--track is for videos, and {other} is not one; leave it out.")
    if file:
        raise TheodoliteError(f"{file} cannot hold what --track gives; name a folder.")


def _find_sources(paths: list[Path]) -> list[Source]:
    """List the inputs. A folder's scans are taken only if it has no photo or video."""
    files = []
    for path in paths:
        if path.is_dir():
            files += (
                list_files(path, FOOTAGE_SUFFIXES) or list_files(path, _SCANS_IN_FOLDERS) or [path]
            )
        else:
            files.append(path)
    return (
        find_inputs(files, suffixes=SCAN_SUFFIXES)
        if any(map(is_scan, files))
        else find_inputs(paths)
    )
