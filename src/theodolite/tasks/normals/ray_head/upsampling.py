"""Edge-aware upsampling of the network's output to the size of the photo."""

import cv2
import numpy as np

from theodolite.core.kernels import njit
from theodolite.core.threads import core_count, thread_map
from theodolite.geometry.camera import Camera

_MIN_CONTRAST = 18.0
"""The filter's regulariser, in grey levels. Weaker edges and noise hardly affect the normals."""
_MIN_COSINE = 0.01
_MIN_GROWTH = 2
"""A photo with fewer times the pixels than this has no more detail to give."""


def guided_upsample(
    normals: np.ndarray, error: np.ndarray, small: np.ndarray, photo: np.ndarray, camera: Camera
) -> tuple[np.ndarray, np.ndarray]:
    """Upsample the maps predicted for `small` to (H, W, 3) unit normals and their (H, W) error.

    As in the guided filter (He et al., 2010), normals are modelled as locally linear in colour.
    The model only adds the detail that `small` lacks, so nothing is blurred.
    """

    def covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        products = (first[..., None] * second[..., None, :]).reshape(*first.shape[:2], 9)
        means = _box_mean(first)[..., None] * _box_mean(second)[..., None, :]
        return _box_mean(products).reshape(means.shape) - means

    columns = [normals, error]
    if photo.size > _MIN_GROWTH * small.size:
        colours = small.astype(np.float32)
        slopes = _box_mean(_solve(covariance(colours, colours), covariance(colours, normals)))
        columns += [colours, slopes]
    table = np.dstack(columns).astype(np.float32, copy=False)
    fine, fine_error = np.empty(photo.shape, np.float32), np.empty(photo.shape[:2], np.float32)
    intrinsics = np.array([camera.fx, camera.fy, camera.cx, camera.cy])
    parts, photo = core_count(), np.ascontiguousarray(photo)
    thread_map(
        lambda part: _fill_band(table, photo, intrinsics, fine, fine_error, part, parts),
        range(parts),
    )
    return fine, fine_error


def _box_mean(values: np.ndarray) -> np.ndarray:
    return cv2.blur(values, (3, 3))


@njit(cache=True, nogil=True, fastmath=True)
def _solve(colour_covariance: np.ndarray, cross_covariance: np.ndarray) -> np.ndarray:
    """Solve for the (h, w, 9) derivatives of the normals by colour, with Cramer's rule."""
    slopes, m = np.zeros((*colour_covariance.shape[:2], 9), np.float32), np.empty((3, 3))
    for y, x in np.ndindex(*colour_covariance.shape[:2]):
        for i, j in np.ndindex(3, 3):
            m[i, j] = colour_covariance[y, x, i, j] + _MIN_CONTRAST**2 * (i == j)
        determinant = 0.0
        for i, j in np.ndindex(3, 3):
            a, b, c, d = (i + 1) % 3, (i + 2) % 3, (j + 1) % 3, (j + 2) % 3
            cofactor = m[a, c] * m[b, d] - m[a, d] * m[b, c]
            determinant += m[i, j] * cofactor / 3
            for axis in range(3):
                slopes[y, x, 3 * i + axis] += cofactor * cross_covariance[y, x, j, axis]
        for k in range(9):
            slopes[y, x, k] /= determinant
    return slopes


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _fill_band(
    table: np.ndarray,
    photo: np.ndarray,
    intrinsics: np.ndarray,
    normals: np.ndarray,
    error: np.ndarray,
    part: int,
    parts: int,
) -> None:
    """Fill one band of rows. A cell of `table` is a normal, an error, and any colour and slopes."""
    (height, width), (rows, columns) = error.shape, table.shape[:2]
    fx, fy, cx, cy = intrinsics
    here = np.empty(16, np.float32)
    for y in range(height * part // parts, height * (part + 1) // parts):
        v = min(max((y + 0.5) * rows / height - 0.5, 0), rows - 1.001)
        line = table[int(v)] + np.float32(v % 1) * (table[int(v) + 1] - table[int(v)])
        for x in range(width):
            u = min(max((x + 0.5) * columns / width - 0.5, 0), columns - 1.001)
            left = int(u)
            for k in range(table.shape[2]):
                here[k] = line[left, k] + np.float32(u - left) * (line[left + 1, k] - line[left, k])
            for channel in range(3 if table.shape[2] > 4 else 0):
                detail = np.float32(photo[y, x, channel]) - here[4 + channel]
                for axis in range(3):
                    here[axis] += detail * here[7 + 3 * channel + axis]
            # Ray ReLU again, for the ray of this very pixel.
            ray_x, ray_y = (x - cx) / fx, (y - cy) / fy
            square = ray_x**2 + ray_y**2 + 1
            lift = max(_MIN_COSINE - (here[0] * ray_x + here[1] * ray_y + here[2]) / square, 0)
            a, b, c = here[0] + lift * ray_x, here[1] + lift * ray_y, here[2] + lift
            scale = 1 / np.sqrt(a * a + b * b + c * c)
            normals[y, x, 0], normals[y, x, 1], normals[y, x, 2] = a * scale, b * scale, c * scale
            error[y, x] = here[3]
