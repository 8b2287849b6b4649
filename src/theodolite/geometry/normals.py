"""Normals from a depth map.

Depth is (H, W) along z, and zero where unknown. Normals are (H, W, 3) float32 unit vectors that
point away from the camera, and zero where there is none.
"""

import numpy as np

from theodolite.core.threads import thread_map
from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import unit
from theodolite.geometry.topology import kernel

_RADIUS = 5
"""The number of samples on each side of the window's centre, in `fitted_normals`."""
_BAND = 32
"""The number of rows that one thread processes at a time."""


def fitted_normals(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Fit a plane to the inverse depth around each pixel. A sensor's noise is uniform in it.

    The window has 11 x 11 samples, which are width / 320 pixels apart. Only samples within 5 % of
    the centre's depth are used, and more than half must be. The unit of depth does not matter.
    """
    step = max(round(depth.shape[1] / 320), 1)
    padded = np.pad(depth.astype(np.float32, copy=False), _RADIUS * step)
    inverse = np.divide(1, padded, out=np.zeros_like(padded), where=padded > 0)
    normals = np.zeros((*depth.shape, 3), np.float32)
    intrinsics = _intrinsics(camera)
    thread_map(
        lambda top: _fit_rows(padded, inverse, step, intrinsics, top, normals[top : top + _BAND]),
        range(0, len(depth), _BAND),
    )
    return normals


def plane_normals(
    depth: np.ndarray,
    camera: Camera,
    *,
    window: int = 5,
    dilation: int = 1,
    tolerance: float = 0.05,
    min_points: int = 4,
    waive_tolerance: bool = False,
) -> np.ndarray:
    """Fit a plane to the 3D points around each pixel by homogeneous least squares, in metres.

    Args:
        window: the number of samples along a side of the window.
        dilation: the distance between samples, in pixels.
        tolerance: a sample is used if its depth is within this fraction of the centre's.
        min_points: a pixel with fewer usable samples gets no normal.
        waive_tolerance: if too few samples are usable, try again without the tolerance.
    """
    depth, intrinsics = depth.astype(np.float64, copy=False), _intrinsics(camera)
    offsets = dilation * (np.arange(window) - window // 2)
    tolerances = np.array([tolerance, np.inf] if waive_tolerance else [tolerance])
    normals = np.zeros((*depth.shape, 3), np.float32)

    def fit(top: int) -> None:
        moments = _moments(depth, intrinsics, top, offsets, tolerances, min_points)
        known = moments[..., 3, 3] >= min_points
        found = np.linalg.eigh(moments[known])[1][:, :3, 0]
        rows, columns = np.nonzero(known)
        x, y = (columns - camera.cx) / camera.fx, (top + rows - camera.cy) / camera.fy
        side = np.sign(found[:, 0] * x + found[:, 1] * y + found[:, 2])
        normals[top + rows, columns] = unit(found * side[:, None])

    thread_map(fit, range(0, len(depth), _BAND))
    return normals


def cross_normals(depth: np.ndarray, camera: Camera, *, window: int = 3) -> np.ndarray:
    """Take the cross product of the horizontal and vertical differences across each window."""
    radius = window // 2
    normals = np.zeros((*depth.shape, 3), np.float32)
    columns = (np.arange(depth.shape[1]) - camera.cx) / camera.fx
    inner, before, after = np.s_[radius:-radius], np.s_[: -2 * radius], np.s_[2 * radius :]
    for top in range(0, len(depth) - 2 * radius, _BAND):
        z = depth[top : top + _BAND + 2 * radius].astype(np.float64)
        rows = (top + np.arange(len(z))[:, None] - camera.cy) / camera.fy
        points = np.stack([columns * z, rows * z, np.where(z > 0, z, np.nan)], axis=-1)
        across = points[inner, after] - points[inner, before]
        down = points[after, inner] - points[before, inner]
        found = np.cross(across, down)
        found[np.isnan(found).any(axis=-1) | (z[inner, inner] == 0)] = 0
        normals[top + radius : top + len(z) - radius, inner] = unit(found)
    return normals


def _intrinsics(camera: Camera) -> np.ndarray:
    return np.array([camera.fx, camera.fy, camera.cx, camera.cy], np.float64)


@kernel
def _fit_rows(
    depth: np.ndarray, inverse: np.ndarray, step: int, camera: np.ndarray, top: int, out: np.ndarray
) -> None:
    """Fill `out` with the normals of the rows from `top` on. The maps are padded by the window."""
    fx, fy, cx, cy = camera
    width, margin = out.shape[1], _RADIUS * step
    line, sums = np.empty((5, width), np.float32), np.empty((9, width), np.float32)
    for row in range(len(out)):
        y = top + row
        centre, centre_inverse = depth[y + margin, margin:], inverse[y + margin, margin:]
        sums[:] = 0
        for j in range(2 * _RADIUS + 1):
            at = y + j * step
            _sum_line(centre, centre_inverse, depth[at], inverse[at], step, line)
            _add_line(line, np.float32(j - _RADIUS), sums)
        for x in range(width):
            n = np.float64(sums[0, x])
            if 2 * n < (2 * _RADIUS + 1) ** 2:
                continue
            su, sv, sw = np.float64(sums[1, x]), np.float64(sums[5, x]), np.float64(sums[3, x])
            uu, vv = n * sums[2, x] - su * su, n * sums[7, x] - sv * sv
            uv = n * sums[6, x] - su * sv
            wu, wv = n * sums[4, x] - sw * su, n * sums[8, x] - sw * sv
            determinant = uu * vv - uv * uv
            a, b = (wu * vv - wv * uv) / determinant, (wv * uu - wu * uv) / determinant
            c = centre_inverse[x] + (sw - a * su - b * sv) / n
            nx, ny, nz = a * fx, b * fy, c * step - a * (x - cx) - b * (y - cy)
            scale = 1 / np.sqrt(nx * nx + ny * ny + nz * nz)
            out[row, x, 0], out[row, x, 1], out[row, x, 2] = nx * scale, ny * scale, nz * scale


@kernel
def _sum_line(
    centre: np.ndarray,
    centre_inverse: np.ndarray,
    depth: np.ndarray,
    inverse: np.ndarray,
    step: int,
    line: np.ndarray,
) -> None:
    """Sum 1, u, uu, w and wu over one row of every pixel's window.

    u is the sample's offset from the centre. w is its inverse depth minus the centre's, which is
    small enough for single precision. The inner loop runs over pixels, so that it is vectorised.
    """
    line[:] = 0
    count, su, suu, sw, swu = line[0], line[1], line[2], line[3], line[4]
    for i in range(2 * _RADIUS + 1):
        u, depths, inverses = np.float32(i - _RADIUS), depth[i * step :], inverse[i * step :]
        for x in range(len(count)):
            near = np.float32(np.float32(20) * abs(depths[x] - centre[x]) < centre[x])
            w = near * (inverses[x] - centre_inverse[x])
            count[x] += near
            su[x] += near * u
            suu[x] += near * u * u
            sw[x] += w
            swu[x] += w * u


@kernel
def _add_line(line: np.ndarray, v: np.float32, sums: np.ndarray) -> None:
    """Add the five sums of the row at offset `v` to the window's, followed by v, uv, vv and wv."""
    one = np.float32(1)
    sources, factors = (0, 1, 2, 3, 4, 0, 1, 0, 3), (one, one, one, one, one, v, v, v * v, v)
    for k in range(9):
        source, target, factor = line[sources[k]], sums[k], factors[k]
        for x in range(len(target)):
            target[x] += factor * source[x]


@kernel
def _moments(
    depth: np.ndarray,
    camera: np.ndarray,
    top: int,
    offsets: np.ndarray,
    tolerances: np.ndarray,
    min_points: int,
) -> np.ndarray:
    """Sum p p' (lower triangle) over the points p = (x, y, z, 1) in each window of a band of rows.

    Each pixel uses the first of the `tolerances` that leaves it enough points.
    """
    fx, fy, cx, cy = camera
    height, width = depth.shape
    moments = np.zeros((min(_BAND, height - top), width, 4, 4))
    for row, x in np.ndindex(moments.shape[:2]):
        centre, sums = depth[top + row, x], moments[row, x]
        for tolerance in tolerances:
            if centre == 0 or sums[3, 3] >= min_points:
                break
            sums[:] = 0
            for down in offsets:
                for across in offsets:
                    v, u = top + row + down, x + across
                    z = depth[v, u] if 0 <= v < height and 0 <= u < width else 0.0
                    if z > 0 and abs(z - centre) / centre < tolerance:
                        point = (u - cx) / fx * z, (v - cy) / fy * z, z, 1.0
                        for i in range(4):
                            for j in range(i + 1):
                                sums[i, j] += point[i] * point[j]
    return moments
