"""Which left picture goes with which right one."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.io.disparity import MAP_SUFFIXES
from theodolite.io.images import IMAGE_SUFFIXES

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
