"""Turn finished meshes into a `SurfaceResult`, with measurements of how well they fit the cloud."""

from dataclasses import dataclass

import numpy as np

from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh
from theodolite.tasks.surface import coverage
from theodolite.tasks.surface.result import SurfaceResult
from theodolite.tasks.surface.scan import PreparedScan


@dataclass(frozen=True)
class Piece:
    """The mesh of one group of points, in the coordinates of its prepared scan."""

    scan: PreparedScan
    mesh: Mesh
    cell: float
    unsupported: tuple[float, float]
    """The area and the volume that `coverage.unsupported` estimates."""
    points: np.ndarray
    """The points of the scan's sample that should lie on the mesh."""
    cut_and_fill: tuple[float, float] | None = None
    """The volumes above and below the ground, if the mesh was closed against it."""


def measure_pieces(pieces: list[Piece], cloud: PointCloud) -> SurfaceResult:
    """Join the pieces in the cloud's coordinates, and add up their measurements."""
    meshes, distances = [], []
    area = volume = gap_area = gap_volume = noise_volume = used = 0.0
    for piece in pieces:
        scan, sample, mesh = piece.scan, piece.scan.sample, piece.mesh
        meshes.append(coverage.transfer_colours(mesh, scan, piece.cell))
        probes = piece.points[:: len(piece.points) // coverage.PROBES + 1]
        distances.append(coverage.distances_to_mesh(probes, mesh) * scan.size)
        area += mesh.area * scan.size**2
        volume += mesh.signed_volume() * scan.size**3
        gap_area += piece.unsupported[0] * scan.size**2
        gap_volume += piece.unsupported[1] * scan.size**3
        typical = float(np.median(distances[-1])) / scan.size
        offset = max(0.25 * sample.noise, 0.03 * piece.cell, typical / 4)
        noise_volume += mesh.area * offset * scan.size**3
        used += len(scan.cloud) * (1 - sample.outlier_share)

    unsupported, uncertainty = min(gap_area / area, 1), noise_volume + gap_volume
    has_gaps = unsupported > 0.1 or (unsupported > 0.02 and gap_volume > 0.02 * volume)
    known = all(mesh.closed for mesh in meshes) and not has_gaps and uncertainty < 0.5 * volume
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)]).tolist()
    colours = [mesh.colours for mesh in meshes if mesh.colours is not None]
    median, high = np.percentile(np.concatenate(distances), [50, 95]).tolist()
    joined = Mesh(
        vertices=np.concatenate([p.scan.to_input(p.mesh.vertices) for p in pieces]),
        faces=np.concatenate([m.faces + start for m, start in zip(meshes, starts, strict=False)]),
    )
    earthworks = [np.multiply(p.cut_and_fill, p.scan.size**3) for p in pieces if p.cut_and_fill]
    cut, fill = np.sum(earthworks, axis=0).tolist() if earthworks and known else (None, None)
    # Outliers count here, since it may be most of the cloud that was taken for outliers.
    wanted = [p.scan.to_input(p.points) for p in pieces] if earthworks else None
    return SurfaceResult(
        vertices=joined.vertices,
        faces=joined.faces,
        colours=np.concatenate(colours) if colours else None,
        cell=max(piece.cell * piece.scan.size for piece in pieces),
        volume=volume if known else None,
        volume_uncertainty=uncertainty if known else None,
        unsupported=unsupported,
        distance=median,
        distance_95=high,
        points=len(cloud),
        dropped=0,
        strays=round(len(cloud) - used),
        missed=coverage.missed_share(np.vstack(wanted) if wanted else cloud.positions, joined),
        cut=cut,
        fill=fill,
    )


def measure_range_mesh(mesh: Mesh, cloud: PointCloud, cell: float | None) -> SurfaceResult:
    """Measure a mesh whose vertices are the cloud's own points, so that all of it is supported."""
    distances = coverage.distances_to_mesh(coverage.draw_probes(cloud.positions), mesh)
    median, high = np.percentile(distances, [50, 95]).tolist()
    missed = coverage.missed_share(cloud.positions, mesh)
    return SurfaceResult(
        vertices=mesh.vertices,
        faces=mesh.faces,
        colours=mesh.colours,
        cell=cell or float(np.sqrt(2 * np.median(mesh.face_areas))),
        volume=None,
        volume_uncertainty=None,
        unsupported=0.0,
        distance=median,
        distance_95=high,
        points=len(cloud),
        dropped=0,
        strays=round(missed * len(cloud)),
        missed=missed,
    )
