"""Dense alignment of two frames: point-to-plane ICP and photometric error, coarse to fine.

Each residual is divided by its expected standard deviation, so the two kinds need no weight
between them. Gauss-Newton minimises their Cauchy loss, with a scale taken from the residuals.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from theodolite.geometry import se3
from theodolite.geometry.camera import Camera
from theodolite.pipelines.scan.rgbd import kernel
from theodolite.pipelines.scan.tracking.pyramid import (
    DEPTH,
    GRADIENT,
    INTENSITY,
    MAX_POINTS,
    MIN_GRADIENT,
    NEAREST,
    NORMAL,
    Level,
    Pyramid,
)

PIXEL_NOISE = 0.3
"""How well a point is located across the picture, in pixels of its level."""
INTENSITY_NOISE = 0.01
MIN_NORMAL_COSINE = 0.7
"""Points whose normals differ by more than 45 degrees are not matched."""
MAX_MATCH_PIXELS = 8.0
"""Nor are points whose depths differ by more than noise and the width of this many pixels."""
STEREO_DEPTH_WEIGHT = 0.1
"""Of the geometric term, for depth from stereo matching, whose errors span whole surfaces."""
NEAR_DEPTH = 1.0
"""In median depths. Nearer points get no extra weight, or a passer-by would outweigh the room."""
MAX_ITERATIONS = 12
CAUCHY_WIDTH = 2.4
"""In standard deviations. It gives 95 % efficiency on Gaussian noise."""
INDEPENDENT_SAMPLES = 100
"""Errors of nearby pixels are correlated. A frame is worth about this many independent ones."""
MIN_CONSTRAINT = 0.001
"""A direction of motion is free if it changes the residuals less than this, in mean square."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Alignment:
    """A relative pose, and how well the two frames agree at it."""

    target_from_source: np.ndarray
    information: np.ndarray
    """(6, 6) inverse covariance of a small motion in the target's frame."""
    offset_motion: np.ndarray
    """(6,) how the pose would change per unit that is added to both frames' inverse depth."""
    overlap: float
    """The share of the points that lie on the other frame's surface."""
    conflict: float
    """Of the points that the other frame should see, the share that it sees through."""
    correlation: float
    """Between the intensities of the overlapping points. It is near 0 if there is no texture."""
    has_colour: bool
    """If not, `correlation` compares outlines in the depth, and is lower at the right pose."""

    @property
    def score(self) -> float:
        """Higher is better. Overlap counts only up to a half, since no motion has the most."""
        return self.correlation + min(self.overlap, 0.5) - 5 * self.conflict


def align(source: Pyramid, target: Pyramid, guesses: Iterable[np.ndarray]) -> Alignment:
    """Align on the coarse levels from each guess of `target_from_source`, and refine the best."""
    levels = range(len(source.levels) - 1, -1, -1)
    coarse = [_align_levels(source, target, guess, levels[:2]) for guess in guesses]
    best = max(coarse, key=lambda alignment: alignment.score)
    return _align_levels(source, target, best.target_from_source, levels[2:] or [0])


def refine(source: Pyramid, target: Pyramid, guess: np.ndarray) -> Alignment:
    """Align from an accurate guess. The coarse levels are skipped, as they could lead away."""
    return _align_levels(source, target, guess, range(max(len(source.levels) - 3, 0), -1, -1))


def search(source: Pyramid, target: Pyramid, guess: np.ndarray) -> Alignment:
    """Align from many starts around a guess: turns on the spot, and orbits of the scene."""
    starts = [guess]
    for centre in np.zeros(3), np.array([0, 0, target.median_depth]):
        for angle in 0.15, 0.35:
            for direction in np.arange(8) * np.pi / 4:
                axis = np.array([0, 0, 0, np.cos(direction), np.sin(direction), 0])
                turn = se3.from_vector(angle * axis)
                turn[:3, 3] = centre - turn[:3, :3] @ centre
                starts.append(turn @ guess)
    coarsest = [len(source.levels) - 1]
    found = [_align_levels(source, target, start, coarsest) for start in starts]
    found.sort(key=lambda alignment: -alignment.score)
    return align(source, target, [alignment.target_from_source for alignment in found[:4]])


