"""Read a camera's frames, and rectify them for matching."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.geometry.camera import describe_size
from theodolite.geometry.rig import Rectifier, Rig
from theodolite.io.calibration import Source, calibration_files, read_rig
from theodolite.io.footage import read_pair
from theodolite.io.images import ImageLike
from theodolite.io.maps.scalar import read_map
from theodolite.tasks.stereo.pair import Pair

Calibration = Rig | PathLike | Sequence[Source] | None
DepthLike = PathLike | np.ndarray


class PairReader:
    """Reads, splits and rectifies one camera's frames. It caches the rectification maps."""

    def __init__(self, calibration: Calibration = None, depth_scale: float | None = None) -> None:
        if depth_scale is not None and not 0 < depth_scale < np.inf:
            raise TheodoliteError(
                f"the depth scale is {depth_scale:g}; give the map's value for one metre."
            )
        self.depth_scale = depth_scale
        self._given = calibration if isinstance(calibration, Rig) else None
        self._sources: list[Source] = []
        if isinstance(calibration, Iterable) and not isinstance(calibration, str | Mapping):
            self._sources = [*calibration]
        elif calibration is not None and not isinstance(calibration, Rig):
            self._sources = [calibration]
        self.files = calibration_files(self._sources)
        self.calibrated = bool(self._sources) or self._given is not None
        if self._sources:  # A bad file should fail now. Any warning comes with the first frame.
            with warnings.catch_warnings(action="ignore", category=TheodoliteWarning):
                read_rig(self._sources)
        self._fitted: tuple[Rig, Rectifier | None] | None = None

    def read(
        self, left: ImageLike, right: ImageLike | None = None, raw_depth: DepthLike | None = None
    ) -> Pair:
        """Read and rectify a pair. A depth camera's map is converted to disparity."""
        first, second = read_pair(left, right)
        size = first.shape[:2]
        depth = None if raw_depth is None else _read_depth(raw_depth, size, self.depth_scale)
        if not self.calibrated:
            if depth is not None:
                raise TheodoliteError("a raw depth map needs a calibration, to become disparity.")
            return Pair(left=first, right=second)

        rig, rectifier = self._fit(first)
        if rectifier is not None:
            first, second = rectifier.pictures(first, second)
            depth = None if depth is None else rectifier.depth(depth)
        raw = None if depth is None else rig.disparity(depth)
        return Pair(left=first, right=second, raw=raw, rig=rig)

    def _fit(self, picture: np.ndarray) -> tuple[Rig, Rectifier | None]:
        size, fitted = picture.shape[:2], self._fitted
        if fitted is None or fitted[0].size != size:
            grey = bool((picture[::8, ::8, 0] == picture[::8, ::8, 1]).all())
            rig = (self._given or read_rig(self._sources, size=size, grey=grey)).resized(size)
            self._fitted = fitted = rig, Rectifier(rig) if rig.lenses else None
        return fitted


def _read_depth(source: DepthLike, size: tuple[int, ...], scale: float | None) -> np.ndarray:
    """Read a depth camera's map in metres. It must have the left view's `size`."""
    if isinstance(source, np.ndarray):
        name, depth = "the raw depth", np.squeeze(source).astype(np.float32)
        depth /= scale or (1 if source.dtype.kind == "f" else 1000)
    else:
        name, depth = str(source), read_map(Path(source), scale=1 if scale else 1000) / (scale or 1)
    if depth.shape != size:
        shape = describe_size(depth.shape) if depth.ndim == 2 else depth.shape
        raise TheodoliteError(
            f"{name} is {shape} and the left view is {describe_size(size)}; give a depth map "
            "that is aligned with the left view."
        )
    return depth
