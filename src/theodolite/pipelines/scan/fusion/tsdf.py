"""A sparse truncated signed distance field (TSDF), in blocks of 8 x 8 x 8 voxels.

All blocks are allocated before any frame is integrated. Every frame then updates every block in
its view, so the empty space that one frame saw also removes what only other frames saw there.
"""

import numpy as np

from theodolite.core.threads import core_count, thread_map
from theodolite.geometry import se3
from theodolite.pipelines.scan import rgbd
from theodolite.pipelines.scan.rgbd import RgbdImage, kernel

BLOCK = 8
VOXELS = BLOCK**3
MAX_BLOCKS = 100_000
"""They take 0.7 GB."""
TRUNCATION_CELLS = 3.0
TRUNCATION_SIGMAS = 2.0
"""The band on each side of a surface is this many cells, plus this many standard deviations."""
POSE_NOISE = 0.001
"""The error that a frame's pose adds to its points, as a share of their depth."""
MIN_FACING = 0.1
"""The cosine below which a pixel is dropped. Most such pixels float between two surfaces."""
MIN_CONFIDENCE = 0.3
_KEY_BITS = 21


class Volume:
    """The blocks near a surface. Voxel (i, j, k) of the whole grid is at `cell * (i, j, k)`.

    Args:
        keys: the sorted keys of the blocks, from `touched_blocks`.
        cell: the side of a voxel in metres.
        reach: the depth beyond which a frame changes nothing.
    """

    def __init__(self, keys: np.ndarray, cell: float, reach: float) -> None:
        self.keys, self.cell, self.reach = keys, cell, reach
        self.blocks = np.column_stack(
            [(keys >> (_KEY_BITS * axis)) % 2**_KEY_BITS for axis in (2, 1, 0)]
        ) - 2 ** (_KEY_BITS - 1)
        """(N, 3) integer coordinates."""
        shape = len(keys), BLOCK, BLOCK, BLOCK
        self.distance = np.zeros(shape, np.float32)
        """In cells, positive in front of the surface."""
        self.weight = np.zeros(shape, np.float32)
        """The sum of the inverse variances of the measurements, in 1 / cells²."""
        self.colour = np.zeros((*shape, 3), np.uint8)
        self.views = np.zeros(shape, np.uint8)
        """How many frames saw a surface near the voxel, up to 255."""

    def neighbours(self) -> np.ndarray:
        """(N, 3, 3, 3) the indices of each block and those around it. -1 where there is none."""
        steps = np.mgrid[-1:2, -1:2, -1:2].transpose(1, 2, 3, 0) @ 2 ** (
            _KEY_BITS * np.array([2, 1, 0], np.int64)
        )
        wanted = self.keys[:, None, None, None] + steps
        found = np.searchsorted(self.keys, wanted).clip(max=len(self.keys) - 1)
        return np.where(self.keys[found] == wanted, found, -1).astype(np.int32)

    def integrate(self, planes: np.ndarray, image: RgbdImage, pose: np.ndarray) -> None:
        """Add a frame, given its `tangent_planes` and its `world_from_camera`."""
        camera_from_grid = se3.invert(pose)
        camera_from_grid[:3, 3] /= self.cell
        corners = se3.apply(camera_from_grid, BLOCK * self.blocks).astype(np.float32)
        offsets = camera_from_grid[:3, :3] @ np.indices((BLOCK,) * 3).reshape(3, -1)

        fx, fy, cx, cy = camera = np.array(rgbd.pinhole(image.camera), np.float32)
        height, width = planes.shape[:2]
        x, y, z = (corners + offsets.mean(axis=1)).T
        in_view = np.abs(x) - BLOCK < (z + BLOCK) * max(cx, width - cx) / fx
        in_view &= np.abs(y) - BLOCK < (z + BLOCK) * max(cy, height - cy) / fy
        blocks = np.flatnonzero(in_view & (z > -BLOCK) & (z - BLOCK < self.reach / self.cell))

        picture = np.zeros((0, 0, 3), np.uint8) if image.colour is None else image.colour
        voxels = [
            values.reshape(len(values), VOXELS, *values.shape[4:])
            for values in (self.distance, self.weight, self.colour, self.views)
        ]
        frame = offsets.astype(np.float32), planes, picture, camera
        thread_map(
            lambda some: _integrate(*voxels, some, corners[some], *frame),
            np.array_split(blocks, 2 * core_count()),
        )