def estimate_offset(source: Pyramid, target: Pyramid, pose: np.ndarray) -> tuple[float, float]:
    """What to add to the source's inverse depth to fit the target's picture, and its weight.

    Near and far points then agree on how far the camera moved. The geometric term is left out,
    because noise in the depth would bias it.
    """
    points, fixed = source.levels[0].texture_points, target.levels[0]
    offset, damping = 0.0, np.diag([1 / target.median_depth**2] * 3 + [1] * 3 + [source.noise**-2])
    for _ in range(2 * MAX_ITERATIONS):
        moved = points.copy()
        moved[:, :3] /= np.maximum(1 + offset * points[:, 2:3], 0.1)
        rows = _photometric_rows(moved, fixed.maps, fixed.camera, pose, source.noise, 1e-6)
        system = _accumulate(*rows)
        covariance = np.linalg.inv(system[:7, :7] + damping)
        step = -covariance @ system[:7, 7]
        pose, offset = se3.from_vector(step[:6]) @ pose, offset + float(step[6])
    return offset, float(1 / covariance[6, 6])


def compare_pixels(
    source: Pyramid, target: Pyramid, pose: np.ndarray, index: int
) -> tuple[np.ndarray, np.ndarray]:
    """Two masks of a level of the source: what the target sees too, and what it sees through."""
    depth, fixed = source.levels[index].maps[..., DEPTH], target.levels[index]
    fx, fy, cx, cy = source.levels[index].camera
    points = Camera(fx=fx, fy=fy, cx=cx, cy=cy).unproject(depth).reshape(-1, 3)
    agrees, conflicts, _ = _compare(points, fixed.maps, fixed.camera, pose, source.noise)
    return agrees.reshape(depth.shape), conflicts.reshape(depth.shape)


def count_free_directions(frame: Pyramid, *, use_texture: bool = True) -> int:
    """How many of the six directions of motion the view cannot measure: 3 for a blank wall."""
    # On a coarse level, noise is too weak to pass for shape or texture.
    level = frame.levels[-2]
    fx, _, _, _ = level.camera
    points, directions = level.surface_points[:, :3], level.surface_points[:, 3:6]
    if len(points) < 10:
        return 6
    if use_texture:
        marks, gradients = _strong_gradients(level)
        points, directions = np.vstack([points, marks]), np.vstack([directions, gradients])
    arms = points - np.median(points, axis=0)
    arms /= np.median(np.linalg.norm(arms, axis=1)) + frame.median_depth / fx
    rows = np.hstack([directions, np.cross(arms, directions)])
    return int(np.sum(np.linalg.eigvalsh(rows.T @ rows / len(rows)) < MIN_CONSTRAINT))


def _strong_gradients(level: Level) -> tuple[np.ndarray, np.ndarray]:
    """The points on clear edges in the picture, and the direction across each edge."""
    fx, fy, cx, cy = level.camera
    strength = np.hypot(level.maps[..., GRADIENT], level.maps[..., GRADIENT + 1])
    y, x = np.nonzero((strength > MIN_GRADIENT) & (level.maps[..., NEAREST] > 0))
    rays = np.column_stack([(x - cx) / fx, (y - cy) / fy, np.ones(len(x))])
    across = level.maps[y, x, GRADIENT:] / strength[y, x, None]
    directions = np.column_stack([across, -np.sum(across * rays[:, :2], axis=1)])
    return rays * level.maps[y, x, NEAREST, None], directions


def _align_levels(
    source: Pyramid, target: Pyramid, pose: np.ndarray, levels: Iterable[int]
) -> Alignment:
    noise, depth = max(source.noise, target.noise), target.median_depth
    units = np.array([depth] * 3 + [1] * 3)
    # This keeps a direction that nothing measures at its guess, and the system solvable.
    damping = np.diag(1 / units**2)
    for index in levels:
        fixed = target.levels[index]
        for _ in range(MAX_ITERATIONS):
            system = _normal_equations(source, target, index, pose)
            hessian = system[:6, :6] + 100 * damping
            step = -np.linalg.solve(hessian, system[:6, 7])
            pose = se3.from_vector(step) @ pose
            if np.linalg.norm(step / units) * fixed.camera[0] < 0.03:  # In pixels.
                break
    trust = INDEPENDENT_SAMPLES / min(fixed.maps[..., 0].size, MAX_POINTS)

    # A coarse level forgives colour that was taken a moment before or after the depth.
    index = max(index, len(source.levels) - 2)
    overlap, conflict, correlation = _agreement(
        source.levels[index], target.levels[index], pose, noise
    )
    return Alignment(
        target_from_source=pose,
        information=trust * hessian + damping,
        offset_motion=-np.linalg.solve(hessian, system[:6, 6]),
        overlap=overlap,
        conflict=conflict,
        correlation=correlation,
        has_colour=source.has_colour,
    )


