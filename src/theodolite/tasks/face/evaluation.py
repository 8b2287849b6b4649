"""Score predicted heads against scans, and measure how well two photos of one person agree."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically
from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import Mesh
from theodolite.inference.batch import process_each
from theodolite.io.meshes import encode_mesh
from theodolite.tasks.face import fusion, metrics
from theodolite.tasks.face.alignment import warp
from theodolite.tasks.face.data import folders
from theodolite.tasks.face.data.folders import FaceSubject
from theodolite.tasks.face.data.scans import FaceScan, ScanCase, find_cases, read_box
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.metrics import ScanProtocol, in_face, scan_distances
from theodolite.tasks.face.predictor import Face
from theodolite.tasks.face.preprocess import MIN_SCORE, find_faces, read_photo
from theodolite.tasks.face.result import encode_array

Figures = dict[str, float]

_BOX_MARGIN, _BOX_SIDE = 1.6, 224


@dataclass(frozen=True, kw_only=True)
class FaceEvaluation:
    """The scores of a predictor on a data set. Lengths are in millimetres."""

    scans: dict[str, Figures]
    """The `median`, `mean`, `std` and `rmse` of the scan-to-head distances, by GROUP_PROTOCOL."""
    mean_head: dict[str, Figures]
    """The same scores for a baseline that always predicts the mean head."""
    people: Figures
    """The scores of `metrics.agreement`. Empty unless at least two people have two photos each."""
    photos: int
    """How many photos were processed."""
    failed: dict[str, str]
    """The error for each photo that gave no head. Such a photo is scored with the mean head."""


def evaluate(
    face: Face,
    data: PathLike,
    *,
    split: Literal["val", "test"] | None = None,
    submission: PathLike | None = None,
) -> FaceEvaluation:
    """Score a predictor on NoW, on Stirling, on folders with a `scan.npz`, or on people's photos.

    Args:
        face: the predictor.
        data: the data set's folder. Its layout is detected.
        split: which of NoW's photo lists to use. Unset: validation.
        submission: a folder for each photo's mesh and landmarks, in the format of NoW's scorer.
    """
    root, head = folders.existing_folder(data), face.head_model
    cases = find_cases(root, split)
    pairs = _pairs(root / "people") if (root / "people").is_dir() else [] if cases else _pairs(root)
    if not (cases or pairs):
        raise TheodoliteError(
            f"{root} holds nothing to score. Give NoW, Stirling, folders with a scan.npz and "
            "photos, or a folder of two photos or more for each of several people."
        )
    if submission is None and not pairs and not any(case.scan for case in cases):
        raise TheodoliteError(f"these scans of {root} are not public; write a --submission.")
    portraits = [
        ScanCase(name=f"{person.name}/{photo.name}", photo=photo, scan=None, groups=())
        for person in pairs
        for photo in person.photos
    ]
    everything = [(case.name, case) for case in (*cases, *portraits)]
    report = process_each(everything, lambda _, case: _identity(face, case), total=len(everything))

    if submission is not None:
        for case in cases:
            path = Path(submission) / f"{case.name}.ply"
            _write_submission(head, report.done.get(case.name), path)
    ours, baseline = _score(head, cases, report.done)
    both = zip(portraits[::2], portraits[1::2], strict=True)
    found = [[report.done.get(case.name) for case in pair] for pair in both]
    return FaceEvaluation(
        scans=ours,
        mean_head=baseline,
        people=_agreement(head, [pair for pair in found if all(one is not None for one in pair)]),
        photos=len(everything),
        failed=report.failed,
    )


def _identity(face: Face, case: ScanCase) -> np.ndarray:
    photo = read_photo(case.photo)
    if case.box is not None:
        corners = read_box(case.box)
        zoom = (_BOX_SIDE - 1) / (_BOX_MARGIN * np.ptp(corners, axis=0).mean())
        crop_from_photo = np.c_[zoom * np.eye(2), (_BOX_SIDE - 1) / 2 - zoom * corners.mean(axis=0)]
        (fx, _, cx), (_, fy, cy) = (crop_from_photo @ photo.camera.matrix).tolist()
        photo = replace(
            photo,
            pixels=warp(photo.pixels, crop_from_photo, _BOX_SIDE, smooth=True),
            camera=Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=(_BOX_SIDE, _BOX_SIDE)),
        )
    found = find_faces(face.model.detector, photo, min_score=case.min_score or MIN_SCORE)
    return fusion.solve(face.model, [fusion.estimate(face.model, photo, found[0])])[0]


def _in_millimetres(head: HeadModel, identity: np.ndarray | None) -> tuple[Mesh, np.ndarray]:
    """Make a head and its seven landmarks. Without coefficients, it is the mean head."""
    vertices = 1000 * (head.mean if identity is None else head.vertices(identity))
    return Mesh(vertices=vertices, faces=head.triangles), head.landmarks7(vertices)


def _write_submission(head: HeadModel, identity: np.ndarray | None, path: Path) -> None:
    mesh, landmarks = _in_millimetres(head, identity)
    write_atomically(
        {path: encode_mesh(mesh, path), path.with_suffix(".npy"): encode_array(landmarks)}
    )


def _score(
    head: HeadModel, cases: list[ScanCase], identities: dict[str, np.ndarray]
) -> tuple[dict[str, Figures], dict[str, Figures]]:
    """Return the scores of the predictions, and those of the mean head."""
    pooled: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)

    @lru_cache(maxsize=1)
    def load(scan: FaceScan) -> tuple[np.ndarray, np.ndarray]:
        points, landmarks = scan.load()
        if not 50 < np.linalg.norm(landmarks[0] - landmarks[3]) < 150:
            raise TheodoliteError(
                f"{scan.path} is not in millimetres, or its landmarks are in the wrong order."
            )
        if in_face(points, landmarks, reach=1).sum() < 7:
            raise TheodoliteError(f"the landmarks of {scan.path} do not lie on it.")
        return points, landmarks

    def distances(
        scan: FaceScan, protocol: ScanProtocol, identity: np.ndarray | None
    ) -> np.ndarray:
        return scan_distances(*load(scan), *_in_millimetres(head, identity), protocol).astype("f4")

    baseline = cache(partial(distances, identity=None))
    scanned = sorted(((case.scan, case) for case in cases if case.scan), key=lambda c: c[0].path)
    with progress_bar() as bar:
        for scan, case in bar.track(scanned, description="scoring"):
            for label, protocol in case.protocols.items():
                ours = distances(scan, protocol, identities.get(case.name))
                for group in case.groups:
                    pooled[f"{group}_{label}"].append((ours, baseline(scan, protocol)))

    def figures(which: int) -> dict[str, Figures]:
        return {
            name: metrics.summarise_distances(
                np.concatenate([pair[which] for pair in pooled[name]])
            )
            for name in sorted(pooled, key=lambda name: not name.startswith("all_"))
        }

    return figures(0), figures(1)


def _pairs(root: Path) -> list[FaceSubject]:
    """Choose two photos of each person: "neutral" and "smiling" if present, else the first two."""
    if not any(map(folders.files_in, folders.folders_in(root))):
        return []
    people = folders.find_people(root)
    posed = [
        replace(person, photos=tuple(p for p in person.photos if p.stem in ("neutral", "smiling")))
        for person in people
    ]
    for candidates in (posed, people):
        if len(chosen := [replace(p, photos=p.photos[:2]) for p in candidates if p.photos[1:]]) > 1:
            return chosen
    return []


def _agreement(head: HeadModel, pairs: list[list[np.ndarray | None]]) -> Figures:
    if len(pairs) < 2:
        return {}
    face = in_face(head.mean, head.landmarks7(head.mean))
    faces = 1000 * head.vertices(np.array(pairs))[:, :, face]
    return metrics.agreement(faces[:, 0], faces[:, 1]) | {"people": len(pairs)}
