"""Readers of PCD files, and of the vertices of OBJ and OFF files."""

import io
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.geometry.cloud import PointCloud
from theodolite.io.points.columns import (
    COLOUR,
    check_complete,
    check_count,
    check_lines,
    from_array,
    from_columns,
)


def read_pcd(path: Path) -> PointCloud:
    """Read PCL's format: text, binary or compressed."""
    import pypcd4

    with path.open("rb") as file:
        # Drop the VERSION line: pypcd4 accepts only 0.7, although it can read earlier versions.
        header = []
        while line := file.readline(4096):
            words = line.split()
            header += [line] if words and not line.startswith((b"#", b"VERSION")) else []
            if words[:1] == [b"DATA"] or len(header) > 10:
                break
        layout = pypcd4.MetaData.parse_header([line.decode() for line in header])
        check_count(promised := layout.points, path)
        body = file.read()
    if words[1:] == [b"ascii"]:
        body = b"\n".join(b" ".join(line.split()) for line in body.splitlines())
        # Survey coordinates and packed colours are often declared as float32, but have more digits.
        sizes = b" ".join(
            b"8" if name.lower() in ("x", "y", "z", "rgb", "rgba") else b"%d" % size
            for name, size in zip(layout.fields, layout.size, strict=True)
        )
        header = [b"SIZE %s\n" % sizes if line.startswith(b"SIZE") else line for line in header]
    try:
        contents: Any = io.BytesIO(b"".join([*header, body]))
        records = np.atleast_1d(pypcd4.PointCloud.from_fileobj(contents).pc_data)
    except (struct.error, TypeError) as error:
        raise ValueError("its points cannot be unpacked") from error
    check_complete(len(records), promised)
    columns = {name.lower(): records[name] for name in records.dtype.names or ()}
    packed = columns.get("rgb", columns.get("rgba"))
    if packed is not None and packed.itemsize >= 4:
        columns |= zip(COLOUR, _unpack_colours(packed), strict=True)
    # The identity pose is what programs write when they do not know the sensor's.
    known = tuple(layout.viewpoint) != (0, 0, 0, 1, 0, 0, 0)
    viewpoint = np.array(layout.viewpoint[:3], float) if known else None
    return replace(from_columns(columns), viewpoint=viewpoint)


def _unpack_colours(packed: np.ndarray) -> list[np.ndarray]:
    """Split 0xAARRGGBB into R, G and B. It is stored as a whole number, or as a float32's bits."""
    with np.errstate(invalid="ignore", over="ignore"):
        known = packed[~np.isnan(packed)]
        if len(known) and (known == known.round()).all() and np.abs(known).max() <= 1 << 32:
            bits = np.nan_to_num(packed).astype(np.int64)
        else:
            bits = packed.astype(np.float32).view(np.uint32)
    return [(bits >> shift).astype(np.uint8) for shift in (16, 8, 0)]


def read_obj(path: Path) -> PointCloud:
    """Read the `v` lines. (trimesh would drop unused vertices, and repeat those on UV seams.)"""

    def rows(tag: str) -> np.ndarray:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [line.lstrip()[len(tag) :] for line in file if line.split(None, 1)[:1] == [tag]]
        return np.loadtxt(lines, ndmin=2) if lines else np.empty((0, 3))

    check_lines(path, b"v ")
    cloud, normals = from_array(rows("v"), path), rows("vn")
    one_each = len(normals) == len(cloud)
    return replace(cloud, normals=normals.astype(np.float32) if one_each else None)


def read_off(path: Path) -> PointCloud:
    """Read the vertices of OFF, COFF and NOFF. (trimesh would drop their colours and normals.)"""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = (text for line in file if (text := line.partition("#")[0].strip()))
        kind, found, counts = next(lines, "").upper().partition("OFF")
        if not found:
            raise ValueError("it does not begin with 'OFF'")
        count = int((counts or next(lines, "")).split()[0])
        check_count(count, path)
        rows = np.loadtxt(lines, max_rows=count, ndmin=2) if count else np.empty((0, 3))
    check_complete(len(rows), count)
    names = ["x", "y", "z", *("nx", "ny", "nz") * ("N" in kind), *COLOUR * ("C" in kind)]
    return from_columns(dict(zip(names, rows.T, strict=False)))