def _agreement(
    source: Level, target: Level, pose: np.ndarray, noise: float
) -> tuple[float, float, float]:
    """An alignment's overlap, conflict and correlation, over the points of both frames."""
    forward = _compare(source.surface_points, target.maps, target.camera, pose, noise)
    back = _compare(target.surface_points, source.maps, source.camera, se3.invert(pose), noise)
    agrees, conflicts, seen = map(np.concatenate, zip(forward, back, strict=True))
    agreeing, conflicting = np.count_nonzero(agrees), np.count_nonzero(conflicts)
    if not agreeing:
        return 0.0, 1.0, 0.0
    own = np.concatenate([source.surface_points[:, 6], target.surface_points[:, 6]]) * agrees
    floor = agreeing * (INTENSITY_NOISE / 2) ** 2
    correlation = own @ seen / np.sqrt((own @ own + floor) * (seen @ seen + floor))
    return agreeing / len(agrees), conflicting / (agreeing + conflicting), float(correlation)


def _normal_equations(source: Pyramid, target: Pyramid, index: int, pose: np.ndarray) -> np.ndarray:
    """The (8, 8) matrix [J r]ᵀ W [J r] of both kinds of residual on one level.

    The columns of J are the six of the pose, and one for an offset in inverse depth.
    """
    moving, fixed = source.levels[index], target.levels[index]
    noise = max(source.noise, target.noise)
    lookup = fixed.maps, fixed.camera, pose, noise, NEAR_DEPTH * target.median_depth
    geometric = _accumulate(*_geometric_rows(moving.surface_points, *lookup))
    photometric = _accumulate(*_photometric_rows(moving.texture_points, *lookup))
    return geometric * (STEREO_DEPTH_WEIGHT if source.is_stereo else 1) + photometric


@kernel
def _move(pose: np.ndarray, x: float, y: float, z: float, w: float) -> tuple[float, float, float]:
    """Transform a point (w = 1) or a direction (w = 0)."""
    return (
        pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3] * w,
        pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3] * w,
        pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3] * w,
    )


@kernel
def _geometric_rows(
    points: np.ndarray,
    maps: np.ndarray,
    camera: tuple[float, float, float, float],
    pose: np.ndarray,
    noise: float,
    near: float,
) -> tuple[np.ndarray, int]:
    """(8, N) Jacobians and distances to the target's tangent planes, and how many are filled."""
    fx, fy, cx, cy = camera
    rows, count = np.empty((8, len(points)), np.float32), 0
    for i in range(len(points)):
        x, y, z = _move(pose, points[i, 0], points[i, 1], points[i, 2], 1.0)
        u, v = fx * x / z + cx + 0.5, fy * y / z + cy + 0.5
        if not (z > 0 and 0 <= u < maps.shape[1] and 0 <= v < maps.shape[0]):
            continue
        column, row = int(u), int(v)
        depth = maps[row, column, DEPTH]
        nx, ny = maps[row, column, NORMAL], maps[row, column, NORMAL + 1]
        nz = maps[row, column, NORMAL + 2]
        mx, my, mz = _move(pose, points[i, 3], points[i, 4], points[i, 5], 0.0)
        if nx * mx + ny * my + nz * mz < MIN_NORMAL_COSINE:
            continue
        if abs(z - depth) > z * (MAX_MATCH_PIXELS / fx + 4 * noise * z):
            continue
        facing = nx * (column - cx) / fx + ny * (row - cy) / fy + nz
        variance = noise**2 * (z**4 + points[i, 2] ** 4) * max(facing**2, 0.1)
        scale = 1 / np.sqrt(variance + (PIXEL_NOISE * max(z, near) / fx) ** 2)
        rows[7, count] = scale * (nx * x + ny * y + nz * z - facing * depth)
        along = nx * (x - pose[0, 3]) + ny * (y - pose[1, 3]) + nz * (z - pose[2, 3])
        rows[6, count] = scale * (facing * depth**2 - along * points[i, 2])
        nx, ny, nz = scale * nx, scale * ny, scale * nz
        rows[0, count], rows[1, count], rows[2, count] = nx, ny, nz
        rows[3, count], rows[4, count] = y * nz - z * ny, z * nx - x * nz
        rows[5, count] = x * ny - y * nx
        count += 1
    return rows, count


@kernel
def _bilinear(maps: np.ndarray, u: float, v: float, channel: int) -> float:
    column, row = int(u), int(v)
    a, b = u - column, v - row
    top = (1 - a) * maps[row, column, channel] + a * maps[row, column + 1, channel]
    bottom = (1 - a) * maps[row + 1, column, channel] + a * maps[row + 1, column + 1, channel]
    return (1 - b) * top + b * bottom


