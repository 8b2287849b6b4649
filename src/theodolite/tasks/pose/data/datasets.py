"""Find labelled people in any folder of COCO keypoint files, and split them for training."""

import hashlib
import re
from collections.abc import Collection, Iterator
from itertools import groupby
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.tasks.pose.data.annotations import Picture, read_annotations

SPLITS = ("train", "val", "test")
MAX_DEPTH = 3
"""How many levels of subfolders are searched for annotation files."""

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "minival"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def find_pictures(root: PathLike, *, splits: Collection[str] = SPLITS) -> list[Picture]:
    """List the pictures of one COCO keypoint file, or of all such files in or below a folder.

    A file's split comes from its name or its folder's name, and is "train" by default. Files that
    are not in `splits` are not opened, so the list may be empty.

    Raises:
        TheodoliteError: if there is no such file, or one has a missing picture or a bad label.
    """
    root = Path(root).expanduser()
    if not root.exists():
        raise TheodoliteError(f"{root} does not exist; check the path.")
    if root.is_dir():
        files = {file: _split_of(file.relative_to(root)) for file in _json_files(root, MAX_DEPTH)}
    else:
        files = {root: _split_of(Path(root.name))}
    wanted = {file: split for file, split in files.items() if split in splits}
    read = [read_annotations(file, split) for file, split in wanted.items()]
    if len(wanted) == len(files) and all(pictures is None for pictures in read):
        raise TheodoliteError(
            f"{root} holds no COCO keypoint annotations; give a folder with a file such as "
            "annotations/person_keypoints_train.json, and its pictures in train/."
        )
    return [picture for pictures in read for picture in pictures or ()]


def validation_pictures(root: PathLike) -> list[Picture]:
    """List the pictures of the val split, or all pictures if there is no such split."""
    return find_pictures(root, splits=["val"]) or find_pictures(root)


def training_pictures(
    root: PathLike, *, validation: PathLike | None = None, held_out: float = 0.1
) -> tuple[list[Picture], list[Picture]]:
    """List the pictures to train on, and those to validate on.

    Args:
        root: a folder, whose splits named val and test are never opened, or one annotation file.
        validation: a folder or a file, as for `validation_pictures`.
        held_out: without `validation`, the fraction of each file's pictures to hold out. The
            choice depends only on their names.
    """
    pictures = find_pictures(root, splits=SPLITS if Path(root).is_file() else ["train"])
    if not pictures:
        raise TheodoliteError(
            f"{root} has no pictures to train on outside its splits val and test; "
            "to train on one of those, give its annotation file itself."
        )
    if validation is not None:
        return pictures, validation_pictures(validation)
    held: set[Picture] = set()
    for _, group in groupby(pictures, key=lambda picture: picture.source):
        shuffled = sorted(group, key=lambda p: hashlib.sha256(p.path.name.encode()).digest())
        held.update(shuffled[: int(held_out * len(shuffled))])
    return [p for p in pictures if p not in held], [p for p in pictures if p in held]


def _json_files(folder: Path, depth: int) -> Iterator[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    files = [entry for entry in entries if entry.suffix.lower() == ".json"]
    # Skip COCO's other annotation files, which take minutes to parse.
    if any(file.name.startswith("person_keypoints") for file in files):
        files = [f for f in files if not f.name.startswith(("instances_", "captions_", "image_"))]
    yield from files
    for entry in entries if depth else ():
        if entry.is_dir():
            yield from _json_files(entry, depth - 1)


def _split_of(relative: Path) -> str:
    for name in reversed(relative.parts):
        for word in reversed(re.findall(r"[a-z]+", name.lower())):
            if word in _SPLIT_WORDS:
                return _SPLIT_WORDS[word]
    return "train"
