"""A periodic grid around a cloud, and Poisson's equation on it by FFTs.

This is the published solver's method without its autograd and its cube: the grid fits the cloud,
and the divergence is taken while splatting, so that a solve costs two transforms and not four.
"""

import numpy as np
from scipy import fft

from theodolite.core.threads import core_count
from theodolite.geometry.topology import kernel

MARGIN = 3
"""Nodes beyond the padding, which differences and the closing of the surface need."""


class Grid:
    """Fields are float32 arrays of `shape`. Points are (N, 3) float32 within the box."""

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

    def places(self, points: np.ndarray) -> np.ndarray:
        """Points in units of the grid's indices, which is how the other methods take them."""
        places = (points - self.origin) / np.float32(self.cell)
        return places.clip(1, np.array(self.shape, np.float32) - 2.001)

    def charges(self, places: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Splat (N,) values with trilinear weights."""
        return _splat(np.zeros(self.shape, np.float32), places, values)

    def dipoles(self, places: np.ndarray, moments: np.ndarray) -> np.ndarray:
        """The divergence of splatted (N, 3) vectors."""
        return _splat_divergence(
            np.zeros(self.shape, np.float32), places, moments / (2 * self.cell)
        )

    def read(self, field: np.ndarray, places: np.ndarray) -> np.ndarray:
        """(N,) interpolated values: the transpose of `charges`."""
        return _read(field, places)

    def descent(self, field: np.ndarray, places: np.ndarray) -> np.ndarray:
        """(N, 3) negative gradients: the transpose of `dipoles`."""
        return _read_descent(field, places) / np.float32(2 * self.cell)

    def spectrum(self, source: np.ndarray, width: float) -> np.ndarray:
        """The transform of the potential of a source that is blurred by a Gaussian of `width`."""
        spectrum = fft.rfftn(source, workers=core_count())
        bells = [np.exp(np.maximum(-0.5 * width**2 * square, -20)) for square in self._squares]
        _filter(spectrum, *self._squares, bells[0] / np.float32(self.cell**3), *bells[1:])
        return spectrum

    def field(self, spectrum: np.ndarray) -> np.ndarray:
        """Transform back. It overwrites `spectrum`."""
        planes = fft.ifftn(spectrum, axes=(0, 1), overwrite_x=True, workers=core_count())
        return fft.irfft(planes, self.shape[2], overwrite_x=True, workers=core_count())

    def potential(self, source: np.ndarray, width: float) -> np.ndarray:
        """Of outward `dipoles` the size of their areas, it is 1 more inside than outside."""
        return self.field(self.spectrum(source, width))

    def on_faces(self, field: np.ndarray) -> float:
        """The mean over the faces of the box."""
        return float(field[0].sum() + field[:, 0].sum() + field[:, :, 0].sum()) / self._face_nodes

    def add_to_faces(self, field: np.ndarray, total: float) -> None:
        """The transpose of `on_faces`."""
        for face in (field[0], field[:, 0], field[:, :, 0]):
            face += total / self._face_nodes


def cell_for(low: np.ndarray, high: np.ndarray, padding: float, nodes: float) -> float:
    """The cell at which a padded box has about so many `nodes`. A flat box gets finer ones."""
    return float(np.prod(high - low + 2 * padding, dtype=float) / nodes) ** (1 / 3)


@kernel
def _corner(place: np.ndarray, corner: int) -> tuple[int, int, int, float]:
    x, y, z = int(place[0]), int(place[1]), int(place[2])
    i, j, k = corner >> 2, corner >> 1 & 1, corner & 1
    weight = abs((x + 1 - i - place[0]) * (y + 1 - j - place[1]) * (z + 1 - k - place[2]))
    return x + i, y + j, z + k, weight


@kernel
def _splat(field: np.ndarray, places: np.ndarray, values: np.ndarray) -> np.ndarray:
    for point in range(len(places)):
        for corner in range(8):
            x, y, z, weight = _corner(places[point], corner)
            field[x, y, z] += weight * values[point]
    return field


@kernel
def _read(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    values = np.empty(len(places), np.float32)
    for point in range(len(places)):
        total = 0.0
        for corner in range(8):
            x, y, z, weight = _corner(places[point], corner)
            total += weight * field[x, y, z]
        values[point] = total
    return values


@kernel
def _splat_divergence(field: np.ndarray, places: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    for point in range(len(places)):
        u, v, w = vectors[point, 0], vectors[point, 1], vectors[point, 2]
        for corner in range(8):
            x, y, z, weight = _corner(places[point], corner)
            field[x - 1, y, z] += weight * u
            field[x + 1, y, z] -= weight * u
            field[x, y - 1, z] += weight * v
            field[x, y + 1, z] -= weight * v
            field[x, y, z - 1] += weight * w
            field[x, y, z + 1] -= weight * w
    return field


@kernel
def _read_descent(field: np.ndarray, places: np.ndarray) -> np.ndarray:
    vectors = np.empty((len(places), 3), np.float32)
    for point in range(len(places)):
        u = v = w = 0.0
        for corner in range(8):
            x, y, z, weight = _corner(places[point], corner)
            u += weight * (field[x - 1, y, z] - field[x + 1, y, z])
            v += weight * (field[x, y - 1, z] - field[x, y + 1, z])
            w += weight * (field[x, y, z - 1] - field[x, y, z + 1])
        vectors[point, 0], vectors[point, 1], vectors[point, 2] = u, v, w
    return vectors


@kernel
def _filter(
    spectrum: np.ndarray,
    xx: np.ndarray,
    yy: np.ndarray,
    zz: np.ndarray,
    bell_x: np.ndarray,
    bell_y: np.ndarray,
    bell_z: np.ndarray,
) -> None:
    for x in range(len(xx)):
        for y in range(len(yy)):
            across, bell, row = xx[x] + yy[y], bell_x[x] * bell_y[y], spectrum[x, y]
            for z in range(len(zz)):
                row[z] *= bell * bell_z[z] / max(across + zz[z], np.float32(1e-6))
    spectrum[0, 0, 0] = 0
