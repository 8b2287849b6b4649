"""A cloud made ready for any method: apart from far objects, surveyed, and of unit size."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.cloud import PointCloud
from theodolite.tasks.surface.neighbours import Neighbours, bounds, voxel_means
from theodolite.tasks.surface.survey import LEAST_POINTS, Survey, check_count, survey

LEAST_SHARE = 0.005
"""Of the points. A smaller group, or a part of the mesh that is nearest to fewer, is dropped."""


@dataclass(frozen=True, kw_only=True)
class Scan:
    """One group of points, centred on its sound ones and scaled so that their longest side is 1."""

    cloud: PointCloud
    """In float32, strays included."""
    survey: Survey
    centre: np.ndarray
    size: float

    @classmethod
    def of(cls, cloud: PointCloud) -> "Scan":
        """Raises if the finite points of `cloud` are too few, or all on a line or a plane."""
        check_count(len(cloud))
        centre = np.median(cloud.positions[:: len(cloud) // 1000 + 1], axis=0).astype(float)
        points = np.empty(cloud.positions.shape, np.float32)
        np.subtract(cloud.positions, centre, out=points, casting="same_kind")
        seen = survey(points)
        _check_extent(seen)
        low, high = bounds(seen.points)
        middle, size = (low + high) / 2, float((high - low).max())
        points -= middle
        points /= size
        seen = replace(
            seen,
            points=points[seen.chosen],
            areas=seen.areas / size**2,
            spacing=seen.spacing / size,
            noise=seen.noise / size,
        )
        return cls(
            cloud=replace(cloud, positions=points), survey=seen, centre=centre + middle, size=size
        )

    @cached_property
    def search(self) -> Neighbours:
        """Among the survey's sample."""
        return Neighbours(self.survey.points)

    @property
    def spacing(self) -> float:
        """Of all the points, were they spread evenly."""
        share = len(self.survey.points) / len(self.cloud) / (1 - self.survey.stray_share)
        return self.survey.spacing * (min(share, 1) ** 0.5 if self.dense else 1)

    @property
    def dense(self) -> bool:
        """Whether the survey's sample leaves out sound points."""
        return len(self.survey.chosen) < len(self.survey.sound)

    def thinned(self, cell: float) -> tuple[PointCloud, np.ndarray]:
        """The points at no more detail than `cell` needs, and how many each stands for.

        A dense scan gives its voxels' centroids within the box. Any other gives its sound points.
        """
        if not self.dense:
            return self.cloud.select(self.survey.sound), np.ones(len(self.survey.sound), np.float32)
        cloud = self.cloud
        points, counts, (colours, normals) = voxel_means(
            cloud.positions, cell, cloud.colours, cloud.normals
        )
        low, high = bounds(self.survey.points)
        inside = ((points > low - 0.03) & (points < high + 0.03)).all(axis=1)
        colours = None if colours is None else np.rint(colours).astype(np.uint8)
        thinned = PointCloud(positions=points, colours=colours, normals=normals)
        return thinned.select(inside), counts[inside]

    def to_input(self, points: np.ndarray) -> np.ndarray:
        """Back to the frame that the cloud came in, in float64."""
        return points.astype(float) * self.size + self.centre


def split_groups(cloud: PointCloud) -> list[PointCloud]:
    """Cut a cloud at gaps that are wider than what lies on either side, and drop tiny groups.

    One grid around objects that are far apart would be too coarse for each.
    """
    least = max(LEAST_POINTS, min(LEAST_SHARE * len(cloud), 1000))
    groups, waiting = [], [cloud]
    while waiting:
        group = waiting.pop()
        if (beyond := _beyond_gap(group.positions)) is None:
            groups.append(group)
        else:
            waiting += [group.select(side) for side in (beyond, ~beyond) if side.sum() >= least]
    return groups or [cloud]


def _beyond_gap(points: np.ndarray) -> np.ndarray | None:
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
    # Two walls of one room are thin along this axis, and wide across it.
    sides = [points[side] for side in (beyond, ~beyond)] if across > 0.3 else []
    wide = any(np.ptp(side, axis=0).max() > size * (after - before) / 64 for side in sides)
    return None if wide else beyond


def _check_extent(seen: Survey) -> None:
    spreads = np.linalg.eigvalsh(np.cov(seen.points.T.astype(float))).clip(0) ** 0.5
    thin = spreads < max(1e-3 * spreads[2], min(1.5 * seen.noise, 0.05 * spreads[2]))
    if thin[0]:
        raise TheodoliteError(
            f"all the points lie on a {'line' if thin[1] else 'plane'}, so they enclose nothing."
        )
