"""OpenCV's YAML and XML files, as its stereo sample writes them. Our rig file has this format."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size
from theodolite.geometry.rig import Lens, Rig
from theodolite.io.calibration.common import camera_of, is_fisheye, require_central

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
    """Two unrectified cameras, as `cv2.stereoCalibrate` describes them: X_right = R X_left + T."""

    matrices: tuple[np.ndarray, np.ndarray]
    distortions: tuple[np.ndarray, np.ndarray]
    rotation: np.ndarray
    translation: np.ndarray
    """(3,) metres."""
    size: Size
    fisheye: bool = False

    def rectified(self) -> Rig:
        """Compute the rectified rig with the widest view that has no black border."""
        x, y, _ = self.translation
        if x >= 0 or abs(y) > abs(x):
            place = "above or below" if abs(y) > abs(x) else "to the left of"
            raise TheodoliteError(
                f"its second camera is {place} its first (T = {self.translation.round(4)}). "
                "Calibrate again with the left view first: they may be swapped."
            )
        # OpenCV's fisheye rectification picks a useless focal length for wide lenses. So take the
        # rotations as if there were no distortion, and keep the left camera's focal length.
        d1, d2 = (np.zeros(4), np.zeros(4)) if self.fisheye else self.distortions
        (m1, m2), (height, width), shift = self.matrices, self.size, self.translation[:, None]
        r1, r2, p1, *_ = cv2.stereoRectify(
            m1, d1, m2, d2, (width, height), self.rotation, shift, alpha=0
        )
        focal, cx, cy = p1[0, 0], p1[0, 2], p1[1, 2]
        if self.fisheye:
            focal, cx, cy = m1[0, 0], (width - 1) / 2, (height - 1) / 2
        cameras = zip(self.matrices, self.distortions, (r1, r2), strict=True)
        left, right = (
            Lens(
                camera=camera_of(matrix, self.size),
                distortion=distortion,
                rectified_from_camera=rotation,
                fisheye=self.fisheye,
            )
            for matrix, distortion, rotation in cameras
        )
        return Rig(
            focal_length=float(focal),
            baseline=float(np.linalg.norm(self.translation)),
            principal_point=(float(cx), float(cy)),
            size=self.size,
            lenses=(left, right),
        )

    def encode(self) -> bytes:
        """Encode the calibration as a rig file."""
        storage = cv2.FileStorage(".yaml", cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_MEMORY)
        storage.write("theodolite_format", FORMAT_VERSION)
        storage.write("image_width", self.size[1])
        storage.write("image_height", self.size[0])
        storage.write("distortion_model", "fisheye" if self.fisheye else "plumb_bob")
        for index in range(2):
            storage.write(f"M{index + 1}", self.matrices[index])
            storage.write(f"D{index + 1}", self.distortions[index].reshape(1, -1))
        storage.write("R", self.rotation)
        storage.write("T", self.translation.reshape(3, 1))
        return storage.releaseAndGetString().encode()


def parse_rig(texts: Iterable[str], size: Size | None) -> Rig:
    """Parse one file, or the pair `intrinsics.yml` and `extrinsics.yml` of OpenCV's sample."""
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
        centre = left[0, 2], left[1, 2]
        require_central(centre, size, within=0.1, add="image_width and image_height")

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
    """Parse a file's top-level entries. Their names are put in lower case, without underscores."""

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
        raise TheodoliteError(f"OpenCV cannot read it; it may be truncated ({cause}).") from error
