"""From stored frames and their poses to one mesh."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from theodolite.core.errors import TheodoliteWarning
from theodolite.core.threads import prefetched, thread_map
from theodolite.geometry import se3
from theodolite.geometry.mesh import Mesh
from theodolite.pipelines.scan.fusion import tsdf
from theodolite.pipelines.scan.fusion.surface_nets import extract_mesh
from theodolite.pipelines.scan.rgbd import RgbdImage, add_offset, halve_image
from theodolite.pipelines.scan.store import FrameStore

CELLS_PER_DEPTH = 200
"""The default cell is the median depth over this: about three pixels of a VGA camera."""
MIN_FRAGMENT_FACES = 100
"""Smaller separate pieces of the mesh are noise."""


@dataclass(frozen=True, kw_only=True)
class Resolution:
    """How finely and how far a scan is meshed, in metres."""

    cell: float
    max_depth: float


def choose_resolution(
    median_depth: float,
    noise: float,
    focal_length: float,
    cell: float | None,
    max_depth: float | None,
) -> Resolution:
    """Fill in what the user left unset, from the scene's scale and the sensor's noise."""
    depth = min(median_depth, max_depth or np.inf)
    if cell is None:
        cell = max(depth / CELLS_PER_DEPTH, 1.5 * depth / focal_length, noise * depth**2 / 2)
        cell = float(f"{cell:.2g}")
    elif cell < (finest := float(f"{0.5 * depth / focal_length:.2g}")):
        message = f"cells of {cell:g} m are far finer than the camera's pixels; using {finest:g} m."
        warnings.warn(message, TheodoliteWarning, stacklevel=2)
        cell = finest
    if max_depth is None:
        # Beyond this, the noise is over one and a half default cells, and the mesh is rough.
        reliable = np.sqrt(1.5 * depth / CELLS_PER_DEPTH / noise)
        max_depth = float(f"{np.clip(reliable, 2 * depth, 4 * depth):.2g}")
    return Resolution(cell=cell, max_depth=max_depth)


def fuse(
    store: FrameStore,
    poses: Mapping[int, np.ndarray],
    resolution: Resolution,
    *,
    offset: float = 0.0,
    on_frame: Callable[[], None] | None = None,
) -> tuple[Mesh, Resolution]:
    """Mesh the stored frames that `poses` names. The cell is enlarged if memory requires it.

    Args:
        offset: a correction to add to every inverse depth.
    """
    # The grid starts near the cameras, since given poses may be in map coordinates.
    origin = next(iter(poses.values()))[:3, 3].round()
    poses = {index: se3.compose(np.eye(3), -origin) @ pose for index, pose in poses.items()}
    keys, resolution = _allocate(store, poses, resolution, offset)
    cell, coloured = resolution.cell, False
    volume = tsdf.Volume(keys, cell, resolution.max_depth)

    def load(index: int) -> tuple[np.ndarray, RgbdImage, np.ndarray]:
        image = add_offset(store.read(index), offset)
        # Pixels much finer than a voxel are averaged first, which saves time and reduces noise.
        largest_focal_length = max(2.2 * image.median_depth / cell, 100)
        while image.camera.fx > largest_focal_length and image.inverse_depth.size > 10_000:
            image = halve_image(image)
        return tsdf.tangent_planes(image, cell), image, poses[index]

    for planes, image, pose in prefetched(map(load, poses)):
        volume.integrate(planes, image, pose)
        coloured |= image.colour is not None
        if on_frame:
            on_frame()
    mesh = extract_mesh(volume, min_views=1 if len(poses) < 30 else 2, coloured=coloured)
    del volume
    pieces = mesh.part_of_vertex[mesh.faces[:, 0]]
    mesh = mesh.select(np.bincount(pieces)[pieces] >= MIN_FRAGMENT_FACES)
    return replace(mesh, vertices=mesh.vertices + origin) if origin.any() else mesh, resolution


def _allocate(
    store: FrameStore, poses: Mapping[int, np.ndarray], resolution: Resolution, offset: float
) -> tuple[np.ndarray, Resolution]:
    """The keys of all blocks near a surface, at the finest cell for which they fit in memory."""
    cell, indices = resolution.cell, list(poses)

    def touched(index: int) -> np.ndarray:
        image = add_offset(store.read(index, with_colour=False), offset)
        return tsdf.touched_blocks(image, poses[index], cell, resolution.max_depth)

    keys, done = np.zeros(0, np.int64), 0
    while done < len(indices):
        batch = indices[done : done + (16 if done else 1)]
        keys = np.unique(np.concatenate([keys, *thread_map(touched, batch)]))
        done += len(batch)
        if len(keys) > tsdf.MAX_BLOCKS:
            cell = float(f"{cell * max(1.3, np.sqrt(len(keys) / tsdf.MAX_BLOCKS)):.2g}")
            keys, done = keys[:0], 0
    if cell != resolution.cell:
        warnings.warn(
            f"the scan is too large for cells of {resolution.cell:g} m, so they are {cell:g} m. "
            "For more detail, lower --max-depth or scan a smaller area.",
            TheodoliteWarning,
            stacklevel=2,
        )
    return keys, replace(resolution, cell=cell)
