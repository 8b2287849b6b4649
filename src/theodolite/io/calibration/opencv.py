"""OpenCV's YAML and XML, as its stereo sample writes them. Our rig file is one of these."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Camera, Size
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.plausible import require_central

FORMAT_VERSION = 1

_ALIASES = {
    "M1": ("m1", "k1", "cameramatrix1", "cameramatrixleft", "kleft", "leftk", "cameramatrixl"),
    "M2": ("m2", "k2", "cameramatrix2", "cameramatrixright", "kright", "rightk", "cameramatrixr"),
    "D1": ("d1", "distcoeffs1", "distcoeffsleft", "dleft", "leftd", "distcoeffsl"),
    "D2": ("d2", "distcoeffs2", "distcoeffsright", "dright", "rightd", "distcoeffsr"),
    "R": ("r",),
    "T": ("t",),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class StereoCalibration:
    """Two real cameras, as `cv2.stereoCalibrate` describes them: X_right = R X_left + T."""

    matrices: tuple[np.ndarray, np.ndarray]
    distortions: tuple[np.ndarray, np.ndarray]
    rotation: np.ndarray
    translation: np.ndarray
    """(3,) metres."""
    size: Size
    fisheye: bool = False

    def rectified(self) -> Rig:
        """The rig whose rectified pictures are as wide as can be without a black border."""
        x, y, _ = self.translation
        if x >= 0 or abs(y) > abs(x):
            place = "above or below" if abs(y) > abs(x) else "to the left of"
            raise TheodoliteError(
                f"its second camera is {place} its first (T = {self.translation.round(4)}). "
                "Calibrate again with the left view first: they may be swapped."
            )
        (left, right), (left_bend, right_bend) = self.matrices, self.distortions
        arguments = left, left_bend, right, right_bend, self.size[::-1], self.rotation
        shift = self.translation[:, None]
        if self.fisheye:
            # OpenCV's fisheye rectification picks a useless focal length for wide lenses.
            flat = np.zeros(4)
            turns = cv2.stereoRectify(
                left, flat, right, flat, self.size[::-1], self.rotation, shift
            )[:2]
            focal, cx, cy = left[0, 0], (self.size[1] - 1) / 2, (self.size[0] - 1) / 2
        else:
            *turns, projection = cv2.stereoRectify(*arguments, shift, alpha=0)[:3]  # type: ignore[assignment]
            focal, cx, cy = projection[0, 0], projection[0, 2], projection[1, 2]
        lenses = [
            Lens(
                camera=camera_of(matrix, self.size),
                distortion=distortion,
                rectified_from_camera=turn,
                fisheye=self.fisheye,
            )
            for matrix, distortion, turn in zip(self.matrices, self.distortions, turns, strict=True)
        ]
        return Rig(
            focal_length=float(focal),
            baseline=float(np.linalg.norm(self.translation)),
            principal_point=(float(cx), float(cy)),
            size=self.size,
            lenses=(lenses[0], lenses[1]),
        )

    def encode(self) -> bytes:
        """The rig file."""
        storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        storage.write("theodolite_format", FORMAT_VERSION)
        storage.write("image_width", self.size[1])
        storage.write("image_height", self.size[0])
        storage.write("distortion_model", "fisheye" if self.fisheye else "plumb_bob")
        for number, (matrix, bend) in enumerate(
            zip(self.matrices, self.distortions, strict=True), 1
        ):
            storage.write(f"M{number}", matrix)
            storage.write(f"D{number}", bend.reshape(1, -1))
        storage.write("R", self.rotation)
        storage.write("T", self.translation.reshape(3, 1))
        return storage.releaseAndGetString().encode()


def camera_of(matrix: np.ndarray, size: Size) -> Camera:
    """The camera of a (3, 3) or (3, 4) matrix."""
    fx, fy, cx, cy = map(float, (matrix[0, 0], matrix[1, 1], matrix[0, 2], matrix[1, 2]))
    return Camera(fx=fx, fy=fy, cx=cx, cy=cy, size=size)


def is_fisheye(model: str, distortion: np.ndarray) -> bool:
    """Whether a named distortion model is the equidistant one. Raises for one that is unknown."""
    fisheye = model.lower() in ("fisheye", "equidistant", "kannala_brandt", "kannalabrandt4", "kb4")
    if not fisheye and model.lower() not in (
        "",
        "plumb_bob",
        "rational_polynomial",
        "radtan",
        "pinhole",
    ):
        raise TheodoliteError(
            f"its distortion model '{model}' is not supported; use plumb_bob, "
            "rational_polynomial or fisheye (equidistant)."
        )
    if distortion.size not in ((4,) if fisheye else (4, 5, 8, 12, 14)):
        raise TheodoliteError(
            f"{distortion.size} coefficients do not fit the model '{model or 'plumb_bob'}'."
        )
    return fisheye


def parse_rig(texts: Iterable[str], size: Size | None) -> Rig:
    """The rig in one file, or in the sample's `intrinsics.yml` and `extrinsics.yml` together."""
    entries = {name: value for text in texts for name, value in _entries(text).items()}
    if entries.get("theodoliteformat", FORMAT_VERSION) != FORMAT_VERSION:
        raise TheodoliteError("its format version is newer than this release; update Theodolite.")

    def array(name: str, *sizes: int) -> np.ndarray:
        found = [entries[alias] for alias in _ALIASES[name] if alias in entries]
        if not found:
            raise TheodoliteError(
                f"it has no {name}. M1, D1, M2, D2, R and T are needed; if they are in two files, "
                "give both."
            )
        values = np.asarray(found[0]).ravel()
        if (
            values.dtype.kind != "f"
            or not np.isfinite(values).all()
            or values.size not in (sizes or (values.size,))
        ):
            raise TheodoliteError(f"its {name} is not a matrix of the right size.")
        return values

    left, right = array("M1", 9).reshape(3, 3), array("M2", 9).reshape(3, 3)
    stated = entries.get("imagesize", entries.get("size"))
    for prefix in ("image", ""):
        if f"{prefix}width" in entries and f"{prefix}height" in entries:
            stated = entries[f"{prefix}width"], entries[f"{prefix}height"]
    if stated is not None and np.size(stated) == 2:
        size = int(np.ravel(stated)[1]), int(np.ravel(stated)[0])
    else:
        require_central(
            (left[0, 2], left[1, 2]), size, within=0.1, add="image_width and image_height"
        )

    model = str(entries.get("distortionmodel", "fisheye" if entries.get("fisheyemodel") else ""))
    if not model and array("D1").size == 4:
        raise TheodoliteError(
            "its four distortion coefficients may be a fisheye's or a pinhole's. Add the line "
            "'distortion_model: fisheye' or 'distortion_model: plumb_bob'."
        )
    rotation = array("R", 3, 9)
    return StereoCalibration(
        matrices=(left, right),
        distortions=(array("D1"), array("D2")),
        rotation=rotation.reshape(3, 3) if rotation.size == 9 else cv2.Rodrigues(rotation)[0],
        translation=array("T", 3),
        size=size or (max(round(2 * left[1, 2]), 1), max(round(2 * left[0, 2]), 1)),
        fisheye=all([is_fisheye(model, array("D1")), is_fisheye(model, array("D2"))]),
    ).rectified()


def _entries(text: str) -> dict[str, Any]:
    """The top level of a file, by names in lower case and without underscores."""

    def value(node: cv2.FileNode) -> object:
        if node.isMap():
            return node.mat().astype(float) if "dt" in node.keys() else None  # noqa: SIM118
        if node.isSeq():
            return np.array([node.at(index).real() for index in range(node.size())])
        return node.string() if node.isString() else node.real()

    text = text.strip()
    if not text.startswith(("%YAML", "<", "{")):
        text = f"%YAML:1.0\n{text}"
    try:
        storage = cv2.FileStorage(f"{text}\n", cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        names = storage.root().keys()
        return {name.lower().replace("_", ""): value(storage.getNode(name)) for name in names}
    except (cv2.error, SystemError) as error:
        cause = str(error.__cause__ or error).partition("error:")[2].strip().partition("\n")[0]
        raise TheodoliteError(f"OpenCV cannot read it; it may be cut short ({cause}).") from error
