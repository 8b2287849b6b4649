"""Readers of PCD, LAS and E57 files, which use other libraries, and of OBJ and OFF vertices."""

import io
import struct
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.optional import require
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
        # Survey coordinates are often declared as float32, but written with more digits.
        sizes = b" ".join(
            b"8" if f.lower() in "xyz" else b"%d" % n
            for f, n in zip(layout.fields, layout.size, strict=True)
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
    if packed is not None and packed.itemsize == 4:
        if packed.dtype.kind == "f" and np.nanmin(packed, initial=1) >= 1 and words[1] == b"ascii":
            packed = packed.astype(np.uint32)  # PCL writes the packed colour as an integer.
        blue, green, red, _ = np.ascontiguousarray(packed).view(np.uint8).reshape(-1, 4).T
        columns |= {"red": red, "green": green, "blue": blue}
    return from_columns(columns)


def read_obj(path: Path) -> PointCloud:
    """Read the `v` lines. (trimesh would drop unused vertices, and repeat those on UV seams.)"""

    def rows(tag: str) -> np.ndarray:
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = [line.lstrip()[len(tag) :] for line in file if line.split(None, 1)[:1] == [tag]]
        return np.loadtxt(lines, ndmin=2) if lines else np.empty((0, 3))

    check_lines(path, b"v ")
    cloud, normals = from_array(rows("v"), str(path)), rows("vn")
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


def read_las(path: Path) -> PointCloud:
    """Read LAS or LAZ, and apply its scales and offsets."""
    laspy = require("laspy", extra="lidar")
    try:
        with laspy.open(path) as file:
            check_count(promised := file.header.point_count, path)
            points = file.read_points(promised)
    except laspy.LaspyException as error:
        raise ValueError(str(error)) from error
    check_complete(len(points), promised)
    names = ["x", "y", "z", *COLOUR * ("red" in points.point_format.dimension_names)]
    return from_columns({name: np.asarray(points[name]) for name in names}, up="z")


def read_e57(path: Path) -> PointCloud:
    """Read all the scans of an E57 file, each moved by its pose into the file's common frame."""
    pye57 = require("pye57", extra="lidar")
    try:
        with pye57.E57(str(path)) as file:
            headers = [file.get_header(index) for index in range(file.scan_count)]
            check_count(sum(header.point_count for header in headers), path)
            scans = [_read_scan(pye57.libe57, file, h) for h in headers if h.point_count]
    except pye57.libe57.E57Exception as error:
        raise ValueError(str(error)) from error
    if not scans:
        return from_array(np.empty((0, 3)), str(path))
    shared = [name for name in scans[0] if all(name in scan for scan in scans)]
    joined = {name: np.concatenate([scan[name] for scan in scans]) for name in shared}
    return from_columns(joined, up="z")


def _read_scan(libe57: Any, file: Any, header: Any) -> dict[str, np.ndarray]:
    """Read one scan into our own buffers, because pye57's cannot hold 16-bit colours."""
    spherical = "cartesianX" not in header.point_fields
    system = "spherical" if spherical else "cartesian"
    axes = [system + a for a in (("Range", "Azimuth", "Elevation") if spherical else "XYZ")]
    wanted = [*axes, f"{system}InvalidState", "colorRed", "colorGreen", "colorBlue"]
    count, buffers = header.point_count, libe57.VectorSourceDestBuffer()
    fields = {name: np.empty(count) for name in wanted if name in header.point_fields}
    for name, values in fields.items():
        buffers.append(libe57.SourceDestBuffer(file.image_file, name, values, count, True, True))
    reader = header.points.reader(buffers)
    reader.read()
    reader.close()

    local = np.stack([fields.pop(axis) for axis in axes])
    if spherical:
        distance, azimuth, elevation = local
        level = np.cos(elevation)
        local = distance * [level * np.cos(azimuth), level * np.sin(azimuth), np.sin(elevation)]
    local[:, fields.pop(f"{system}InvalidState", np.zeros(count)) != 0] = np.nan
    if header.has_pose():
        local = header.rotation_matrix @ local + header.translation[:, None]
    return dict(zip("xyz", local, strict=True)) | fields
