"""Shading: lamps with soft shadows, one diffuse bounce, and reflections.

Each pixel gets only a few rays, so their results are denoised. Surface colours and unshadowed
lamp light have no noise. They are multiplied in after denoising, which keeps them sharp.
"""

from typing import NamedTuple

import numpy as np

from theodolite.synthetic.tracing.bvh import MAX_DEPTH, Bvh, cast
from theodolite.synthetic.tracing.gbuffer import (
    FAR,
    GLOSS,
    GLOW,
    MEAN_TEXEL,
    ROUGHNESS,
    GBuffer,
    SceneArrays,
    facing,
    pixel_ray,
)
from theodolite.synthetic.tracing.parts import Lighting
from theodolite.synthetic.tracing.vectors import (
    Vector,
    dot,
    inlined,
    kernel,
    minus,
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
"""Surfaces rougher than this show highlights, but no mirror image."""
_LATTICE = (1, 11, 29, 1, 27)
"""The generating vector of a lattice of 64 points."""


class Lights(NamedTuple):
    """A `Lighting` as arrays that compiled code can read."""

    sky: np.ndarray
    lamps: np.ndarray
    """(L, 7): position, power and radius."""


def pack_lights(lighting: Lighting) -> Lights:
    sky = [lighting.up, lighting.zenith, lighting.horizon, lighting.ground, lighting.ambient]
    lamps = [
        np.hstack([lamp.position, np.broadcast_to(lamp.power, 3), lamp.radius])
        for lamp in lighting.lamps
    ]
    return Lights(
        sky=np.array([np.broadcast_to(colour, 3) for colour in sky], float),
        lamps=np.array(lamps, float).reshape(-1, 7),
    )


@inlined
def _sky(sky: np.ndarray, direction: Vector) -> Vector:
    height = dot(row(sky, UP), direction)
    share = np.sqrt(height) if height > 0 else min(-8 * height, 1.0)
    far_end = row(sky, ZENITH if height > 0 else GROUND)
    return plus(scaled(row(sky, HORIZON), 1 - share), far_end, share)


@inlined
def _dither(x: int, y: int, which: int) -> float:
    """One of a pixel's five sample values in [0, 1), spread evenly over each 8 x 8 block."""
    place = 0  # In Bayer's dither matrix.
    for bit in range(3):
        place = 4 * place + 2 * ((x ^ y) >> bit & 1) + (y >> bit & 1)
    block = (x // 8 * 73856093 ^ y // 8 * 19349663 ^ which * 83492791) * 2654435761 >> 16 & 1023
    value = (place * _LATTICE[which] + block / 1024) / 64
    return value - np.floor(value)


@inlined
def _on_sphere(first: float, second: float) -> Vector:
    z, angle = 2 * first - 1, np.float32(2 * np.pi * second)
    radius = np.sqrt(max(1 - z * z, 0.0))
    return radius * np.cos(angle), radius * np.sin(angle), z


@inlined
def _lamp_light(
    lamps: np.ndarray, lamp: int, point: Vector, normal: Vector
) -> tuple[Vector, Vector]:
    """The direction to a lamp, and its light on a white surface without shadows."""
    offset = minus(row(lamps, lamp), point)
    square, radius = dot(offset, offset), lamps[lamp, 6]
    direction, wrap = unit(offset), 0.5 * radius / np.sqrt(square + radius**2)
    cosine = max(dot(direction, normal) + wrap, 0.0) / (1 + wrap)
    return direction, scaled(row(lamps, lamp, 3), cosine / (square + radius**2))


@inlined
def _direct_light(
    bvh: Bvh,
    stack: np.ndarray,
    lamps: np.ndarray,
    point: Vector,
    normal: Vector,
    choice: float,
    spot: Vector,
) -> tuple[Vector, float]:
    """The unshadowed light of all lamps, and 1 or 0 for whether a shadow ray reaches a lamp.

    `choice` picks the lamp, in proportion to its light. `spot` is the target on its sphere.
    """
    total, chosen = (0.0, 0.0, 0.0), -1
    for lamp in range(len(lamps)):
        light = _lamp_light(lamps, lamp, point, normal)[1]
        total = plus(total, light, 1.0)
        if light[1] > 1e-9:
            share = light[1] / total[1]
            chosen = lamp if choice < share else chosen
            choice = choice / share if choice < share else (choice - share) / (1 - share + 1e-9)
    if chosen < 0:
        return total, 0.0
    ray = minus(plus(row(lamps, chosen), spot, lamps[chosen, 6]), point)
    return total, 1.0 if cast(bvh, stack, point, ray, 1.0, True)[0] < 0 else 0.0


@kernel
def trace_light(
    bvh: Bvh, scene: SceneArrays, lights: Lights, gbuffer: GBuffer
) -> tuple[np.ndarray, np.ndarray]:
    """Trace rays from each pixel's surface, giving two noisy (N, 4) arrays of samples.

    The first, `sharp`, holds the mirror reflection's RGB and the visibility of the lamps. The
    second, `soft`, holds the RGB of the diffuse bounce, and needs more denoising.
    """
    _, faces, owners, face_normals, _, colours, _, materials, _ = scene
    rays, width, seen, _, points, normals, _ = gbuffer
    (sky, lamps), stack = lights, np.empty(MAX_DEPTH, np.int32)
    sharp, soft = np.zeros((len(seen), 4), np.float32), np.zeros((len(seen), 4), np.float32)
    for pixel, face in enumerate(seen):
        if face < 0:
            continue
        y, x = divmod(pixel, width)
        ray, normal = minus(row(points, pixel), row(rays, 3)), row(normals, pixel)
        clearance = 3e-4 * np.sqrt(dot(ray, ray))
        point = plus(row(points, pixel), facing(face_normals, face, ray), clearance)
        choice = _dither(x, y, 0)
        spot = _on_sphere(_dither(x, y, 1), _dither(x, y, 2))
        sharp[pixel, 3] = _direct_light(bvh, stack, lamps, point, normal, choice, spot)[1]

        # A block of 2 x 2 pixels on one surface shares its bounce and reflection rays.
        first = pixel - x % 2 - y % 2 * width
        same_piece = seen[first] >= 0 and owners[seen[first]] == owners[face]
        if first != pixel and same_piece and dot(normal, row(normals, first)) > 0.9:
            put(sharp, pixel, row(sharp, first))
            put(soft, pixel, row(soft, first))
            continue
        x, y = x // 2, y // 2
        choice, spot = _dither(x, y, 0), _on_sphere(_dither(x, y, 1), _dither(x, y, 2))
        gloss, roughness = materials[owners[face], GLOSS], materials[owners[face], ROUGHNESS]
        scatter = _on_sphere(_dither(x, y, 3), _dither(x, y, 4))
        for specular in range(2 if gloss > 0 and roughness < _MIRROR_ROUGHNESS else 1):
            if specular:
                direction = unit(plus(ray, normal, -2 * dot(ray, normal)))
                direction = unit(plus(direction, scatter, roughness))
            else:
                direction = unit(plus(normal, scatter, 0.999))  # Lambert's cosine law.
            hit, distance = cast(bvh, stack, point, direction, FAR, False)
            if hit < 0:
                arriving = _sky(sky, direction)
            else:
                side = facing(face_normals, hit, direction)
                hit_point = plus(plus(point, direction, distance), side, clearance)
                direct, visible = _direct_light(bvh, stack, lamps, hit_point, side, choice, spot)
                # Darken crevices, and clamp each sample so that no bright speckles appear.
                ambient = scaled(row(sky, AMBIENT), min(0.4 + distance, 1.0))
                limit = 12 * sky[AMBIENT, 1]
                incoming = plus(ambient, direct, visible * min(limit / (direct[1] + 1e-9), 1.0))
                incoming = plus(incoming, (1.0, 1.0, 1.0), materials[owners[hit], GLOW])
                colour = times(row(colours, faces[hit, 0]), row(materials, owners[hit], MEAN_TEXEL))
                arriving = times(incoming, times(colour, colour))
            if specular:
                put(sharp, pixel, arriving)
            else:
                put(soft, pixel, arriving)
    return sharp, soft


@kernel
def denoise(samples: np.ndarray, spacing: int, gbuffer: GBuffer) -> np.ndarray:
    """Average (N, 4) samples with eight neighbours `spacing` pixels away, within a surface."""
    _, width, _, depths, points, normals, _ = gbuffer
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
                gap = abs(dot(normal, minus(row(points, other), point))) * tolerance
                weight = max(1 - gap, 0.0) * max(5 * dot(normal, row(normals, other)) - 4, 0.0)
                colour = plus(colour, row(samples, other), weight)
                fourth, total = fourth + weight * samples[other, 3], total + weight
        put(smoothed, pixel, scaled(colour, 1 / (total + 1e-9)))
        smoothed[pixel, 3] = fourth / (total + 1e-9)
    return smoothed


@kernel
def shade(
    scene: SceneArrays, lights: Lights, gbuffer: GBuffer, sharp: np.ndarray, soft: np.ndarray
) -> np.ndarray:
    """Compute the (N, 3) linear light that reaches the camera, from `trace_light`'s samples.

    If the samples are empty, nothing blocks the light of the lamps and the sky.
    """
    owners, materials, (sky, lamps) = scene.owners, scene.materials, lights
    rays, width, seen, _, points, normals, colours = gbuffer
    light = np.empty_like(colours)
    for pixel, face in enumerate(seen):
        ray = unit(pixel_ray(rays, pixel % width, pixel // width))
        if face < 0:
            put(light, pixel, _sky(sky, ray))
            continue
        point, normal = row(points, pixel), row(normals, pixel)
        gloss, roughness = materials[owners[face], GLOSS], materials[owners[face], ROUGHNESS]
        if len(sharp):
            visible, bounced, mirrored = sharp[pixel, 3], row(soft, pixel), row(sharp, pixel)
        else:
            visible, mirrored = 1.0, _sky(sky, plus(ray, normal, -2 * dot(ray, normal)))
            height = dot(row(sky, UP), normal)
            bounced = plus(row(sky, AMBIENT), row(sky, ZENITH), 0.25 * (1 + height))
        incoming = plus(bounced, (1.0, 1.0, 1.0), materials[owners[face], GLOW])
        specular = mirrored if roughness < _MIRROR_ROUGHNESS else bounced
        spread = roughness**2 + 0.004
        for lamp in range(len(lamps)):
            direction, direct = _lamp_light(lamps, lamp, point, normal)
            incoming = plus(incoming, direct, visible)
            if gloss > 0:  # The GGX lobe, without its masking terms.
                halfway = dot(unit(minus(direction, ray)), normal)
                lobe = spread / (4 * (halfway**2 * (spread - 1) + 1) ** 2)
                specular = plus(specular, direct, visible * lobe)
        grazing = (1 + dot(ray, normal)) ** 5 * (1 - roughness) ** 4  # Schlick's Fresnel term.
        share = gloss + min(10 * gloss, 1 - gloss) * grazing
        reflectance = times(row(colours, pixel), row(colours, pixel))
        put(light, pixel, plus(scaled(times(reflectance, incoming), 1 - share), specular, share))
    return light