def tangent_planes(image: RgbdImage, cell: float) -> np.ndarray:
    """(H, W, 6) each pixel's normal, offset, truncation and weight, in cells. 0 where unusable.

    A point's distance from the surface is its dot product with the normal, plus the offset.
    """
    camera, inverse = rgbd.pinhole(image.camera), image.inverse_depth
    confidence = np.ones_like(inverse) if image.confidence is None else image.confidence
    inverse = inverse * (confidence >= MIN_CONFIDENCE)
    normals = rgbd.estimate_normals(inverse, camera, image.noise, 1 + (camera[0] > 100))
    return _tangent_planes(inverse, normals, confidence, camera, image.noise, cell)


def touched_blocks(image: RgbdImage, pose: np.ndarray, cell: float, max_depth: float) -> np.ndarray:
    """The sorted keys of the blocks near the surface that a frame shows."""
    world_from_camera = pose.copy()
    world_from_camera[:3, 3] /= cell
    inverse = image.inverse_depth
    if image.confidence is not None:
        inverse = inverse * (image.confidence >= MIN_CONFIDENCE)
    camera = rgbd.pinhole(image.camera)
    # Samples are at most three cells apart on a surface that faces the camera.
    stride = int(np.clip(3 * cell * camera[0] / max_depth, 1, 8))
    return np.unique(_touched_blocks(inverse, camera, world_from_camera, cell, max_depth, stride))


