"""Prepare a cloud for meshing: separate distant objects, sample it, and scale it to unit size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.tasks.surface.neighbours import bounds, voxel_means
from theodolite.tasks.surface.sampling import MIN_POINTS, CloudSample, check_count, sample_cloud
from theodolite.tasks.surface.scan_lines import MAX_WIDTH

MIN_SHARE = 0.005
"""A group of points, or a part of a mesh, with less than this share of the points is dropped."""


@dataclass(frozen=True, kw_only=True)
class PreparedScan:
    """One group of points, centred and scaled so that its inliers' longest side is 1."""

    cloud: PointCloud
    """All the points, outliers included, in float32."""
    sample: CloudSample
    centre: np.ndarray
    size: float

    @classmethod
    def from_cloud(cls, cloud: PointCloud, *, allow_plane: bool = False) -> "PreparedScan":
        """Prepare finite points. It is an error if they are too few, or on a line or a plane."""
        check_count(len(cloud))
        centre = np.median(cloud.positions[:: len(cloud) // 1000 + 1], axis=0).astype(float)
        points = np.empty(cloud.positions.shape, np.float32)
        np.subtract(cloud.positions, centre, out=points, casting="same_kind")
        sample = sample_cloud(points)
        _check_extent(sample, allow_plane)
        low, high = bounds(sample.points)
        middle, size = (low + high) / 2, float((high - low).max())
        points -= middle
        points /= size
        sample = replace(
            sample,
            points=points[sample.indices],
            areas=sample.areas / size**2,
            spacing=sample.spacing / size,
            noise=sample.noise / size,
            line_gap=sample.line_gap and sample.line_gap / size,
        )
        viewpoint = None if cloud.viewpoint is None else (cloud.viewpoint - centre - middle) / size
        cloud = replace(cloud, positions=points, viewpoint=viewpoint)
        return cls(cloud=cloud, sample=sample, centre=centre + middle, size=size)

    @cached_property
    def search(self) -> NeighbourSearch:
        """A k-d tree of the sample's points."""
        return NeighbourSearch(self.sample.points)

    @property
    def spacing(self) -> float:
        """The spacing that all the points would have if they were spread evenly."""
        share = len(self.sample.points) / len(self.cloud) / (1 - self.sample.outlier_share)
        return self.sample.spacing * (min(share, 1) ** 0.5 if self.dense else 1)

    @property
    def stations(self) -> np.ndarray | None:
        """(N, 3) viewpoints, if the cloud has one for each point."""
        viewpoint = self.cloud.viewpoint
        return viewpoint if viewpoint is not None and viewpoint.ndim == 2 else None

    @property
    def dense(self) -> bool:
        """Whether the cloud has more inliers than fit in the sample."""
        return len(self.sample.indices) < len(self.sample.inliers)

    def downsample(self, cell: float) -> tuple[PointCloud, np.ndarray]:
        """Downsample to voxels of side `cell`. Also return the number of points in each voxel.

        Voxels outside the sample's box are dropped. A scan that is not `dense` returns its inliers.
        The result is cached, so do not change it.
        """
        if cell not in self._downsampled:
            self._downsampled[cell] = self._downsample(cell)
        return self._downsampled[cell]

    @cached_property
    def _downsampled(self) -> dict[float, tuple[PointCloud, np.ndarray]]:
        return {}

    def _downsample(self, cell: float) -> tuple[PointCloud, np.ndarray]:
        if not self.dense:
            inliers = self.cloud.select(self.sample.inliers)
            return inliers, np.ones(len(inliers), np.float32)
        cloud = self.cloud
        points, counts, (colours, normals, stations) = voxel_means(
            cloud.positions, cell, cloud.colours, cloud.normals, self.stations
        )
        low, high = bounds(self.sample.points)
        inside = ((points > low - 0.03) & (points < high + 0.03)).all(axis=1)
        colours = None if colours is None else np.rint(colours).astype(np.uint8)
        voxels = PointCloud(positions=points, colours=colours, normals=normals, viewpoint=stations)
        return voxels.select(inside), counts[inside]

    def to_input(self, points: np.ndarray) -> np.ndarray:
        """Convert points back to the input cloud's coordinates, in float64."""
        return points.astype(float) * self.size + self.centre


def split_groups(cloud: PointCloud) -> list[PointCloud]:
    """Split a cloud at gaps that are wider than the groups on either side, and drop tiny groups.

    A single grid around objects that are far apart would be too coarse for each of them.
    """
    min_count = max(MIN_POINTS, min(MIN_SHARE * len(cloud), 1000))
    groups, waiting = [], [cloud]
    while waiting:
        group = waiting.pop()
        if (beyond := _beyond_gap(group.positions)) is None:
            groups.append(group)
        else:
            waiting += [group.select(side) for side in (beyond, ~beyond) if side.sum() >= min_count]
    return groups or [cloud]


def _beyond_gap(points: np.ndarray) -> np.ndarray | None:
    """Mark the points on one side of a wide gap along the longest axis, if there is such a gap."""
    low, high = bounds(points) if len(points) else np.zeros((2, 3))
    axis = int(np.argmax(high - low))
    if not (size := float(high[axis]) - float(low[axis])):
        return None
    bins = ((points[:, axis] - float(low[axis])) * (63.9 / size)).astype(np.uint8)
    taken = np.flatnonzero(np.bincount(bins))
    widest = int(np.diff(taken).argmax())
    before, after = taken[widest : widest + 2]
    across = np.delete(high - low, axis).max() / size
    beyond = bins > before
    if after - before <= max(before, 63 - after) + 1:
        return None
    # Do not separate two walls of one room, which are thin along this axis but wide across it.
    sides = [points[side] for side in (beyond, ~beyond)] if across > 0.3 else []
    wide = any(np.ptp(side, axis=0).max() > size * (after - before) / 64 for side in sides)
    return None if wide else beyond


def _check_extent(sample: CloudSample, allow_plane: bool) -> None:
    spreads = np.linalg.eigvalsh(np.cov(sample.points.T.astype(float))).clip(0) ** 0.5
    thin = spreads < max(1e-3 * spreads[2], min(1.5 * sample.noise, 0.05 * spreads[2]))
    if thin[0] and not thin[1] and allow_plane:  # A 2D lidar's profile is flat, but no surface.
        patches = sample.points[sample.neighbours[:: len(sample.points) // 300 + 1]]
        widths = np.linalg.svd(patches - patches.mean(axis=1, keepdims=True), compute_uv=False)
        if np.median(widths[:, 1] / widths[:, 0]) > MAX_WIDTH:
            return
    if thin[0]:
        raise TheodoliteError(
            f"all the points lie on a {'line' if thin[1] else 'plane'}, so they enclose nothing."
        )
