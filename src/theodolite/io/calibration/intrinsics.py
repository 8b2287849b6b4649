"""Find a photo's intrinsics: from given numbers, a file beside it, its EXIF, or a guess."""

import re
import warnings
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from math import atan, degrees, isfinite, radians, tan
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from PIL import Image

from theodolite.core.errors import TheodoliteError, TheodoliteWarning, reading
from theodolite.core.text import read_text
from theodolite.geometry.camera import Camera, Size, describe_size
from theodolite.io.calibration.exif import side_over_focal_length
from theodolite.io.filenames import intrinsics_candidates
from theodolite.io.images import open_image, upright_camera
from theodolite.io.video import is_video

IntrinsicsLike = Camera | str | Path | Sequence[float] | np.ndarray
Origin = Literal["given", "file", "exif", "guess"]

DEFAULT_FOV_DEG = 60.0
FOV_LIMITS_DEG = 0.1, 170.0

_NAMES = "fx", "fy", "cx", "cy"
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|[-+]?nan|[-+]?inf"


class FoundCamera(NamedTuple):
    """A camera, and where its intrinsics came from."""

    camera: Camera
    origin: Origin
    file: Path | None = None


def find_camera(
    photo: Path | Image.Image | None, size: Size, given: IntrinsicsLike | None = None
) -> FoundCamera:
    """Find the camera of a photo whose upright (height, width) is `size`.

    The order is: `given`, a file beside the photo, its EXIF, a field of view of 60 degrees.
    The first two describe the stored pixels, so they follow the photo's EXIF rotation.
    """
    if given is None and isinstance(photo, Path):
        given = intrinsics_beside(photo)
    if isinstance(photo, Path) and is_video(photo):
        photo = None
    if given is not None:
        stored, file = as_camera(given), intrinsics_file(given)
        camera = stored.resized(size) if photo is None else upright_camera(stored, photo)
        _check(camera, stored, file or "the intrinsics")
        return FoundCamera(camera, "file" if file else "given", file)
    with open_image(photo) if isinstance(photo, Path) else nullcontext(photo) as image:
        fov_deg = 0 if image is None else _fov_deg(side_over_focal_length(image.getexif(), size))
    if FOV_LIMITS_DEG[0] <= fov_deg <= FOV_LIMITS_DEG[1]:
        return FoundCamera(camera_from_fov(fov_deg, size), "exif")
    return FoundCamera(camera_from_fov(DEFAULT_FOV_DEG, size), "guess")


def intrinsics_beside(path: Path) -> Path | None:
    """Find the file that holds the intrinsics of a photo, a depth map or a video, if any."""
    for file in intrinsics_candidates(path):
        if "intrins" in file.stem.lower():
            return file
        text = "?"
        with suppress(TheodoliteError):
            text = read_text(file, "text")
        if _is_meant_as_intrinsics(text):
            return file
        # Rows of other numbers are labels. Words may be a caption, or a form that we do not read.
        if text.strip() and not _numbers(text) and not is_video(path):
            message = f"{file} is passed over, because it has no line of numbers, fx,fy,cx,cy."
            warnings.warn(message, TheodoliteWarning, stacklevel=2)
    return None


def _is_meant_as_intrinsics(text: str) -> bool:
    """Whether a text is intrinsics, even damaged ones, rather than a caption, labels or a pose."""
    numbers = _numbers(text)
    if re.search(r"\bf[xy]\b.*\b(fy|c[xy])\b", text, re.IGNORECASE | re.DOTALL):
        return True
    with suppress(TheodoliteError):
        camera = _from_numbers(numbers, "")
        if len(numbers) > 4:  # The identity is a pose.
            return camera.fx != 1
        return 1 / 4 <= camera.fx / camera.fy <= 4
    # Damaged ones still begin as fx fy or as fx 0 cx, and are short.
    cells = [abs(float(cell)) for cell in re.findall(_NUMBER, text.lower())]
    if not re.match(r"[\W_]*\d", text) or not 2 <= len(cells) <= 16 or not cells[0] >= 20:
        return False
    return cells[1] == 0 or not abs(cells[1] / cells[0] - 1) > 0.1


