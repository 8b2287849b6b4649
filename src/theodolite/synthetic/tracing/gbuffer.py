"""The G-buffer, which holds the surface that each pixel sees, and edge antialiasing."""

from typing import NamedTuple

import numpy as np

from theodolite.synthetic.tracing.mipmaps import sample
from theodolite.synthetic.tracing.vectors import (
    Vector,
    cross,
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

FAR = 1e6
"""The depth of the sky."""
SUBPIXELS = ((-0.45, 0.15), (0.15, 0.45), (0.45, -0.15), (-0.15, -0.45))
"""The (x, y) offsets of the antialiasing samples from a pixel's centre."""
SMOOTH, TEXTURE, GLOSS, ROUGHNESS, GLOW, MEAN_TEXEL = range(6)
"""The columns of `SceneArrays.materials`. The last is the first of three (RGB)."""


class SceneArrays(NamedTuple):
    """All the pieces of a scene, joined into arrays that compiled code can read."""

    vertices: np.ndarray
    faces: np.ndarray
    owners: np.ndarray
    """(F,) the index of each face's piece, which is also its row in `materials`."""
    face_normals: np.ndarray
    vertex_normals: np.ndarray
    colours: np.ndarray
    uv: np.ndarray
    """(V, 3) texture coordinates, as in `Piece.uv`."""
    materials: np.ndarray
    mipmaps: np.ndarray


class GBuffer(NamedTuple):
    """What each pixel sees, in world coordinates. The N = H * W pixels are in row order."""

    rays: np.ndarray
    """(4, 3) a ray's change with x, its change with y, the ray of pixel (0, 0), and the origin."""
    width: int
    faces: np.ndarray
    """(N,) the visible face, or -1 for the sky."""
    depths: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    """(N, 3) shading normals, which face the camera."""
    colours: np.ndarray
    """(N, 3) surface colours, gamma-encoded."""


@inlined
def pixel_ray(rays: np.ndarray, x: float, y: float) -> Vector:
    """The direction of the ray through a pixel, scaled to a depth of 1."""
    return plus(plus(row(rays, 2), row(rays, 0), x), row(rays, 1), y)


@inlined
def facing(normals: np.ndarray, face: int, ray: Vector) -> Vector:
    """A face's normal, flipped if needed so that it points against the ray."""
    normal = row(normals, face)
    return scaled(normal, -1.0 if dot(normal, ray) > 0 else 1.0)


@inlined
def _interpolate(values: np.ndarray, a: int, b: int, c: int, weights: Vector) -> Vector:
    """Blend three rows of (V, 3) values with barycentric weights."""
    first = scaled(row(values, a), weights[0])
    return plus(plus(first, row(values, b), weights[1]), row(values, c), weights[2])


@kernel
def fill_gbuffer(scene: SceneArrays, gbuffer: GBuffer) -> None:
    """Compute each pixel's point, normal and colour from its face and its depth."""
    vertices, faces, owners, face_normals, vertex_normals, paints, uv, materials, mipmaps = scene
    rays, width, seen, depths, points, normals, colours = gbuffer
    origin, pixel_size = row(rays, 3), np.sqrt(dot(row(rays, 0), row(rays, 0)))
    for pixel, face in enumerate(seen):
        if face < 0:
            continue
        ray = pixel_ray(rays, pixel % width, pixel // width)
        point = plus(origin, ray, depths[pixel])
        put(points, pixel, point)

        a, b, c, piece = faces[face, 0], faces[face, 1], faces[face, 2], owners[face]
        corner = row(vertices, a)
        ab, ac = minus(row(vertices, b), corner), minus(row(vertices, c), corner)
        area, offset = cross(ab, ac), minus(point, corner)
        scale = 1 / (dot(area, area) + 1e-30)
        u, v = dot(cross(offset, ac), area) * scale, dot(cross(ab, offset), area) * scale
        weights = 1 - u - v, u, v

        ray = unit(ray)
        normal = facing(face_normals, face, ray)
        slant = -dot(normal, ray)
        if materials[piece, SMOOTH]:
            blended = unit(_interpolate(vertex_normals, a, b, c, weights))
            normal = scaled(blended, -1.0 if dot(blended, normal) < 0 else 1.0)
            normal = unit(plus(normal, ray, -max(dot(normal, ray) + 0.02, 0.0)))
        put(normals, pixel, normal)

        colour, texture = _interpolate(paints, a, b, c, weights), int(materials[piece, TEXTURE])
        if texture >= 0:
            # Box mapping: drop the axis of `uv` along which the face's normal is largest.
            x, y, z = _interpolate(uv, a, b, c, weights)
            nx, ny, nz = cross(minus(row(uv, b), row(uv, a)), minus(row(uv, c), row(uv, a)))
            uv_area = max(abs(nx), abs(ny), abs(nz))
            s, t = (x, y) if abs(nz) >= uv_area else (x, z) if abs(ny) >= uv_area else (z, y)
            stretch = np.sqrt(uv_area * np.sqrt(scale) / (slant + 0.01))
            footprint = depths[pixel] * pixel_size * stretch + 1e-9
            colour = times(colour, sample(mipmaps, texture, s, t, footprint))
        put(colours, pixel, colour)


@kernel
def antialias(
    scene: SceneArrays,
    gbuffer: GBuffer,
    light: np.ndarray,
    sample_faces: np.ndarray,
    sample_depths: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Antialias the edges in (N, 3) light. Also return the share of each pixel that is not sky.

    The (4, N) faces and depths are those at `SUBPIXELS`. These samples are not shaded: each takes
    the light of the neighbouring pixel that sees the most similar surface.
    """
    rays, width, seen, depths, _, normals, _ = gbuffer
    owners, face_normals, height = scene.owners, scene.face_normals, len(seen) // width
    result, coverage = light.copy(), np.empty_like(depths)
    for pixel, face in enumerate(seen):
        y, x = divmod(pixel, width)
        coverage[pixel], on_edge = face >= 0, False
        left, right = pixel - (x > 0), pixel + (x < width - 1)
        for other in (left, right, pixel - width * (y > 0), pixel + width * (y < height - 1)):
            bent = face >= 0 and dot(row(normals, pixel), row(normals, other)) < 0.8
            apart = abs(depths[other] - depths[pixel]) > 0.04 * depths[pixel]
            on_edge |= bent or apart or _piece(owners, seen[other]) != _piece(owners, face)
        if not on_edge:
            continue
        total, covered = (0.0, 0.0, 0.0), 0
        for number, (dx, dy) in enumerate(SUBPIXELS):
            hit, depth = sample_faces[number, pixel], sample_depths[number, pixel]
            normal = facing(face_normals, hit, pixel_ray(rays, x + dx, y + dy))
            best, min_cost = pixel, 1e9
            for i in range(max(y - 1, 0), min(y + 2, height)):
                for j in range(max(x - 1, 0), min(x + 2, width)):
                    other = i * width + j
                    cost = 4.0 * (_piece(owners, seen[other]) != _piece(owners, hit))
                    cost += min(20 * abs(depths[other] - depth) / depth, 2.0)
                    cost += 0.2 * (abs(j - x - dx) + abs(i - y - dy))
                    cost -= dot(normal, row(normals, other))
                    best, min_cost = (other, cost) if cost < min_cost else (best, min_cost)
            total, covered = plus(total, row(light, best), 0.25), covered + (hit >= 0)
        put(result, pixel, total)
        coverage[pixel] = covered / 4
    return result, coverage


@inlined
def _piece(owners: np.ndarray, face: int) -> int:
    return owners[face] if face >= 0 else -1
