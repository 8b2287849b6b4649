"""A head model's texture coordinates, and the point of its surface that each texel shows."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage, sparse

from theodolite.geometry.mesh import lengths, unit
from theodolite.render.meshes import nearest_faces
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.painting import barycentric

SIDE = 1024


@dataclass(frozen=True, kw_only=True, eq=False)
class Atlas:
    """Maps between a head's vertices and a square texture of `SIDE` texels."""

    uv: np.ndarray
    """(F, 3, 2) texture coordinates of each triangle's corners, origin bottom left."""
    weights: sparse.csr_array
    """(texels, V) barycentric coordinates. An unused texel repeats the nearest used one."""

    def image(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (V, ...) values of the vertices to a float32 (`SIDE`, `SIDE`, ...) image."""
        return (self.weights @ values.astype(np.float32)).reshape(SIDE, SIDE, *values.shape[1:])

    def gather(self, image: np.ndarray) -> np.ndarray:
        """Sum a (`SIDE`, `SIDE`, C) image around each vertex, giving (V, C)."""
        return self.weights.T @ image.reshape(SIDE * SIDE, -1)


@lru_cache(maxsize=1)
def atlas_of(head: HeadModel) -> Atlas:
    """Make a head model's atlas. One without texture coordinates is unwrapped around its nose."""
    arms = head.mean - (head.landmarks7(head.mean).mean(axis=0) - [0, 0, 0.08])
    uv = _unwrapped(arms, head.triangles) if head.uv is None else head.uv
    corners = ((uv * [1, -1] + [0, 1]) * SIDE - 0.5).astype(np.float32)
    depths = 10 - lengths(arms)[head.triangles]  # Where layers overlap, the outermost is shown.
    own = np.arange(head.triangles.size, dtype=np.int32).reshape(-1, 3)
    faces = nearest_faces(np.dstack([corners, depths]).reshape(-1, 3), own, SIDE, SIDE)
    nearest = ndimage.distance_transform_edt(faces < 0, return_distances=False, return_indices=True)
    rows, columns = nearest.reshape(2, -1)
    faces = faces[rows, columns]
    shares = barycentric(corners.take(faces, axis=0), columns.astype("f4"), rows.astype("f4"))
    vertices = head.triangles.take(faces, axis=0).ravel()
    starts = np.arange(0, shares.size + 1, 3, dtype=np.int32)
    shape = SIDE * SIDE, len(head.mean)
    return Atlas(uv=uv, weights=sparse.csr_array((shares.ravel(), vertices, starts), shape=shape))


def _unwrapped(arms: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """An azimuthal projection of (V, 3) directions, with the face enlarged in the middle."""
    angles = np.arccos(unit(arms)[:, 2].clip(-1, 1))
    uv = (0.5 + 0.49 * np.sin(angles / 2)[:, None] * unit(arms[:, :2]))[triangles]
    # A triangle at the back of the head would span the disc, so it gets one colour.
    spanning = (angles[triangles].min(axis=1) > 2) & (np.ptp(uv, axis=1).max(axis=1) > 0.1)
    uv[spanning] = uv[spanning, :1]
    return uv
