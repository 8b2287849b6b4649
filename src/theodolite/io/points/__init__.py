"""Point clouds in the formats that scanners and their software write."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.geometry.cloud import PointCloud
from theodolite.io.points import formats
from theodolite.io.points.columns import from_array
from theodolite.io.points.ply import read_ply
from theodolite.io.points.table import read_table

CloudLike = PointCloud | PathLike | np.ndarray

_TABLES = ".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".txt", ".asc"
READERS: dict[str, Callable[[Path], PointCloud]] = {
    ".ply": read_ply,
    ".pcd": formats.read_pcd,
    **dict.fromkeys(_TABLES, read_table),
    ".obj": formats.read_obj,
    ".off": formats.read_off,
    ".npy": lambda path: from_array(np.load(path, mmap_mode="r"), str(path)),
    ".las": formats.read_las,
    ".laz": formats.read_las,
    ".e57": formats.read_e57,
}


def read_cloud(source: CloudLike) -> PointCloud:
    """Read a point cloud from a file or an N x 3 array. Unknown points are kept, as NaN.

    From a mesh file, the vertices are read.
    """
    if isinstance(source, PointCloud):
        return source
    if not isinstance(source, str | os.PathLike):
        return from_array(np.asarray(source), "the array")
    path = Path(source).expanduser()
    with reading(path, "a point cloud", ValueError, KeyError, IndexError, EOFError, RuntimeError):
        if path.suffix.lower() not in READERS:
            raise TheodoliteError(
                f"{path} is in no known point cloud format; give one of {', '.join(READERS)}."
            )
        return READERS[path.suffix.lower()](path)
