"""How far a head is from a scan of the same person, by the protocols of NoW and Stirling."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from theodolite.geometry.mesh import Mesh, dots, lengths, unit
from theodolite.geometry.topology import kernel
from theodolite.tasks.face.alignment import fit_similarity, transform

_CLUSTER = 32
_MOST_ROUNDS = 60


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """Which part of a scan counts, and how the head may move to meet it."""

    reach: float = 1.4
    scale: bool = True
    refine: bool = True
    """Go on from the landmarks' alignment to the one with the least squared distances."""


SCALE_FREE = Protocol()
METRICAL = Protocol(scale=False)
STIRLING = Protocol(reach=1.2, refine=False)


def in_face(points: np.ndarray, landmarks: np.ndarray, reach: float = 1.4) -> np.ndarray:
    """Which of (N, 3) points lie in the ball that the (7, 3) landmarks of their face span."""
    bridge, nose = landmarks[1:3].mean(axis=0), landmarks[4]
    span = np.linalg.norm(landmarks[0] - landmarks[3]) + np.linalg.norm(bridge - nose)
    return lengths(points - (nose + 0.3 * (bridge - nose))) <= reach * span / 2


def scan_distances(
    scan: np.ndarray,
    scan_landmarks: np.ndarray,
    head: Mesh,
    head_landmarks: np.ndarray,
    protocol: Protocol = SCALE_FREE,
) -> np.ndarray:
    """From each of a scan's (N, 3) points in the face to the aligned head's surface.

    Distances are in the scan's units. Unless the protocol scales, the head must be in them too.
    """
    points = scan[in_face(scan, scan_landmarks, protocol.reach)].astype(float)
    scan_from_head = fit_similarity(head_landmarks, scan_landmarks, scale=protocol.scale)
    surface = Surface(transform(scan_from_head, head.vertices), head.faces)
    # The points move in the head's place, so that its surface is indexed once.
    size, away = 1.0, surface.offsets(points)
    for _ in range(_MOST_ROUNDS if protocol.refine else 0):
        distances, normals, centre = lengths(away), unit(away), points.mean(axis=0)
        arms = points - centre
        growth = (dots(arms, normals) - distances) * protocol.scale
        slopes = np.c_[np.cross(arms, normals), normals, growth]
        step = np.linalg.lstsq(slopes, -distances, rcond=None)[0]
        factor = np.exp(step[6])
        points = Rotation.from_rotvec(step[:3]).apply(arms) * factor + centre + step[3:6]
        size, away = size * factor, surface.offsets(points)
        if np.abs(slopes @ step).mean() <= 1e-3 * distances.mean():
            break
    return lengths(away) / size


def summarise_distances(distances: np.ndarray) -> dict[str, float]:
    """The figures that the benchmarks report, of the distances of all photos together."""
    return {
        "median": float(np.median(distances)),
        "mean": float(distances.mean(dtype=float)),
        "std": float(distances.std(dtype=float)),
        "rmse": float(np.sqrt(np.square(distances).mean(dtype=float))),
    }


def agreement(first: np.ndarray, second: np.ndarray) -> dict[str, float]:
    """How well two photos of each of P people agree, from their (P, V, 3) faces in millimetres.

    A gap is the root mean square distance between two centred faces' vertices.
    """
    flat = [(f - f.mean(axis=1, keepdims=True)).reshape(len(f), -1) for f in (first, second)]
    gaps, same = cdist(*flat) / np.sqrt(first.shape[1]), np.eye(len(first), dtype=bool)
    matched = gaps[same] < np.where(same, np.inf, gaps).min(axis=1)
    return {
        "same_person_mm": float(gaps[same].mean()),
        "other_person_mm": float(gaps[~same].mean()),
        "matched_percent": 100 * float(matched.mean()),
    }


class Surface:
    """Triangles, in clusters of neighbours so that the closest point is found without a sweep."""

    def __init__(self, vertices: np.ndarray, faces: np.ndarray) -> None:
        corners = vertices[faces].astype(float)
        self._tree = KDTree(corners.mean(axis=1))
        order = self._tree.indices
        padded = np.pad(order, (0, -len(order) % _CLUSTER), "edge").reshape(-1, _CLUSTER)
        self._corners = corners[padded]
        self._low, self._high = self._corners.min(axis=2), self._corners.max(axis=2)

    def offsets(self, points: np.ndarray) -> np.ndarray:
        """To (N, 3) points from the closest point of the surface."""
        start = points - self._tree.data[self._tree.query(points)[1]]
        boxes = self._low, self._high, self._low.min(axis=1), self._high.max(axis=1)
        return _shorten(start, points, self._corners, *boxes)


@kernel
def _shorten(
    offsets: np.ndarray,
    points: np.ndarray,
    corners: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    cluster_low: np.ndarray,
    cluster_high: np.ndarray,
) -> np.ndarray:
    """Try each triangle whose box is nearer to a point than the best offset so far."""
    for n, point in enumerate(points):
        best = np.sum(offsets[n] ** 2)
        for c in range(len(corners)):
            if _gap(point, cluster_low[c], cluster_high[c]) < best:
                for t in range(_CLUSTER):
                    if _gap(point, low[c, t], high[c, t]) < best:
                        offset = _from_triangle(point, corners[c, t])
                        if _dot(offset, offset) < best:
                            best = _dot(offset, offset)
                            offsets[n] = offset
    return offsets


Vector = tuple[float, float, float]


@kernel
def _gap(point: np.ndarray, low: np.ndarray, high: np.ndarray) -> float:
    """The squared distance to a box."""
    total = 0.0
    for axis in range(3):
        total += max(low[axis] - point[axis], point[axis] - high[axis], 0.0) ** 2
    return total


@kernel
def _from_triangle(point: np.ndarray, corners: np.ndarray) -> Vector:
    a, b, c = corners[0], corners[1], corners[2]
    u, v, w = _less(b, a, 1.0), _less(c, a, 1.0), _less(point, a, 1.0)
    uu, uv, vv, uw, vw = _dot(u, u), _dot(u, v), _dot(v, v), _dot(u, w), _dot(v, w)
    area, s, t = uu * vv - uv * uv, vv * uw - uv * vw, uu * vw - uv * uw
    if min(s, t) > 0 and s + t < area:
        return _less(_less(w, u, s / area), v, t / area)
    best = w
    for start, end in ((a, b), (b, c), (c, a)):
        side, arm = _less(end, start, 1.0), _less(point, start, 1.0)
        offset = _less(arm, side, min(max(_dot(arm, side) / (_dot(side, side) + 1e-300), 0.0), 1.0))
        if _dot(offset, offset) < _dot(best, best):
            best = offset
    return best


@kernel
def _less(first: np.ndarray | Vector, second: np.ndarray | Vector, times: float) -> Vector:
    return first[0] - times * second[0], first[1] - times * second[1], first[2] - times * second[2]


@kernel
def _dot(first: Vector, second: Vector) -> float:
    return first[0] * second[0] + first[1] * second[1] + first[2] * second[2]
