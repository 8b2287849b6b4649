"""Meshes with a texture and blend shapes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from theodolite.geometry.mesh import Mesh


@dataclass(frozen=True, kw_only=True, eq=False)
class TexturedMesh(Mesh):
    """A mesh with a texture. Its vertices are not split at the texture's seams."""

    uv: np.ndarray
    """(F, 3, 2) texture coordinates of each face's corners, from 0 to 1, origin bottom left."""
    texture: np.ndarray
    """(H, W, 3) uint8 sRGB image."""
    blend_shapes: Mapping[str, np.ndarray] = field(default_factory=dict)
    """The (V, 3) displacements of each blend shape at a weight of 1, by name."""

    def split_at_seams(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """List the N distinct pairs of a vertex and its texture coordinates.

        Returns:
            The (N,) vertex of each, its (N, 2) coordinates, and (F, 3) faces that index the pairs.
        """
        corners = np.c_[self.faces.ravel(), self.uv.reshape(-1, 2)]
        pairs, faces = np.unique(corners, axis=0, return_inverse=True)
        return pairs[:, 0].astype(int), pairs[:, 1:], faces.reshape(-1, 3)

    def colours_at(self, uv: np.ndarray) -> np.ndarray:
        """Look up the texels that are nearest to (..., 2) texture coordinates."""
        height, width = self.texture.shape[:2]
        rows = ((1 - uv[..., 1]) * height).astype(int).clip(0, height - 1)
        return self.texture[rows, (uv[..., 0] * width).astype(int).clip(0, width - 1)]