def intrinsics_file(intrinsics: IntrinsicsLike) -> Path | None:
    """The file that `intrinsics` names, or None if it holds the numbers themselves."""
    if isinstance(intrinsics, str) and re.search(r"/|\.[a-z]{3,4}$", intrinsics, re.IGNORECASE):
        return Path(intrinsics)
    return intrinsics if isinstance(intrinsics, Path) else None


def camera_warning(camera: Camera) -> str | None:
    """Explain why a camera probably does not fit its image, or return None. It needs a size."""
    assert camera.size is not None
    as_given, exchanged = (
        np.abs(np.divide(centre, camera.size) - 0.5).max()
        for centre in ((camera.cy, camera.cx), (camera.cx, camera.cy))
    )
    if as_given > 0.1 and exchanged < 0.04:
        cause = "that is rotated; give those of the stored pixels, before any EXIF rotation"
    elif as_given > 0.22:
        cause = "of another size"
    else:
        return None
    return (
        f"the principal point ({camera.cx:g}, {camera.cy:g}) is far from the middle of "
        f"{describe_size(camera.size)}. Unless this is a crop, the intrinsics are for a picture "
        f"{cause}."
    )


def field_of_view_deg(camera: Camera) -> float:
    """The field of view along the longer side, for a centred principal point. It needs a size."""
    assert camera.size is not None
    height, width = camera.size
    return _fov_deg(width / camera.fx if width >= height else height / camera.fy)


def camera_from_fov(fov_deg: float, size: Size, pixel_aspect: float = 1) -> Camera:
    """Make a centred camera that sees `fov_deg` along the longer side of (height, width)."""
    height, width = size
    fy = max(height, width * pixel_aspect) / (2 * tan(radians(fov_deg) / 2))
    return Camera(fx=fy / pixel_aspect, fy=fy, cx=width / 2 - 0.5, cy=height / 2 - 0.5, size=size)


def as_camera(intrinsics: IntrinsicsLike) -> Camera:
    """Convert four numbers or a 3 x 3 matrix to a `Camera`. They may also be text, or a file."""
    if isinstance(intrinsics, Camera):
        return intrinsics
    if file := intrinsics_file(intrinsics):
        return read_intrinsics(file)
    if isinstance(intrinsics, str):
        return _from_numbers(_numbers(intrinsics), f"the intrinsics '{intrinsics}'")
    try:
        return _from_numbers(np.asarray(intrinsics, float).ravel().tolist(), "the intrinsics")
    except (TypeError, ValueError) as error:
        raise TheodoliteError(f"the intrinsics {intrinsics} are not numbers.") from error


def read_intrinsics(path: Path) -> Camera:
    """Read a camera from a `.npy` or text file: fx, fy, cx, cy, or a 3 x 3 or 4 x 4 matrix."""
    if path.suffix.lower() != ".npy":
        return _from_numbers(_numbers(read_text(path, "a file of intrinsics")), path)
    with reading(path, "a NumPy array", ValueError, EOFError, TypeError):
        numbers = np.load(path, mmap_mode="r").ravel()[:17].astype(float).tolist()
    return _from_numbers(numbers, path)


