"""Skinned meshes, which are the parts of a dressed person in the rest pose."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import trimesh

from theodolite.synthetic.people.figure import Body, transform_each


@dataclass(frozen=True, kw_only=True)
class SkinnedMesh:
    """A mesh that follows the bones of a skeleton."""

    vertices: np.ndarray
    faces: np.ndarray
    weights: np.ndarray
    """(V, bones) skinning weights."""
    paint: np.ndarray
    """Gamma-encoded RGB from 0 to 1: one (3,) colour, (V, 3) colours, or an (H, W, 3) texture."""
    gloss: float = 0.0

    def posed(self, motions: np.ndarray) -> np.ndarray:
        """Compute the (V, 3) vertices for (B, 3, 4) bone transforms, by linear blend skinning."""
        blended = self.weights @ motions.reshape(-1, 12).astype(np.float32)
        return transform_each(self.vertices.astype(np.float32), blended.reshape(-1, 3, 4))


def patch(
    body: Body,
    shell: str,
    inside: np.ndarray,
    vertices: np.ndarray,
    paint: np.ndarray,
    gloss: float = 0.0,
) -> SkinnedMesh:
    """Cut out the part of one of the figure's shells where the (V,) field `inside` is positive.

    Vertices just outside are moved onto the boundary, so that hems are smooth.
    """
    faces = body.figure.faces[shell]
    kept = (inside > 0)[faces]
    straddling, faces = faces[kept.any(1) & ~kept.all(1)], faces[kept.any(1)]
    sides = straddling[:, [0, 1, 1, 2, 2, 0, 1, 0, 2, 1, 0, 2]].reshape(-1, 2)
    inner, outer = sides[(inside[sides[:, 0]] > 0) & (inside[sides[:, 1]] <= 0)].T
    share = (inside[inner] / (inside[inner] - inside[outer]))[:, None]
    crossings = vertices[inner] + share * (vertices[outer] - vertices[inner])
    drawn, which, counts = np.unique(outer, return_inverse=True, return_counts=True)
    vertices = vertices.copy()
    vertices[drawn] = np.transpose([np.bincount(which, axis) / counts for axis in crossings.T])

    used = np.zeros(len(vertices), bool)
    used[faces] = True
    return SkinnedMesh(
        vertices=vertices[used],
        faces=(np.cumsum(used, dtype=np.int32) - 1)[faces],
        weights=body.figure.weights[used],
        paint=paint[used] if paint.ndim == 2 else paint,
        gloss=gloss,
    )


def rigid_solid(
    body: Body,
    bone: str,
    shape: str,
    centre: np.ndarray,
    half: np.typing.ArrayLike,
    paint: np.ndarray,
    rotation: np.ndarray | None = None,
) -> SkinnedMesh:
    """Make a "ball" or a "cushion" with half-extents `half`, attached to one bone."""
    vertices, faces = _solid(shape)
    vertices = vertices * half if rotation is None else (vertices * half) @ rotation.T
    weights = np.zeros((len(vertices), len(body.figure.bones)), np.float32)
    weights[:, body.figure.bones.index(bone)] = 1
    return SkinnedMesh(
        vertices=vertices + centre, faces=faces, weights=weights, paint=paint, gloss=0.1
    )


def ripples(points: np.ndarray, wavelength: float, rng: np.random.Generator) -> np.ndarray:
    """Evaluate smooth random noise, of about unit variance, at (N, 3) points."""
    waves = rng.normal(0, 4 / wavelength, (3, 6)).astype(np.float32)
    return np.sin(points @ waves + np.float32(rng.uniform(0, 7, 6))) @ np.full(6, 0.6, np.float32)


@cache
def _solid(shape: str) -> tuple[np.ndarray, np.ndarray]:
    ball = trimesh.creation.icosphere(2)
    power = 1 if shape == "ball" else 0.3
    return np.sign(ball.vertices) * np.abs(ball.vertices) ** power, ball.faces.astype(np.int32)
