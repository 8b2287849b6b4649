"""What file names tell: which maps, labels and intrinsics belong to a photo."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from theodolite.core.errors import TheodoliteError
from theodolite.io.images import IMAGE_SUFFIXES
from theodolite.io.maps.scalar import MAP_SUFFIXES

Role = Literal["image", "depth", "normal"]

_ROLE = re.compile(r"(?i)(?<![a-z])(img|image|rgb|colou?r|photo|depth|normal)s?(?![a-z])")
_SEPARATORS = " _.-"
_DEPTH = re.compile("depth|left")


def list_files(folder: Path, suffixes: Iterable[str] = IMAGE_SUFFIXES) -> list[Path]:
    """List a folder's files with these suffixes, frame 9 before 10. Hidden files are skipped."""
    wanted = set(suffixes)
    files = (p for p in folder.iterdir() if p.suffix.lower() in wanted and p.name[0] != ".")
    return sorted(files, key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(24), p.name.lower()))


def frame_name(path: Path, words: re.Pattern[str]) -> str:
    """The lower-case stem without the last of `words`, so that "depth_07" gives "07"."""
    return _remove_last(words, path.stem.lower()).strip(_SEPARATORS)


def partners_by_name(names: Sequence[str], folder: Path) -> dict[str, Path]:
    """Find each frame's map in `folder` by name, ignoring `depth`. Raise if one is missing."""
    if not folder.is_dir():
        raise TheodoliteError(f"{folder} is not a folder; many frames need a folder of depth maps.")

    def key(name: str) -> str:
        return name.lower().lstrip("0")

    maps = {key(frame_name(path, _DEPTH)): path for path in list_files(folder, MAP_SUFFIXES)}
    if unpaired := [name for name in names if key(name) not in maps]:
        raise TheodoliteError(
            f"the frames do not pair up: {folder} has no depth map for '{unpaired[0]}'."
        )
    return {name: maps[key(name)] for name in names}


def role_of(path: Path) -> Role:
    """Tell if a file is a photo (the default), a depth map or a normal map, by name or folder."""
    own, folder = _role_in(path.stem), _role_in(path.parent.name)
    # A map may keep its source's name: `depth/IMG_07.png`, `normals/07_depth.png`.
    map_folder = folder in ("depth", "normal") and not _remove_last(_ROLE, path.parent.name)
    ends_as_photo = own == "image" and _ROLE.fullmatch(re.split(f"[{_SEPARATORS}]", path.stem)[-1])
    if folder and map_folder and own != "normal" and not ends_as_photo:
        return folder
    return own or folder or "image"


def frame_of(path: Path) -> Path:
    """The path that all the files of one frame share: `rgb/IMG_07_color.png` gives `07`."""
    stem = path.stem
    while _ROLE.search(stem):
        stem = _remove_last(_ROLE, stem)
    return path.parent.parent / _remove_last(_ROLE, path.parent.name) / (stem or "frame")


def intrinsics_candidates(photo: Path) -> list[Path]:
    """List the existing files that may hold a photo's intrinsics, the most specific first."""
    stems = dict.fromkeys(filter(None, [photo.stem, _remove_last(_ROLE, photo.stem)]))
    endings = ".txt", ".TXT", "_intrins.txt", "_intrins.npy"
    names = [stem + ending for stem in stems for ending in endings]
    files = [photo.parent / name for name in (*names, "intrinsics.txt", "Intrinsics.txt")]
    if _role_in((folder := photo.absolute().parent).name):  # `rgb` and `depth` share one.
        files.append(folder.parent / "intrinsics.txt")
    return [file for file in files if os.path.isfile(file)]  # noqa: PTH113 (names may be too long)


def _role_in(name: str) -> Role | None:
    if not (words := _ROLE.findall(name)):
        return None
    roles: dict[str, Role] = {"depth": "depth", "normal": "normal"}
    return roles.get(words[-1].lower(), "image")


def _remove_last(words: re.Pattern[str], name: str) -> str:
    """Remove the last of `words` from `name`, along with the separators around it."""
    if not (found := list(words.finditer(name))):
        return name
    before, after = name[: found[-1].start()], name[found[-1].end() :]
    return f"{before.rstrip(_SEPARATORS)}_{after.lstrip(_SEPARATORS)}".strip(_SEPARATORS)
