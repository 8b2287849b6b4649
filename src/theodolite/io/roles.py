"""What a file's name says that it is: a photo, its depth or its normals."""

import re
from pathlib import Path
from typing import Literal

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
