"""Points in space."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike, write_atomically


@dataclass(frozen=True, kw_only=True, eq=False)
class PointCloud:
    """Points, and perhaps their colours."""

    positions: np.ndarray
    """(N, 3). From a camera: metres, with x right, y down and z forward."""
    colours: np.ndarray | None = None
    """(N, 3) uint8 RGB."""

    def __len__(self) -> int:
        return len(self.positions)

    def to_ply(self) -> bytes:
        """A binary PLY file, in the precision that the positions have."""
        double = self.positions.dtype == np.float64
        columns = [(name, "double" if double else "float") for name in "xyz"]
        values = [*self.positions.T]
        if self.colours is not None:
            columns += [(name, "uchar") for name in ("red", "green", "blue")]
            values += [*self.colours.T]
        header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(self)}"]
        header += [f"property {kind} {name}" for name, kind in columns] + ["end_header\n"]
        layouts = {"double": "<f8", "float": "<f4", "uchar": "u1"}
        records = np.rec.fromarrays(values, dtype=[(name, layouts[kind]) for name, kind in columns])
        return "\n".join(header).encode() + records.tobytes()

    def save(self, path: PathLike) -> None:
        """Write a `.ply` file."""
        if Path(path).suffix.lower() != ".ply":
            raise TheodoliteError(f"cannot write a cloud as {path}; name a .ply file.")
        write_atomically({Path(path): self.to_ply()})
