"""Fit a head model to a scan of a head, or to a photo's depth map."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

from theodolite.core.errors import TheodoliteError
from theodolite.geometry import se3
from theodolite.geometry.cloud import PointCloud
from theodolite.geometry.mesh import Mesh, lengths
from theodolite.io import points as point_files
from theodolite.io.meshes import read_mesh
from theodolite.tasks.face.fitting.search import CELL_MM, face_poses, thin
from theodolite.tasks.face.fitting.solver import FitView, HeadFit, HeadFitter, Term
from theodolite.tasks.face.fitting.terms import SurfaceTerm, surface_samples
from theodolite.tasks.face.head_models.linear import HeadModel

ScanLike = point_files.CloudLike | Mesh
SCAN_SUFFIXES = (*point_files.SUFFIXES, ".stl", ".glb")
_MOUTH = "mouthSmile", "jawOpen", "mouthUpperUp", "mouthLowerDown", "mouthStretch", "cheekSquint"
EXPRESSIONS = (*_MOUTH, "eyeBlink")
"""The expressions that a fit allows for, so that they stay out of the neutral head."""
MILLIMETRES = {"m": 1000.0, "mm": 1.0, "cm": 10.0}
HEAD_RADIUS_MM = 230.0

_EXTENTS_MM = 60, 20_000
_MAX_CELLS = 400_000
_MAX_POINTS = 2_000_000
_MESH_SAMPLES = 200_000
_MIN_SMILE, _MIN_JAW_OPEN, _MIN_BLINK = 0.25, 0.1, 0.5
"""A smaller weight is more likely the shape of the face than an expression."""
_OFF_FACE_WEIGHT = 0.3
"""The weight of points beyond the face, where hair and clothes are likely."""
_MIN_COVERAGE = 0.35
_MAX_STRANGENESS = 10.0
_MAX_ROUGH_MM = 3.0


@dataclass(frozen=True, kw_only=True, eq=False)
class ScanFit:
    """Where a head lies in a scan, and how well it fits."""

    scan: str
    """The scan's path, or a description of it."""
    unit: str
    """The scan's unit, as found from the size of the face: "m", "cm" or "mm"."""
    scan_from_head: np.ndarray
    """(4, 4) transform from the head's millimetres to the scan's own frame and unit."""
    distance_mm: float
    """The median distance from the scan's points on the face to the head. It includes noise."""
    coverage: float
    """The fraction of the face that the scan shows."""
    expression: dict[str, float]
    """The expressions that were found in the scan, and removed from the head, from 0 to 1."""


def is_scan(path: Path) -> bool:
    """Whether a file is named like a point cloud or a mesh."""
    return path.suffix.lower() in SCAN_SUFFIXES and not path.is_dir()


def read_scan(source: ScanLike) -> PointCloud:
    """Read the known points of a cloud. A mesh's triangles are sampled, since they may be large."""
    mesh: Mesh | None = None
    if isinstance(source, Mesh):
        mesh, cloud = source, PointCloud(positions=source.vertices, colours=source.colours)
    elif isinstance(source, str | Path) and Path(source).suffix.lower() in (".stl", ".glb"):
        if (mesh := read_mesh(Path(source))) is None:
            raise TheodoliteError(f"{source} has no triangles; save the scan as a .ply file.")
        cloud = PointCloud(positions=mesh.vertices)
    else:
        cloud = point_files.read_cloud(source)
        if isinstance(source, str | Path) and len(cloud) < _MESH_SAMPLES:
            with suppress(TheodoliteError):  # Its points have been read, and they may be enough.
                mesh = read_mesh(Path(source))
    if len(cloud) > _MAX_POINTS:
        cloud = cloud.select(np.random.default_rng(0).random(len(cloud)) < _MAX_POINTS / len(cloud))
    cloud = cloud.select(np.isfinite(cloud.positions).all(axis=1))
    if mesh is None or len(cloud) >= _MESH_SAMPLES or not mesh.area > 0:
        return cloud
    added, colours = mesh.sample(_MESH_SAMPLES, np.random.default_rng(0))[0], cloud.colours
    if colours is not None:
        colours = np.vstack([colours, colours[KDTree(cloud.positions).query(added)[1]]])
    return PointCloud(positions=np.vstack([cloud.positions, added]), colours=colours)


def fit_scan(head: HeadModel, points: np.ndarray, name: str) -> tuple[np.ndarray, ScanFit]:
    """Find the face in (N, 3) points of unknown unit, and return its coefficients and its place."""
    low, origin, high = (
        np.percentile(points, [1, 50, 99], axis=0) if len(points) else np.zeros((3, 3))
    )
    extent = float(np.linalg.norm(high - low))
    fitter = HeadFitter(head, head.expressions(*EXPRESSIONS))
    units = [u for u, mm in MILLIMETRES.items() if _EXTENTS_MM[0] < extent * mm < _EXTENTS_MM[1]]
    for unit in sorted(units, key=MILLIMETRES.__getitem__):
        scaled = (points - origin) * MILLIMETRES[unit]
        scaled = scaled[lengths(scaled) < _EXTENTS_MM[1]]
        cells = thin(scaled, CELL_MM)
        if len(cells) > _MAX_CELLS:  # The middle of a scan is most likely its subject.
            cells = cells[np.argsort(lengths(cells))[:_MAX_CELLS]]
        for pose in face_poses(head, cells):
            if (fit := fit_surface(fitter, scaled, pose)) is not None:
                found = describe(fitter, fit, name, unit)
                found.scan_from_head[:3, 3] += origin
                return fit.identity.astype(np.float32), found
    raise TheodoliteError(
        f"no face was found in {name}, whose {len(points):,} points span {extent:.3g} units; give "
        "a scan at true size, in metres, centimetres or millimetres, that shows the nose and at "
        "least half of the face."
    )


