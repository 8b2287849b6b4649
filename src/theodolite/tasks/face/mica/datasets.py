"""MICA's data sets: photos of people whose heads were scanned and fitted with FLAME."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike, write_atomically
from theodolite.io.foreign import read_pickled_npy
from theodolite.io.images import IMAGE_SUFFIXES, encode_png, read_image
from theodolite.tasks.face.alignment import SIDE, align
from theodolite.tasks.face.data.folders import (
    NPZ_FAILURES,
    FaceSubject,
    existing_folder,
    files_in,
    folders_in,
)
from theodolite.tasks.face.result import encode_array

ORIGINALS, CROPS, PARAMETERS = "images", "arcface_input", "FLAME_parameters"
IDENTITY_MODES = 300


@dataclass(frozen=True, kw_only=True)
class MicaSubject(FaceSubject):
    """A person with photos and fitted head parameters."""

    folder: Path
    """The data set's folder."""
    parameters: Path
    cropped: bool
    """Whether the `photos` are aligned crops already."""

    def identity(self, modes: int) -> np.ndarray:
        """Read the fitted coefficients, and raise unless there are `modes` of them."""
        with reading(self.parameters, "a head's parameters", *NPZ_FAILURES):
            with np.load(self.parameters) as stored:
                betas = stored["betas"].astype(np.float32).ravel()[:IDENTITY_MODES]
            if len(betas) != modes:
                raise TheodoliteError(
                    f"{self.parameters} has {len(betas)} coefficients and the head model {modes}; "
                    "give the model that the data was fitted with as --head-model."
                )
        return betas


def find_sets(root: PathLike) -> dict[str, list[MicaSubject]]:
    """List the people of each data set in `root`, which may also be one data set itself."""
    root = existing_folder(root)
    folders = [f for f in (root.resolve(), *folders_in(root)) if (f / PARAMETERS).is_dir()]
    sets = {folder.name: _indexed(folder) or _from_folders(folder) for folder in folders}
    if not any(sets.values()):
        raise TheodoliteError(
            f"{root} holds no data set for MICA. Each is a folder with {PARAMETERS}/PERSON/*.npz, "
            f"and photos in {ORIGINALS}/PERSON or crops in {CROPS}/PERSON."
        )
    return {name: subjects for name, subjects in sets.items() if subjects}


def normalise(crop: np.ndarray) -> np.ndarray:
    """Convert a (112, 112, 3) uint8 RGB crop to the encoder's input: (3, 112, 112) from -1 to 1."""
    return (crop.transpose(2, 0, 1).astype(np.float32) - 127.5) / 127.5


def read_crop(path: Path) -> np.ndarray:
    """Read the encoder's input from an `.npy` file, or from an aligned image of 112 or 224 px."""
    if path.suffix.lower() == ".npy":
        with reading(path, "an aligned crop", ValueError, EOFError):
            return np.load(path).astype(np.float32).reshape(3, SIDE, SIDE)
    picture = read_image(path)
    if picture.shape[:2] not in ((SIDE, SIDE), (2 * SIDE, 2 * SIDE)):
        raise TheodoliteError(f"{path} is not an aligned crop; whole photos go in {ORIGINALS}.")
    step = len(picture) // SIDE  # A 224 px crop has the 112 px crop on its even pixels.
    return normalise(picture[::step, ::step])


def write_crop(image: np.ndarray, points: np.ndarray, path: Path) -> None:
    """Save an aligned face in MICA's layout: an array at `path`, and a 224 px image beside it."""
    array = encode_array(normalise(align(image, points)))
    picture = encode_png(align(image, points, side=2 * SIDE))
    write_atomically({path.with_suffix(".png"): picture, path: array})


def _indexed(folder: Path) -> list[MicaSubject]:
    """List the people in the data set's published index file. Empty if it has none."""
    places = folder, folder.parent, folder.parent / "image_paths"
    indexes = [file for place in places if (file := place / f"{folder.name}.npy").is_file()]
    if not indexes:
        return []
    listing, cropped = read_pickled_npy(indexes[0], "an index"), (folder / CROPS).is_dir()

    def locate(name: str) -> Path:
        path = folder / (CROPS if cropped else ORIGINALS) / name
        return array if cropped and (array := path.with_suffix(".npy")).is_file() else path

    with reading(indexes[0], "an index", ValueError, TypeError, AttributeError):
        return [
            MicaSubject(
                name=str(name),
                photos=tuple(map(locate, photos)),
                folder=folder,
                parameters=folder / PARAMETERS / parameters,
                cropped=cropped,
            )
            for name, (photos, parameters) in listing.items()
            if len(photos)
        ]


def _from_folders(folder: Path) -> list[MicaSubject]:
    """List the people by searching the data set's folders."""
    subjects = []
    for person in folders_in(folder / PARAMETERS):
        crops = files_in(folder / CROPS / person.name, (*IMAGE_SUFFIXES, ".npy"))
        arrays = {crop for crop in crops if crop.suffix.lower() == ".npy"}
        crops = tuple(c for c in crops if c in arrays or c.with_suffix(".npy") not in arrays)
        photos = crops or files_in(folder / ORIGINALS / person.name)
        if photos and (parameters := files_in(person, (".npz",))):
            subjects.append(
                MicaSubject(
                    name=person.name,
                    photos=photos,
                    folder=folder,
                    parameters=parameters[0],
                    cropped=bool(crops),
                )
            )
    return subjects
