"""Arithmetic on 3D vectors as tuples, which numba keeps in registers."""

import numpy as np

from theodolite.core.kernels import njit

Vector = tuple[float, float, float]

inlined = njit(error_model="numpy", fastmath=True, forceinline=True, _nrt=False)
"""Compiles a small function for inlining, without reference counting. It must not allocate."""
kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath=True)


@inlined
def row(array: np.ndarray, index: int, start: int = 0) -> Vector:
    """Read three numbers from a row of a 2D array, beginning at column `start`."""
    x, y, z = array[index, start], array[index, start + 1], array[index, start + 2]
    return x + 0.0, y + 0.0, z + 0.0


@inlined
def put(array: np.ndarray, index: int, a: Vector) -> None:
    array[index, 0], array[index, 1], array[index, 2] = a


@inlined
def scaled(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inlined
def plus(a: Vector, b: Vector, factor: float) -> Vector:
    """Compute a + factor * b."""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inlined
def minus(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inlined
def times(a: Vector, b: Vector) -> Vector:
    return a[0] * b[0], a[1] * b[1], a[2] * b[2]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def unit(a: Vector) -> Vector:
    return scaled(a, 1 / np.sqrt(dot(a, a) + 1e-30))


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]
