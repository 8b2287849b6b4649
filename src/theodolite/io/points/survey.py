"""Readers of surveyors' formats, in which z is up: LAS, E57, PTX and ESRI's ASCII grid."""

import re
import struct
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.optional import require
from theodolite.geometry.cloud import PointCloud
from theodolite.io.points.columns import (
    COLOUR,
    NORMAL,
    POSITION,
    check_complete,
    check_count,
    check_lines,
    from_columns,
)
from theodolite.io.points.units import degrees_error, in_one_unit

_Scan = tuple[dict[str, np.ndarray], np.ndarray]
"""The columns of one station's points, and its position, both in the file's common frame."""

# GeoTIFF's keys and codes, in which LAS files before version 1.4 give their coordinate system.
_MODEL_KEY, _HORIZONTAL_UNIT_KEY, _VERTICAL_UNIT_KEY = 1024, 3076, 4099
_GEOGRAPHIC = 2
_UNIT_CODES = {9001: "metre", 9002: "foot", 9003: "foot"}

_LASZIP = struct.Struct("<H10xI")
"""The compressor and the chunk size, at the start of a LAZ file's record."""
_UNCHUNKED, _VARIABLE_SIZE = 1, 0xFFFFFFFF

_E57_NORMAL = "nor:normalX", "nor:normalY", "nor:normalZ"


def read_las(path: Path) -> PointCloud:
    """Read LAS or LAZ, with its scales and offsets applied. Withheld points are left out."""
    laspy = require("laspy", extra="lidar")
    try:
        with laspy.open(path) as file:
            check_count(promised := file.header.point_count, path)
            units = _las_units(file.header, path)
            _prepare_laz(laspy, file)
            points = file.read_points(promised)
    except laspy.LaspyException as error:
        raise ValueError(str(error)) from error
    check_complete(len(points), promised)
    kept = np.asarray(points["withheld"]) == 0
    names = [*POSITION, *COLOUR * ("red" in points.point_format.dimension_names)]
    cloud = from_columns({name: np.asarray(points[name])[kept] for name in names}, up="z")
    return in_one_unit(cloud, units, path)


def _las_units(header: Any, path: Path) -> list[str]:
    """Name the units of x, y and z, from the WKT or the GeoTIFF keys. Refuse degrees."""
    records = [*header.vlrs, *(header.evlrs or ())]
    if wkt := "".join(getattr(record, "string", "") for record in records).upper():
        geographic = re.search(r"GEOGCR?S|ELLIPSOIDAL,", wkt) and not re.search("PROJCR?S", wkt)
        systems = [*re.split(r"VERT_?CR?S", wkt), ""][:2]
        horizontal, vertical = (["", *re.findall(r'UNIT\["(.*?)"', s)][-1] for s in systems)
    else:
        keys = {k.id: k.value_offset for record in records for k in getattr(record, "geo_keys", ())}
        geographic = keys.get(_MODEL_KEY) == _GEOGRAPHIC
        horizontal = _UNIT_CODES.get(keys.get(_HORIZONTAL_UNIT_KEY, 0), "")
        vertical = _UNIT_CODES.get(keys.get(_VERTICAL_UNIT_KEY, 0), "")
    # Some projected files keep a geographic label, so the coordinates must fit it.
    if geographic and np.abs([header.mins[:2], header.maxs[:2]]).max() <= 360:
        raise degrees_error(path)
    return [horizontal, horizontal, vertical]


def _prepare_laz(laspy: Any, file: Any) -> None:
    """Keep lazrs from panicking, as its serial decoder does if it needs a missing chunk table."""
    for record in file.header.vlrs.get("LasZipVlr"):
        data = record.record_data
        if len(data) < _LASZIP.size:
            raise ValueError("its LASzip record is incomplete")
        compressor, chunk_size = _LASZIP.unpack_from(data)
        if compressor == _UNCHUNKED:  # LASzip 1 wrote these. All the points are one chunk.
            size = struct.pack("<I", file.header.point_count + 1)
            record.record_data = data[: _LASZIP.size - len(size)] + size + data[_LASZIP.size :]
        elif chunk_size in (0, _VARIABLE_SIZE):
            file.laz_backend = laspy.LazBackend.LazrsParallel


def read_e57(path: Path) -> PointCloud:
    """Read all the scans of an E57 file, each moved by its pose into the file's common frame."""
    pye57 = require("pye57", extra="lidar")
    try:
        with pye57.E57(str(path)) as file:
            headers = [file.get_header(index) for index in range(file.scan_count)]
            check_count(sum(header.point_count for header in headers), path)
            return _join([_read_e57_scan(pye57.libe57, file, h) for h in headers if h.point_count])
    except pye57.libe57.E57Exception as error:
        raise ValueError(str(error)) from error


