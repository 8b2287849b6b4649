"""List people and their photos in folders."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.io.images import IMAGE_SUFFIXES

NPZ_FAILURES = ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile


@dataclass(frozen=True, kw_only=True)
class FaceSubject:
    """A person with at least one photo."""

    name: str
    photos: tuple[Path, ...]


def find_people(root: PathLike) -> list[FaceSubject]:
    """List one person for each folder of photos in `root`, sorted by name."""
    root = existing_folder(root)
    people = [FaceSubject(name=path.name, photos=files_in(path)) for path in folders_in(root)]
    if not (people := [person for person in people if person.photos]):
        raise TheodoliteError(f"{root} holds no people; give each a folder of photos in it.")
    return people


def existing_folder(path: PathLike) -> Path:
    """Expand `~` in a path, and raise unless it is a folder."""
    if not (folder := Path(path).expanduser()).is_dir():
        raise TheodoliteError(f"{folder} is not a folder; check the path.")
    return folder


def folders_in(folder: Path) -> list[Path]:
    """List the subfolders by name, without hidden ones. Empty if `folder` does not exist."""
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def files_in(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> tuple[Path, ...]:
    """List the files with these suffixes at any depth, by name, without hidden ones."""
    return tuple(sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in suffixes))
