"""One labelled photo on disk."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import write_atomically
from theodolite.geometry.camera import Camera, Size, describe_size
from theodolite.io.calibration.intrinsics import find_camera
from theodolite.io.images import read_image
from theodolite.io.maps.normals import encode_floats, read_normals, read_oasis, read_stored
from theodolite.tasks.normals.config import DepthConfig
from theodolite.tasks.normals.conventions import Convention, signs_between
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.depth import normals_from_depth, read_depth

_NYU_KINECT = Camera(fx=518.8579, fy=519.4696, cx=325.5824, cy=253.7362, size=(480, 640))
_NYU_BOX = (45, 471), (41, 601)
"""NYUv2's valid rows and columns. Outside them the photo is white and the depth is inpainted."""


@dataclass(frozen=True, kw_only=True)
class NormalsFrame:
    """The files of one labelled photo, and how to read them."""

    name: str
    """The photo's path within the data set, without words such as `img` and `rgb`."""
    group: str
    """The benchmark or top-level folder that the frame is scored with."""
    split: str | None
    """"train", "val" or "test" if a parent folder has that name, and otherwise None."""
    image: Path
    labels: Path
    from_depth: bool
    """True if `labels` is a depth map, and False if it is a normal map."""
    convention: Convention | None = None
    """The axes of the normal map. Unset: those that the file names, or else "dsine"."""
    depth: DepthConfig = field(default_factory=DepthConfig)

    def load(self) -> NormalsSample:
        """Read the photo as uint8, with its camera and normals that point away from the camera."""
        image = read_image(self.image)
        size = image.shape[0], image.shape[1]
        camera, origin, _ = find_camera(self.image, size)
        if self.from_depth and origin == "guess":
            raise TheodoliteError(
                f"{self.image} has no intrinsics, so its depth gives no normals; write "
                "fx,fy,cx,cy in an intrinsics.txt beside it."
            )
        depth = read_depth(self.labels) if self.from_depth else None
        normals = self._stored(size) if depth is None else self._from_depth(depth, camera)
        if normals.shape[:2] != size:
            raise TheodoliteError(
                f"{self.labels} is {describe_size(normals.shape)} and its photo is "
                f"{describe_size(size)}; labels and depth must be aligned to the photo."
            )
        if self.from_depth and np.allclose(
            camera.matrix, _NYU_KINECT.resized(size).matrix, 0, 0.01
        ):
            (top, bottom), (left, right) = np.ceil(np.multiply(_NYU_BOX, size[0] / 480)).astype(int)
            normals[:top] = normals[bottom:] = normals[:, :left] = normals[:, right:] = 0
        surface = np.asarray(normals.any(axis=2) if depth is None else depth > 0)
        return NormalsSample(image=image, normals=normals, camera=camera, sky=surface - np.int8(1))

    def _stored(self, size: Size) -> np.ndarray:
        if self.labels.suffix.lower() == ".pkl":
            return read_oasis(self.labels, size)
        normals, named = read_normals(self.labels)
        normals *= signs_between(self.convention or cast(Convention, named or "dsine"), "dsine")
        return normals

    def _from_depth(self, depth: np.ndarray, camera: Camera) -> np.ndarray:
        if self.depth.method != "plane":  # The other methods are too fast to need a cache.
            return normals_from_depth(depth, camera, self.depth)
        folder = cache_folder("normals-labels", **asdict(self.depth), camera=asdict(camera))
        cached = folder / f"{fingerprint(self.labels)}.npy"
        if cached.exists():
            return read_stored(cached)
        normals = normals_from_depth(depth, camera, self.depth)
        write_atomically({cached: encode_floats(normals, ".npy")})
        return normals
