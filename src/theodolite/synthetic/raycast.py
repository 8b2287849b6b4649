"""A ray caster for scenes of textured boxes, balls, rods and cut-out cards, with exact depth."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import product

import numpy as np
from numba import njit

from theodolite.geometry.camera import Camera
from theodolite.synthetic.textures import SIZE
from theodolite.synthetic.tracing.mipmaps import Vector, pyramid, sample

SKY_DISTANCE = 1e4
_CORNERS = np.array(list(product((-1, 1), repeat=3)), float)


class Shape(IntEnum):
    """Each fills the cube from -1 to 1. A rod's axis is y; a card lies in z = 0."""

    BOX = 0
    BALL = 1
    ROD = 2
    CARD = 3


@dataclass(frozen=True, kw_only=True)
class Solid:
    """One object of a scene. Lengths are metres."""

    shape: Shape
    centre: np.ndarray
    half_size: np.ndarray
    world_from_solid: np.ndarray
    """(3, 3) rotation."""
    texture: int
    """An index into the scene's textures."""
    tile: float
    """The length that one copy of the texture covers."""
    gloss: float = 0.0
    """The share of the colour that is reflection, which moves with the viewer."""
    stencil: int | None = None
    """For a card: an index into the scene's stencils."""


class Scene:
    """Solids under one distant light. The first texture is the sky, and shows in reflections."""

    def __init__(
        self,
        solids: Sequence[Solid],
        textures: Sequence[np.ndarray],
        stencils: Sequence[np.ndarray],
        *,
        towards_light: np.ndarray,
        ambient: float,
    ) -> None:
        self._solids = solids
        self._pyramids = np.stack([pyramid(texture, SIZE) for texture in textures])
        self._stencils = np.stack([*stencils, np.ones((SIZE, SIZE), bool)])
        self._light, self._ambient = towards_light / np.linalg.norm(towards_light), ambient

    def render(
        self, camera: Camera, position: np.ndarray, world_from_camera: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """One ray a pixel: (H, W, 3) colours from 0 to about 1, and (H, W) metres along z."""
        assert camera.size is not None
        depth = np.full(camera.size, SKY_DISTANCE, np.float32)
        owner = np.full(camera.size, -1, np.int32)
        # The pixel (x, y, 1) looks along this matrix times it; a ray's parameter is then its z.
        rays = world_from_camera @ np.linalg.inv(camera.matrix)
        frames, looks = np.empty((len(self._solids), 3, 7)), np.empty((len(self._solids), 7))
        for index, solid in enumerate(self._solids):
            unit_from_world = solid.world_from_solid.T / solid.half_size[:, None]
            origin = unit_from_world @ (position - solid.centre)
            frames[index] = np.column_stack([unit_from_world @ rays, origin, unit_from_world])
            looks[index] = *solid.half_size, solid.shape, solid.texture, solid.tile, solid.gloss
            corners = np.linalg.solve(frames[index, :, :3], (_CORNERS - origin).T)
            stencil = self._stencils[-1 if solid.stencil is None else solid.stencil]
            window = _window(corners, camera.size)
            _trace(int(solid.shape), frames[index], stencil, window, index, depth, owner)
        colour = np.empty((*camera.size, 3), np.float32)
        lighting = np.append(self._light, self._ambient)
        _shade(frames, looks, self._pyramids, rays, camera.fx, lighting, depth, owner, colour)
        return colour, depth


def _window(corners: np.ndarray, size: tuple[int, int]) -> tuple[int, int, int, int]:
    """The (top, bottom, left, right) pixels that can see a box with these projected corners."""
    if corners[2].min() <= 0:
        return (0, size[0], 0, size[1]) if corners[2].max() > 0 else (0, 0, 0, 0)
    x, y = (
        np.clip(corners[0] / corners[2], 0, size[1] - 1),
        np.clip(corners[1] / corners[2], 0, size[0] - 1),
    )
    return int(y.min()), int(y.max()) + 1, int(x.min()), int(x.max()) + 1


@njit(inline="always")
def _apply(matrix: np.ndarray, x: float, y: float, z: float) -> Vector:
    return (
        matrix[0, 0] * x + matrix[0, 1] * y + matrix[0, 2] * z,
        matrix[1, 0] * x + matrix[1, 1] * y + matrix[1, 2] * z,
        matrix[2, 0] * x + matrix[2, 1] * y + matrix[2, 2] * z,
    )


@njit(inline="always")
def _unit(x: float, y: float, z: float) -> Vector:
    scale = 1 / np.sqrt(x * x + y * y + z * z)
    return x * scale, y * scale, z * scale


@njit(inline="always")
def _slab(origin: float, direction: float) -> tuple[float, float]:
    """When a ray enters and leaves the interval from -1 to 1."""
    inverse = 1 / direction
    return -origin * inverse - abs(inverse), -origin * inverse + abs(inverse)


@njit(inline="always")
def _round(a: float, half_b: float, c: float) -> tuple[float, float]:
    """When a ray enters and leaves a quadric; an empty interval if it misses."""
    discriminant = half_b * half_b - a * c
    if discriminant < 0:
        return 1.0, -1.0
    return (-half_b - np.sqrt(discriminant)) / a, (-half_b + np.sqrt(discriminant)) / a


@njit(cache=True, nogil=True, error_model="numpy")
def _trace(
    shape: int,
    frame: np.ndarray,
    stencil: np.ndarray,
    window: tuple[int, int, int, int],
    index: int,
    depth: np.ndarray,
    owner: np.ndarray,
) -> None:
    """Claim the pixels in which this solid is the nearest so far."""
    ox, oy, oz = frame[0, 3], frame[1, 3], frame[2, 3]
    for row in range(window[0], window[1]):
        for column in range(window[2], window[3]):
            dx, dy, dz = _apply(frame, column, row, 1.0)
            if shape == Shape.CARD:
                enter = leave = -oz / dz
                u, v = (ox + enter * dx + 1) * SIZE / 2, (oy + enter * dy + 1) * SIZE / 2
                if not (0 <= u < SIZE and 0 <= v < SIZE and stencil[int(v), int(u)]):
                    continue
            elif shape == Shape.BALL:
                enter, leave = _round(
                    dx * dx + dy * dy + dz * dz,
                    ox * dx + oy * dy + oz * dz,
                    ox * ox + oy * oy + oz * oz - 1,
                )
            else:
                if shape == Shape.ROD:
                    enter, leave = _round(
                        dx * dx + dz * dz, ox * dx + oz * dz, ox * ox + oz * oz - 1
                    )
                else:
                    across, deep = _slab(ox, dx), _slab(oz, dz)
                    enter, leave = max(across[0], deep[0]), min(across[1], deep[1])
                along = _slab(oy, dy)
                enter, leave = max(enter, along[0]), min(leave, along[1])
            if 0 < enter <= leave and enter < depth[row, column]:
                depth[row, column], owner[row, column] = enter, index


@njit(inline="always")
def _surface(shape: int, x: float, y: float, z: float) -> tuple[Vector, int]:
    """The normal at a point of a unit shape, and the axis along which its texture is projected."""
    if shape == Shape.CARD:
        return (0.0, 0.0, 1.0), 2
    if shape == Shape.BALL:
        return (x, y, z), 2
    if shape == Shape.ROD:
        return ((0.0, y, 0.0), 1) if y * y > x * x + z * z else ((x, 0.0, z), 2)
    if abs(x) > max(abs(y), abs(z)):
        return (x, 0.0, 0.0), 0
    return ((0.0, y, 0.0), 1) if abs(y) > abs(z) else ((0.0, 0.0, z), 2)


@njit(cache=True, nogil=True, error_model="numpy", fastmath=True)
def _shade(
    frames: np.ndarray,
    looks: np.ndarray,
    pyramids: np.ndarray,
    rays: np.ndarray,
    focal: float,
    lighting: np.ndarray,
    depth: np.ndarray,
    owner: np.ndarray,
    colour: np.ndarray,
) -> None:
    for row in range(depth.shape[0]):
        for column in range(depth.shape[1]):
            vx, vy, vz = _apply(rays, column, row, 1.0)
            vx, vy, vz = _unit(vx, vy, vz)
            if owner[row, column] < 0:
                colour[row, column] = sample(pyramids, 0, vx, vy, 1 / focal)
                continue
            frame, look = frames[owner[row, column]], looks[owner[row, column]]
            tile, gloss, distance = look[5], look[6], depth[row, column]
            dx, dy, dz = _apply(frame, column, row, 1.0)
            x, y, z = (
                frame[0, 3] + distance * dx,
                frame[1, 3] + distance * dy,
                frame[2, 3] + distance * dz,
            )
            normal, axis = _surface(int(look[3]), x, y, z)
            nx, ny, nz = _apply(frame[:, 4:].T, normal[0], normal[1], normal[2])
            nx, ny, nz = _unit(nx, ny, nz)
            facing = nx * vx + ny * vy + nz * vz

            u = (z * look[2] if axis == 0 else x * look[0]) / tile + 0.3 * axis
            v = (z * look[2] if axis == 1 else y * look[1]) / tile + 0.4
            footprint = distance / (focal * tile * np.sqrt(abs(facing) + 0.01))
            paint = sample(pyramids, int(look[4]), u, v, footprint)
            lit = -np.sign(facing) * (nx * lighting[0] + ny * lighting[1] + nz * lighting[2])
            light = lighting[3] + (1 - lighting[3]) * max(lit, 0.0) * 1.4

            mirror, highlight = paint, 0.0
            if gloss > 0:
                rx, ry, rz = vx - 2 * facing * nx, vy - 2 * facing * ny, vz - 2 * facing * nz
                mirror = sample(pyramids, 0, rx, ry, 0.01)
                highlight = max(rx * lighting[0] + ry * lighting[1] + rz * lighting[2], 0.0) ** 24
            for channel in range(3):
                reflected = mirror[channel] + 2 * highlight
                colour[row, column, channel] = (1 - gloss) * light * paint[
                    channel
                ] + gloss * reflected
