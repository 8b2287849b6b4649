"""Turn the whole photos of MICA's data sets into the aligned crops that it trains on."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.console import progress_bar
from theodolite.core.devices import choose_device
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically
from theodolite.tasks.face.data.datasets import files_in
from theodolite.tasks.face.loading import read_model
from theodolite.tasks.face.mica.config import MicaConfig
from theodolite.tasks.face.mica.datasets import (
    CROPS,
    ORIGINALS,
    Subject,
    find_sets,
    write_crop,
)
from theodolite.tasks.face.preprocess import find_faces, read_photo
from theodolite.tasks.face.token_mapper import runner as running

logger = logging.getLogger(__name__)


def prepare_sets(root: PathLike, *, device: str = "auto") -> int:
    """Fill the `arcface_input` of each data set in `root` from its `images`, and count the crops.

    Training needs no such call: it makes missing crops in the cache.
    """
    least_scores, jobs = MicaConfig().least_scores, {}
    for folder in (subjects[0].folder for subjects in find_sets(root).values()):
        for photo in files_in(folder / ORIGINALS):
            path = (folder / CROPS / photo.relative_to(folder / ORIGINALS)).with_suffix(".npy")
            if path in jobs:  # Two photos share a stem.
                path = path.with_stem(f"{photo.stem}-{photo.suffix[1:]}")
            jobs[path] = photo, _least_score(folder, least_scores)
    _crop_all(jobs, device)
    return sum(path.exists() for path in jobs)


def with_crops(
    subjects: Sequence[Subject], least_scores: Mapping[str, float], device: str
) -> list[Subject]:
    """The people with crops in place of whole photos, less those whose face is never found."""
    jobs: dict[Path, tuple[Path, float]] = {}

    def plan(subject: Subject) -> Subject:
        least = _least_score(subject.folder, least_scores)
        folder = cache_folder(
            "face-crops", finder=fingerprint(running.DEFAULT_WEIGHTS), least=least
        )
        own = {folder / f"{fingerprint(photo)}.npy": (photo, least) for photo in subject.photos}
        jobs.update(own)
        return replace(subject, photos=tuple(own), cropped=True)

    def mark(path: Path) -> Path:
        return path.with_suffix(".dropped")

    planned = [subject if subject.cropped else plan(subject) for subject in subjects]
    untried = {path: job for path, job in jobs.items() if not mark(path).exists()}
    _crop_all(untried, device, dropped=lambda path: write_atomically({mark(path): b""}))
    if missing := {path for path in jobs if not path.exists()}:
        logger.warning("%d of %d photos are left out: they show no face", len(missing), len(jobs))
    kept = (replace(s, photos=tuple(p for p in s.photos if p not in missing)) for s in planned)
    return [subject for subject in kept if subject.photos]


def _crop_all(
    jobs: Mapping[Path, tuple[Path, float]],
    device: str,
    dropped: Callable[[Path], None] = lambda _: None,
) -> None:
    """Make each missing crop from its photo's most central face that has the least score."""
    if not (missing := [path for path in jobs if not path.exists()]):
        return
    finder = running.Finder(read_model(None).parts["finder"], choose_device(device))
    logger.info("aligning %d photos", len(missing))
    with progress_bar() as bar:
        for path in bar.track(missing, description="crops"):
            if path.exists():  # Another rank has made it.
                continue
            try:
                photo = read_photo(jobs[path][0])
                face = find_faces(finder, photo, least=jobs[path][1])[0]
            except TheodoliteError as error:
                logger.warning("a photo is left out: %s", error)
                dropped(path)
            else:
                write_crop(photo.pixels, face.points, path)


def _least_score(folder: Path, least_scores: Mapping[str, float]) -> float:
    by_name = {name.upper(): score for name, score in least_scores.items()}
    return by_name.get(folder.name.upper(), running.LEAST_SCORE)