def fit_surface(
    fitter: HeadFitter, points: np.ndarray, pose: np.ndarray, others: Sequence[Term] = ()
) -> HeadFit | None:
    """Fit a head to (N, 3) points in millimetres. Return None if they do not look like a face.

    Args:
        pose: the rough (4, 4) sensor-from-head pose.
        others: more measurements by the same sensor. They follow the surface in the fit's terms.
    """
    head = fitter.head
    centre = se3.apply(pose, 1000 * head.landmarks7(head.mean)).mean(axis=0)
    points = thin(points[lengths(points - centre) < HEAD_RADIUS_MM], 2.5)
    coarse = thin(_outer_layer(head, points, pose), CELL_MM)
    samples = surface_samples(head)
    term = SurfaceTerm(samples=samples, points=coarse, std=2, reach=12, region=samples.central)
    if len(coarse) < 50:
        return None
    view = FitView(terms=[term], sensor_from_head=pose, expression=np.zeros(len(EXPRESSIONS)))
    fit = HeadFit(identity=fitter.expected, views=[view])

    def run(fit: HeadFit, term: SurfaceTerm, steps: int, modes: int | None = None) -> HeadFit:
        fit = replace(fit, views=[replace(fit.views[0], terms=[term, *others])])
        for _ in range(steps):
            fit = fitter.step(fit, modes)
        return fit

    fit = run(run(fit, term, 2, 0), term, 3, 20)
    fit = run(fit, replace(term, std=1.5, reach=7), 2, 50)
    if not _is_face(fitter, fit):
        return None
    term = replace(term, points=points, std=1, reach=5)
    fit = run(fit, term, 2)
    view = fit.views[0]
    smile, jaw_open, *_, blink = view.expression
    mouth_moved = smile > _MIN_SMILE or jaw_open > _MIN_JAW_OPEN
    shown = np.array([*[mouth_moved] * len(_MOUTH), blink > _MIN_BLINK])
    fit = replace(fit, views=[replace(view, expression=shown * view.expression, varying=shown)])
    # The fit spreads outwards over the surface that it predicts well, so it stops at hair.
    noise = max(1.48 * _quality(fitter, fit)[0], 0.5)
    term = replace(term, std=noise, reach=max(4 * noise, 3.5), region=samples.on_face)
    region = np.where(samples.on_face, 1, _OFF_FACE_WEIGHT)
    return run(run(fit, term, 4), replace(term, region=region), 5)


def describe(fitter: HeadFitter, fit: HeadFit, name: str, unit: str) -> ScanFit:
    """Measure a result of `fit_surface`, for a scan whose own unit is `unit`."""
    view, (distance, coverage) = fit.views[0], _quality(fitter, fit)
    weights = zip(EXPRESSIONS, view.expression.round(2).tolist(), strict=True)
    return ScanFit(
        scan=name,
        unit=unit,
        scan_from_head=np.diag([*[1 / MILLIMETRES[unit]] * 3, 1]) @ view.sensor_from_head,
        distance_mm=distance,
        coverage=coverage,
        expression={name: weight for name, weight in weights if weight},
    )


def _outer_layer(head: HeadModel, points: np.ndarray, pose: np.ndarray) -> np.ndarray:
    """The points near the face, less those behind others. A mesh may have a mouth's inside."""
    samples, mean = surface_samples(head), 1000 * head.mean
    local = se3.apply(se3.invert(pose), points)
    tree = KDTree((samples.weights @ mean)[samples.on_face], balanced_tree=False)
    near = np.isfinite(tree.query(local, distance_upper_bound=15)[0])
    points, local = points[near], local[near]
    cells = np.floor(local[:, :2] / 3) @ [1000, 1]
    column = np.unique(cells, return_inverse=True)[1]
    front = np.full(len(points), -np.inf)
    np.maximum.at(front, column, local[:, 2])
    return points[local[:, 2] > front[column] - 5]


def _quality(fitter: HeadFitter, fit: HeadFit) -> tuple[float, float]:
    """The median distance of the points on the middle of the face, and how much they cover."""
    view = fit.views[0]
    term = view.terms[0]
    assert isinstance(term, SurfaceTerm)
    vertices = se3.apply(view.sensor_from_head, fitter.vertices(fit.identity, view.expression))
    centres = term.samples.weights @ vertices
    middle = term.samples.central
    nearest, distances, _ = replace(term, reach=12).match(vertices)
    if not middle[nearest].any():
        return np.inf, 0.0
    gaps = KDTree(term.points).query(thin(centres[middle], CELL_MM), distance_upper_bound=CELL_MM)
    return float(np.median(np.abs(distances[middle[nearest]]))), float(np.isfinite(gaps[0]).mean())


def _is_face(fitter: HeadFitter, fit: HeadFit) -> bool:
    """Whether a rough fit covers enough of the face, closely, with a plausible head."""
    distance, coverage = _quality(fitter, fit)
    strangeness = np.linalg.norm(fit.identity - fitter.expected)
    return bool(
        coverage >= _MIN_COVERAGE and distance <= _MAX_ROUGH_MM and strangeness <= _MAX_STRANGENESS
    )
