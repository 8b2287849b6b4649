"""What each pixel sees: the face, its normal and its colour."""

from typing import NamedTuple

import numpy as np

from theodolite.synthetic.tracing.hierarchy import MAX_DEPTH, Hierarchy, cast
from theodolite.synthetic.tracing.mipmaps import Vector, sample
from theodolite.synthetic.tracing.vectors import (
    blend,
    cross,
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

FAR = 1e6
SMOOTH, TEXTURE, GLOSS, ROUGHNESS, GLOW, MEAN_TEXEL = range(6)
"""The columns of `Surfaces.materials`. The last is the first of three."""


class Surfaces(NamedTuple):
    """All the pieces of a scene, as one mesh."""

    faces: np.ndarray
    owners: np.ndarray
    """(F,): each face's piece."""
    face_normals: np.ndarray
    vertex_normals: np.ndarray
    colours: np.ndarray
    uv: np.ndarray
    """(F, 7): (u, v) of each corner, then how much of the texture a metre covers."""
    materials: np.ndarray
    pyramids: np.ndarray


@kernel
def find_normals(vertices: np.ndarray, faces: np.ndarray) -> tuple[np.ndarray, ...]:
    """The unit normals of the faces, the sums of those at each vertex, and twice each area."""
    of_faces, of_vertices = np.empty(faces.shape, np.float32), np.zeros_like(vertices)
    areas = np.empty(len(faces), np.float32)
    for face in range(len(faces)):
        a, b, c = faces[face]
        corner = row(vertices, a)
        normal = cross(plus(row(vertices, b), corner, -1.0), plus(row(vertices, c), corner, -1.0))
        areas[face] = np.sqrt(dot(normal, normal))
        put(of_faces, face, unit(normal))
        for vertex in (a, b, c):
            put(of_vertices, vertex, plus(row(of_vertices, vertex), normal, 1.0))
    for vertex in range(len(vertices)):
        put(of_vertices, vertex, unit(row(of_vertices, vertex)))
    return of_faces, of_vertices, areas


@inlined
def ray_through(eye: np.ndarray, x: float, y: float) -> Vector:
    """A pixel's ray, whose parameter is the depth along z.

    Args:
        eye: (4, 3): the ray's change with x, with y, that of pixel (0, 0), and their origin.
    """
    return plus(plus(row(eye, 2), row(eye, 0), x), row(eye, 1), y)


@kernel
def look(hierarchy: Hierarchy, eye: np.ndarray, height: int, width: int) -> tuple[np.ndarray, ...]:
    """Each pixel's face or -1, its depth, and the weights of the face's corners."""
    faces, depths = np.empty(height * width, np.int32), np.empty(height * width, np.float32)
    weights, stack = np.empty((height * width, 3), np.float32), np.empty(MAX_DEPTH, np.int32)
    for y, x in np.ndindex(height, width):
        pixel, ray = y * width + x, ray_through(eye, x, y)
        faces[pixel], depths[pixel], u, v = cast(hierarchy, stack, row(eye, 3), ray, FAR, False)
        put(weights, pixel, (1 - u - v, u, v))
    return faces, depths, weights


@inlined
def facing(normals: np.ndarray, face: int, ray: Vector) -> Vector:
    """The normal of the side of a face that a ray meets."""
    normal = row(normals, face)
    return scaled(normal, -1.0 if dot(normal, ray) > 0 else 1.0)


@kernel
def describe(
    surfaces: Surfaces,
    eye: np.ndarray,
    width: int,
    seen: np.ndarray,
    depths: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pixel's point, the normal on the camera's side, and the colour with its gamma."""
    faces, owners, face_normals, vertex_normals, vertex_colours, uv, materials, pyramids = surfaces
    points, normals, colours = np.zeros_like(weights), np.zeros_like(weights), np.ones_like(weights)
    spacing = np.sqrt(dot(row(eye, 0), row(eye, 0)))
    for pixel, face in enumerate(seen):
        if face < 0:
            continue
        ray = ray_through(eye, pixel % width, pixel // width)
        put(points, pixel, plus(row(eye, 3), ray, depths[pixel]))
        ray, (w, u, v), piece = unit(ray), row(weights, pixel), owners[face]
        normal = facing(face_normals, face, ray)
        slant = -dot(normal, ray)
        if materials[piece, SMOOTH]:
            blended = unit(blend(vertex_normals, faces, face, u, v))
            normal = scaled(blended, -1.0 if dot(blended, normal) < 0 else 1.0)
            normal = unit(plus(normal, ray, -max(dot(normal, ray) + 0.02, 0.0)))
        put(normals, pixel, normal)

        colour = blend(vertex_colours, faces, face, u, v)
        texture = int(materials[piece, TEXTURE])
        if texture >= 0:
            across = w * uv[face, 0] + u * uv[face, 2] + v * uv[face, 4]
            down = w * uv[face, 1] + u * uv[face, 3] + v * uv[face, 5]
            footprint = depths[pixel] * spacing * uv[face, 6] / np.sqrt(slant + 0.01)
            colour = times(colour, sample(pyramids, texture, across, down, footprint + 1e-9))
        put(colours, pixel, colour)
    return points, normals, colours


@kernel
def soften_outlines(
    hierarchy: Hierarchy,
    surfaces: Surfaces,
    eye: np.ndarray,
    width: int,
    seen: np.ndarray,
    depths: np.ndarray,
    normals: np.ndarray,
    light: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The antialiased light, and the share of each pixel that is not sky.

    Four more rays go through each pixel on an outline. They are not shaded: each takes the light
    of the neighbouring pixel that sees most nearly what it does.
    """
    owners, face_normals, height = surfaces.owners, surfaces.face_normals, len(seen) // width
    softened, coverage = light.copy(), (seen >= 0).astype(np.float32)
    pieces, stack = np.where(seen >= 0, owners[seen], -1), np.empty(MAX_DEPTH, np.int32)
    for y, x in np.ndindex(height, width):
        pixel, outline = y * width + x, False
        left, right = pixel - (x > 0), pixel + (x < width - 1)
        for other in (left, right, pixel - width * (y > 0), pixel + width * (y < height - 1)):
            bent = seen[pixel] >= 0 and dot(row(normals, pixel), row(normals, other)) < 0.8
            apart = abs(depths[other] - depths[pixel]) > 0.04 * depths[pixel]
            outline |= bent or apart or pieces[other] != pieces[pixel]
        if not outline:
            continue
        total, covered = (0.0, 0.0, 0.0), 0
        for dx, dy in ((-0.45, 0.15), (0.15, 0.45), (0.45, -0.15), (-0.15, -0.45)):
            ray = ray_through(eye, x + dx, y + dy)
            face, depth, _, _ = cast(hierarchy, stack, row(eye, 3), ray, FAR, False)
            piece, normal = owners[face] if face >= 0 else -1, facing(face_normals, face, ray)
            best, least = pixel, 1e9
            for i in range(max(y - 1, 0), min(y + 2, height)):
                for j in range(max(x - 1, 0), min(x + 2, width)):
                    other = i * width + j
                    cost = 4.0 * (pieces[other] != piece) - dot(normal, row(normals, other))
                    cost += min(20 * abs(depths[other] - depth) / depth, 2.0)
                    cost += 0.2 * (abs(j - x - dx) + abs(i - y - dy))
                    best, least = (other, cost) if cost < least else (best, least)
            total, covered = plus(total, row(light, best), 0.25), covered + (face >= 0)
        put(softened, pixel, total)
        coverage[pixel] = covered / 4
    return softened, coverage
