"""Turn the whole photos of MICA's data sets into the aligned crops that it trains on."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically
from theodolite.tasks.face.data.folders import files_in
from theodolite.tasks.face.loading import DEFAULT_WEIGHTS, load_detector
from theodolite.tasks.face.mica.config import MicaConfig
from theodolite.tasks.face.mica.datasets import CROPS, ORIGINALS, MicaSubject, find_sets, write_crop
from theodolite.tasks.face.preprocess import MIN_SCORE, find_faces, read_photo
from theodolite.training.stopping import stop_point

logger = logging.getLogger(__name__)


def prepare_sets(root: PathLike, *, device: str = "auto") -> int:
    """Write the `arcface_input` crops of each data set in `root`, and return their number.

    Training does not need this call: it makes missing crops in the cache.
    """
    min_scores, jobs = MicaConfig().min_scores, {}
    for folder in (subjects[0].folder for subjects in find_sets(root).values()):
        for photo in files_in(folder / ORIGINALS):
            path = (folder / CROPS / photo.relative_to(folder / ORIGINALS)).with_suffix(".npy")
            if path in jobs:  # Two photos share a stem.
                path = path.with_stem(f"{photo.stem}-{photo.suffix[1:]}")
            jobs[path] = photo, _min_score(folder, min_scores)
    _crop_all(jobs, device)
    return sum(path.exists() for path in jobs)


def with_crops(
    subjects: Sequence[MicaSubject], min_scores: Mapping[str, float], device: str
) -> list[MicaSubject]:
    """Replace each person's photos by cached crops. Photos without a face are left out."""
    jobs: dict[Path, tuple[Path, float]] = {}

    def plan(subject: MicaSubject) -> MicaSubject:
        min_score = _min_score(subject.folder, min_scores)
        folder = cache_folder("face-crops", detector=fingerprint(DEFAULT_WEIGHTS), score=min_score)
        own = {folder / f"{fingerprint(photo)}.npy": (photo, min_score) for photo in subject.photos}
        jobs.update(own)
        return replace(subject, photos=tuple(own), cropped=True)

    def marker(path: Path) -> Path:
        return path.with_suffix(".dropped")

    planned = [subject if subject.cropped else plan(subject) for subject in subjects]
    untried = {path: job for path, job in jobs.items() if not marker(path).exists()}
    _crop_all(untried, device, dropped=lambda path: write_atomically({marker(path): b""}))
    if missing := {path for path in jobs if not path.exists()}:
        logger.warning("%d of %d photos are left out: they show no face", len(missing), len(jobs))
    kept = (replace(s, photos=tuple(p for p in s.photos if p not in missing)) for s in planned)
    return [subject for subject in kept if subject.photos]


def _crop_all(
    jobs: Mapping[Path, tuple[Path, float]],
    device: str,
    dropped: Callable[[Path], None] = lambda _: None,
) -> None:
    """Make each missing crop, from the most central face that reaches the job's score."""
    if not (missing := [path for path in jobs if not path.exists()]):
        return
    detector = load_detector(device)
    logger.info("aligning %d photos", len(missing))
    with progress_bar() as bar:
        for path in bar.track(missing, description="crops"):
            if path.exists():  # Another rank has made it.
                continue
            photo = None
            try:
                photo = read_photo(jobs[path][0])
                face = find_faces(detector, photo, min_score=jobs[path][1])[0]
            except TheodoliteError as error:
                logger.warning("a photo is left out: %s", error)
                if photo is not None:  # An unreadable photo may only lack a permission or an extra.
                    dropped(path)
            else:
                write_crop(photo.pixels, face.points, path)
                stop_point()


def _min_score(folder: Path, min_scores: Mapping[str, float]) -> float:
    by_name = {name.upper(): score for name, score in min_scores.items()}
    return by_name.get(folder.name.upper(), MIN_SCORE)
