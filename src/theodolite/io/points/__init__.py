"""Point clouds in the formats that scanners and their software write."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.geometry.cloud import PointCloud
from theodolite.io.points import libraries
from theodolite.io.points.columns import from_array
from theodolite.io.points.ply import read_ply
from theodolite.io.points.table import read_table

CloudLike = PointCloud | PathLike | np.ndarray

READERS: dict[str, Callable[[Path], PointCloud]] = {
    ".ply": read_ply,
    ".pcd": libraries.read_pcd,
    **dict.fromkeys(
        (".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".txt", ".asc"), read_table
    ),
    ".obj": libraries.read_obj,
    ".off": libraries.read_off,
    ".npy": lambda path: from_array(np.load(path, mmap_mode="r"), str(path)),
    ".las": libraries.read_las,
    ".laz": libraries.read_las,
    ".e57": libraries.read_e57,
}


def read_cloud(source: CloudLike) -> PointCloud:
    """Every record of a file, or the rows of an N x 3 array. Unknown points stay, as NaN.

    Of a mesh, the vertices are read.
    """
    if isinstance(source, PointCloud):
        return source
    if not isinstance(source, str | os.PathLike):
        return from_array(np.asarray(source), "the array")
    path = Path(source).expanduser()
    with reading(path, "a point cloud", ValueError, KeyError, IndexError, EOFError, RuntimeError):
        if path.suffix.lower() not in READERS:
            raise TheodoliteError(
                f"{path} is of no known kind of point cloud; give one of {', '.join(READERS)}."
            )
        return READERS[path.suffix.lower()](path)
