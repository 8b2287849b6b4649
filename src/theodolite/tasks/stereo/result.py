"""The result of a stereo prediction."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal, get_args

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.geometry.camera import Camera, describe_size
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.rig import Rig
from theodolite.io.images import encode_png
from theodolite.io.maps.scalar import encode_map
from theodolite.render.colours import colourise, contact_sheet, value_range

Quantity = Literal["disparity", "depth", "confidence"]

OUTPUT_SUFFIXES = (".pfm", ".npy", ".png", ".ply")
CLOUD_CONFIDENCE = 0.3
"""Clouds leave out less confident points, which would float between surfaces."""
CLOUD_DISPARITY = 5.0
"""Clouds end at this disparity in pixels, where an error of half a pixel is 10 % of the depth."""

_PNG_SCALES = {"disparity": 256, "depth": 1000, "confidence": 65535}


@dataclass(frozen=True, kw_only=True, eq=False)
class StereoResult:
    """The maps of the rectified left view. Each is (H, W) float32, with NaN where unknown."""

    disparity: np.ndarray
    """Disparity in pixels: the point at (x, y) is at (x - disparity, y) in the right view."""
    confidence: np.ndarray
    """From 0 to 1. For the default network, the probability that the error is under 2 px."""
    image: np.ndarray
    """The rectified left view, (H, W, 3) uint8 RGB."""
    rig: Rig | None = None
    """The calibration, scaled to the size of these maps. None if none was given."""
    search_range: tuple[int, int] | None = None
    """The lowest and highest disparity that were searched. None if our matcher did not run."""
    drift: float = 0.0
    """The vertical offset between the views that was corrected, in pixels."""
    min_confidence: float | None = None
    """The confidence below which pixels were set to NaN, if one was given."""
    max_depth: float | None = None
    """The depth in metres at which the cloud ends, if one was given."""
    time_s: float | None = None
    """When this frame is shown, in seconds from the start of its video. None for a photo."""
    sources: tuple[Path, ...] = ()
    """The input files, which `save` will not overwrite."""

    @cached_property
    def depth(self) -> np.ndarray:
        """Depth in metres along the z axis. It needs a calibration."""
        return _calibrated(self.rig).depth(self.disparity)

    @property
    def camera(self) -> Camera:
        """The camera intrinsics of `image`. They need a calibration."""
        return _calibrated(self.rig).camera

    @cached_property
    def points(self) -> PointCloud:
        """The confident pixels as points in metres: x right, y down, z forward (left camera).

        The cloud ends at `max_depth`, or else where the disparity falls to 5 px.
        """
        threshold = CLOUD_CONFIDENCE if self.min_confidence is None else self.min_confidence
        kept = (self.depth <= self._cloud_depth) & (self.confidence >= threshold)
        return PointCloud(
            positions=self.camera.unproject(self.depth)[kept],
            colours=self.image[kept],
            up="-y",
            viewpoint=np.zeros(3),
        )

    @property
    def _cloud_depth(self) -> float:
        rig = _calibrated(self.rig)
        return self.max_depth or rig.focal_length * rig.baseline / CLOUD_DISPARITY

    def picture(self) -> np.ndarray:
        """The left view, the disparity (near is red) and the confidence, as one RGB picture."""
        panels = [
            self.image,
            colourise(self.disparity),
            colourise(self.confidence, (0, 1), "viridis"),
        ]
        height, width = self.disparity.shape
        return contact_sheet(panels, columns=1 if width > 2 * height else 3)

    def summary(self) -> str:
        """One line with the size and the ranges of the confident pixels (percentiles 1 to 99)."""
        confident = self.confidence >= 0.5
        facts = [describe_size(confident.shape), f"{confident.mean():.0%} confident"]
        if confident.any():
            low, high = value_range(self.disparity[confident])
            facts.append(f"disparity {low:.1f} to {high:.1f} px")
        if self.rig is not None:
            facts.append(f"baseline {self.rig.baseline:.4g} m")
            if np.isfinite(depths := self.depth[confident]).any():
                facts.append("depth {:.3g} to {:.3g} m".format(*value_range(depths)))
            if (beyond := (self.depth > self._cloud_depth) & confident).mean() >= 0.01:
                facts.append(
                    f"clouds leave out the {beyond.mean():.0%} beyond {self._cloud_depth:.3g} m"
                )
        if self.time_s is not None:
            facts.append(f"at {self.time_s:.3f} s")
        return ", ".join(facts)

    def encode(self, path: Path, quantity: Quantity = "disparity") -> bytes:
        """The bytes that `save` would write."""
        check_output(path, quantity, calibrated=self.rig is not None)
        if path.suffix.lower() == ".ply":
            return self.points.to_ply()
        return encode_map(getattr(self, quantity), path, scale=_PNG_SCALES[quantity])

    def save(self, path: PathLike, *, quantity: Quantity = "disparity") -> None:
        """Write one `quantity` as `.pfm`, `.npy` or 16-bit `.png`, or the cloud as `.ply`."""
        refuse_overwriting([Path(path)], self.sources)
        write_atomically({Path(path): self.encode(Path(path), quantity)})

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())


def check_output(path: Path, quantity: Quantity, *, calibrated: bool) -> None:
    """Raise if a result could not be written to `path`. Call this before predicting."""
    if quantity not in get_args(Quantity):
        raise TheodoliteError(f"'{quantity}' is not one of {', '.join(get_args(Quantity))}.")
    if path.suffix.lower() not in OUTPUT_SUFFIXES:
        raise TheodoliteError(f"cannot write {path}: name a .pfm, .npy, .png or .ply file.")
    if not calibrated and (quantity == "depth" or path.suffix.lower() == ".ply"):
        _calibrated(None)


def _calibrated(rig: Rig | None) -> Rig:
    if rig is None:
        raise TheodoliteError(
            "depth and clouds are in metres, which needs a calibration; give --calibration, or "
            "calibration= in Python."
        )
    return rig
