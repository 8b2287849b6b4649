"""Bounding boxes, local plane fits and voxel downsampling."""

import numpy as np

from theodolite.geometry.topology import kernel


def bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the bounding box. NumPy reduces one column at a time faster than all three."""
    return np.array([c.min() for c in points.T]), np.array([c.max() for c in points.T])


@kernel
def fit_planes(points: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a plane to each row of point indices. Return the unit normals and the roughness.

    Roughness is the smallest eigenvalue of the covariance over the middle one, so 0 means flat.
    """
    normals, roughness = np.empty((len(groups), 3), np.float32), np.empty(len(groups), np.float32)
    for row, group in enumerate(groups):
        sx = sy = sz = xx = xy = xz = yy = yz = zz = 0.0
        for other in group:
            x = float(points[other, 0] - points[group[0], 0])
            y = float(points[other, 1] - points[group[0], 1])
            z = float(points[other, 2] - points[group[0], 2])
            sx, sy, sz = sx + x, sy + y, sz + z
            xx, yy, zz = xx + x * x, yy + y * y, zz + z * z
            xy, xz, yz = xy + x * y, xz + x * z, yz + y * z
        n = len(group)
        xx, yy, zz = xx - sx * sx / n, yy - sy * sy / n, zz - sz * sz / n
        xy, xz, yz = xy - sx * sy / n, xz - sx * sz / n, yz - sy * sz / n
        # The eigenvalues of a symmetric 3 x 3 matrix in closed form (Smith, 1961).
        mean = (xx + yy + zz) / 3
        a, b, c = xx - mean, yy - mean, zz - mean
        spread = np.sqrt((a * a + b * b + c * c + 2 * (xy * xy + xz * xz + yz * yz)) / 6) + 1e-60
        det = a * (b * c - yz * yz) - xy * (xy * c - yz * xz) + xz * (xy * yz - b * xz)
        angle = np.arccos(min(max(det / (2 * spread**3), -1), 1)) / 3
        least = mean + 2 * spread * np.cos(angle + 2 * np.pi / 3)
        middle = 3 * mean - least - (mean + 2 * spread * np.cos(angle))
        roughness[row] = (least + 1e-6 * mean) / (middle + 1e-6 * mean + 1e-60)
        # Each row of the adjugate is parallel to the normal. The longest is the most accurate.
        a, b, c = xx - least, yy - least, zz - least
        aa, bb, cc = b * c - yz * yz, a * c - xz * xz, a * b - xy * xy
        ab, ac, bc = xz * yz - xy * c, xy * yz - xz * b, xy * xz - a * yz
        along = (aa, ab, ac) if aa >= max(bb, cc) else (ab, bb, bc) if bb >= cc else (ac, bc, cc)
        length = np.sqrt(along[0] ** 2 + along[1] ** 2 + along[2] ** 2) + 1e-150
        for k in range(3):
            normals[row, k] = along[k] / length
    return normals, roughness


def voxel_means(
    points: np.ndarray, cell: float, *others: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray | None]]:
    """Compute each occupied voxel's centroid, number of points, and means of the `others`."""
    keys = _voxel_keys(points, cell)
    order = np.argsort(keys)
    keys.sort()
    starts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1], True])
    means = [None if values is None else _run_means(values, order, starts) for values in others]
    return _run_means(points, order, starts), np.diff(starts).astype(np.float32), means


def one_per_voxel(coords: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
    """Choose a point in each voxel of side 1: that with the median of the (N,) `values`.

    Without `values`, it is the point nearest to the voxel's centre. Returns sorted indices.
    """
    shifted = coords.astype(float) + 0.3183  # Keeps round coordinates off the voxels' faces.
    keys = np.floor(shifted).astype(np.int64) @ np.array([1 << 42, 1 << 21, 1])
    order = np.lexsort(
        [np.square(shifted % 1 - 0.5).sum(axis=1) if values is None else values, keys]
    )
    _, starts, counts = np.unique(keys[order], return_index=True, return_counts=True)
    return np.sort(order[starts if values is None else starts + (counts - 1) // 2])


@kernel
def _voxel_keys(points: np.ndarray, cell: float) -> np.ndarray:
    keys = np.zeros(len(points), np.int64)
    for row in range(len(points)):
        for k in range(3):  # The odd offset keeps round coordinates off the voxels' faces.
            keys[row] = keys[row] << 21 | int(points[row, k] / cell + 1048576.3183) & 0x1FFFFF
    return keys


@kernel
def _run_means(values: np.ndarray, order: np.ndarray, starts: np.ndarray) -> np.ndarray:
    means = np.empty((len(starts) - 1, 3), np.float32)
    for run in range(len(means)):
        x = y = z = 0.0
        for row in order[starts[run] : starts[run + 1]]:
            x, y, z = x + values[row, 0], y + values[row, 1], z + values[row, 2]
        count = starts[run + 1] - starts[run]
        means[run, 0], means[run, 1], means[run, 2] = x / count, y / count, z / count
    return means
