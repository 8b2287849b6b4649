"""What a file's name says that it is: a photo, its depth or its normals."""

import re
from pathlib import Path
from typing import Literal

Role = Literal["image", "depth", "normal"]

_WORD = re.compile(
    r"(?<![a-z])(img|image|rgb|colou?r|photo|depth|normal)s?(?![a-z])", re.IGNORECASE
)
_MARKS = " _-."


def role_of(path: Path) -> Role:
    """By the last such word in the file's name, or else in its folder's. With none, a photo."""
    own, folder = _role_in(path.stem), _role_in(path.parent.name)
    # Normals that were made from depth keep the depth map's name.
    return "normal" if (own, folder) == ("depth", "normal") else own or folder or "image"


def frame_of(path: Path) -> Path:
    """What the files of one frame have in common: `rgb/07_color.png` gives `07`."""
    return path.parent.parent / _bare(path.parent.name) / (_bare(path.stem) or "frame")


def beside(photo: Path) -> list[Path]:
    """The files that may hold a photo's intrinsics and do exist, its own ones first."""
    photo = photo.absolute()
    stems = dict.fromkeys([photo.stem, _bare(photo.stem)])
    names = [f"{photo.stem}.txt", f"{photo.stem}.TXT"]
    names += [f"{stem}_intrins{suffix}" for stem in stems for suffix in (".txt", ".npy")]
    files = [photo.parent / name for name in (*names, "intrinsics.txt", "Intrinsics.txt")]
    if not _bare(photo.parent.name):  # `rgb` and `depth` share one.
        files.append(photo.parent.parent / "intrinsics.txt")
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
