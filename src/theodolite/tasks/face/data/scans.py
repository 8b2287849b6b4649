"""Photos of people whose faces were scanned, in the layouts of NoW, Stirling and our own."""

import re
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.text import read_text
from theodolite.io.foreign import read_pickled_npy
from theodolite.io.images import IMAGE_SUFFIXES
from theodolite.io.meshes import read_mesh
from theodolite.tasks.face.data.datasets import files_in, folders_in
from theodolite.tasks.face.metrics import METRICAL, SCALE_FREE, STIRLING, Protocol

NOW_LISTS = {"val": "imagepathsvalidation.txt", "test": "imagepathstest.txt"}

_NOW_PROTOCOLS = {"scale_free": SCALE_FREE, "metrical": METRICAL}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)
_NPZ_FAILURES = ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile


@dataclass(frozen=True)
class Scan:
    """A mesh with a file of its seven landmarks, or an `.npz` that holds both."""

    path: Path
    landmarks: Path | None = None

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """Its (N, 3) points and (7, 3) landmarks, in millimetres."""
        if self.landmarks is None:
            with reading(self.path, "a scan", *_NPZ_FAILURES), np.load(self.path) as arrays:
                points = arrays["eval_points" if "eval_points" in arrays else "vertices"]
                return points.reshape(-1, 3), arrays["landmarks7"].reshape(7, 3)
        if (mesh := read_mesh(self.path)) is None:
            raise TheodoliteError(f"{self.path} holds no triangles; give the scan as a mesh.")
        # A reader repeats the vertices on a texture's seams, which would count twice.
        return np.unique(mesh.vertices, axis=0), read_landmarks(self.landmarks)


@dataclass(frozen=True, kw_only=True)
class Case:
    """A photo, and the scan that its head is scored against."""

    name: str
    photo: Path
    scan: Scan | None
    """None where it is not public."""
    groups: tuple[str, ...]
    """Those whose figures it counts towards."""
    protocols: Mapping[str, Protocol] = field(default_factory=lambda: _NOW_PROTOCOLS)
    box: Path | None = None
    least_score: float | None = None
    """The finder's threshold, where the published evaluation has its own."""


def find_cases(root: Path, split: str | None = None) -> list[Case]:
    """The cases of whichever layout `root` has. Empty if it has none."""
    if not root.is_dir():
        raise TheodoliteError(f"{root} is not a folder; check the path.")
    if pictures := _below(root, "iphone_pictures"):
        return _now(root, pictures, split or "val")
    if split is not None:
        raise TheodoliteError(f"only NoW has splits, and {root} has no iphone_pictures.")
    if qualities := [folder for name in ("hq", "lq") if (folder := _below(root, name))]:
        return _stirling(root, qualities)
    folders = root, *folders_in(root), *folders_in(root / "scans")
    return [case for folder in folders if (folder / "scan.npz").is_file() for case in _own(folder)]


def read_landmarks(path: Path) -> np.ndarray:
    """(7, 3) from MeshLab's `.pp`, or from lines of x, y and z that may begin with an index."""
    text = read_text(path, "a file of landmarks")
    if path.suffix.lower() == ".pp":
        with reading(path, "MeshLab's points", ElementTree.ParseError, KeyError, ValueError):
            points = ElementTree.fromstring(text.strip()).iter("point")
            rows = [[float(point.attrib[axis]) for axis in "xyz"] for point in points]
    else:
        lines = [re.findall(r'[^\s,;|"]+', line.partition("#")[0]) for line in text.splitlines()]
        lines = [cells for cells in lines if len(cells) > 2 and all(map(_NUMBER.fullmatch, cells))]
        if odd := [cells for cells in lines if len(cells) > 4 or len(cells) != len(lines[0])]:
            raise TheodoliteError(
                f"{path} has a line of {len(odd[0])} numbers ({' '.join(odd[0])}); give an index, "
                "x, y and z on each, with a decimal point."
            )
        rows = [list(map(float, cells[-3:])) for cells in lines]
    if len(rows) != 7 or not np.isfinite(rows).all():
        raise TheodoliteError(f"{path} holds {len(rows)} points; the protocol needs 7 finite ones.")
    return np.array(rows)


