"""Bring a network's maps to the photo's size, with their edges where the photo has them."""

import cv2
import numpy as np
from numba import njit

from theodolite.core.threads import core_count, thread_map
from theodolite.geometry.camera import Camera

_FAINTEST = 18.0
"""An edge of fewer grey levels moves the normals little, and so noise does not."""
_LEAST_COSINE = 0.01


def enlarge(
    normals: np.ndarray, error: np.ndarray, small: np.ndarray, photo: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    """(H, W, 3) unit normals and their (H, W) error, from maps made for the `small` photo.

    As in the guided filter (He et al., 2010), normals are taken to be locally linear in colour.
    Only the detail that the small photo lacks is added that way, so nothing is blurred.
    """
    colours = small.astype(np.float32)

    def covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        products = (first[..., None] * second[..., None, :]).reshape(*first.shape[:2], 9)
        means = _around(first)[..., None] * _around(second)[..., None, :]
        return _around(products).reshape(means.shape) - means

    slopes = _solve(covariance(colours, colours), covariance(colours, normals))
    table = np.dstack([normals, error, colours, _around(slopes)]).astype(np.float32)
    fine, doubt = np.empty(photo.shape, np.float32), np.empty(photo.shape[:2], np.float32)
    lens = np.array([camera.fx, camera.fy, camera.cx, camera.cy])
    parts, photo = core_count(), np.ascontiguousarray(photo)
    thread_map(lambda part: _apply(table, photo, lens, fine, doubt, part, parts), range(parts))
    return fine, doubt


def _around(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (3, 3))


@njit(cache=True, nogil=True, fastmath=True)
def _solve(spreads: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """The (h, w, 9) slopes of normals over colours, by Cramer's rule."""
    slopes, m = np.zeros((*spreads.shape[:2], 9), np.float32), np.empty((3, 3))
    for y, x in np.ndindex(*spreads.shape[:2]):
        for i, j in np.ndindex(3, 3):
            m[i, j] = spreads[y, x, i, j] + _FAINTEST**2 * (i == j)
        determinant = 0.0
        for i, j in np.ndindex(3, 3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            cofactor = m[a, c] * m[b, d] - m[a, d] * m[b, c]
            determinant += m[i, j] * cofactor / 3
            for axis in range(3):
                slopes[y, x, 3 * i + axis] += cofactor * joint[y, x, j, axis]
        for k in range(9):
            slopes[y, x, k] /= determinant
    return slopes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _apply(
    table: np.ndarray,
    photo: np.ndarray,
    lens: np.ndarray,
    normals: np.ndarray,
    error: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Fill one band of rows. The table holds a normal, an error, a colour and nine slopes."""
    (height, width), (rows, columns) = error.shape, table.shape[:2]
    fx, fy, cx, cy = lens
    here = np.empty(16, np.float32)
    for y in range(height * part // parts, height * (part + 1) // parts):
        v = min(max((y + 0.5) * rows / height - 0.5, 0), rows - 1.001)
        line = table[int(v)] + np.float32(v % 1) * (table[int(v) + 1] - table[int(v)])
        for x in range(width):
            u = min(max((x + 0.5) * columns / width - 0.5, 0), columns - 1.001)
            left = int(u)
            for k in range(16):
                here[k] = line[left, k] + np.float32(u - left) * (line[left + 1, k] - line[left, k])
            for channel in range(3):
                detail = np.float32(photo[y, x, channel]) - here[4 + channel]
                for axis in range(3):
                    here[axis] += detail * here[7 + 3 * channel + axis]
            # Ray ReLU again, for the ray of this very pixel.
            ray_x, ray_y = (x - cx) / fx, (y - cy) / fy
            square = ray_x**2 + ray_y**2 + 1
            lift = max(_LEAST_COSINE - (here[0] * ray_x + here[1] * ray_y + here[2]) / square, 0)
            a, b, c = here[0] + lift * ray_x, here[1] + lift * ray_y, here[2] + lift
            scale = 1 / np.sqrt(a * a + b * b + c * c)
            normals[y, x, 0], normals[y, x, 1], normals[y, x, 2] = a * scale, b * scale, c * scale
            error[y, x] = here[3]
