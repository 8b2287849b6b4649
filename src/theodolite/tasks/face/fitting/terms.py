"""The measurements that a head is fitted to: landmarks in a photo, and points on its surface."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from theodolite.geometry.camera import Camera
from theodolite.geometry.mesh import Mesh, dots, unit
from theodolite.geometry.rotations import rotation
from theodolite.render.meshes import nearest_faces
from theodolite.tasks.face.fitting.solver import Residuals
from theodolite.tasks.face.head_models.linear import HeadModel, Landmarks
from theodolite.tasks.face.metrics import in_face

SAMPLE_SPACING_MM = 2.5

_OUTSIDE_VIEWS = (0, 0), (0.8, 0), (-0.8, 0), (1.8, 0), (-1.8, 0), (3.1, 0), (0, 0.8), (0, -0.8)
_INDEPENDENT_POINTS = 2500
"""Neighbouring points share their errors, so any larger number weighs as much as this many."""


@dataclass(frozen=True, kw_only=True, eq=False)
class LandmarkTerm:
    """Reprojection errors of landmarks in a photo. The sensor's frame is the camera's."""

    landmarks: Landmarks
    pixels: np.ndarray
    """(L, 2) where they were seen."""
    whitening: np.ndarray
    """(L, 2, 2) matrices that turn errors in pixels into standard deviations, or one for all."""
    camera: Camera
    robust: float = np.inf
    """The scale of Cauchy's robust weights, in standard deviations."""

    def __call__(self, vertices: np.ndarray) -> Residuals:
        points, matrix = self.landmarks(vertices), self.camera.matrix
        seen = points @ matrix[:2].T / points[:, 2:]
        gradients = (matrix[:2] - seen[..., None] * [0, 0, 1]) / points[:, 2, None, None]
        errors = (self.whitening @ (seen - self.pixels)[..., None]).ravel()
        weights = (1 + np.square(errors / self.robust)) ** -0.5
        return Residuals(
            values=weights * errors,
            points=sparse.csr_array(self.landmarks.weights)[np.arange(len(errors)) // 2],
            gradients=weights[:, None] * (self.whitening @ gradients).reshape(-1, 3),
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class SurfaceSamples:
    """Evenly spread points on the part of a head model that can be seen from outside."""

    weights: sparse.csr_array
    """(S, V) barycentric coordinates."""
    triangles: np.ndarray
    """(S, 3) vertices of each one's triangle."""
    on_face: np.ndarray
    """(S,) bool mask of those on the face or the eyes."""
    central: np.ndarray
    """(S,) bool mask of those from the brows to the chin, which hair rarely covers."""

    def normals(self, vertices: np.ndarray) -> np.ndarray:
        """The (S, 3) outward normals on a head."""
        return unit(Mesh(vertices=vertices, faces=self.triangles).area_vectors)


@lru_cache(maxsize=2)
def surface_samples(head: HeadModel) -> SurfaceSamples:
    """Sample a head model. The inside of the mouth and the backs of the eyeballs are left out."""
    mean = 1000 * (head.mean - head.mean.mean(axis=0)).astype(float)
    areas = Mesh(vertices=mean, faces=head.triangles).face_areas
    counts = np.ceil(areas / SAMPLE_SPACING_MM**2).astype(int)
    triangles = head.triangles.repeat(counts, axis=0)
    # A low-discrepancy sequence, folded into each triangle. It starts at the centroid.
    number = np.arange(len(triangles)) - (np.cumsum(counts) - counts).repeat(counts)
    shares = (1 / 3 + number[:, None] * [0.7549, 0.5698]) % 1
    shares = np.where(shares.sum(axis=1, keepdims=True) > 1, 1 - shares, shares)
    shares = np.c_[shares, 1 - shares.sum(axis=1)]
    places = np.arange(len(triangles)).repeat(3), triangles.ravel()
    weights = sparse.csr_array((shares.ravel(), places), shape=(len(triangles), len(mean)))

    side, centres = 2 * int(np.linalg.norm(mean, axis=1).max()) + 4, weights @ mean
    visible = np.zeros(len(triangles), bool)
    for yaw, pitch in _OUTSIDE_VIEWS:
        turn = rotation(yaw=yaw, pitch=pitch) * [[1], [-1], [-1]]
        seen, samples = mean @ turn.T + side / 2, centres @ turn.T + side / 2
        pixels = tuple(samples[:, 1::-1].round().astype(int).T)
        nearest = head.triangles[nearest_faces(seen, head.triangles, side, side)[pixels]]
        normals = unit(Mesh(vertices=seen, faces=nearest).area_vectors)
        visible |= np.abs(dots(samples - seen[nearest[:, 0]], normals)) < 0.3
    on_face = (head.face_mask | head.eyeball_mask)[triangles].all(axis=1)
    central = on_face & in_face(centres, head.landmarks7(mean), reach=1.0)
    return SurfaceSamples(
        weights=weights[visible],
        triangles=triangles[visible],
        on_face=on_face[visible],
        central=central[visible],
    )


@dataclass(frozen=True, kw_only=True, eq=False)
class SurfaceTerm:
    """Point-to-plane distances from a cloud to the head, with Tukey's robust weights."""

    samples: SurfaceSamples
    points: np.ndarray
    """(N, 3) points in the sensor's frame."""
    std: float
    """The standard deviation of the distances."""
    reach: float
    """Points that are farther than this from the head are outliers, such as hair."""
    region: np.ndarray
    """(S,) weight of each sample. Points that are nearest to one of weight 0 are ignored."""

    def match(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each point within reach: its nearest sample, the signed distance and the normal."""
        centres = self.samples.weights @ vertices
        tree = KDTree(centres, balanced_tree=False, compact_nodes=False)
        gaps, nearest = tree.query(self.points, distance_upper_bound=self.reach + SAMPLE_SPACING_MM)
        found = np.isfinite(gaps)
        nearest = nearest[found]
        normals = self.samples.normals(vertices)[nearest]
        return nearest, dots(centres[nearest] - self.points[found], normals), normals

    def __call__(self, vertices: np.ndarray) -> Residuals:
        nearest, distances, normals = self.match(vertices)
        weights = (1 - np.square(distances / self.reach)).clip(0)
        weights *= self.region[nearest]
        weights *= min(1, _INDEPENDENT_POINTS / (weights @ weights + 1)) ** 0.5 / self.std
        used = weights > 0
        return Residuals(
            values=(weights * distances)[used],
            points=self.samples.weights[nearest[used]],
            gradients=(weights[:, None] * normals)[used],
        )
