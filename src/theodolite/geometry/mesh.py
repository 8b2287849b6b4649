"""Triangle meshes and their measurements."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from theodolite.geometry import topology


@dataclass(frozen=True, kw_only=True, eq=False)
class Mesh:
    """A triangle mesh. Faces are wound anticlockwise as seen from outside."""

    vertices: np.ndarray
    """(V, 3) positions."""
    faces: np.ndarray
    """(F, 3) int32 indices of vertices."""
    colours: np.ndarray | None = None
    """(V, 3) uint8 RGB colours of the vertices, or None."""

    @cached_property
    def area_vectors(self) -> np.ndarray:
        """(F, 3): each face's outward normal times its area."""
        return topology.area_vectors(self.vertices, self.faces)

    @cached_property
    def face_areas(self) -> np.ndarray:
        """(F,) areas of the faces."""
        return lengths(self.area_vectors)

    @cached_property
    def vertex_normals(self) -> np.ndarray:
        """(V, 3) outward unit normals: the area-weighted mean of the faces around each vertex."""
        return unit(self.gather(self.area_vectors))

    @cached_property
    def closed(self) -> bool:
        """Whether every edge has exactly two faces, which run along it in opposite directions."""
        edges = topology.outgoing_edges(self.faces, len(self.vertices))
        return len(self.faces) > 0 and topology.is_closed(*edges)

    @cached_property
    def part_of_vertex(self) -> np.ndarray:
        """(V,): the connected part that each vertex is in, numbered from 0."""
        return topology.label_parts(self.faces, len(self.vertices))

    @property
    def parts(self) -> int:
        """The number of connected parts."""
        return int(self.part_of_vertex.max(initial=-1)) + 1

    @property
    def area(self) -> float:
        """The total area of the faces."""
        return float(self.face_areas.sum(dtype=float))

    def signed_volume(self) -> float:
        """Compute the volume of a closed mesh. It is negative if the mesh is inside out."""
        corners = (self.vertices - self.vertices[:1]).take(self.faces[:, 0], axis=0)
        return float(np.einsum("ij,ij->", corners, self.area_vectors, dtype=float)) / 3

    def gather(self, of_faces: np.ndarray) -> np.ndarray:
        """Sum (F, C) face values over the faces around each vertex, giving (V, C)."""
        return topology.sum_at_vertices(self.faces, of_faces, len(self.vertices))

    def select(self, faces: np.ndarray | slice) -> Self:
        """Keep the faces that a mask or a slice selects, and drop the unused vertices."""
        kept, used = self.faces[faces], np.zeros(len(self.vertices), bool)
        used[kept] = True
        return replace(
            self,
            vertices=self.vertices[used],
            faces=(np.cumsum(used, dtype=np.int32) - 1)[kept],
            colours=None if self.colours is None else self.colours[used],
        )

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw (count, 3) points uniformly over the surface. Also return their unit normals."""
        areas = self.face_areas.astype(float)
        chosen = rng.choice(len(areas), count, p=areas / areas.sum())
        shares = rng.dirichlet(np.ones(3), count)
        points = np.einsum("ij,ijk->ik", shares, self.vertices[self.faces[chosen]])
        return points, unit(self.area_vectors[chosen])


def lengths(vectors: np.ndarray) -> np.ndarray:
    """Compute the length of each of (..., 3) vectors."""
    return np.sqrt(dots(vectors, vectors))


def dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Compute the dot product of each pair of (..., 3) vectors."""
    return np.einsum("...i,...i->...", first, second)


def unit(vectors: np.ndarray) -> np.ndarray:
    """Normalise (..., 3) vectors. A zero vector stays zero."""
    return vectors / np.maximum(lengths(vectors), np.finfo(vectors.dtype).tiny)[..., None]
