"""`Surface`, which turns a point cloud into a mesh and measures how reliable it is."""

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, get_args

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.reads import files_read_by, remembers_reads
from theodolite.geometry.cloud import PointCloud, Up
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.simplify import simplify
from theodolite.io.meshes import read_mesh
from theodolite.io.points import CloudLike, read_cloud
from theodolite.io.points.columns import Columns
from theodolite.tasks.surface import coverage, range_mesh
from theodolite.tasks.surface.ground import GroundPlane
from theodolite.tasks.surface.measuring import Piece, measure_pieces, measure_range_mesh
from theodolite.tasks.surface.result import SurfaceResult
from theodolite.tasks.surface.sampling import check_count
from theodolite.tasks.surface.scan import PreparedScan, split_groups
from theodolite.tasks.surface.spectral.reconstruction import reconstruct, reconstruct_open

if TYPE_CHECKING:
    from theodolite.tasks.surface.sap.network import ShapeAsPoints

Method = Literal["spectral", "fit", "network"]

MESH_SAMPLES = 200_000
"""The number of points that the published fit draws if its input is a mesh."""
MAX_MISSED = 0.4
"""A warning is given if a larger share of the points is far from the mesh."""
MIN_RAISED = 20
"""The fewest points that make a heap or a pit."""


class Surface:
    """Reconstructs meshes from point clouds. The points do not need normals.

    Args:
        method: "spectral" takes seconds and does not use torch. "fit" and "network" are the two
            methods of Shape As Points.
        trim: remove surface that is far from the points, so an open scan gives an open mesh.
        ground: find the ground plane, close what stands on it against that plane, and measure the
            volumes above it (`cut`) and below it (`fill`).
        cell: the size of the smallest detail, in the cloud's units. None chooses it from the
            points' spacing and noise.
        max_faces: simplify the mesh to at most this many faces. A closed mesh stays closed.
        weights: for "network": a model file, a run folder, `hf://OWNER/REPO/FILE`, a published
            checkpoint, or a `ShapeAsPoints` module.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". "spectral" always runs on the CPU.
        settings: changes to the settings of "fit" or "network", such as `{"resolution": 256}`.
        viewpoint: the sensor's x, y and z, in place of the cloud's own. With `trim`, the faces
            turn to it.
        up: the axis that points up, "z" or "-y", in place of the cloud's own.
        columns: the x, y and z columns of a table or an array, by header or counted from 1.
    """

    @remembers_reads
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
        viewpoint: Sequence[float] | np.ndarray | str | None = None,
        up: Up | None = None,
        columns: Columns | None = None,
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
        if up not in (None, *get_args(Up)):
            raise TheodoliteError(f"'{up}' is not a known up axis; choose z or -y.")
        self._viewpoint = None if viewpoint is None else _position(viewpoint)
        self._up, self._columns = up, columns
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
        cloud = read_cloud(cloud, columns=self._columns)
        if sources and self._method == "fit":
            cloud = _sampled_if_mesh(sources[0]) or cloud
        finite = np.logical_and.reduce([np.isfinite(column) for column in cloud.positions.T])
        cloud = cloud if finite.all() else cloud.select(finite)
        viewpoint = _merged(cloud.viewpoint) if self._viewpoint is None else self._viewpoint
        cloud = replace(cloud, viewpoint=viewpoint, up=self._up or cloud.up)
        prefix = f"{sources[0]}: " if sources else ""
        try:
            result = self._mesh(cloud)
        except TheodoliteError as error:
            raise TheodoliteError(f"{prefix}{error}") from error
        if result.missed > MAX_MISSED:
            warnings.warn(
                f"{prefix}the mesh misses much of the cloud: {result.missed:.0%} of the points are "
                "far from it. For a scan from one place, use --trim with --viewpoint. Otherwise, "
                "crop the distant points away, or ask for more detail.",
                TheodoliteWarning,
                stacklevel=2,
            )
        read = *sources, *files_read_by(self)
        return replace(result, dropped=len(finite) - len(cloud), up=cloud.up, sources=read)

    def _mesh(self, cloud: PointCloud) -> SurfaceResult:
        check_count(len(cloud))
        if not self._trim:
            return measure_pieces(self._simplified(self._pieces(cloud)), cloud)
        if cloud.viewpoint is None and range_mesh.scanned_from_origin(cloud):
            cloud = replace(cloud, viewpoint=np.zeros(3))
        single = None if cloud.viewpoint is None or cloud.viewpoint.ndim == 2 else cloud.viewpoint
        if (
            single is not None
            and self._published is None
            and range_mesh.is_scene(cloud, single)
            and range_mesh.seen_from(cloud, single)
        ):
            result = measure_range_mesh(self._range_mesh(cloud, single), cloud, self._cell)
        else:
            result = measure_pieces(self._simplified(self._pieces(cloud)), cloud)
        return replace(result, viewpoint=single)

    def _range_mesh(self, cloud: PointCloud, viewpoint: np.ndarray) -> Mesh:
        limit = self._max_faces or 2 * range_mesh.MAX_VERTICES
        count = min(max(2 * limit, 1000), range_mesh.MAX_VERTICES)
        while True:
            mesh = range_mesh.mesh_from_viewpoint(
                cloud, viewpoint, cell=self._cell, max_vertices=count
            )
            if not len(mesh.faces):
                raise TheodoliteError("no surface was found; allow more faces or a smaller cell.")
            if len((mesh := simplify(mesh, limit)).faces) <= limit:
                return mesh
            count //= 2  # Simplifying keeps every part and hole, but fewer points make fewer.

    def _pieces(self, cloud: PointCloud) -> list[Piece]:
        groups, pieces, failures = split_groups(cloud), [], []
        for group in groups:
            try:
                scan = PreparedScan.from_cloud(group, allow_plane=self._trim)
            except TheodoliteError as error:
                failures.append((len(group), error))
            else:
                pieces.append(self._piece(scan))
        if not pieces:
            raise failures[0][1]
        for count, cause in failures:
            message = f"a separate group of {count:,} points was left out: {cause}"
            warnings.warn(message, TheodoliteWarning, stacklevel=4)
        return pieces

    def _piece(self, scan: PreparedScan) -> Piece:
        if self._ground:
            return self._earthworks(scan)
        if not self._trim:
            # Stations inside a room would turn a closed mesh inside out.
            scan = replace(scan, cloud=replace(scan.cloud, viewpoint=None))
            mesh, cell = self._reconstruct(scan, scan.size)
        elif self._published is None:
            mesh, cell = reconstruct_open(scan, self._cell and self._cell / scan.size)
        else:
            mesh, cell = self._published(scan)
            mesh = coverage.trim(mesh, scan, cell)
        if not len(mesh.faces):
            raise TheodoliteError("no surface was found near the points.")
        if (viewpoint := scan.cloud.viewpoint) is not None and viewpoint.ndim == 1:
            mesh = coverage.face_viewpoint(mesh, viewpoint)
        return Piece(scan, mesh, cell, coverage.unsupported(mesh, scan), scan.sample.points)

    def _earthworks(self, scan: PreparedScan) -> Piece:
        """Mesh what stands on the ground, or else the pits, and measure both."""
        ground = GroundPlane.find(scan)
        heaps, pits = self._standing_on(ground, scan), self._standing_on(ground.flipped(), scan)
        cut, fill = (0 if side is None else side.mesh.signed_volume() for side in (heaps, pits))
        heaps = heaps if cut > 0.01 * fill else None  # Bumps in the ground are not the subject.
        if (piece := heaps or pits) is None:
            raise TheodoliteError("nothing stands on the ground: all the points lie on a plane.")
        if heaps is None:
            message = "no heap stands on the ground, so the mesh and its volume are a pit below it."
            warnings.warn(message, TheodoliteWarning, stacklevel=6)
        elif not ground.up_known and ground.axes[2, 2] < -0.9:
            message = (
                "the cloud does not say which way is up, and its larger shapes point along -z, so "
                "that was taken for up. If they are pits below the ground, give --up z."
            )
            warnings.warn(message, TheodoliteWarning, stacklevel=6)
        return replace(piece, cut_and_fill=(cut, fill))

    def _standing_on(self, ground: GroundPlane, scan: PreparedScan) -> Piece | None:
        points = ground.points_above(scan)
        if len(points) < MIN_RAISED:
            return None
        slab = ground.mirrored(scan)
        mesh, cell = self._reconstruct(slab, scan.size * slab.size)
        measured, mesh = ground.close(replace(mesh, vertices=slab.to_input(mesh.vertices)), scan)
        if not len(mesh.faces):
            return None
        return Piece(scan, mesh, cell * slab.size, coverage.unsupported(measured, scan), points)

    def _reconstruct(self, scan: PreparedScan, size: float) -> tuple[Mesh, float]:
        """Mesh a scan whose longest side is `size` in the input's units. Also return the cell."""
        if self._published is not None:
            return self._published(scan)
        scan = replace(scan, size=size, centre=scan.centre * size / scan.size)
        return reconstruct(scan, self._cell and self._cell / size)

    def _simplified(self, pieces: list[Piece]) -> list[Piece]:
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


def _position(values: Sequence[float] | np.ndarray | str) -> np.ndarray:
    numbers = values.replace(",", " ").split() if isinstance(values, str) else values
    with suppress(TypeError, ValueError):
        if (position := np.array(numbers, float)).shape == (3,) and np.isfinite(position).all():
            return position
    raise TheodoliteError(f"the viewpoint is {values}; give three numbers, as x, y and z.")


def _merged(viewpoint: np.ndarray | None) -> np.ndarray | None:
    """Reduce the viewpoints of a single station to one, and ignore any that are not finite."""
    if viewpoint is None or not (viewpoint.size and np.isfinite(viewpoint).all()):
        return None
    first = viewpoint.reshape(-1, 3)[0]
    return first.astype(float) if (viewpoint == first).all() else viewpoint
