"""A reconstructed surface and its figures."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.files import PathLike, refuse_overwriting, write_atomically
from theodolite.geometry.cloud import Up
from theodolite.geometry.mesh import Mesh
from theodolite.io.images import encode_png
from theodolite.io.meshes import encode_mesh
from theodolite.render.meshes import draw_mesh


@dataclass(frozen=True, kw_only=True, eq=False)
class SurfaceResult(Mesh):
    """A mesh in its cloud's own units and axes. It also has `closed`, `parts` and `area`."""

    cell: float
    """The detail that it resolves. Of objects far apart, the coarsest one's."""
    volume: float | None
    """None if the mesh is open, or too much of it is a guess."""
    volume_uncertainty: float | None
    """A rough bound from the noise, the cell and the gaps."""
    unsupported: float
    """The share of the area that is far from any point."""
    distance: float
    """The median distance from the points to the mesh."""
    distance_95: float
    points: int
    """How many finite points the cloud has."""
    dropped: int
    """How many of its rows were not finite."""
    strays: int
    """How many points were left out. For a large cloud, an estimate."""
    up: Up | None = None
    sources: tuple[Path, ...] = ()
    """Files that `save` will not write over."""

    def figures(self) -> dict[str, Any]:
        """Everything but the mesh itself, as plain values."""
        names = [
            *("cell", "closed", "parts", "area", "volume", "volume_uncertainty", "unsupported"),
            *("distance", "distance_95", "points", "dropped", "strays"),
        ]
        sizes = {"vertices": len(self.vertices), "faces": len(self.faces)}
        return {name: getattr(self, name) for name in names} | sizes

    def picture(self) -> np.ndarray:
        """Three views, as one RGB picture. The backs of faces are blue."""
        return draw_mesh(self, up=self.up)

    def save(self, path: PathLike) -> None:
        """Write a `.ply`, `.obj`, `.stl` or `.glb` file."""
        refuse_overwriting([Path(path)], self.sources)
        write_atomically({Path(path): encode_mesh(self, Path(path), up=self.up)})

    def _repr_png_(self) -> bytes:
        return encode_png(self.picture())
