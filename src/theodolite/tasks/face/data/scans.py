"""Photos of people whose faces were scanned, in the layouts of NoW, Stirling and our own."""

import re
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
from theodolite.tasks.face.data.folders import NPZ_FAILURES, files_in, folders_in
from theodolite.tasks.face.metrics import METRICAL, SCALE_FREE, STIRLING, ScanProtocol

NOW_LISTS = {"val": "imagepathsvalidation.txt", "test": "imagepathstest.txt"}

_NOW_PROTOCOLS = {"scale_free": SCALE_FREE, "metrical": METRICAL}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


@dataclass(frozen=True)
class FaceScan:
    """The files of a scan: a mesh and its seven landmarks, or one `.npz` that holds both."""

    path: Path
    landmarks: Path | None = None

    def load(self) -> tuple[np.ndarray, np.ndarray]:
        """Read the scan's (N, 3) points and (7, 3) landmarks, in millimetres."""
        if self.landmarks is None:
            with reading(self.path, "a scan", *NPZ_FAILURES), np.load(self.path) as arrays:
                points = arrays["eval_points" if "eval_points" in arrays else "vertices"]
                return points.reshape(-1, 3), arrays["landmarks7"].reshape(7, 3)
        if (mesh := read_mesh(self.path)) is None:
            raise TheodoliteError(f"{self.path} holds no triangles; give the scan as a mesh.")
        # Mesh readers duplicate the vertices on texture seams. Count each only once.
        return np.unique(mesh.vertices, axis=0), read_landmarks(self.landmarks)


@dataclass(frozen=True, kw_only=True)
class ScanCase:
    """A photo, and the scan that its head is scored against."""

    name: str
    photo: Path
    scan: FaceScan | None
    """None if the scan is not public."""
    groups: tuple[str, ...]
    """The groups of photos whose scores include this one."""
    protocols: Mapping[str, ScanProtocol] = field(default_factory=lambda: _NOW_PROTOCOLS)
    box: Path | None = None
    min_score: float | None = None
    """The detector's threshold, if the published evaluation sets one."""


def find_cases(root: Path, split: str | None = None) -> list[ScanCase]:
    """Detect the layout of `root` and list its cases. Empty if the layout is unknown."""
    if pictures := _find_below(root, "iphone_pictures"):
        return _now_cases(root, pictures, split or "val")
    if split is not None:
        raise TheodoliteError(f"only NoW has splits, and {root} has no iphone_pictures.")
    if qualities := [folder for name in ("hq", "lq") if (folder := _find_below(root, name))]:
        return _stirling_cases(root, qualities)
    folders = root, *folders_in(root), *folders_in(root / "scans")
    return [
        case
        for folder in folders
        if (folder / "scan.npz").is_file()
        for case in _scan_folder_cases(folder)
    ]


def read_landmarks(path: Path) -> np.ndarray:
    """Read (7, 3) landmarks from MeshLab's `.pp`, or from lines of [index,] x, y and z."""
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
    """Read NoW's face box as its (left, top) and (right, bottom) corners."""
    box = read_pickled_npy(path, "a face's box")
    with reading(path, "a face's box", KeyError, TypeError, ValueError):
        corners = np.array([box[side] for side in ("left", "top", "right", "bottom")], float)
        if not (corners[2:] > corners[:2]).all():
            raise ValueError("it is empty")
        return corners.reshape(2, 2)


def _now_cases(root: Path, pictures: Path, split: str) -> list[ScanCase]:
    if (listing := _find_below(root, NOW_LISTS[split])) is None:
        raise TheodoliteError(f"{root} has no {NOW_LISTS[split]}; put NoW's list there.")
    boxes, scans, landmarks = (
        _find_below(root, n) for n in ("detected_face", "scans", "scans_lmks_onlypp")
    )
    cases = {}
    for line in read_text(listing, "NoW's list of photos").splitlines():
        name = PurePosixPath(line.strip(" \t\"',;").replace("\\", "/"))
        if name.suffix.lower() not in IMAGE_SUFFIXES or str(name).startswith("#"):
            continue
        if len(name.parts) != 3 or name.is_absolute() or ".." in name.parts:
            raise TheodoliteError(f"{listing} lists '{name}'; expected PERSON/CHALLENGE/PHOTO.jpg.")
        person, challenge, _ = name.parts
        mesh = files_in(scans / person, (".obj",)) if scans else ()
        points = files_in(landmarks / person, (".pp",)) if landmarks else ()
        if split == "val" and not (mesh and points):
            lacking = f"scans_lmks_onlypp/{person}/*.pp" if mesh else f"scans/{person}/*.obj"
            raise TheodoliteError(
                f"{root} has no {lacking}; unpack NoW's scans and landmarks there."
            )
        cases[name] = ScanCase(
            name=str(name.with_suffix("")),
            photo=pictures / name,
            scan=FaceScan(mesh[0], points[0]) if mesh and points else None,
            groups=("all", challenge),
            box=boxes / name.with_suffix(".npy") if boxes else None,
            min_score=0.4,
        )
    if not cases:
        raise TheodoliteError(f"{listing} lists no photo.")
    return list(cases.values())


def _stirling_cases(root: Path, qualities: list[Path]) -> list[ScanCase]:
    def person(path: Path) -> str:
        return path.name[:5].upper()

    landmarks = {person(file): file for file in files_in(root, (".lnd",))}
    # If a person has several scans, take the one named like the landmarks, or the neutral one.
    named = {file.stem.upper() for file in landmarks.values()}
    meshes = sorted(
        files_in(root, (".obj",)),
        key=lambda file: (file.stem.upper() in named, file.stem.upper().endswith("_N")),
    )
    scans = {
        person(file): FaceScan(file, landmarks[person(file)])
        for file in meshes
        if person(file) in landmarks
    }
    cases = []
    for folder in qualities:
        for photo in files_in(folder):
            if person(photo) not in scans:
                raise TheodoliteError(
                    f"{root} lacks the .obj or the .lnd of {person(photo)}, whom {photo} shows."
                )
            cases.append(
                ScanCase(
                    name=photo.relative_to(folder.parent).with_suffix("").as_posix(),
                    photo=photo,
                    scan=scans[person(photo)],
                    groups=("all", folder.name.upper()),
                    protocols={"stirling": STIRLING, **_NOW_PROTOCOLS},
                    min_score=0.1,
                )
            )
    return cases


def _scan_folder_cases(folder: Path) -> list[ScanCase]:
    """Pair a `scan.npz` with its real photos, or else its renders, or else all its images."""
    scan, pictures = folder / "scan.npz", files_in(folder)
    with reading(scan, "a scan", *NPZ_FAILURES), np.load(scan) as arrays:
        protocols = _NOW_PROTOCOLS if arrays.get("metric", True) else {"scale_free": SCALE_FREE}
    photos, renders = ([p for p in pictures if p.name.startswith(s)] for s in ("photo_", "render_"))
    return [
        ScanCase(
            name=f"{folder.resolve().name}/{photo.stem}",
            photo=photo,
            scan=FaceScan(scan),
            groups=(folder.resolve().name,),
            protocols=protocols,
        )
        for photo in photos or renders or [p for p in pictures if p.stem != "texture"]
    ]


def _find_below(root: Path, name: str) -> Path | None:
    """Find the shallowest file or folder of this name, in any letter case, up to 3 levels down."""
    found = (path for depth in (1, 2, 3) for path in sorted(root.glob("/".join("*" * depth))))
    return next((path for path in found if path.name.lower() == name), None)