@kernel
def _touched_blocks(
    inverse_depth: np.ndarray,
    camera: tuple[float, float, float, float],
    pose: np.ndarray,
    cell: float,
    max_depth: float,
    stride: int,
) -> np.ndarray:
    fx, fy, cx, cy = camera
    height, width = inverse_depth.shape
    keys, count = np.empty(8 * (height // stride + 1) * (width // stride + 1), np.int64), 0
    recent = np.full(4093, -1, np.int64)  # Drops most duplicates, which leaves little to sort.
    for row in range(0, height, stride):
        for column in range(0, width, stride):
            if inverse_depth[row, column] * max_depth < 1:
                continue
            z = 1 / (inverse_depth[row, column] * cell)
            x, y = (column - cx) / fx * z, (row - cy) / fy * z
            px = pose[0, 0] * x + pose[0, 1] * y + pose[0, 2] * z + pose[0, 3]
            py = pose[1, 0] * x + pose[1, 1] * y + pose[1, 2] * z + pose[1, 3]
            pz = pose[2, 0] * x + pose[2, 1] * y + pose[2, 2] * z + pose[2, 3]
            for i in range(_block_of(px - 1), _block_of(px + 2) + 1):
                for j in range(_block_of(py - 1), _block_of(py + 2) + 1):
                    for k in range(_block_of(pz - 1), _block_of(pz + 2) + 1):
                        key = (i << 2 * _KEY_BITS) + (j << _KEY_BITS) + k
                        if recent[key % 4093] != key:
                            recent[key % 4093] = keys[count] = key
                            count += 1
    return keys[:count]


@kernel
def _block_of(coordinate: float) -> int:
    return int(coordinate / BLOCK + 2 ** (_KEY_BITS - 1))


@kernel
def _tangent_planes(
    inverse_depth: np.ndarray,
    normals: np.ndarray,
    confidence: np.ndarray,
    camera: tuple[float, float, float, float],
    noise: float,
    cell: float,
) -> np.ndarray:
    fx, fy, cx, cy = camera
    planes = np.zeros((*inverse_depth.shape, 6), np.float32)
    for row in range(inverse_depth.shape[0]):
        for column in range(inverse_depth.shape[1]):
            x, y = (column - cx) / fx, (row - cy) / fy
            nx, ny, nz = normals[row, column, 0], normals[row, column, 1], normals[row, column, 2]
            facing = -(nx * x + ny * y + nz)
            if facing < MIN_FACING:
                continue
            z = 1 / (inverse_depth[row, column] * cell)
            sigma = noise * z * z * cell
            plane = planes[row, column]
            plane[0], plane[1], plane[2], plane[3] = nx, ny, nz, facing * z
            plane[4] = TRUNCATION_CELLS + TRUNCATION_SIGMAS * sigma * facing
            plane[5] = confidence[row, column] * facing / (sigma**2 + (POSE_NOISE * z) ** 2)
    return planes


@kernel
def _integrate(
    distances: np.ndarray,
    weights: np.ndarray,
    colours: np.ndarray,
    views: np.ndarray,
    blocks: np.ndarray,
    corners: np.ndarray,
    offsets: np.ndarray,
    planes: np.ndarray,
    picture: np.ndarray,
    camera: np.ndarray,
) -> None:
    """Update `blocks`, whose voxels are at `corners` plus (3, 512) `offsets` from the camera.

    The work is split into simple loops in single precision, which the compiler vectorises.
    """
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    fx, fy, cx, cy = camera[0], camera[1], camera[2] + half, camera[3] + half
    height, width = planes.shape[:2]
    planes, picture = planes.reshape(-1, 6), picture.reshape(-1, 3)
    pixel = np.empty(VOXELS, np.int32)
    measured, limit = np.empty(VOXELS, np.float32), np.empty(VOXELS, np.float32)
    share = np.empty(VOXELS, np.float32)
    for n, b in enumerate(blocks):
        x0, y0, z0 = corners[n, 0], corners[n, 1], corners[n, 2]
        for v in range(VOXELS):
            z = z0 + offsets[2, v]
            column = fx * (x0 + offsets[0, v]) / z + cx
            row = fy * (y0 + offsets[1, v]) / z + cy
            inside = (z > zero) & (column >= zero) & (column < np.float32(width))
            inside &= (row >= zero) & (row < np.float32(height))
            pixel[v] = np.int32(row) * np.int32(width) + np.int32(column) if inside else -1

        updates = 0
        for v in range(VOXELS):
            p = np.uint32(max(pixel[v], 0))
            measured[v] = (
                planes[p, 0] * (x0 + offsets[0, v])
                + planes[p, 1] * (y0 + offsets[1, v])
                + planes[p, 2] * (z0 + offsets[2, v])
                + planes[p, 3]
            )
            limit[v], share[v] = planes[p, 4], planes[p, 5] * np.float32(pixel[v] >= 0)
            updates += (share[v] > zero) & (measured[v] > -limit[v])
        if not updates:
            continue

        for v in range(VOXELS):
            # The further behind the surface, the likelier it is that the object has ended.
            fade = np.float32(1.5) * (one + measured[v] / max(limit[v], one))
            weight = share[v] * min(max(fade, zero), one)
            weights[b, v] += weight
            share[v] = weight / max(weights[b, v], np.float32(1e-30))
            distances[b, v] += share[v] * (min(measured[v], limit[v]) - distances[b, v])

        for v in range(VOXELS):
            if share[v] > zero and measured[v] < limit[v]:
                seen = views[b, v]
                views[b, v] = min(seen + 1, 255)
                if len(picture) and (seen == 0 or abs(measured[v]) < 1.5):
                    # Eight bits cannot take a smaller step.
                    step = max(share[v], np.float32(0.1)) if seen else one
                    for c in range(3):
                        old, new = np.float32(colours[b, v, c]), picture[np.uint32(pixel[v]), c]
                        colours[b, v, c] = np.uint8(old + step * (np.float32(new) - old) + half)
