"""`Surface`, which turns a point cloud into a mesh and measures how reliable it is."""

import os
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.simplify import simplify
from theodolite.io.meshes import read_mesh
from theodolite.io.points import CloudLike, read_cloud
from theodolite.tasks.surface import coverage
from theodolite.tasks.surface.ground import GroundPlane
from theodolite.tasks.surface.result import SurfaceResult
from theodolite.tasks.surface.scan import PreparedScan, split_groups
from theodolite.tasks.surface.spectral.reconstruction import reconstruct

if TYPE_CHECKING:
    from theodolite.tasks.surface.sap.network import ShapeAsPoints

Method = Literal["spectral", "fit", "network"]

MESH_SAMPLES = 200_000
"""The number of points that the published fit draws if its input is a mesh."""


@dataclass(frozen=True)
class _Piece:
    """The mesh of one group of points, in the coordinates of its prepared scan."""

    scan: PreparedScan
    mesh: Mesh
    cell: float
    unsupported: tuple[float, float]
    """The area and the volume that `coverage.unsupported` estimates."""
    points: np.ndarray
    """The points of the scan's sample that should lie on the mesh."""


class Surface:
    """Reconstructs meshes from point clouds. The points do not need normals.

    Args:
        method: "spectral" takes seconds and does not use torch. "fit" and "network" are the two
            methods of Shape As Points.
        trim: remove surface that is far from the points, so an open scan gives an open mesh.
        ground: find the ground plane, and close the object that stands on it against that plane.
        cell: the size of the smallest detail, in the cloud's units. None chooses it from the
            points' spacing and noise.
        max_faces: simplify the mesh to at most this many faces. A closed mesh stays closed.
        weights: for "network": a model file, a run folder, `hf://OWNER/REPO/FILE`, a published
            checkpoint, or a `ShapeAsPoints` module.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". "spectral" always runs on the CPU.
        settings: changes to the settings of "fit" or "network", such as `{"resolution": 256}`.
    """

    def __init__(
        self,
        *,
        method: Method = "spectral",
        trim: bool = False,
        ground: bool = False,
        cell: float | None = None,
        max_faces: int | None = None,
        weights: "PathLike | ShapeAsPoints | None" = None,
        device: str = "auto",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        if method not in get_args(Method):
            raise TheodoliteError(f"'{method}' is not a method; choose spectral, fit or network.")
        if trim and ground:
            raise TheodoliteError("trim opens a mesh and ground closes it; choose one.")
        if cell is not None and not 0 < cell < np.inf:
            raise TheodoliteError(f"the cell is {cell}; give a positive length.")
        if max_faces is not None and max_faces < 4:
            raise TheodoliteError(f"a mesh needs 4 faces or more, not {max_faces}.")
        if weights is not None and method != "network":
            raise TheodoliteError("only the method network has weights.")
        if settings and method == "spectral":
            raise TheodoliteError("the method spectral has no settings to change.")
        if cell is not None and method != "spectral":
            raise TheodoliteError(f"the method {method} takes no cell; set its resolution.")
        self._method, self._trim, self._ground = method, trim, ground
        self._cell, self._max_faces = cell, max_faces
        self._published: Callable[[PreparedScan], tuple[Mesh, float]] | None = None
        self.network: ShapeAsPoints | None = None
        """The loaded network if the method is "network", or else None."""
        if method != "spectral":
            from theodolite.core.devices import choose_device
            from theodolite.core.settings import override
            from theodolite.tasks.surface.loading import load_network
            from theodolite.tasks.surface.sap.fit import FitConfig, fit_scan
            from theodolite.tasks.surface.sap.runner import NetworkRunner

            chosen, settings = choose_device(device), settings or {}
            if method == "fit":
                self._published = partial(fit_scan, override(FitConfig(), settings), chosen)
            else:
                self.network = load_network(weights, settings).to(chosen)
                self._published = NetworkRunner(self.network)

    def predict(self, cloud: CloudLike) -> SurfaceResult:
        """Mesh a point cloud. Rows that are not finite are dropped.

        Args:
            cloud: a `PointCloud`, the path of a file, or an (N, 3) array.
        """
        sources = (Path(cloud).expanduser(),) if isinstance(cloud, str | os.PathLike) else ()
        cloud = read_cloud(cloud)
        if sources and self._method == "fit":
            cloud = _sampled_if_mesh(sources[0]) or cloud
        finite = np.isfinite(cloud.positions).all(axis=1)
        cloud = cloud if finite.all() else cloud.select(finite)
        try:
            pieces = self._simplified(self._pieces(cloud))
        except TheodoliteError as error:
            raise TheodoliteError(f"{sources[0]}: {error}" if sources else str(error)) from error
        result = _assemble(pieces, cloud, dropped=len(finite) - len(cloud))
        return replace(result, sources=sources)

    def _pieces(self, cloud: PointCloud) -> list[_Piece]:
        groups, pieces, failures = split_groups(cloud), [], []
        for group in groups:
            try:
                scan = PreparedScan.from_cloud(group)
            except TheodoliteError as error:
                failures.append((len(group), error))
            else:
                pieces.append(self._piece(scan))
        if not pieces:
            raise failures[0][1]
        for count, cause in failures:
            message = f"a separate group of {count:,} points was left out: {cause}"
            warnings.warn(message, TheodoliteWarning, stacklevel=3)
        return pieces

    def _piece(self, scan: PreparedScan) -> _Piece:
        if self._ground:
            ground = GroundPlane.find(scan)
            slab = ground.mirrored(scan)
            mesh, cell = self._reconstruct(slab, scan.size * slab.size)
            mesh = replace(mesh, vertices=slab.to_input(mesh.vertices))
            measured, mesh = ground.close(mesh, scan)
            cell, points = cell * slab.size, ground.points_above(scan)
        else:
            mesh, cell = self._reconstruct(scan, scan.size)
            measured = mesh = coverage.trim(mesh, scan, cell) if self._trim else mesh
            points = scan.sample.points
        if not len(mesh.faces):
            raise TheodoliteError("no surface was found near the points.")
        return _Piece(scan, mesh, cell, coverage.unsupported(measured, scan), points)

    def _reconstruct(self, scan: PreparedScan, size: float) -> tuple[Mesh, float]:
        """Mesh a scan whose longest side is `size` in the input's units. Also return the cell."""
        if self._published is not None:
            return self._published(scan)
        scan = replace(scan, size=size, centre=scan.centre * size / scan.size)
        return reconstruct(scan, self._cell and self._cell / size)

    def _simplified(self, pieces: list[_Piece]) -> list[_Piece]:
        """Simplify the pieces to `max_faces` in total, in proportion to their sizes."""
        if (limit := self._max_faces) is None:
            return pieces
        total = sum(len(piece.mesh.faces) for piece in pieces)
        pieces = [
            replace(p, mesh=simplify(p.mesh, limit * len(p.mesh.faces) // total)) for p in pieces
        ]
        if (needed := sum(len(piece.mesh.faces) for piece in pieces)) > limit:
            raise TheodoliteError(
                f"this shape needs {needed} faces to keep its parts and holes, not {limit}."
            )
        return pieces


def _sampled_if_mesh(path: Path) -> PointCloud | None:
    with suppress(TheodoliteError):  # The points were readable, so treat the file as a cloud.
        if (mesh := read_mesh(path)) is not None:
            return PointCloud(positions=mesh.sample(MESH_SAMPLES, np.random.default_rng(0))[0])
    return None


def _assemble(pieces: list[_Piece], cloud: PointCloud, *, dropped: int) -> SurfaceResult:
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
        dropped=dropped,
        strays=round(len(cloud) - used),
        up=cloud.up,
    )
