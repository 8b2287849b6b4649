"""How well the points and a mesh account for each other, and what follows from that."""

from dataclasses import dataclass, replace

import numpy as np

from theodolite.geometry.cutting import cut
from theodolite.geometry.mesh import Mesh, dots, lengths, unit
from theodolite.geometry.topology import label_parts
from theodolite.tasks.surface.neighbours import Neighbours
from theodolite.tasks.surface.scan import Scan
from theodolite.tasks.surface.spectral.reconstruction import supported_parts
from theodolite.tasks.surface.survey import find_strays

PROBES = 5000
FAR = 3
"""In spacings of the nearest points."""


@dataclass(frozen=True)
class Guesswork:
    """The part of a mesh that is far from any point."""

    area: float
    volume: float
    """What could lie between it and the truth: its area times its distance from the points."""


def guesswork(mesh: Mesh, scan: Scan) -> Guesswork:
    """Estimated from points drawn on the mesh."""
    seen = scan.survey
    probes = mesh.sample(PROBES, np.random.default_rng(0))[0]
    distances, near = (found[:, 0] for found in scan.search.of(probes))
    local = np.sqrt(np.median(seen.areas[seen.neighbours[near]], axis=1))
    far = distances > FAR * local.clip(seen.spacing, 4 * seen.spacing)
    return Guesswork(mesh.area * float(far.mean()), mesh.area * float(np.mean(far * distances)))


def trim(mesh: Mesh, scan: Scan, cell: float) -> Mesh:
    """Without the regions that are far from the points. Gaps of a few spacings stay filled."""
    points = scan.thinned(cell)[0].positions
    distances, near = Neighbours(points).of(points, 9)
    kept = ~find_strays(points, distances, near)
    spacing = np.median(distances[:, -1][near], axis=1)[kept] * np.sqrt(np.pi / 8)
    reach = 1.2 * spacing + scan.survey.noise + cell / 2
    distances, near = Neighbours(points[kept]).of(mesh.vertices, within=3 * reach.max())
    excess = np.minimum(distances[:, 0] / np.append(reach, 1)[near[:, 0]], 3)

    sides = mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    regions = label_parts(sides[(excess > 1)[sides].all(axis=1)], len(excess))
    wide = np.bincount(regions, excess > 2.5)[regions] > 0
    trimmed = cut(mesh, 1 - np.where(wide, excess, np.minimum(excess, 0.99)))
    return supported_parts(trimmed, scan.survey.points, share=0.001)


def paint(mesh: Mesh, scan: Scan, cell: float) -> Mesh:
    """Give each vertex the colour of the points around it, if they have any."""
    if scan.cloud.colours is None:
        return mesh
    cloud = scan.thinned(cell)[0]
    assert cloud.colours is not None
    distances, near = Neighbours(cloud.positions).of(mesh.vertices, 3, slack=1)
    weights = 1 / (distances**2 + (cell / 4) ** 2)
    colours = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1)[:, None], cloud.colours[near])
    return replace(mesh, colours=np.rint(colours).astype(np.uint8))


def distances_to_mesh(points: np.ndarray, mesh: Mesh) -> np.ndarray:
    """From (N, 3) points to the nearest triangle, among those with a marker near the point."""
    areas, rng = mesh.face_areas, np.random.default_rng(0)
    # One marker on each face, and more on large ones, whose middles may be far from a point.
    extra = (areas * (50_000 / mesh.area)).astype(int)
    owners = np.repeat(np.flatnonzero(extra > 1), extra[extra > 1])
    shares = rng.dirichlet(np.ones(3), len(owners))
    markers = [
        sum(mesh.vertices[corner] for corner in mesh.faces.T) / 3,
        np.einsum("ij,ijk->ik", shares, mesh.vertices[mesh.faces[owners]]),
    ]
    near = Neighbours(np.concatenate(markers)).of(points, 8)[1]
    faces = mesh.faces[np.r_[np.arange(len(areas)), owners][near.ravel()]]
    points = points.repeat(near.shape[1], axis=0)
    corners = [(mesh.vertices[corner] - points).astype(float) for corner in faces.T]
    normals = unit(np.cross(corners[1] - corners[0], corners[2] - corners[0]))
    over, to_sides = normals.any(axis=1), []
    for start, end in zip(corners, [*corners[1:], corners[0]], strict=True):
        side = end - start
        share = (-dots(start, side) / (dots(side, side) + 1e-300)).clip(0, 1)
        to_sides.append(lengths(start + share[:, None] * side))
        over &= dots(np.cross(start, end), normals) >= 0
    distances = np.where(over, np.abs(dots(corners[0], normals)), np.min(to_sides, axis=0))
    return distances.reshape(near.shape).min(axis=1)
