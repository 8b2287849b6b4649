"""The zero level of a sparse TSDF as a mesh, by surface nets (Gibson 1998).

Each cube of eight voxels that the surface passes through gets one vertex, at the mean of the
crossings on its edges. Each edge with a crossing gets a quad, between its four cubes' vertices.
"""

import numpy as np

from theodolite.geometry.mesh import Mesh
from theodolite.pipelines.scan.fusion.tsdf import BLOCK, TRUNCATION_CELLS, Volume
from theodolite.pipelines.scan.rgbd import kernel

MAX_JUMP = 1.2 * TRUNCATION_CELLS
"""In cells. A larger change between two voxels is the border of a shadow, and not a surface."""


def extract_mesh(volume: Volume, *, min_views: int, coloured: bool) -> Mesh:
    """The surface that at least `min_views` frames saw. Its faces point towards the cameras."""
    grid = volume.distance, volume.views, volume.neighbours(), min_views
    # The first pass only counts, so that the arrays can have their final size.
    nothing = np.zeros((0, 3), np.float32), np.zeros((0, 3), np.uint8), np.zeros(0, np.int64)
    count = _find_vertices(*grid, volume.colour, volume.blocks, *nothing)
    vertices, colours = np.zeros((count, 3), np.float32), np.zeros((count, 3), np.uint8)
    cubes = np.zeros(count, np.int64)
    _find_vertices(*grid, volume.colour, volume.blocks, vertices, colours, cubes)
    starts = np.searchsorted(cubes, BLOCK**3 * np.arange(len(volume.keys) + 1))
    faces = _find_faces(volume.distance, grid[2], cubes, starts)
    vertices *= volume.cell
    return Mesh(vertices=vertices, faces=faces, colours=colours if coloured else None)


@kernel
def _locate(around: np.ndarray, b: int, i: int, j: int, k: int) -> tuple[int, int, int, int]:
    """The block and the voxel in it, for indices that may lie just outside block `b`."""
    block = around[b, i // BLOCK + 1, j // BLOCK + 1, k // BLOCK + 1]
    return np.int64(block), i % BLOCK, j % BLOCK, k % BLOCK  # type: ignore[return-value]


@kernel
def _find_vertices(
    distances: np.ndarray,
    views: np.ndarray,
    around: np.ndarray,
    min_views: int,
    voxel_colours: np.ndarray,
    blocks: np.ndarray,
    vertices: np.ndarray,
    colours: np.ndarray,
    cubes: np.ndarray,
) -> int:
    """Fill the last three arrays unless they are empty, and return the number of vertices."""
    corners, total, count = np.empty(8), np.empty(6), 0
    for b in range(len(blocks)):
        for cube in range(BLOCK**3):
            i, j, k = cube // BLOCK**2, cube // BLOCK % BLOCK, cube % BLOCK
            if views[b, i, j, k] and abs(distances[b, i, j, k]) > 2 * MAX_JUMP:
                continue
            known = 0
            for c in range(8):
                voxel = _locate(around, b, i + c // 4, j + c // 2 % 2, k + c % 2)
                is_known = voxel[0] >= 0 and views[voxel] >= min_views
                corners[c] = distances[voxel] if is_known else np.nan
                known += is_known
                if c - known >= 3:
                    break
            if known < 5:
                continue
            total[:], crossings = 0, 0
            for c in range(8):
                for axis in range(3):
                    bit = 4 >> axis
                    first, second = corners[c], corners[c | bit]
                    if c & bit or np.isnan(first + second) or (first < 0) == (second < 0):
                        continue
                    if abs(first - second) > MAX_JUMP:
                        continue
                    share = first / (first - second)
                    near = c if share < 0.5 else c | bit
                    voxel = _locate(around, b, i + near // 4, j + near // 2 % 2, k + near % 2)
                    for n in range(3):
                        total[n] += share if n == axis else (c >> (2 - n)) & 1
                        total[3 + n] += voxel_colours[voxel][n]
                    crossings += 1
            if crossings and len(cubes):
                cubes[count] = b * BLOCK**3 + cube
                for n, offset in enumerate((i, j, k)):
                    vertices[count, n] = BLOCK * blocks[b, n] + offset + total[n] / crossings
                    colours[count, n] = np.uint8(total[3 + n] / crossings + 0.5)
            count += crossings > 0
    return count


@kernel
def _find_faces(
    distances: np.ndarray, around: np.ndarray, cubes: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """Two triangles for each crossed edge whose four cubes all have a vertex."""
    faces, count = np.empty((6 * len(cubes), 3), np.int32), 0
    quad = np.empty(4, np.int32)
    for cube in cubes:
        b, i, j, k = cube // BLOCK**3, cube // BLOCK**2 % BLOCK, cube // BLOCK % BLOCK, cube % BLOCK
        here = distances[b, i, j, k]
        for axis in range(3):
            voxel = _locate(around, b, i + (axis == 0), j + (axis == 1), k + (axis == 2))
            if voxel[0] < 0 or (here < 0) == (distances[voxel] < 0):
                continue
            if here == 0 or distances[voxel] == 0:  # No frame has seen it.
                continue
            for corner in range(4):  # Anticlockwise about the axis.
                p, q = int(corner == 1 or corner == 2), int(corner >= 2)
                di, dj, dk = (0, p, q) if axis == 0 else (q, 0, p) if axis == 1 else (p, q, 0)
                block, x, y, z = _locate(around, b, i - di, j - dj, k - dk)
                if block < 0:
                    break
                wanted = ((block * BLOCK + x) * BLOCK + y) * BLOCK + z
                found = starts[block]
                while found < starts[block + 1] and cubes[found] < wanted:
                    found += 1
                if found == starts[block + 1] or cubes[found] != wanted:
                    break
                quad[corner if here < 0 else 3 - corner] = found
            else:
                for n in range(3):
                    faces[count, n], faces[count + 1, n] = quad[n], quad[(n + 2) % 4]
                count += 2
    return faces[:count].copy()