def _read_e57_scan(libe57: Any, file: Any, header: Any) -> _Scan:
    """Read one scan into our own buffers, because pye57's cannot hold 16-bit colours or normals."""
    spherical = "cartesianX" not in header.point_fields
    system = "spherical" if spherical else "cartesian"
    axes = [system + a for a in (("Range", "Azimuth", "Elevation") if spherical else "XYZ")]
    wanted = [*axes, f"{system}InvalidState", "colorRed", "colorGreen", "colorBlue", *_E57_NORMAL]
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

    def pose(part: str, names: str) -> np.ndarray:
        """Read the numbers by name: pye57 takes them in the file's order, which may be any."""
        if not (header.has_pose() and header["pose"].isDefined(part)):
            return np.zeros(len(names))
        return np.array([header["pose"][part][name].value() for name in names], float)

    from scipy.spatial.transform import Rotation

    quaternion, station = pose("rotation", "xyzw"), pose("translation", "xyz")
    rotation = Rotation.from_quat(quaternion).as_matrix() if quaternion.any() else np.eye(3)
    if fields.keys() >= set(_E57_NORMAL):
        normals = rotation @ np.stack([fields.pop(name) for name in _E57_NORMAL])
        fields |= zip(NORMAL, normals, strict=True)
    return dict(zip(POSITION, rotation @ local + station[:, None], strict=True)) | fields, station


def read_ptx(path: Path) -> PointCloud:
    """Read Leica's PTX. Each scan has ten lines of header, then rows of x y z intensity [r g b]."""
    check_lines(path)
    scans: list[_Scan] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = filter(str.strip, file)
        while header := list(islice(lines, 10)):
            check_count(count := int(header[0]) * int(header[1]), path)
            pose = np.loadtxt(header[6:]).reshape(4, 4)  # It multiplies rows, from the right.
            if not count:
                continue
            rows = np.loadtxt(islice(lines, count), ndmin=2)
            check_complete(len(rows), count)
            local = rows[:, :3]
            local[~local.any(axis=1)] = np.nan  # These rays had no return.
            values = [*(local @ pose[:3, :3] + pose[3, :3]).T, *rows.T[4:]]
            scans.append((dict(zip(POSITION + COLOUR, values, strict=False)), pose[3, :3]))
    return _join(scans)


def _join(scans: Sequence[_Scan]) -> PointCloud:
    """Merge scans, and keep each point's station as its viewpoint."""
    if not scans:
        return PointCloud(positions=np.empty((0, 3)), up="z")
    tables, stations = [table for table, _ in scans], np.array([station for _, station in scans])
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    cloud = from_columns(
        {n: np.concatenate([table[n] for table in tables]) for n in shared}, up="z"
    )
    if (stations != stations[0]).any():
        return replace(cloud, viewpoint=stations.repeat([len(t["x"]) for t in tables], axis=0))
    # Programs that do not know the station write the origin.
    return replace(cloud, viewpoint=stations[0] if stations.any() else None)


def is_esri_grid(path: Path) -> bool:
    """Whether a text file is a raster of heights, which shares the suffix `.asc` with tables."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return bool(re.search(r"^\s*ncols\s+\d", file.read(500), re.IGNORECASE | re.MULTILINE))


def read_esri_grid(path: Path) -> PointCloud:
    """Read an ESRI ASCII raster as a point at the centre of each cell that has a height."""
    header: dict[str, float] = {}
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        lines = (line.lower().replace(",", ".") for line in file if line.strip())
        while entry := re.fullmatch(r"\s*(?!nan\b)([a-z_]+)\s+(\S+)\s*", line := next(lines, "")):
            header[entry[1]] = float(entry[2])
        check_count(count := header["ncols"] * header["nrows"], path)
        # A row of the grid may be wrapped over several lines.
        heights = np.concatenate([np.array(text.split(), float) for text in chain([line], lines)])
    check_complete(len(heights), int(count))
    grid = heights.reshape(int(header["nrows"]), int(header["ncols"]))[::-1]  # North comes first.
    rows, columns = np.nonzero(np.isfinite(grid) & (grid != header.get("nodata_value", -9999)))

    def centres(axis: str, cells: np.ndarray) -> np.ndarray:
        step = header.get(f"d{axis}") or header["cellsize"]
        if f"{axis}llcenter" in header:
            return header[f"{axis}llcenter"] + step * cells
        return header[f"{axis}llcorner"] + step * (cells + 0.5)

    positions = np.column_stack([centres("x", columns), centres("y", rows), grid[rows, columns]])
    return PointCloud(positions=positions, up="z")