def read_box(path: Path) -> np.ndarray:
    """NoW's box around a face, as its (left, top) and (right, bottom) corners."""
    box = read_pickled_npy(path, "a face's box")
    with reading(path, "a face's box", KeyError, TypeError, ValueError):
        corners = np.array([box[side] for side in ("left", "top", "right", "bottom")], float)
        if not (corners[2:] > corners[:2]).all():
            raise ValueError("it is empty")
        return corners.reshape(2, 2)


def _now(root: Path, pictures: Path, split: str) -> list[Case]:
    if (listing := _below(root, NOW_LISTS[split])) is None:
        raise TheodoliteError(f"{root} has no {NOW_LISTS[split]}; put NoW's list there.")
    boxes, scans, marks = (_below(root, n) for n in ("detected_face", "scans", "scans_lmks_onlypp"))
    cases = {}
    for line in read_text(listing, "NoW's list of photos").splitlines():
        name = PurePosixPath(line.strip(" \t\"',;").replace("\\", "/"))
        if name.suffix.lower() not in IMAGE_SUFFIXES or str(name).startswith("#"):
            continue
        if len(name.parts) != 3 or name.is_absolute() or ".." in name.parts:
            raise TheodoliteError(f"{listing} lists '{name}'; expected PERSON/CHALLENGE/PHOTO.jpg.")
        person, challenge, _ = name.parts
        mesh = files_in(scans / person, (".obj",)) if scans else ()
        points = files_in(marks / person, (".pp",)) if marks else ()
        if split == "val" and not (mesh and points):
            lacking = f"scans_lmks_onlypp/{person}/*.pp" if mesh else f"scans/{person}/*.obj"
            raise TheodoliteError(
                f"{root} has no {lacking}; unpack NoW's scans and landmarks there."
            )
        cases[name] = Case(
            name=str(name.with_suffix("")),
            photo=pictures / name,
            scan=Scan(mesh[0], points[0]) if mesh and points else None,
            groups=("all", challenge),
            box=boxes / name.with_suffix(".npy") if boxes else None,
            least_score=0.4,
        )
    if not cases:
        raise TheodoliteError(f"{listing} lists no photo.")
    return list(cases.values())


def _stirling(root: Path, qualities: list[Path]) -> list[Case]:
    def person(path: Path) -> str:
        return path.name[:5].upper()

    marks = {person(file): file for file in files_in(root, (".lnd",))}
    # Of a person's several expressions: the scan that the landmarks name, or else the neutral one.
    named = {file.stem.upper() for file in marks.values()}
    meshes = sorted(
        files_in(root, (".obj",)),
        key=lambda file: (file.stem.upper() in named, file.stem.upper().endswith("_N")),
    )
    scans = {
        person(file): Scan(file, marks[person(file)]) for file in meshes if person(file) in marks
    }
    cases = []
    for folder in qualities:
        for photo in files_in(folder):
            if person(photo) not in scans:
                raise TheodoliteError(
                    f"{root} lacks the .obj or the .lnd of {person(photo)}, whom {photo} shows."
                )
            cases.append(
                Case(
                    name=photo.relative_to(folder.parent).with_suffix("").as_posix(),
                    photo=photo,
                    scan=scans[person(photo)],
                    groups=("all", folder.name.upper()),
                    protocols={"stirling": STIRLING, **_NOW_PROTOCOLS},
                    least_score=0.1,
                )
            )
    return cases


def _own(folder: Path) -> list[Case]:
    """A `scan.npz` with its real photos if it has any, else its renders, else all its pictures."""
    scan, pictures = folder / "scan.npz", files_in(folder)
    with reading(scan, "a scan", *_NPZ_FAILURES), np.load(scan) as arrays:
        protocols = _NOW_PROTOCOLS if arrays.get("metric", True) else {"scale_free": SCALE_FREE}
    photos, renders = ([p for p in pictures if p.name.startswith(s)] for s in ("photo_", "render_"))
    return [
        Case(
            name=f"{folder.resolve().name}/{photo.stem}",
            photo=photo,
            scan=Scan(scan),
            groups=(folder.resolve().name,),
            protocols=protocols,
        )
        for photo in photos or renders or [p for p in pictures if p.stem != "texture"]
    ]


def _below(root: Path, name: str) -> Path | None:
    """The shallowest thing of this name, in any letter case, as deep as downloads unpack."""
    found = (path for depth in (1, 2, 3) for path in sorted(root.glob("/".join("*" * depth))))
    return next((path for path in found if path.name.lower() == name), None)
