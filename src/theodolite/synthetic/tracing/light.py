"""The light on each pixel: lamps with soft shadows, one bounce, and reflections.

A pixel gets only a few rays. Their noise is smoothed away along surfaces, before the surfaces'
colours and the lamps' unshadowed light, which have none, multiply it.
"""

from typing import NamedTuple

import numpy as np

from theodolite.synthetic.tracing.hierarchy import MAX_DEPTH, Hierarchy, cast
from theodolite.synthetic.tracing.mipmaps import Vector
from theodolite.synthetic.tracing.surfaces import (
    FAR,
    GLOSS,
    GLOW,
    MEAN_TEXEL,
    ROUGHNESS,
    Surfaces,
    facing,
    ray_through,
)
from theodolite.synthetic.tracing.vectors import (
    dot,
    inlined,
    kernel,
    plus,
    put,
    row,
    scaled,
    times,
    unit,
)

UP, ZENITH, HORIZON, GROUND, AMBIENT = range(5)
"""The rows of `Lights.sky`."""
_MIRROR_ROUGHNESS = 0.2
"""Rougher surfaces reflect the lamps alone."""
_STEPS = (1, 11, 29, 1, 27)
"""The generating vector of a lattice of 64 points."""


class Lights(NamedTuple):
    sky: np.ndarray
    lamps: np.ndarray
    """(L, 7): position, power and radius."""


@inlined
def _sky(sky: np.ndarray, direction: Vector) -> Vector:
    height = dot(row(sky, UP), direction)
    share = np.sqrt(height) if height > 0 else min(-8 * height, 1.0)
    far_end = row(sky, ZENITH if height > 0 else GROUND)
    return plus(scaled(row(sky, HORIZON), 1 - share), far_end, share)


