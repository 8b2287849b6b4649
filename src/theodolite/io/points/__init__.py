"""Point clouds in the formats that scanners and their software write."""

import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.files import PathLike
from theodolite.geometry.cloud import PointCloud
from theodolite.io.points import formats, survey
from theodolite.io.points.columns import Columns, check_count, from_array
from theodolite.io.points.ply import read_ply
from theodolite.io.points.table import read_table
from theodolite.io.points.units import check_not_degrees

CloudLike = PointCloud | PathLike | np.ndarray

_TABLES = ".xyz", ".xyzn", ".xyzrgb", ".pts", ".csv", ".tsv", ".txt", ".asc"
_READERS: dict[str, Callable[[Path], PointCloud]] = {
    ".ply": read_ply,
    ".pcd": formats.read_pcd,
    ".obj": formats.read_obj,
    ".off": formats.read_off,
    ".las": survey.read_las,
    ".laz": survey.read_las,
    ".e57": survey.read_e57,
    ".ptx": survey.read_ptx,
}
SUFFIXES = (*_READERS, ".npy", *_TABLES)


def read_cloud(source: CloudLike, *, columns: Columns | None = None) -> PointCloud:
    """Read a point cloud from a file or an N x 3 array. Unknown points are kept, as NaN.

    From a mesh file, the vertices are read. A cloud of latitudes and longitudes is refused.

    Args:
        source: A `PointCloud`, the path of a file, or an array.
        columns: The x, y and z columns of a text table or an array, by header or counted from 1,
            such as "2,3,4" or ("East", "North", "Level").
    """
    name: object
    if isinstance(source, PointCloud):
        cloud, name = source, "the cloud"
        _check_no_columns(columns, name)
        check_count(len(cloud), name)
    elif isinstance(source, str | os.PathLike):
        name = path = Path(source).expanduser()
        failures = ValueError, KeyError, IndexError, EOFError, RuntimeError
        with reading(path, "a point cloud", *failures):
            cloud = _read_file(path, columns)
    else:
        name = "the array"
        cloud = from_array(np.asarray(source), name, columns)
    check_not_degrees(cloud.positions, name)
    return cloud


def _read_file(path: Path, columns: Columns | None) -> PointCloud:
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise TheodoliteError(
            f"{path} is in no known point cloud format; give one of {', '.join(SUFFIXES)}."
        )
    if suffix == ".npy":
        return from_array(np.load(path, mmap_mode="r"), path, columns)
    if suffix in _TABLES and not survey.is_esri_grid(path):
        return read_table(path, columns)
    _check_no_columns(columns, path)
    return _READERS.get(suffix, survey.read_esri_grid)(path)


def _check_no_columns(columns: Columns | None, name: object) -> None:
    if columns is not None:
        raise TheodoliteError(f"{name} is not a text table or an array; leave out --columns.")
