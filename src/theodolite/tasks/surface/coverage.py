"""Compare a mesh with its points: find unsupported regions, trim, colour, measure distances."""

from dataclasses import replace

import numpy as np

from theodolite.geometry.cutting import cut
from theodolite.geometry.kdtree import NeighbourSearch
from theodolite.geometry.mesh import Mesh, dots, lengths, unit
from theodolite.geometry.topology import label_parts
from theodolite.tasks.surface.sampling import find_outliers
from theodolite.tasks.surface.scan import MIN_SHARE, PreparedScan

PROBES = 5000
FAR = 3
"""A mesh is unsupported where the nearest point is more than this many spacings away."""


def unsupported(mesh: Mesh, scan: PreparedScan) -> tuple[float, float]:
    """Estimate the area that is far from any point, and the volume that it could be wrong by."""
    sample = scan.sample
    probes = mesh.sample(PROBES, np.random.default_rng(0))[0]
    distances, near = (found[:, 0] for found in scan.search.query(probes))
    local = np.sqrt(np.median(sample.areas[sample.neighbours[near]], axis=1))
    far = distances > FAR * local.clip(sample.spacing, 4 * sample.spacing)
    return mesh.area * float(far.mean()), mesh.area * float(np.mean(far * distances))


def drop_unsupported_parts(mesh: Mesh, points: np.ndarray, share: float = MIN_SHARE) -> Mesh:
    """Drop each connected part that is the nearest one for less than `share` of the points."""
    if mesh.parts <= 1:
        return mesh
    points = points[:: len(points) // 10_000 + 1]
    nearest = NeighbourSearch(mesh.vertices).query(points)[1][:, 0]
    support = np.bincount(mesh.part_of_vertex[nearest], minlength=mesh.parts)
    kept = support >= min(share * len(points), support.max())
    return mesh.select(kept[mesh.part_of_vertex[mesh.faces[:, 0]]])


def trim(mesh: Mesh, scan: PreparedScan, cell: float) -> Mesh:
    """Cut away the regions that are far from the points. Gaps of a few spacings stay filled."""
    points = scan.downsample(cell)[0].positions
    distances, near = NeighbourSearch(points).neighbours(9)
    kept = ~find_outliers(points, distances, near)
    spacing = np.median(distances[:, -1][near], axis=1)[kept] * np.sqrt(np.pi / 8)
    reach = 1.2 * spacing + scan.sample.noise + cell / 2
    distances, near = NeighbourSearch(points[kept]).query(mesh.vertices, within=3 * reach.max())
    excess = np.minimum(distances[:, 0] / np.append(reach, 1)[near[:, 0]], 3)

    if scan.sample.line_gap is not None:  # Lines have no random holes, so the rim can be narrower.
        excess = np.where(excess > 2.5, excess, np.minimum(1.5 * excess, 2.5))

    sides = mesh.faces[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    regions = label_parts(sides[(excess > 1)[sides].all(axis=1)], len(excess))
    wide = np.bincount(regions, excess > 2.5)[regions] > 0
    trimmed = cut(mesh, 1 - np.where(wide, excess, np.minimum(excess, 0.99)))
    return drop_unsupported_parts(trimmed, scan.sample.points, share=0.001)


def face_viewpoint(mesh: Mesh, viewpoint: np.ndarray) -> Mesh:
    """Turn over each part that shows mostly its back to a (3,) viewpoint."""
    offsets = mesh.vertices[mesh.faces].mean(axis=1) - viewpoint
    angles = dots(mesh.area_vectors, unit(offsets)) / dots(offsets, offsets)
    parts = mesh.part_of_vertex[mesh.faces[:, 0]]
    # From outside a closed part, the solid angles of its near and far sides cancel.
    behind = np.bincount(parts, angles) > 0.5 * np.bincount(parts, np.abs(angles))
    return replace(mesh, faces=np.where(behind[parts, None], mesh.faces[:, ::-1], mesh.faces))


def probes_and_tolerances(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw 500 of the points, and find how far from a mesh each may be before it counts as missed.

    That is the distance to its 16th neighbour among a few thousand probes. It is a few per cent of
    an object's size, and more where a scan is sparse.
    """
    probes = draw_probes(points)
    return probes[:500], NeighbourSearch(np.unique(probes, axis=0)).reach(probes[:500], 17)


def draw_probes(points: np.ndarray) -> np.ndarray:
    """Draw a few thousand of the points at random."""
    count = min(PROBES, len(points))
    return points[np.random.default_rng(0).choice(len(points), count, replace=False)]


def transfer_colours(mesh: Mesh, scan: PreparedScan, cell: float) -> Mesh:
    """Give each vertex the mean colour of the nearest points, if the cloud has colours."""
    if scan.cloud.colours is None:
        return mesh
    cloud = scan.downsample(cell)[0]
    assert cloud.colours is not None
    distances, near = NeighbourSearch(cloud.positions).query(mesh.vertices, 3, eps=1)
    weights = 1 / (distances**2 + (cell / 4) ** 2)
    colours = np.einsum("ij,ijk->ik", weights / weights.sum(axis=1)[:, None], cloud.colours[near])
    return replace(mesh, colours=np.rint(colours).astype(np.uint8))


def distances_to_mesh(points: np.ndarray, mesh: Mesh) -> np.ndarray:
    """Measure the distance from (N, 3) points to the nearest of eight candidate triangles."""
    areas, rng = mesh.face_areas, np.random.default_rng(0)
    # Candidates are found by markers: each face's centroid, and random points on large faces.
    extra = (areas * (50_000 / mesh.area)).astype(int)
    owners = np.repeat(np.flatnonzero(extra > 1), extra[extra > 1])
    shares = rng.dirichlet(np.ones(3), len(owners))
    markers = [
        sum(mesh.vertices.take(corner, axis=0) for corner in mesh.faces.T) / 3,
        np.einsum("ij,ijk->ik", shares, mesh.vertices[mesh.faces[owners]]),
    ]
    near = NeighbourSearch(np.concatenate(markers)).query(points, 8)[1]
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
