"""Scan-to-head distances, by the protocols of the NoW and Stirling benchmarks."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from theodolite.geometry.mesh import Mesh, dots, lengths, unit
from theodolite.geometry.topology import kernel
from theodolite.tasks.face.alignment import fit_similarity, transform

_CLUSTER = 32
_MAX_ITERATIONS = 60


@dataclass(frozen=True, kw_only=True)
class ScanProtocol:
    """Which part of a scan is scored, and how the head is aligned to it."""

    reach: float = 1.4
    """Size of the scored region, as `in_face` takes it."""
    scale: bool = True
    """Whether the alignment may scale the head."""
    refine: bool = True
    """Whether to refine the alignment of the landmarks by point-to-plane ICP."""


SCALE_FREE = ScanProtocol()
METRICAL = ScanProtocol(scale=False)
STIRLING = ScanProtocol(reach=1.2, refine=False)


def in_face(points: np.ndarray, landmarks: np.ndarray, reach: float = 1.4) -> np.ndarray:
    """Mask the (N, 3) points inside a sphere around the face with these (7, 3) landmarks."""
    bridge, nose = landmarks[1:3].mean(axis=0), landmarks[4]
    span = np.linalg.norm(landmarks[0] - landmarks[3]) + np.linalg.norm(bridge - nose)
    return lengths(points - (nose + 0.3 * (bridge - nose))) <= reach * span / 2


def scan_distances(
    scan: np.ndarray,
    scan_landmarks: np.ndarray,
    head: Mesh,
    head_landmarks: np.ndarray,
    protocol: ScanProtocol = SCALE_FREE,
) -> np.ndarray:
    """Align a head to a scan, and return the distance from each of the scan's face points to it.

    `scan` is (N, 3) points, and both sets of landmarks are (7, 3). Distances are in the scan's
    units. If the protocol does not scale, the head must be in the same units.
    """
    points = scan[in_face(scan, scan_landmarks, protocol.reach)].astype(float)
    scan_from_head = fit_similarity(head_landmarks, scan_landmarks, scale=protocol.scale)
    surface = _TriangleIndex(transform(scan_from_head, head.vertices), head.faces)
    # Move the points instead of the head, so that its surface is indexed only once.
    size, offsets = 1.0, surface.offsets(points)
    for _ in range(_MAX_ITERATIONS if protocol.refine else 0):
        distances, normals, centre = lengths(offsets), unit(offsets), points.mean(axis=0)
        centred = points - centre
        scaling = (dots(centred, normals) - distances) * protocol.scale
        jacobian = np.c_[np.cross(centred, normals), normals, scaling]
        step = np.linalg.lstsq(jacobian, -distances, rcond=None)[0]
        factor = np.exp(step[6])
        points = Rotation.from_rotvec(step[:3]).apply(centred) * factor + centre + step[3:6]
        size, offsets = size * factor, surface.offsets(points)
        if np.abs(jacobian @ step).mean() <= 1e-3 * distances.mean():
            break
    return lengths(offsets) / size


def summarise_distances(distances: np.ndarray) -> dict[str, float]:
    """Compute the benchmarks' statistics from the pooled distances of all photos."""
    return {
        "median": float(np.median(distances)),
        "mean": float(distances.mean(dtype=float)),
        "std": float(distances.std(dtype=float)),
        "rmse": float(np.sqrt(np.square(distances).mean(dtype=float))),
    }


def agreement(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """Compare the (P, V, 3) faces, in millimetres, from two photos of each of P people.

    The distance between two faces is the root mean square over their centred vertices.
    """
    flat = [(f - f.mean(axis=1, keepdims=True)).reshape(len(f), -1) for f in (first, second)]
    gaps, same = cdist(*flat) / np.sqrt(first.shape[1]), np.eye(len(first), dtype=bool)
    matched = gaps[same] < np.where(same, np.inf, gaps).min(axis=1)
    return {
        "same_person_mm": float(gaps[same].mean()),
        "other_person_mm": float(gaps[~same].mean()),
        "matched_percent": 100 * float(matched.mean()),
    }


class _TriangleIndex:
    """A two-level hierarchy of bounding boxes, for closest-point queries on a mesh."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        corners = vertices[faces].astype(float)
        self._tree = KDTree(corners.mean(axis=1))
        order = self._tree.indices
        padded = np.pad(order, (0, -len(order) % _CLUSTER), "edge").reshape(-1, _CLUSTER)
        self._corners = corners[padded]
        self._low, self._high = self._corners.min(axis=2), self._corners.max(axis=2)

    def offsets(self, points: np.ndarray) -> np.ndarray:
        """Return the vector to each of (N, 3) points from its closest point on the mesh."""
        start = points - self._tree.data[self._tree.query(points)[1]]
        boxes = self._low, self._high, self._low.min(axis=1), self._high.max(axis=1)
        return _closest_offsets(start, points, self._corners, *boxes)


@kernel
def _closest_offsets(
    offsets: np.ndarray,
    points: np.ndarray,
    corners: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cluster_low: np.ndarray,
    cluster_high: np.ndarray,
) -> np.ndarray:
    """Improve `offsets` in place, skipping each triangle whose box is too far away to help."""
    for n, point in enumerate(points):
        best = np.sum(offsets[n] ** 2)
        for c in range(len(corners)):
            if _squared_box_distance(point, cluster_low[c], cluster_high[c]) < best:
                for t in range(_CLUSTER):
                    if _squared_box_distance(point, low[c, t], high[c, t]) < best:
                        offset = _triangle_offset(point, corners[c, t])
                        if _dot(offset, offset) < best:
                            best = _dot(offset, offset)
                            offsets[n] = offset
    return offsets


Vector = tuple[float, float, float]


@kernel
def _squared_box_distance(point: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    total = 0.0
    for axis in range(3):
        total += max(low[axis] - point[axis], point[axis] - high[axis], 0.0) ** 2
    return total


@kernel
def _triangle_offset(point: np.ndarray, corners: np.ndarray) -> Vector:
    a, b, c = corners[0], corners[1], corners[2]
    u, v, w = _subtract(b, a, 1.0), _subtract(c, a, 1.0), _subtract(point, a, 1.0)
    uu, uv, vv, uw, vw = _dot(u, u), _dot(u, v), _dot(v, v), _dot(u, w), _dot(v, w)
    area, s, t = uu * vv - uv * uv, vv * uw - uv * vw, uu * vw - uv * uw
    if min(s, t) > 0 and s + t < area:
        return _subtract(_subtract(w, u, s / area), v, t / area)
    best = w
    for start, end in ((a, b), (b, c), (c, a)):
        side, arm = _subtract(end, start, 1.0), _subtract(point, start, 1.0)
        along = _dot(arm, side) / (_dot(side, side) + 1e-300)
        offset = _subtract(arm, side, min(max(along, 0.0), 1.0))
        if _dot(offset, offset) < _dot(best, best):
            best = offset
    return best


@kernel
def _subtract(first: np.ndarray | Vector, second: np.ndarray | Vector, times: float) -> Vector:
    return first[0] - times * second[0], first[1] - times * second[1], first[2] - times * second[2]


@kernel
def _dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
