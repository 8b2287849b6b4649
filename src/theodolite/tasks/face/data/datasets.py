"""People and their photos, in a plain folder or in MICA's layout."""

from dataclasses import dataclass
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.io.images import IMAGE_SUFFIXES


@dataclass(frozen=True, kw_only=True)
class Person:
    """Someone of whom there is at least one photo."""

    name: str
    photos: tuple[Path, ...]


def find_people(root: PathLike) -> list[Person]:
    """A person for each folder of photos in `root`, in the order of their names."""
    root = Path(root).expanduser()
    if not root.is_dir():
        raise TheodoliteError(f"{root} is not a folder; check the path.")
    people = [Person(name=path.name, photos=files_in(path)) for path in folders_in(root)]
    if not (people := [person for person in people if person.photos]):
        raise TheodoliteError(f"{root} holds no people; give each a folder of photos in it.")
    return people


def folders_in(folder: Path) -> list[Path]:
    """By name, less hidden ones. None if `folder` does not exist."""
    return sorted(path for path in folder.glob("[!.]*") if path.is_dir())


def files_in(folder: Path, suffixes: tuple[str, ...] = IMAGE_SUFFIXES) -> tuple[Path, ...]:
    """The photos or other files at any depth, by name, less hidden ones."""
    return tuple(sorted(p for p in folder.rglob("[!.]*") if p.suffix.lower() in suffixes))
