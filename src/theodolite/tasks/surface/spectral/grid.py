"""A periodic grid around a cloud, on which Poisson's equation is solved by FFT.

This is Shape As Points' solver without gradients. The grid fits the cloud instead of a cube, and
the divergence is computed during splatting, so that a solve needs two FFTs instead of four.
"""

from collections.abc import Callable
from functools import cached_property

import cv2
import numpy as np

from theodolite.core.threads import core_count, thread_map
from theodolite.geometry.topology import kernel

MARGIN = 3
"""Extra nodes outside the padding, for finite differences and for closing the surface."""
SLAB_NODES = 50_000
"""About how many nodes a thread takes at a time. They should fit in the CPU's cache."""
NODES_PER_THREAD = 200_000
"""A thread with less work than this costs more than it saves."""


class PoissonGrid:
    """A grid around the box from `low` to `high`. Its fields are float32 arrays of `shape`."""

    def __init__(self, low: np.ndarray, high: np.ndarray, cell: float, padding: float) -> None:
        self.cell = float(cell)
        nodes = (high - low + 2 * padding) / cell + 2 * MARGIN
        self.shape = tuple(cv2.getOptimalDFTSize(int(count)) for count in nodes)
        self.origin = ((low + high) / 2 - (np.array(self.shape) - 1) * cell / 2).astype(np.float32)
        x, y, z = self.shape
        self._face_nodes = x * y + y * z + z * x

    def to_indices(self, points: np.ndarray) -> np.ndarray:
        """Convert (N, 3) float32 points to the fractional indices that the other methods take."""
        coords = (points - self.origin) / np.float32(self.cell)
        return coords.clip(1, np.array(self.shape, np.float32) - 2.001)

    def splat(self, coords: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Spread (N,) values over the grid with trilinear weights."""
        field = np.zeros(self.shape, np.float32)
        _splat(field, coords, values)
        return field

    def splat_divergence(self, coords: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Spread (N, 3) vectors over the grid, and return the divergence of that vector field."""
        field = np.zeros(self.shape, np.float32)
        _splat_divergence(field, coords, vectors / (2 * self.cell))
        return field

    def interpolate(self, field: np.ndarray, coords: np.ndarray) -> np.ndarray:
        """Interpolate a field at N positions. This is the transpose of `splat`."""
        values = np.empty(len(coords), np.float32)
        _interpolate(field, coords, values)
        return values

    def negative_gradient(self, field: np.ndarray, coords: np.ndarray) -> np.ndarray:
        """Interpolate (N, 3) negative gradients. This is the transpose of `splat_divergence`."""
        vectors = np.empty((len(coords), 3), np.float32)
        _negative_gradient(field, coords, vectors)
        return vectors / np.float32(2 * self.cell)

    def solve(self, source: np.ndarray, width: float) -> np.ndarray:
        """Solve Poisson's equation for a source that is blurred by a Gaussian of sigma `width`.

        For the divergence of area-weighted outward normals, the result is 1 higher inside. It is
        written over `source`.
        """
        # OpenCV's FFT is twice as fast as SciPy's, and works in place, a plane at a time.
        along, across = self._squares
        blur_along, blur_across = (_gaussian(squares, width) for squares in self._squares)
        blur_along /= np.float32(self.cell**3 * source.size)
        columns = source.reshape(len(along), len(across))

        def forward(slab: slice) -> None:
            for plane in source[slab]:
                if plane.view(np.uint32).max():  # The padding is empty. This is faster than `any`.
                    cv2.dft(plane, plane)

        def convolve(slab: slice) -> None:
            lines = cv2.transpose(columns[:, slab])
            cv2.dft(lines, lines, cv2.DFT_ROWS)
            _filter(lines, across[slab], along, blur_across[slab], blur_along)
            columns[:, slab] = cv2.transpose(cv2.idft(lines, flags=cv2.DFT_ROWS))

        def backward(slab: slice) -> None:
            for plane in source[slab]:
                cv2.idft(plane, plane)

        for stage, array in (forward, source), (convolve, columns.T), (backward, source):
            _for_slabs(stage, array)
        return source

    @cached_property
    def _squares(self) -> tuple[np.ndarray, np.ndarray]:
        """The squared frequency of each number in the spectrum of a line along x, and of a plane.

        OpenCV packs the spectrum of real values into as many real numbers: see CCS in `cv2.dft`.
        """
        x, y, z = ((np.arange(size) + 1) // 2 / size for size in self.shape)
        real_columns = (z == 0) | (z == 0.5)
        rows = np.where(real_columns, y[:, None], np.fft.fftfreq(len(y))[:, None])
        scale = (2 * np.pi / self.cell) ** 2
        return (scale * x**2).astype(np.float32), np.float32(scale * (rows**2 + z**2)).ravel()

    def boundary_mean(self, field: np.ndarray) -> float:
        """Average a field over the boundary of the grid."""
        return float(field[0].sum() + field[:, 0].sum() + field[:, :, 0].sum()) / self._face_nodes

    def add_to_boundary(self, field: np.ndarray, total: float) -> None:
        """Spread `total` evenly over the boundary. This is the transpose of `boundary_mean`."""
        for face in (field[0], field[:, 0], field[:, :, 0]):
            face += total / self._face_nodes


def cell_for(low: np.ndarray, high: np.ndarray, padding: float, nodes: float) -> float:
    """Compute the cell size that gives a padded box about this many `nodes`."""
    return float(np.prod(high - low + 2 * padding, dtype=float) / nodes) ** (1 / 3)


def add_scaled(field: np.ndarray, change: np.ndarray, scale: float) -> None:
    """Add `scale` times `change` to a field, in place."""
    _for_slabs(lambda slab: np.add(field[slab], scale * change[slab], out=field[slab]), field)


def _for_slabs(work: Callable[[slice], object], array: np.ndarray) -> None:
    """Call `work` on slices that cover the first axis. Each thread takes the next one in turn."""
    step = max(1, SLAB_NODES // array[0].size)
    starts = iter(range(0, len(array), step))

    def take_turns(_: int) -> None:
        for start in starts:
            work(slice(start, start + step))

    threads = min(core_count(), array.size // NODES_PER_THREAD or 1)
    thread_map(take_turns, range(threads), at_most=threads)


def _gaussian(squares: np.ndarray, width: float) -> np.ndarray:
    """Compute a blur's spectrum. The floor avoids subnormal numbers, which are slow."""
    return np.exp(np.maximum(np.float32(-0.5 * width**2) * squares, -20))


@kernel
def _corner(
    shape: tuple[int, int, int], coords: np.ndarray, point: int, corner: int
) -> tuple[int, float]:
    """Find the flat index of a corner of a point's cell, and its trilinear weight."""
    u, v, w = coords[point, 0], coords[point, 1], coords[point, 2]
    x, y, z = int(u), int(v), int(w)
    i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
    weight = abs((x + 1 - i - u) * (y + 1 - j - v) * (z + 1 - k - w))
    return ((x + i) * shape[1] + y + j) * shape[2] + z + k, weight


@kernel
def _splat(field: np.ndarray, coords: np.ndarray, values: np.ndarray) -> None:
    for point in range(len(coords)):
        for corner in range(8):
            node, weight = _corner(field.shape, coords, point, corner)
            field.flat[node] += weight * values[point]


@kernel
def _interpolate(field: np.ndarray, coords: np.ndarray, values: np.ndarray) -> None:
    for point in range(len(coords)):
        total = 0.0
        for corner in range(8):
            node, weight = _corner(field.shape, coords, point, corner)
            total += weight * field.flat[node]
        values[point] = total


@kernel
def _splat_divergence(field: np.ndarray, coords: np.ndarray, vectors: np.ndarray) -> None:
    nodes, steps = field.flat, (field.shape[1] * field.shape[2], field.shape[2], 1)
    for point in range(len(coords)):
        for corner in range(8):
            node, weight = _corner(field.shape, coords, point, corner)
            for k in range(3):
                share = np.float32(weight) * vectors[point, k]
                nodes[node - steps[k]] += share
                nodes[node + steps[k]] -= share


@kernel
def _negative_gradient(field: np.ndarray, coords: np.ndarray, vectors: np.ndarray) -> None:
    nodes, plane, row = field.flat, field.shape[1] * field.shape[2], field.shape[2]
    for point in range(len(coords)):
        u = v = w = np.float32(0)
        for corner in range(8):
            node, weight = _corner(field.shape, coords, point, corner)
            u += np.float32(weight) * (nodes[node - plane] - nodes[node + plane])
            v += np.float32(weight) * (nodes[node - row] - nodes[node + row])
            w += np.float32(weight) * (nodes[node - 1] - nodes[node + 1])
        vectors[point, 0], vectors[point, 1], vectors[point, 2] = u, v, w


@kernel
def _filter(
    lines: np.ndarray,
    across: np.ndarray,
    along: np.ndarray,
    blur_across: np.ndarray,
    blur_along: np.ndarray,
) -> None:
    """Multiply spectra by a separable Gaussian, and divide by the squared frequency, in place."""
    for line in range(len(across)):
        square, blur = across[line], blur_across[line]
        for at in range(len(along)):
            lines[line, at] *= blur * blur_along[at] / (square + along[at])
        if square == 0:
            lines[line, 0] = 0
