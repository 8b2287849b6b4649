"""Points in space."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically

Up = Literal["-y", "z"]
UP_COMMENT = "up is"
"""How our PLY files record `PointCloud.up`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PointCloud:
    """Points, and perhaps their colours and normals."""

    positions: np.ndarray
    """(N, 3). From a camera: metres, with x right, y down and z forward."""
    colours: np.ndarray | None = None
    """(N, 3) uint8 RGB."""
    normals: np.ndarray | None = None
    """(N, 3) float32."""
    up: Up | None = None
    """The axis that points up, if that is known: "-y" for a camera's cloud, "z" for a survey."""

    def __post_init__(self) -> None:
        for name in ("positions", "colours", "normals"):
            values = getattr(self, name)
            if values is not None and getattr(values, "shape", None) != (len(self.positions), 3):
                raise TheodoliteError(f"a cloud's {name} must be a NumPy array of shape N x 3.")
        if self.colours is not None and self.colours.dtype != np.uint8:
            raise TheodoliteError(f"a cloud's colours are {self.colours.dtype}; give uint8.")

    def __len__(self) -> int:
        return len(self.positions)

    def select(self, which: np.ndarray) -> "PointCloud":
        """The points that a mask or indices choose."""
        arrays = {name: v[which] for name, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, **arrays)

    def to_ply(self, faces: np.ndarray | None = None) -> bytes:
        """A binary PLY file, in the precision that the positions have, with any (F, 3) faces."""
        double = self.positions.dtype == np.float64
        columns = [(name, "double" if double else "float") for name in "xyz"]
        values = [*self.positions.T]
        if self.normals is not None:
            columns += [(name, "float") for name in ("nx", "ny", "nz")]
            values += [*self.normals.T]
        if self.colours is not None:
            columns += [(name, "uchar") for name in ("red", "green", "blue")]
            values += [*self.colours.T]
        header = ["ply", "format binary_little_endian 1.0"]
        header += [f"comment {UP_COMMENT} {self.up}"] if self.up else []
        header += [f"element vertex {len(self)}"]
        header += [f"property {kind} {name}" for name, kind in columns]
        layouts = {"double": "<f8", "float": "<f4", "uchar": "u1"}
        body = [np.rec.fromarrays(values, dtype=[(name, layouts[kind]) for name, kind in columns])]
        if faces is not None:
            header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
            body += [np.rec.fromarrays([np.full(len(faces), 3), *faces.T], dtype="u1,<i4,<i4,<i4")]
        return b"".join(
            ["\n".join([*header, "end_header\n"]).encode(), *(b.tobytes() for b in body)]
        )

    def save(self, path: PathLike) -> None:
        """Write a `.ply` file."""
        if Path(path).suffix.lower() != ".ply":
            raise TheodoliteError(f"cannot write a cloud as {path}; name a .ply file.")
        write_atomically({Path(path): self.to_ply()})
