"""A periodic grid around a cloud, on which Poisson's equation is solved by FFT.

This is Shape As Points' solver without gradients. The grid fits the cloud instead of a cube, and
the divergence is computed during splatting, so that a solve needs two FFTs instead of four.
"""

import numpy as np
from scipy import fft

from theodolite.core.threads import core_count
from theodolite.geometry.topology import kernel

MARGIN = 3
"""Extra nodes outside the padding, for finite differences and for closing the surface."""


class PoissonGrid:
    """A grid around the box from `low` to `high`. Its fields are float32 arrays of `shape`."""

    def __init__(self, low: np.ndarray, high: np.ndarray, cell: float, padding: float) -> None:
        self.cell = float(cell)
        nodes = (high - low + 2 * padding) / cell + 2 * MARGIN
        self.shape = tuple(fft.next_fast_len(int(count), real=True) for count in nodes)
        self.origin = ((low + high) / 2 - (np.array(self.shape) - 1) * cell / 2).astype(np.float32)
        x, y, z = self.shape
        self._squares = [
            np.float32(2 * np.pi / cell * frequencies) ** 2
            for frequencies in (fft.fftfreq(x), fft.fftfreq(y), fft.rfftfreq(z))
        ]
        self._face_nodes = x * y + y * z + z * x

    def to_indices(self, points: np.ndarray) -> np.ndarray:
        """Convert (N, 3) float32 points to the fractional indices that the other methods take."""
        coords = (points - self.origin) / np.float32(self.cell)
        return coords.clip(1, np.array(self.shape, np.float32) - 2.001)

    def splat(self, coords: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Spread (N,) values over the grid with trilinear weights."""
        return _splat(np.zeros(self.shape, np.float32), coords, values)

    def splat_divergence(self, coords: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Spread (N, 3) vectors over the grid, and return the divergence of that vector field."""
        field = np.zeros(self.shape, np.float32)
        return _splat_divergence(field, coords, vectors / (2 * self.cell))

    def interpolate(self, field: np.ndarray, coords: np.ndarray) -> np.ndarray:
        """Interpolate a field at N positions. This is the transpose of `splat`."""
        return _interpolate(field, coords)

    def negative_gradient(self, field: np.ndarray, coords: np.ndarray) -> np.ndarray:
        """Interpolate (N, 3) negative gradients. This is the transpose of `splat_divergence`."""
        return _negative_gradient(field, coords) / np.float32(2 * self.cell)

    def solve(self, source: np.ndarray, width: float) -> np.ndarray:
        """Solve Poisson's equation for a source that is blurred by a Gaussian of sigma `width`.

        For the divergence of area-weighted outward normals, the result is 1 higher inside.
        """
        spectrum = fft.rfftn(source, workers=core_count())
        x, y, z = (np.exp(np.maximum(-0.5 * width**2 * square, -20)) for square in self._squares)
        _filter(spectrum, tuple(self._squares), (x / np.float32(self.cell**3), y, z))
        planes = fft.ifftn(spectrum, axes=(0, 1), overwrite_x=True, workers=core_count())
        return fft.irfft(planes, self.shape[2], overwrite_x=True, workers=core_count())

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


@kernel
def _corner(place: np.ndarray, corner: int) -> tuple[int, int, int, float]:
    x, y, z = int(place[0]), int(place[1]), int(place[2])
    i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
    weight = abs((x + 1 - i - place[0]) * (y + 1 - j - place[1]) * (z + 1 - k - place[2]))
    return x + i, y + j, z + k, weight


@kernel
def _splat(field: np.ndarray, coords: np.ndarray, values: np.ndarray) -> np.ndarray:
    for point in range(len(coords)):
        for corner in range(8):
            x, y, z, weight = _corner(coords[point], corner)
            field[x, y, z] += weight * values[point]
    return field


@kernel
def _interpolate(field: np.ndarray, coords: np.ndarray) -> np.ndarray:
    values = np.empty(len(coords), np.float32)
    for point in range(len(coords)):
        total = 0.0
        for corner in range(8):
            x, y, z, weight = _corner(coords[point], corner)
            total += weight * field[x, y, z]
        values[point] = total
    return values


@kernel
def _splat_divergence(field: np.ndarray, coords: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    for point in range(len(coords)):
        u, v, w = vectors[point, 0], vectors[point, 1], vectors[point, 2]
        for corner in range(8):
            x, y, z, weight = _corner(coords[point], corner)
            field[x - 1, y, z] += weight * u
            field[x + 1, y, z] -= weight * u
            field[x, y - 1, z] += weight * v
            field[x, y + 1, z] -= weight * v
            field[x, y, z - 1] += weight * w
            field[x, y, z + 1] -= weight * w
    return field


@kernel
def _negative_gradient(field: np.ndarray, coords: np.ndarray) -> np.ndarray:
    vectors = np.empty((len(coords), 3), np.float32)
    for point in range(len(coords)):
        u = v = w = 0.0
        for corner in range(8):
            x, y, z, weight = _corner(coords[point], corner)
            u += weight * (field[x - 1, y, z] - field[x + 1, y, z])
            v += weight * (field[x, y - 1, z] - field[x, y + 1, z])
            w += weight * (field[x, y, z - 1] - field[x, y, z + 1])
        vectors[point, 0], vectors[point, 1], vectors[point, 2] = u, v, w
    return vectors


@kernel
def _filter(spectrum: np.ndarray, squares: tuple, gaussians: tuple) -> None:
    """Multiply by a separable Gaussian, and divide by the squared frequency, in place."""
    (xx, yy, zz), (blur_x, blur_y, blur_z) = squares, gaussians
    for x in range(len(xx)):
        for y in range(len(yy)):
            across, blur, row = xx[x] + yy[y], blur_x[x] * blur_y[y], spectrum[x, y]
            for z in range(len(zz)):
                row[z] *= blur * blur_z[z] / max(across + zz[z], np.float32(1e-6))
    spectrum[0, 0, 0] = 0
