"""Point clouds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically

Up = Literal["-y", "z"]
UP_COMMENT = "up is"
"""The header comment that stores `PointCloud.up` in our PLY files."""
VIEWPOINT_COMMENT = "viewpoint"
"""The header comment that stores a single `PointCloud.viewpoint` in our PLY files, as x y z."""
VIEWPOINT_PROPERTIES = ("x_origin", "y_origin", "z_origin")
"""The vertex properties that store a viewpoint for each point in our PLY files."""


@dataclass(frozen=True, kw_only=True, eq=False)
class PointCloud:
    """3D points, with optional colours and normals."""

    positions: np.ndarray
    """(N, 3) coordinates. From a camera, they are in metres: x right, y down and z forward."""
    colours: np.ndarray | None = None
    """(N, 3) uint8 RGB colours, or None."""
    normals: np.ndarray | None = None
    """(N, 3) float32 normals, or None."""
    up: Up | None = None
    """The axis that points up, if known: "-y" for a camera's cloud, "z" for a land survey."""
    viewpoint: np.ndarray | None = None
    """Where the sensor stood, in the cloud's frame, if known.

    It is (3,) for a scan from one place, and (N, 3) for points merged from several stations.
    """

    def __post_init__(self) -> None:
        for name in ("positions", "colours", "normals"):
            values = getattr(self, name)
            if values is not None and getattr(values, "shape", None) != (len(self.positions), 3):
                raise TheodoliteError(f"a cloud's {name} must be a NumPy array of shape N x 3.")
        if self.colours is not None and self.colours.dtype != np.uint8:
            raise TheodoliteError(f"a cloud's colours are {self.colours.dtype}; give uint8.")
        shapes = ((3,), (len(self.positions), 3))
        if self.viewpoint is not None and getattr(self.viewpoint, "shape", None) not in shapes:
            raise TheodoliteError("a cloud's viewpoint must be a NumPy array of shape 3 or N x 3.")

    def __len__(self) -> int:
        return len(self.positions)

    def select(self, which: np.ndarray) -> "PointCloud":
        """Keep the points that a mask or an array of indices selects."""
        arrays = {name: v[which] for name, v in vars(self).items() if getattr(v, "ndim", 0) == 2}
        return replace(self, **arrays)

    def to_ply(self, faces: np.ndarray | None = None) -> bytes:
        """Encode a binary PLY file, with optional (F, 3) faces. Positions keep their precision."""
        double = self.positions.dtype == np.float64
        columns = [(name, "double" if double else "float") for name in "xyz"]
        values = [*self.positions.T]
        if self.normals is not None:
            columns += [(name, "float") for name in ("nx", "ny", "nz")]
            values += [*self.normals.T]
        if self.colours is not None:
            columns += [(name, "uchar") for name in ("red", "green", "blue")]
            values += [*self.colours.T]
        if self.viewpoint is not None and self.viewpoint.ndim == 2:
            columns += [(name, "double" if double else "float") for name in VIEWPOINT_PROPERTIES]
            values += [*self.viewpoint.T]
        header = ["ply", "format binary_little_endian 1.0"]
        header += [f"comment {UP_COMMENT} {self.up}"] if self.up else []
        if self.viewpoint is not None and self.viewpoint.ndim == 1:
            x, y, z = self.viewpoint.tolist()
            header += [f"comment {VIEWPOINT_COMMENT} {x} {y} {z}"]
        header += [f"element vertex {len(self)}"]
        header += [f"property {kind} {name}" for name, kind in columns]
        layouts = {"double": "<f8", "float": "<f4", "uchar": "u1"}
        body = [np.rec.fromarrays(values, dtype=[(name, layouts[kind]) for name, kind in columns])]
        if faces is not None:
            header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
            body += [np.rec.fromarrays([np.full(len(faces), 3), *faces.T], dtype="u1,<i4,<i4,<i4")]
        text = "\n".join([*header, "end_header\n"])
        return b"".join([text.encode(), *(element.tobytes() for element in body)])

    def save(self, path: PathLike) -> None:
        """Write a `.ply` file."""
        if Path(path).suffix.lower() != ".ply":
            raise TheodoliteError(f"cannot write a cloud as {path}; name a .ply file.")
        write_atomically({Path(path): self.to_ply()})
