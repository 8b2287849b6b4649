"""Turn finished meshes into a `SurfaceResult`, with measurements of how well they fit the cloud."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from theodolite.core.threads import together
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
    # Outliers count as missed, since most of the cloud may have been taken for outliers.
    raised = [piece.scan.to_input(piece.points) for piece in pieces if piece.cut_and_fill]
    tested, tolerances = coverage.probes_and_tolerances(
        np.vstack(raised) if raised else cloud.positions
    )
    meshes, distances, missed, closed = [], [], np.ones(len(tested), bool), True
    area = volume = gap_area = gap_volume = noise_volume = used = 0.0
    for piece in pieces:
        scan, sample, mesh = piece.scan, piece.scan.sample, piece.mesh
        probes = piece.points[:: len(piece.points) // coverage.PROBES + 1]
        both = np.vstack([probes, (tested - scan.centre) / scan.size])
        lengths, finished = together(
            partial(coverage.distances_to_mesh, both, mesh), partial(_finish, piece)
        )
        coloured, is_closed, enclosed = finished
        lengths, closed = lengths * scan.size, closed and is_closed
        meshes.append(coloured)
        distances.append(lengths[: len(probes)])
        missed &= lengths[len(probes) :] > tolerances
        area += mesh.area * scan.size**2
        volume += enclosed * scan.size**3
        gap_area += piece.unsupported[0] * scan.size**2
        gap_volume += piece.unsupported[1] * scan.size**3
        typical = float(np.median(distances[-1])) / scan.size
        offset = max(0.25 * sample.noise, 0.03 * piece.cell, typical / 4)
        noise_volume += mesh.area * offset * scan.size**3
        used += len(scan.cloud) * (1 - sample.outlier_share)

    unsupported, uncertainty = min(gap_area / area, 1), noise_volume + gap_volume
    has_gaps = unsupported > 0.1 or (unsupported > 0.02 and gap_volume > 0.02 * volume)
    known = closed and not has_gaps and uncertainty < 0.5 * volume
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)]).tolist()
    colours = [mesh.colours for mesh in meshes if mesh.colours is not None]
    median, high = np.percentile(np.concatenate(distances), [50, 95]).tolist()
    earthworks = [np.multiply(p.cut_and_fill, p.scan.size**3) for p in pieces if p.cut_and_fill]
    cut, fill = np.sum(earthworks, axis=0).tolist() if earthworks and known else (None, None)
    return SurfaceResult(
        vertices=np.concatenate([p.scan.to_input(p.mesh.vertices) for p in pieces]),
        faces=np.concatenate([m.faces + start for m, start in zip(meshes, starts, strict=False)]),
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
        missed=float(missed.mean()),
        cut=cut,
        fill=fill,
    )


def _finish(piece: Piece) -> tuple[Mesh, bool, float]:
    """Colour a piece's mesh. Also find whether it is closed, and its volume."""
    mesh = piece.mesh
    return (
        coverage.transfer_colours(mesh, piece.scan, piece.cell),
        mesh.closed,
        mesh.signed_volume(),
    )


def measure_range_mesh(mesh: Mesh, cloud: PointCloud, cell: float | None) -> SurfaceResult:
    """Measure a mesh whose vertices are the cloud's own points, so that all of it is supported."""
    distances = coverage.distances_to_mesh(coverage.draw_probes(cloud.positions), mesh)
    median, high = np.percentile(distances, [50, 95]).tolist()
    tolerances = coverage.probes_and_tolerances(cloud.positions)[1]  # For the first probes.
    missed = float(np.mean(distances[: len(tolerances)] > tolerances))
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