def _numbers(text: str) -> list[float]:
    """Extract fx, fy, cx and cy by name, or else every number on the lines that have no words."""
    text = text.lower().replace("\N{MINUS SIGN}", "-")
    lines = [
        _decimal_commas_to_points(line.partition("#")[0].strip()) for line in text.splitlines()
    ]
    pairs = re.findall(rf"\b([fc][xy])\W*?[=:,;\s][\s\"']*({_NUMBER})", " | ".join(lines))
    if len(pairs) == 4 and len(named := dict(pairs)) == 4:
        return [float(named[name]) for name in _NAMES]
    rows = [re.findall(r"[^\s,;|()\[\]\"']+", line) for line in lines]
    numbers = [
        float(cell) for row in rows if all(re.fullmatch(_NUMBER, c) for c in row) for cell in row
    ]
    for header in rows:
        if set(_NAMES) <= set(header) and not numbers:  # The row may have a column of words.
            below = [row for row in rows[rows.index(header) + 1 :] if row]
            cells = dict(zip(header, below[0], strict=False)) if len(below) == 1 else {}
            if all(re.fullmatch(_NUMBER, cells.get(name, "")) for name in _NAMES):
                return [float(cells[name]) for name in _NAMES]
        if set(_NAMES) <= set(header) and len(header) == len(numbers):
            return [numbers[header.index(name)] for name in _NAMES]
    return numbers


def _decimal_commas_to_points(line: str) -> str:
    """Replace commas between digits if the line has another separator and no decimal point."""
    if re.search(r'[;\t"=:|]|\d +[-\d]', line) and not re.search(r"\d\.\d|\d,\d+,\d", line):
        return re.sub(r"(?<=\d),(?=\d)", ".", line)
    return line


def _from_numbers(numbers: list[float], source: object) -> Camera:
    if side := {9: 3, 16: 4}.get(len(numbers)):
        matrix = np.reshape(numbers, (side, side))[:3, :3]
        matrix = matrix.T if matrix[2, :2].any() else matrix  # MATLAB's and Open3D's order
        if matrix[2].tolist() != [0, 0, 1] or matrix[1, 0]:
            raise TheodoliteError(f"{source}: a camera matrix is fx 0 cx, 0 fy cy, 0 0 1.")
        numbers = matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()
    if len(numbers) != 4:
        raise TheodoliteError(
            f"{source}: expected the four numbers fx,fy,cx,cy in pixels, or a 3 x 3 matrix, and "
            f"found {len(numbers) or 'no line of'} numbers."
        )
    for name, value in zip(_NAMES, numbers, strict=True):
        if not isfinite(value) or (name[0] == "f" and value <= 0):
            kind = "a positive" if name[0] == "f" else "a finite"
            raise TheodoliteError(f"{source}: {name}={value:g} must be {kind} number of pixels.")
    fx, fy, cx, cy = numbers
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy)


def _check(camera: Camera, given: Camera, source: object) -> None:
    """Raise if `camera` is impossible for its image size. Messages quote the `given` values."""
    assert camera.size is not None
    picture, (lowest, highest) = f"a picture of {describe_size(camera.size)}", FOV_LIMITS_DEG
    # Scaling to another aspect ratio changes fx / fy. A rotation only inverts that ratio.
    shapes = sorted(max(c.fx, c.fy) / min(c.fx, c.fy) for c in (given, camera))
    if given.size is not None and shapes[1] > 1.05 * shapes[0]:
        raise TheodoliteError(
            f"{source} are for pictures of {describe_size(given.size)}, not for {picture}."
        )
    if not lowest <= (fov_deg := field_of_view_deg(camera)) <= highest:
        raise TheodoliteError(
            f"{source}: fx={given.fx:g}, fy={given.fy:g} give {picture} a field of view of "
            f"{fov_deg:.4g} degrees; give focal lengths in pixels."
        )
    if not 1 / 4 <= camera.fx / camera.fy <= 4:
        raise TheodoliteError(
            f"{source}: fx={given.fx:g} and fy={given.fy:g} differ too much for one lens; the "
            "order is fx,fy,cx,cy."
        )
    # A crop may leave the principal point outside the picture, but not this far.
    if np.abs(np.divide([camera.cy, camera.cx], camera.size) - 0.5).max() > 1.5:
        raise TheodoliteError(
            f"{source}: cx={given.cx:g}, cy={given.cy:g} lie far outside {picture}; give the "
            "intrinsics for pictures of this size."
        )


def _fov_deg(extent_over_focal: float) -> float:
    return degrees(2 * atan(extent_over_focal / 2))
