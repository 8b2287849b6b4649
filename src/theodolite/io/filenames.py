"""Which left picture goes with which right one."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from theodolite.core.errors import TheodoliteError
from theodolite.io.images import IMAGE_SUFFIXES
from theodolite.io.maps.scalar import MAP_SUFFIXES

_SIDE = re.compile("left|right")
_DEPTH = re.compile("depth|left")


def list_files(folder: Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> list[Path]:
    """The folder's own files of these kinds, with frame 9 before frame 10. Hidden ones are not."""
    wanted = set(suffixes)
    files = (p for p in folder.iterdir() if p.suffix.lower() in wanted and p.name[0] != ".")
    return sorted(files, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(24), p.name.lower()))


def frame_name(path: Path, words: re.Pattern[str] = _SIDE) -> str:
    """A file's stem in lower case, less the last `left` or `right` in it: "left_07" gives "07"."""
    stem = path.stem.lower()
    if found := list(words.finditer(stem)):
        stem = (
            stem[: found[-1].start()].rstrip(" _-.") + "_" + stem[found[-1].end() :].lstrip(" _-.")
        )
    return stem.strip(" _-.")


def split_sides(files: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """The files of a lone folder whose names say `left`, and those that say `right`."""
    sides: dict[str, list[Path]] = {"left": [], "right": []}
    for path in files:
        if words := _SIDE.findall(path.stem.lower()):
            sides[words[-1]].append(path)
    return sides["left"], sides["right"]


def pair_up(lefts: Iterable[Path], rights: Iterable[Path]) -> dict[str, tuple[Path, Path]]:
    """The pairs by frame name. Raises, naming a file, unless every one has exactly one partner."""
    sides: list[dict[str, Path]] = [{}, {}]
    for side, files in zip(sides, (lefts, rights), strict=True):
        for path in files:
            if (other := side.setdefault(frame_name(path), path)) != path:
                raise TheodoliteError(f"{other} and {path.name} are the same frame; remove one.")
    left, right = sides
    for own, theirs, missing in ((left, right, "right"), (right, left, "left")):
        if lonely := [path for name, path in own.items() if name not in theirs]:
            more = f", nor do {len(lonely) - 1} more" if len(lonely) > 1 else ""
            raise TheodoliteError(
                f"the frames do not pair up: {lonely[0]} has no {missing} view{more}. "
                "Partners have the same name, apart from any 'left' or 'right' in it."
            )
    return {name: (path, right[name]) for name, path in left.items()}


def partners_by_name(names: Sequence[str], folder: Path) -> dict[str, Path]:
    """Each frame's map in `folder`, named as it is, less any `depth`. Raises if one has none."""
    if not folder.is_dir():
        raise TheodoliteError(f"{folder} is not a folder; many frames need a folder of depth maps.")

    def key(name: str) -> str:
        return name.lower().lstrip("0")

    maps = {key(frame_name(path, _DEPTH)): path for path in list_files(folder, MAP_SUFFIXES)}
    if lonely := [name for name in names if key(name) not in maps]:
        raise TheodoliteError(
            f"the frames do not pair up: {folder} has no depth map for '{lonely[0]}'."
        )
    return {name: maps[key(name)] for name in names}
Role = Literal["image", "depth", "normal"]

_WORD = re.compile(
    r"(?<![a-z])(img|image|rgb|colou?r|photo|depth|normal)s?(?![a-z])", re.IGNORECASE
)
_MARKS = " _.-"


def role_of(path: Path) -> Role:
    """By the last such word in the file's name, or else in its folder's. With none, a photo."""
    own, folder = _role_in(path.stem), _role_in(path.parent.name)
    # Maps keep the name of what they were made from: `depth/IMG_07.png`, `normals/07_depth.png`.
    of_maps = folder in ("depth", "normal") and not _bare(path.parent.name)
    ends_as_photo = own == "image" and _WORD.fullmatch(re.split(f"[{_MARKS}]", path.stem)[-1])
    if folder and of_maps and own != "normal" and not ends_as_photo:
        return folder
    return own or folder or "image"


def frame_of(path: Path) -> Path:
    """What the files of one frame have in common: `rgb/IMG_07_color.png` gives `07`."""
    stem = path.stem
    while _WORD.search(stem):
        stem = _bare(stem)
    return path.parent.parent / _bare(path.parent.name) / (stem or "frame")


def beside(photo: Path) -> list[Path]:
    """The files that may hold a photo's intrinsics and do exist, its own ones first."""
    stems = dict.fromkeys(filter(None, [photo.stem, _bare(photo.stem)]))
    names = [
        stem + end for stem in stems for end in (".txt", ".TXT", "_intrins.txt", "_intrins.npy")
    ]
    files = [photo.parent / name for name in (*names, "intrinsics.txt", "Intrinsics.txt")]
    if _role_in((folder := photo.absolute().parent).name):  # `rgb` and `depth` share one.
        files.append(folder.parent / "intrinsics.txt")
    return [file for file in files if file.is_file()]


def _role_in(name: str) -> Role | None:
    if not (words := _WORD.findall(name)):
        return None
    roles: dict[str, Role] = {"depth": "depth", "normal": "normal"}
    return roles.get(words[-1].lower(), "image")


def _bare(name: str) -> str:
    """A name less its last word for a role."""
    if not (found := list(_WORD.finditer(name))):
        return name
    before, after = name[: found[-1].start()], name[found[-1].end() :]
    return f"{before.rstrip(_MARKS)}_{after.lstrip(_MARKS)}".strip(_MARKS)