@inlined
def _chance(x: int, y: int, which: int) -> float:
    """One of a pixel's five numbers from 0 to 1. A block of 8 x 8 pixels spreads them evenly."""
    place = 0  # In Bayer's dither matrix.
    for bit in range(3):
        place = 4 * place + 2 * ((x ^ y) >> bit & 1) + (y >> bit & 1)
    block = (x // 8 * 73856093 ^ y // 8 * 19349663 ^ which * 83492791) * 2654435761 >> 16 & 1023
    value = (place * _STEPS[which] + block / 1024) / 64
    return value - np.floor(value)


@inlined
def _on_sphere(first: float, second: float) -> Vector:
    z, angle = 2 * first - 1, np.float32(2 * np.pi * second)
    radius = np.sqrt(max(1 - z * z, 0.0))
    return radius * np.cos(angle), radius * np.sin(angle), z


@inlined
def _towards(lamps: np.ndarray, lamp: int, point: Vector, normal: Vector) -> tuple[Vector, Vector]:
    """The direction of a lamp, and its light on a white surface that nothing shades."""
    offset = plus(row(lamps, lamp), point, -1.0)
    square, radius = dot(offset, offset), lamps[lamp, 6]
    direction, wrap = unit(offset), 0.5 * radius / np.sqrt(square + radius**2)
    cosine = max(dot(direction, normal) + wrap, 0.0) / (1 + wrap)
    return direction, scaled(row(lamps, lamp, 3), cosine / (square + radius**2))


@inlined
def _lit(
    hierarchy: Hierarchy,
    stack: np.ndarray,
    lamps: np.ndarray,
    point: Vector,
    normal: Vector,
    choice: float,
    spot: Vector,
) -> tuple[Vector, float]:
    """All lamps' unshadowed light, and 1 if a ray reaches one that is chosen by its share of it."""
    total, chosen = (0.0, 0.0, 0.0), -1
    for lamp in range(len(lamps)):
        light = _towards(lamps, lamp, point, normal)[1]
        total = plus(total, light, 1.0)
        if light[1] > 1e-9:
            share = light[1] / total[1]
            chosen = lamp if choice < share else chosen
            choice = choice / share if choice < share else (choice - share) / (1 - share + 1e-9)
    if chosen < 0:
        return total, 0.0
    ray = plus(plus(row(lamps, chosen), spot, lamps[chosen, 6]), point, -1.0)
    return total, 1.0 if cast(hierarchy, stack, point, ray, 1.0, True)[0] < 0 else 0.0


@kernel
def gather(
    hierarchy: Hierarchy,
    surfaces: Surfaces,
    lights: Lights,
    eye: np.ndarray,
    width: int,
    seen: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Noisy samples: the mirrored light with the lamps' visibility, and the bounced light."""
    faces, owners, face_normals, _, colours, _, materials, _ = surfaces
    (sky, lamps), stack = lights, np.empty(MAX_DEPTH, np.int32)
    sharp, soft = np.zeros((len(seen), 4), np.float32), np.zeros((len(seen), 4), np.float32)
    for pixel, face in enumerate(seen):
        if face < 0:
            continue
        y, x = divmod(pixel, width)
        ray, normal = plus(row(points, pixel), row(eye, 3), -1.0), row(normals, pixel)
        clearance = 3e-4 * np.sqrt(dot(ray, ray))
        point = plus(row(points, pixel), facing(face_normals, face, ray), clearance)
        choice = _chance(x, y, 0)
        spot = _on_sphere(_chance(x, y, 1), _chance(x, y, 2))
        sharp[pixel, 3] = _lit(hierarchy, stack, lamps, point, normal, choice, spot)[1]

        # Four pixels of one surface share the rays that go further.
        first = pixel - x % 2 - y % 2 * width
        alike = seen[first] >= 0 and owners[seen[first]] == owners[face]
        if first != pixel and alike and dot(normal, row(normals, first)) > 0.9:
            put(sharp, pixel, row(sharp, first))
            put(soft, pixel, row(soft, first))
            continue
        x, y = x // 2, y // 2
        choice, spot = _chance(x, y, 0), _on_sphere(_chance(x, y, 1), _chance(x, y, 2))
        gloss, roughness = materials[owners[face], GLOSS], materials[owners[face], ROUGHNESS]
        scatter = _on_sphere(_chance(x, y, 3), _chance(x, y, 4))
        for mirrored in range(2 if gloss > 0 and roughness < _MIRROR_ROUGHNESS else 1):
            if mirrored:
                direction = unit(plus(ray, normal, -2 * dot(ray, normal)))
                direction = unit(plus(direction, scatter, roughness))
            else:
                direction = unit(plus(normal, scatter, 0.999))  # Lambert's cosine law.
            met, distance, _, _ = cast(hierarchy, stack, point, direction, FAR, False)
            if met < 0:
                arriving = _sky(sky, direction)
            else:
                side = facing(face_normals, met, direction)
                there = plus(plus(point, direction, distance), side, clearance)
                direct, visible = _lit(hierarchy, stack, lamps, there, side, choice, spot)
                # Little light gets into a crevice, and no one ray may bring much.
                ambient = scaled(row(sky, AMBIENT), min(0.4 + distance, 1.0))
                limit = 12 * sky[AMBIENT, 1]
                falling = plus(ambient, direct, visible * min(limit / (direct[1] + 1e-9), 1.0))
                falling = plus(falling, (1.0, 1.0, 1.0), materials[owners[met], GLOW])
                colour = times(row(colours, faces[met, 0]), row(materials, owners[met], MEAN_TEXEL))
                arriving = times(falling, times(colour, colour))
            if mirrored:
                put(sharp, pixel, arriving)
            else:
                put(soft, pixel, arriving)
    return sharp, soft


@kernel
def smooth(
    samples: np.ndarray,
    spacing: int,
    width: int,
    points: np.ndarray,
    normals: np.ndarray,
    depths: np.ndarray,
) -> np.ndarray:
    """Average (N, 4) samples with the eight that are `spacing` pixels away, if on one surface."""
    smoothed, height = np.zeros_like(samples), len(samples) // width
    for y, x in np.ndindex(height, width):
        pixel = y * width + x
        if depths[pixel] >= FAR:
            continue
        point, normal = row(points, pixel), row(normals, pixel)
        tolerance = 1 / (depths[pixel] * 0.002 * (2 + spacing))
        colour, fourth, total = (0.0, 0.0, 0.0), 0.0, 0.0
        for i in range(y - spacing * (y >= spacing), min(y + spacing + 1, height), spacing):
            for j in range(x - spacing * (x >= spacing), min(x + spacing + 1, width), spacing):
                other = i * width + j
                gap = abs(dot(normal, plus(row(points, other), point, -1.0))) * tolerance
                weight = max(1 - gap, 0.0) * max(5 * dot(normal, row(normals, other)) - 4, 0.0)
                colour = plus(colour, row(samples, other), weight)
                fourth, total = fourth + weight * samples[other, 3], total + weight
        put(smoothed, pixel, scaled(colour, 1 / (total + 1e-9)))
        smoothed[pixel, 3] = fourth / (total + 1e-9)
    return smoothed


@kernel
def compose(
    surfaces: Surfaces,
    lights: Lights,
    eye: np.ndarray,
    width: int,
    seen: np.ndarray,
    points: np.ndarray,
    normals: np.ndarray,
    colours: np.ndarray,
    sharp: np.ndarray,
    soft: np.ndarray,
) -> np.ndarray:
    """The linear light that reaches the camera."""
    owners, materials, (sky, lamps) = surfaces.owners, surfaces.materials, lights
    light = np.empty_like(colours)
    for pixel, face in enumerate(seen):
        ray = unit(ray_through(eye, pixel % width, pixel // width))
        if face < 0:
            put(light, pixel, _sky(sky, ray))
            continue
        point, normal, visible = row(points, pixel), row(normals, pixel), sharp[pixel, 3]
        gloss, roughness = materials[owners[face], GLOSS], materials[owners[face], ROUGHNESS]
        falling = plus(row(soft, pixel), (1.0, 1.0, 1.0), materials[owners[face], GLOW])
        mirrored = row(sharp, pixel) if roughness < _MIRROR_ROUGHNESS else row(soft, pixel)
        spread = roughness**2 + 0.004
        for lamp in range(len(lamps)):
            direction, direct = _towards(lamps, lamp, point, normal)
            falling = plus(falling, direct, visible)
            if gloss > 0:  # The lobe of Trowbridge and Reitz, without its masking terms.
                halfway = dot(unit(plus(direction, ray, -1.0)), normal)
                lobe = spread / (4 * (halfway**2 * (spread - 1) + 1) ** 2)
                mirrored = plus(mirrored, direct, visible * lobe)
        grazing = (1 + dot(ray, normal)) ** 5 * (1 - roughness) ** 4  # After Schlick.
        share = gloss + min(10 * gloss, 1 - gloss) * grazing
        reflectance = times(row(colours, pixel), row(colours, pixel))
        put(light, pixel, plus(scaled(times(reflectance, falling), 1 - share), mirrored, share))
    return light
