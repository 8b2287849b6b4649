"""Tell the left view from the right by the marks in their names: `left`, `_L`, `cam0`, `im0`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from theodolite.core.errors import TheodoliteError

Marks = tuple[str, str]
"""The patterns that mark the left view and the right view, in a lower-case name."""

_WORDS: Marks = "left", "right"
_LETTERS: Marks = "l(?![a-z])", "r(?![a-z])"
_NUMBERED = re.compile(r"(?<![a-z])(camera|cam|image|im|view|infra)[ _-]?0?\d(?!\d)")
_SEPARATORS = " _.-"


def split_sides(paths: Iterable[Path]) -> tuple[list[Path], list[Path]]:
    """Find the left and the right views among one folder's files, or among its subfolders.

    A mark counts if two names differ only by it, so "bright" marks nothing.
    """
    paths = list(paths)
    for marks in _marks_in(paths):
        if paired := {path for pair in _match(paths, paths, marks).values() for path in pair}:
            break
    else:
        marks = _WORDS
    lefts = {left for left, _ in _match(paths, paths, marks).values()}
    sides: tuple[list[Path], list[Path]] = [], []
    # A file that is plainly marked is listed even without its partner, for `pair_up` to report.
    plain = re.compile(rf"(?<![a-z])(?:({marks[0]})|{marks[1]})(?![a-z])")
    for path in paths:
        if path in paired:
            sides[path not in lefts].append(path)
        elif found := list(plain.finditer(path.stem.lower())):
            sides[found[-1][1] is None].append(path)
    return sides


def pair_up(lefts: Sequence[Path], rights: Sequence[Path]) -> dict[str, tuple[Path, Path]]:
    """Pair left and right files under their names without the marks. Raise if one is left over."""
    for files in lefts, rights:
        stems: dict[str, Path] = {}
        for path in files:
            if (other := stems.setdefault(path.stem.lower(), path)) != path:
                raise TheodoliteError(f"{other} and {path.name} are the same frame; remove one.")
    attempts = (_match(lefts, rights, m, unmarked=True) for m in _marks_in([*lefts, *rights]))
    pairs = max(attempts, key=len)
    paired = {path for pair in pairs.values() for path in pair}
    for files, missing in (lefts, "right"), (rights, "left"):
        if unpaired := [path for path in files if path not in paired]:
            more = f", nor do {len(unpaired) - 1} more" if len(unpaired) > 1 else ""
            raise TheodoliteError(
                f"the frames do not pair up: {unpaired[0]} has no {missing} view{more}. The two "
                "views must have the same name, apart from a mark such as left and right, _L and "
                "_R, or cam0 and cam1."
            )
    return pairs


def other_view(file: Path) -> Path | None:
    """Find the other camera's file: beside this one, or under its name in the other's folder."""
    file = file.absolute()
    for path in file, file.parent:
        alike = [
            p for p in sorted(path.parent.iterdir()) if p.suffix.lower() == path.suffix.lower()
        ]
        for marks in _marks_in(alike):
            for pair in _match(alike, alike, marks).values():
                other = pair[pair[0] == path] / file.relative_to(path)
                if path in pair and other.is_file():
                    return other
    return None


def _marks_in(paths: Sequence[Path]) -> Iterator[Marks]:
    """The marks to try. Numbers are marks only if there are two: more would count frames."""
    yield _WORDS
    numbered = defaultdict(set)
    for path in paths:
        for found in _NUMBERED.finditer(path.stem.lower()):
            numbered[found[1]].add(found[0])
    for word, found_marks in numbered.items():
        marks = [rf"(?<![a-z]){re.escape(mark)}(?!\d)" for mark in sorted(found_marks)]
        if len(marks) == 2:
            yield marks[0], marks[1]
        elif len(marks) > 2 and all(p.is_dir() for p in paths if word in p.stem.lower()):
            # KITTI's colour cameras are its last two. Other rigs put their stereo pair first.
            yield (marks[-2], marks[-1]) if word == "image" else (marks[0], marks[1])
    yield _LETTERS


def _match(
    lefts: Sequence[Path], rights: Sequence[Path], marks: Marks, *, unmarked: bool = False
) -> dict[str, tuple[Path, Path]]:
    """Pair the files whose names agree without their marks, or as they are if `unmarked`."""

    def names(path: Path, mark: str) -> Iterator[str]:
        stem = path.stem.lower()
        for found in reversed(list(re.finditer(mark, stem))):
            before, after = stem[: found.start()], stem[found.end() :]
            yield f"{before.rstrip(_SEPARATORS)}_{after.lstrip(_SEPARATORS)}".strip(_SEPARATORS)
        if unmarked:
            yield stem.strip(_SEPARATORS)

    right_names = {name: path for path in rights for name in names(path, marks[1])}
    pairs: dict[str, tuple[Path, Path]] = {}
    for left in lefts:
        shared = (name for name in names(left, marks[0]) if right_names.get(name, left) != left)
        if (name := next(shared, None)) is not None:
            pairs.setdefault(name, (left, right_names[name]))
    return pairs
