"""Score heads against scans, beside the mean head, and see whether one person gives one head."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Literal

import numpy as np

from theodolite.core.console import progress_bar
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically
from theodolite.geometry.mesh import Mesh
from theodolite.inference.batch import process_each
from theodolite.io.meshes import encode_mesh
from theodolite.tasks.face import preprocess as intake
from theodolite.tasks.face.alignment import warp
from theodolite.tasks.face.data.datasets import Person, files_in, find_people, folders_in
from theodolite.tasks.face.data.scans import Case, Scan, find_cases, read_box
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.loading import Model
from theodolite.tasks.face.metrics import (
    Protocol,
    agreement,
    in_face,
    scan_distances,
    summarise_distances,
)
from theodolite.tasks.face.predictor import Face
from theodolite.tasks.face.result import encode_array
from theodolite.tasks.face.token_mapper.runner import LEAST_SCORE

Figures = dict[str, float]

_BOX_MARGIN, _BOX_SIDE = 1.6, 224


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """Lengths are in millimetres."""

    scans: dict[str, Figures]
    """By GROUP_PROTOCOL: the `median`, `mean`, `std` and `rmse` of all its photos' distances."""
    mean_head: dict[str, Figures]
    """The same, had every photo given the head model's mean."""
    people: Figures
    """By the names of `agreement`. Empty without two photos of each of two people."""
    photos: int
    failed: dict[str, str]
    """Why photos gave no head. Against a scan, such a photo is scored with the mean head."""


def evaluate(
    face: Face,
    data: PathLike,
    *,
    split: Literal["val", "test"] | None = None,
    submission: PathLike | None = None,
) -> Evaluation:
    """Score `face` on NoW, on Stirling, on folders with a `scan.npz`, or on people's photos.

    Args:
        split: which of NoW's lists. Unset: validation.
        submission: a folder for each photo's mesh and landmarks, as NoW's scorer takes them.
    """
    root, head = Path(data).expanduser(), face.head_model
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
        Case(name=f"{person.name}/{photo.name}", photo=photo, scan=None, groups=())
        for person in pairs
        for photo in person.photos
    ]
    everything = [(case.name, case) for case in (*cases, *portraits)]
    tally = process_each(
        everything, lambda _, case: _identity(face.model, case), total=len(everything)
    )

    if submission is not None:
        for case in cases:
            _submit(head, tally.done.get(case.name), Path(submission) / f"{case.name}.ply")
    ours, of_mean = _score(head, cases, tally.done)
    both = zip(portraits[::2], portraits[1::2], strict=True)
    found = [[tally.done.get(case.name) for case in pair] for pair in both]
    return Evaluation(
        scans=ours,
        mean_head=of_mean,
        people=_agreement(head, [pair for pair in found if all(one is not None for one in pair)]),
        photos=len(everything),
        failed=tally.failed,
    )


def _identity(model: Model, case: Case) -> np.ndarray:
    photo = intake.read_photo(case.photo)
    if case.box is not None:
        corners = read_box(case.box)
        zoom = (_BOX_SIDE - 1) / (_BOX_MARGIN * np.ptp(corners, axis=0).mean())
        crop_from_photo = np.c_[zoom * np.eye(2), (_BOX_SIDE - 1) / 2 - zoom * corners.mean(axis=0)]
        photo = replace(photo, pixels=warp(photo.pixels, crop_from_photo, _BOX_SIDE, smooth=True))
    found = intake.find_faces(model.finder, photo, least=case.least_score or LEAST_SCORE)
    return model.mapper(photo.pixels, found[0].points)


def _in_millimetres(head: HeadModel, identity: np.ndarray | None) -> tuple[Mesh, np.ndarray]:
    """A head and its seven landmarks. Without coefficients, the mean head."""
    vertices = 1000 * (head.mean if identity is None else head.vertices(identity))
    return Mesh(vertices=vertices, faces=head.triangles), head.landmarks7(vertices)


def _submit(head: HeadModel, identity: np.ndarray | None, path: Path) -> None:
    mesh, landmarks = _in_millimetres(head, identity)
    write_atomically(
        {path: encode_mesh(mesh, path), path.with_suffix(".npy"): encode_array(landmarks)}
    )


def _score(
    head: HeadModel, cases: list[Case], identities: dict[str, np.ndarray]
) -> tuple[dict[str, Figures], dict[str, Figures]]:
    """The figures of the predictions, and those of the mean head."""
    pooled: dict[str, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)

    @lru_cache(maxsize=1)
    def load(scan: Scan) -> tuple[np.ndarray, np.ndarray]:
        points, landmarks = scan.load()
        if not 50 < np.linalg.norm(landmarks[0] - landmarks[3]) < 150:
            raise TheodoliteError(
                f"{scan.path} is not in millimetres, or its landmarks' order is off."
            )
        if in_face(points, landmarks, reach=1).sum() < 7:
            raise TheodoliteError(f"the landmarks of {scan.path} do not lie on it.")
        return points, landmarks

    def distances(scan: Scan, protocol: Protocol, identity: np.ndarray | None) -> np.ndarray:
        return scan_distances(*load(scan), *_in_millimetres(head, identity), protocol).astype("f4")

    of_mean = cache(partial(distances, identity=None))
    scanned = sorted(((case.scan, case) for case in cases if case.scan), key=lambda c: c[0].path)
    with progress_bar() as bar:
        for scan, case in bar.track(scanned, description="scoring"):
            for label, protocol in case.protocols.items():
                pair = distances(scan, protocol, identities.get(case.name)), of_mean(scan, protocol)
                for group in case.groups:
                    pooled[f"{group}_{label}"].append(pair)

    def figures(which: int) -> dict[str, Figures]:
        return {
            name: summarise_distances(np.concatenate([pair[which] for pair in pooled[name]]))
            for name in sorted(pooled, key=lambda name: not name.startswith("all_"))
        }

    return figures(0), figures(1)


def _pairs(root: Path) -> list[Person]:
    """Two photos of each person: "neutral" and "smiling" where a set has those, else the first."""
    if not any(map(files_in, folders_in(root))):
        return []
    people = find_people(root)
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
    return agreement(faces[:, 0], faces[:, 1]) | {"people": len(pairs)}
