"""From a point cloud to a mesh, with the figures that say how far to trust it."""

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
from theodolite.core.settings import override
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh
from theodolite.geometry.simplify import simplify
from theodolite.io.meshes import read_mesh
from theodolite.io.points import CloudLike, read_cloud
from theodolite.tasks.surface import coverage, spectral
from theodolite.tasks.surface.config import FitConfig
from theodolite.tasks.surface.ground import Ground
from theodolite.tasks.surface.result import SurfaceResult
from theodolite.tasks.surface.scan import Scan, split_groups

if TYPE_CHECKING:
    from theodolite.tasks.surface.sap.network import ShapeAsPoints

Method = Literal["spectral", "fit", "network"]

MESH_SAMPLES = 200_000
"""What the published fit draws from a mesh that it is given."""


@dataclass(frozen=True)
class _Piece:
    """The mesh of one scan, in that scan's frame."""

    scan: Scan
    mesh: Mesh
    cell: float
    guess: coverage.Guesswork
    points: np.ndarray
    """Those of the survey's sample that the mesh should meet."""


class Surface:
    """Meshes from point clouds, which need no normals.

    Args:
        method: "spectral" takes seconds and needs no torch. The others are Shape As Points'.
        trim: remove what is far from the points. An open scan then gives an open mesh.
        ground: close what stands on open ground against that ground.
        cell: the detail to resolve, in the cloud's units. Unset: what the points can bear.
        max_faces: simplify to at most so many. A closed mesh stays closed.
        weights: for "network": a model file, a run folder, `hf://OWNER/REPO/FILE`, a published
            checkpoint, or a network itself.
        device: "auto", "cpu", "cuda", "cuda:N" or "mps". "spectral" always runs on the CPU.
        settings: changes to a published method's settings, such as `{"resolution": 256}`.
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
        for wrong, message in (
            (
                method not in get_args(Method),
                f"'{method}' is not a method; choose spectral, fit or network.",
            ),
            (trim and ground, "trim opens a mesh and ground closes it; choose one."),
            (
                cell is not None and not 0 < cell < np.inf,
                f"the cell is {cell}; give a positive length.",
            ),
            (
                max_faces is not None and max_faces < 4,
                f"a mesh needs 4 faces or more, not {max_faces}.",
            ),
            (weights is not None and method != "network", "only the method network has weights."),
            (
                bool(settings) and method == "spectral",
                "the method spectral has no settings to change.",
            ),
            (
                cell is not None and method != "spectral",
                f"the method {method} takes no cell; set its resolution.",
            ),
        ):
            if wrong:
                raise TheodoliteError(message)
        self._method, self._trim, self._ground = method, trim, ground
        self._cell, self._max_faces = cell, max_faces
        self._published: Callable[[Scan], tuple[Mesh, float]] | None = None
        self.network: ShapeAsPoints | None = None
        if method != "spectral":
            from theodolite.core.devices import choose_device
            from theodolite.tasks.surface.sap import runner as running

            chosen = choose_device(device)
            if method == "fit":
                self._published = partial(
                    running.run_fit, override(FitConfig(), settings or {}), chosen
                )
            else:
                self.network = running.load_network(weights, settings or {}).to(chosen)
                self._published = partial(running.run_network, self.network)

    def predict(self, cloud: CloudLike) -> SurfaceResult:
        """Mesh a `PointCloud`, a file, or an N x 3 array. Rows that are not finite are dropped."""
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
                scan = Scan.of(group)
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

    def _piece(self, scan: Scan) -> _Piece:
        if self._ground:
            ground = Ground.find(scan)
            slab = ground.mirrored(scan)
            mesh, cell = self._reconstruct(slab, scan.size * slab.size)
            measured, mesh = ground.close(
                replace(mesh, vertices=slab.to_input(mesh.vertices)), scan
            )
            cell, points = cell * slab.size, ground.raised(scan)
        else:
            mesh, cell = self._reconstruct(scan, scan.size)
            measured = mesh = coverage.trim(mesh, scan, cell) if self._trim else mesh
            points = scan.survey.points
        if not len(mesh.faces):
            raise TheodoliteError("no surface was found near the points.")
        return _Piece(scan, mesh, cell, coverage.guesswork(measured, scan), points)

    def _reconstruct(self, scan: Scan, size: float) -> tuple[Mesh, float]:
        """`size` is the scan's in the user's units."""
        if self._published is not None:
            return self._published(scan)
        scan = replace(scan, size=size, centre=scan.centre * size / scan.size)
        return spectral.reconstruct(scan, self._cell and self._cell / size)

    def _simplified(self, pieces: list[_Piece]) -> list[_Piece]:
        """Each piece gets its share of the faces."""
        if (most := self._max_faces) is None:
            return pieces
        total = sum(len(piece.mesh.faces) for piece in pieces)
        pieces = [
            replace(p, mesh=simplify(p.mesh, most * len(p.mesh.faces) // total)) for p in pieces
        ]
        if (least := sum(len(piece.mesh.faces) for piece in pieces)) > most:
            raise TheodoliteError(
                f"this shape needs {least} faces to keep its parts and holes, not {most}."
            )
        return pieces


def _sampled_if_mesh(path: Path) -> PointCloud | None:
    with suppress(TheodoliteError):  # Its points were read, so it is a cloud.
        if (mesh := read_mesh(path)) is not None:
            return PointCloud(positions=mesh.sample(MESH_SAMPLES, np.random.default_rng(0))[0])
    return None


def _assemble(pieces: list[_Piece], cloud: PointCloud, *, dropped: int) -> SurfaceResult:
    """Join the pieces in the cloud's frame, and add up their figures."""
    meshes, distances = [], []
    area = volume = guessed_area = guessed_volume = blur = used = 0.0
    for piece in pieces:
        scan, seen, mesh = piece.scan, piece.scan.survey, piece.mesh
        meshes.append(coverage.paint(mesh, scan, piece.cell))
        probes = piece.points[:: len(piece.points) // coverage.PROBES + 1]
        distances.append(coverage.distances_to_mesh(probes, mesh) * scan.size)
        area += mesh.area * scan.size**2
        volume += mesh.signed_volume() * scan.size**3
        guessed_area += piece.guess.area * scan.size**2
        guessed_volume += piece.guess.volume * scan.size**3
        offset = max(
            0.25 * seen.noise, 0.03 * piece.cell, float(np.median(distances[-1])) / scan.size / 4
        )
        blur += mesh.area * offset * scan.size**3
        used += len(scan.cloud) * (1 - seen.stray_share)

    unsupported, uncertainty = min(guessed_area / area, 1), blur + guessed_volume
    guessed = unsupported > 0.1 or (unsupported > 0.02 and guessed_volume > 0.02 * volume)
    known = all(mesh.closed for mesh in meshes) and not guessed and uncertainty < 0.5 * volume
    starts = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes)]).tolist()
    colours = [mesh.colours for mesh in meshes if mesh.colours is not None]
    median, most = np.percentile(np.concatenate(distances), [50, 95]).tolist()
    return SurfaceResult(
        vertices=np.concatenate([p.scan.to_input(p.mesh.vertices) for p in pieces]),
        faces=np.concatenate([m.faces + start for m, start in zip(meshes, starts, strict=False)]),
        colours=np.concatenate(colours) if colours else None,
        cell=max(piece.cell * piece.scan.size for piece in pieces),
        volume=volume if known else None,
        volume_uncertainty=uncertainty if known else None,
        unsupported=unsupported,
        distance=median,
        distance_95=most,
        points=len(cloud),
        dropped=dropped,
        strays=round(len(cloud) - used),
        up=cloud.up,
    )
