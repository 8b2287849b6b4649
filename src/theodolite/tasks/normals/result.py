"""The result of a normals prediction."""

from dataclasses import dataclass, field, replace
from math import ceil
from pathlib import Path
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.core.optional import require
from theodolite.geometry.camera import Camera, describe_size
from theodolite.io.calibration.intrinsics import Origin, field_of_view_deg
from theodolite.io.images import encode_png
from theodolite.io.maps.normals import encode_floats, encode_normals, normal_colours
from theodolite.io.maps.scalar import encode_map
from theodolite.render.colours import colourise, contact_sheet
from theodolite.tasks.normals.conventions import Convention, signs_between

Quantity = Literal["normals", "expected_error", "mask"]

NO_EXPECTED_ERROR = (
    "there is no expected error: only the default network and DSINE with kappa estimate it."
)

_PANEL_SIDE = 1280
_PNG_COUNTS_PER_DEGREE = 100


@dataclass(frozen=True, kw_only=True, eq=False)
class NormalsResult:
    """Surface normals and their expected error, at the size of the upright photo."""

    normals: np.ndarray
    """(H, W, 3) float32 unit vectors in `convention`; (0, 0, 0) where unknown, unless filled."""
    convention: Convention
    """The axes of `normals`: "opencv", "opengl", "dsine" or "controlnet"."""
    camera: Camera
    """The intrinsics that were used."""
    camera_origin: Origin
    """Where the intrinsics came from: "given", "file", "exif" or "guess"."""
    camera_file: Path | None = None
    """The file that the intrinsics were read from, if any."""
    expected_error_deg: np.ndarray | None = None
    """(H, W) float32 expected angular error, NaN where unknown. None if it is not estimated."""
    image: np.ndarray | None = None
    """The (H, W, 3) uint8 RGB photo, or None if the input was a depth map."""
    time_s: float | None = None
    """When this frame is shown, in seconds from the start of its video. None for a photo."""
    sources: tuple[Path, ...] = ()
    """The input files, which `save` will not overwrite."""
    _mask: np.ndarray | None = field(default=None, repr=False)

    @property
    def mask(self) -> np.ndarray:
        """(H, W) bool, true on surfaces. It is false in the sky, and where nothing is known."""
        return np.asarray(self.normals.any(axis=2)) if self._mask is None else self._mask

    def in_convention(self, convention: Convention) -> "NormalsResult":
        """The same result in another convention."""
        signs = np.array(signs_between(self.convention, convention), np.float32)
        return replace(self, normals=self.normals * signs, convention=convention)

    def summary(self) -> str:
        """One line with the size, the field of view, and where the intrinsics came from."""
        origin = {
            "given": "intrinsics as given",
            "file": f"intrinsics from {self.camera_file}",
            "exif": "intrinsics from EXIF",
            "guess": "a guess, since no intrinsics were found",
        }[self.camera_origin]
        size, fov_deg = describe_size(self.normals.shape), field_of_view_deg(self.camera)
        return f"{size}, field of view {fov_deg:.3g} degrees ({origin})"

    def picture(self) -> np.ndarray:
        """Draw the photo, the normals and the expected error (0 to 60 degrees) as one RGB image.

        In every convention, blue faces the camera, red faces right and green faces up.
        """
        step = ceil(max(self.normals.shape) / _PANEL_SIDE)
        shown = np.s_[::step, ::step]
        panels = [] if self.image is None else [self.image[shown]]
        panels.append(normal_colours(self.normals[shown], signs_between(self.convention, "opengl")))
        if self.expected_error_deg is not None:
            panels.append(colourise(self.expected_error_deg[shown], (0, 60), "hot"))
        height, width = self.normals.shape[:2]
        return contact_sheet(panels, columns=1 if width > 2 * height else len(panels))

    def encode(self, path: Path, *, quantity: Quantity = "normals", bits: int = 8) -> bytes:
        """The bytes that `save` would write."""
        check_output(path, bits)
        suffix = path.suffix.lower()
        if quantity == "normals":
            return encode_normals(self.normals, suffix, convention=self.convention, bits=bits)
        if quantity == "mask":
            if suffix == ".png":
                return encode_png(self.mask * np.uint8(255))
            return encode_floats(self.mask.astype(np.float32), suffix)
        if quantity != "expected_error":
            raise TheodoliteError(f"'{quantity}' is not one of normals, expected_error, mask.")
        if self.expected_error_deg is None:
            raise TheodoliteError(NO_EXPECTED_ERROR)
        if suffix == ".png":
            return encode_map(self.expected_error_deg, path, scale=_PNG_COUNTS_PER_DEGREE)
        return encode_floats(self.expected_error_deg, suffix)

    def save(self, path: PathLike, *, quantity: Quantity = "normals", bits: int = 8) -> None:
        """Write the "normals", the "expected_error" or the "mask" as `.npy`, `.exr` or `.png`.

        A PNG of normals has 8 or 16 `bits`. A PNG of errors holds hundredths of a degree.
        """
        refuse_overwriting([Path(path)], self.sources)
        write_atomically({Path(path): self.encode(Path(path), quantity=quantity, bits=bits)})

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def check_output(path: Path, bits: int) -> None:
    """Raise if a result cannot be written to `path`. Call it before predicting, to fail early."""
    if path.suffix.lower() not in (".png", ".npy", ".exr"):
        raise TheodoliteError(f"cannot write {path}: name a .png, .npy or .exr file.")
    if bits not in (8, 16):
        raise TheodoliteError(f"a PNG has 8 or 16 bits, not {bits}.")
    if path.suffix.lower() == ".exr":
        require("OpenEXR", extra="exr")