@kernel
def _photometric_rows(
    points: np.ndarray,
    maps: np.ndarray,
    camera: tuple[float, float, float, float],
    pose: np.ndarray,
    noise: float,
    near: float,
) -> tuple[np.ndarray, int]:
    """(8, N) Jacobians and differences of intensity, and how many are filled."""
    fx, fy, cx, cy = camera
    rows, count = np.empty((8, len(points)), np.float32), 0
    for i in range(len(points)):
        x, y, z = _move(pose, points[i, 0], points[i, 1], points[i, 2], 1.0)
        u, v = fx * x / z + cx, fy * y / z + cy
        if not (z > 0 and 1 <= u < maps.shape[1] - 2 and 1 <= v < maps.shape[0] - 2):
            continue
        if maps[int(v + 0.5), int(u + 0.5), NEAREST] == 0:
            continue
        depth = maps[int(v + 0.5), int(u + 0.5), DEPTH]
        if 0 < depth < z * (1 - MAX_MATCH_PIXELS / fx - 4 * noise * z):  # Occluded.
            continue
        gx, gy = _bilinear(maps, u, v, GRADIENT), _bilinear(maps, u, v, GRADIENT + 1)
        dx, dy = gx * fx / z, gy * fy / z
        dz = -(dx * x + dy * y) / z
        # An error in the source's depth moves the point along its epipolar line.
        parallax = points[i, 2] * (dx * pose[0, 3] + dy * pose[1, 3] + dz * pose[2, 3])
        variance = INTENSITY_NOISE**2 + PIXEL_NOISE**2 * (gx * gx + gy * gy)
        scale = min(z / near, 1.0) / np.sqrt(variance + (noise * parallax) ** 2)
        rows[6, count] = scale * parallax
        rows[7, count] = scale * (_bilinear(maps, u, v, INTENSITY) - points[i, 3])
        dx, dy, dz = scale * dx, scale * dy, scale * dz
        rows[0, count], rows[1, count], rows[2, count] = dx, dy, dz
        rows[3, count], rows[4, count] = y * dz - z * dy, z * dx - x * dz
        rows[5, count] = x * dy - y * dx
        count += 1
    return rows, count


@kernel
def _accumulate(rows: np.ndarray, count: int) -> np.ndarray:
    """Sum the outer products of the rows, weighted for the Cauchy loss."""
    # Fixed-point iterations for the scale of a Student's t-distribution, on a sample.
    variance, stride = 4.0, count // 500 + 1
    for _ in range(6):
        total, used = 0.0, 1
        for i in range(0, count, stride):
            total += 4 * rows[7, i] ** 2 / (3 + rows[7, i] ** 2 / variance)
            used += 1
        variance = max(total / used, 0.5)
    weights = np.empty(count, np.float32)
    for i in range(count):
        weights[i] = 1 / (variance + (rows[7, i] / CAUCHY_WIDTH) ** 2)
    system = np.zeros((8, 8))
    for a in range(8):
        for b in range(a + 1):
            product = np.float32(0)
            for i in range(count):
                product += weights[i] * rows[a, i] * rows[b, i]
            system[a, b] = system[b, a] = product
    return system


@kernel
def _compare(
    points: np.ndarray,
    maps: np.ndarray,
    camera: tuple[float, float, float, float],
    pose: np.ndarray,
    noise: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which points lie on the target's surface, which it sees through, and its intensity there."""
    fx, fy, cx, cy = camera
    agrees, conflicts = np.zeros(len(points), np.bool_), np.zeros(len(points), np.bool_)
    intensity = np.zeros(len(points), np.float32)
    for i in range(len(points)):
        x, y, z = _move(pose, points[i, 0], points[i, 1], points[i, 2], 1.0)
        u, v = fx * x / z + cx, fy * y / z + cy
        if not (z > 0 and 0 <= u < maps.shape[1] - 1 and 0 <= v < maps.shape[0] - 1):
            continue
        column, row = int(u + 0.5), int(v + 0.5)
        depth, nearest = maps[row, column, DEPTH], maps[row, column, NEAREST]
        if depth == 0 or points[i, 2] == 0:
            continue
        tolerance = z * (0.01 + 1 / fx + 4 * noise * max(z, points[i, 2] ** 2 / z))
        if z < nearest - tolerance:
            conflicts[i] = True
        elif abs(z - depth) < tolerance + min(depth - nearest, tolerance):
            agrees[i], intensity[i] = True, _bilinear(maps, u, v, INTENSITY)
    return agrees, conflicts, intensity
