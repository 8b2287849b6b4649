"""The image pyramid on which a frame is aligned."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from theodolite.pipelines.scan import rgbd
from theodolite.pipelines.scan.rgbd import EDGE_STEP, RgbdImage, kernel

MAX_PIXELS = 150_000
"""In the finest level. A VGA frame is aligned at 320 x 240."""
MAX_STEREO_PIXELS = 600_000
"""The same for stereo, which relies on the pictures more than on their depth."""
MIN_PIXELS = 1000
"""In the coarsest level."""
MAX_POINTS = 12_000
"""Of each kind in a level. More would cost time and add no accuracy."""
MIN_CONFIDENCE = 0.5
"""Less confident depth is not used for tracking."""
MIN_GRADIENT = 0.012
"""In log intensity per pixel. Weaker gradients are mostly sensor noise."""

DEPTH, NEAREST, NORMAL, INTENSITY, GRADIENT = 0, 1, 2, 5, 6
"""The first channel of each quantity in `Level.maps`."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Level:
    """One resolution of a frame: maps to look up as a target, and points to move as a source."""

    camera: tuple[float, float, float, float]
    maps: np.ndarray
    """(H, W, 8): depth, the nearest depth within a pixel, normal, intensity and its gradient."""
    surface_points: np.ndarray
    """(N, 7): position, normal and intensity, spread evenly over the picture."""
    texture_points: np.ndarray
    """(M, 4): position and intensity, where the intensity has a gradient."""


class Pyramid:
    """A frame prepared for tracking. `levels` run from fine to coarse.

    Intensity is the logarithm of the brightness, less its local mean. That cancels changes of
    exposure, vignetting and soft reflections. Without colour, inverse depth takes the place of
    brightness, so that outlines still hold the directions in which planes could slide.
    """

    def __init__(self, image: RgbdImage) -> None:
        self.noise, self.median_depth = image.noise, image.median_depth
        self.has_colour = image.colour is not None
        self.is_stereo = image.confidence is not None
        camera, inverse = image.camera, image.inverse_depth
        if image.confidence is not None:
            inverse = inverse * (image.confidence >= MIN_CONFIDENCE)
        if image.colour is None:
            grey = rgbd.fill_shadows(inverse) * np.float32(100 * self.median_depth)
        else:
            grey = cv2.cvtColor(image.colour, cv2.COLOR_RGB2GRAY).astype(np.float32)
        self.levels: list[Level] = []
        self.pictures: list[np.ndarray] = []
        """The uint8 grey picture of each level."""
        while inverse.size >= MIN_PIXELS or len(self.levels) < 2:
            if inverse.size <= (MAX_STEREO_PIXELS if self.is_stereo else MAX_PIXELS):
                self.pictures.append(cv2.convertScaleAbs(grey))
                self.levels.append(self._level(rgbd.pinhole(camera), inverse, grey))
            camera, inverse = rgbd.halve_camera(camera), rgbd.halve(inverse, self.noise)
            grey = rgbd.halve_picture(grey)

    @cached_property
    def thumbnail(self) -> np.ndarray:
        """A unit vector that is similar for frames taken from about the same pose."""
        small = cv2.resize(self.levels[-1].maps[..., DEPTH], (16, 12), interpolation=cv2.INTER_AREA)
        small = np.minimum(small, 3 * self.median_depth).ravel()
        return (small - small.mean()) / (np.linalg.norm(small - small.mean()) + 1e-9)

    def _level(
        self, camera: tuple[float, float, float, float], inverse: np.ndarray, grey: np.ndarray
    ) -> Level:
        # The offset keeps the noise of dark pixels from being amplified.
        log = cv2.GaussianBlur(cv2.log(grey + 20), (3, 3), 0.7)
        intensity = _high_pass(log)
        # The filter spreads an outline over the background, where it moves with the foreground.
        filled = rgbd.fill_shadows(inverse)
        in_halo = _high_pass(filled) < -0.01 * filled - self.noise
        nearest = cv2.dilate(inverse, np.ones((3, 3), np.uint8))
        normals = rgbd.estimate_normals(inverse, camera, self.noise, 1 + (camera[0] > 100))
        if camera[0] > 50:  # Noisy normals would resist the sliding of a plane along itself.
            normals = cv2.blur(normals, (5, 5) if camera[0] > 100 else (3, 3))
        maps = _pack_maps(inverse, nearest, normals, intensity)
        surface, texture = _select_points(maps, in_halo, camera, self.noise)
        return Level(
            camera=camera, maps=maps, surface_points=_thin(surface), texture_points=_thin(texture)
        )


def _high_pass(values: np.ndarray) -> np.ndarray:
    return values - cv2.blur(cv2.blur(values, (5, 5)), (5, 5))


def _thin(points: np.ndarray) -> np.ndarray:
    count = min(len(points), MAX_POINTS)
    return points.take(np.arange(count) * len(points) // max(count, 1), axis=0)


@kernel
def _pack_maps(
    inverse: np.ndarray, nearest: np.ndarray, normals: np.ndarray, intensity: np.ndarray
) -> np.ndarray:
    """Interleave the maps, so that looking up a pixel reads one cache line."""
    height, width = inverse.shape
    maps = np.zeros((height, width, 8), np.float32)
    for y in range(height):
        for x in range(width):
            maps[y, x, DEPTH] = 1 / inverse[y, x] if inverse[y, x] > 0 else 0
            maps[y, x, NEAREST] = 1 / nearest[y, x] if nearest[y, x] > 0 else 0
            length = np.sqrt(normals[y, x, 0] ** 2 + normals[y, x, 1] ** 2 + normals[y, x, 2] ** 2)
            if inverse[y, x] > 0 and length > 0.3:
                for axis in range(3):
                    maps[y, x, NORMAL + axis] = normals[y, x, axis] / length
            maps[y, x, INTENSITY] = intensity[y, x]
            if 0 < x < width - 1 and 0 < y < height - 1:
                maps[y, x, GRADIENT] = (intensity[y, x + 1] - intensity[y, x - 1]) / 2
                maps[y, x, GRADIENT + 1] = (intensity[y + 1, x] - intensity[y - 1, x]) / 2
    return maps


@kernel
def _select_points(
    maps: np.ndarray, in_halo: np.ndarray, camera: tuple[float, float, float, float], noise: float
) -> tuple[np.ndarray, np.ndarray]:
    fx, fy, cx, cy = camera
    height, width = maps.shape[:2]
    surface = np.empty((height * width, 7), np.float32)
    texture = np.empty((height * width, 4), np.float32)
    n = m = 0
    for y in range(height):
        for x in range(width):
            ray_x, ray_y = (x - cx) / fx, (y - cy) / fy
            z, nearest = maps[y, x, DEPTH], maps[y, x, NEAREST]
            if maps[y, x, NORMAL + 2] != 0:
                surface[n, 0], surface[n, 1], surface[n, 2] = ray_x * z, ray_y * z, z
                for channel in range(4):
                    surface[n, 3 + channel] = maps[y, x, NORMAL + channel]
                n += 1
            gradient = maps[y, x, GRADIENT] ** 2 + maps[y, x, GRADIENT + 1] ** 2
            if nearest > 0 and gradient > MIN_GRADIENT**2:
                # An outline moves with the surface in front.
                if z == 0 or z - nearest > z * (2 * EDGE_STEP + 4 * noise * z):
                    z = nearest
                elif in_halo[y, x]:
                    continue
                texture[m, 0], texture[m, 1], texture[m, 2] = ray_x * z, ray_y * z, z
                texture[m, 3] = maps[y, x, INTENSITY]
                m += 1
    return surface[:n], texture[:m]
