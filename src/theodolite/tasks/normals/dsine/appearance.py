"""DSINE's photometric augmentations. Images are (H, W, 3) float32 RGB from 0 to 1."""

import cv2
import numpy as np

from theodolite.tasks.normals.data.sample import resize_image

_PROBABILITY = 0.1


def change_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random gamma, exposure and white balance."""
    gain = rng.uniform(0.75, 1.25) * rng.uniform(0.9, 1.1, 3)
    return (image ** rng.uniform(0.9, 1.1) * gain.astype(np.float32)).clip(0, 1)


def change_appearance(image: np.ndarray, rng: np.random.Generator, *, level: int) -> np.ndarray:
    """Downscale, compress, blur, add noise and jitter, each 1 time in 10. `level` is 1 or 2."""
    height, width = image.shape[:2]
    if rng.random() < _PROBABILITY:
        scale = rng.uniform(0.2, 1)
        small = max(round(height * scale), 1), max(round(width * scale), 1)
        image = resize_image(resize_image(image, small), (height, width))
    if rng.random() < _PROBABILITY:
        image = _compress(image, quality=int(rng.integers(10, 90, endpoint=True)))
    if rng.random() < _PROBABILITY:
        kernel, max_sigma = (7, 10) if level == 1 else (11, 5)
        image = cv2.GaussianBlur(image, (kernel, kernel), rng.uniform(0.1, max_sigma))
    if level == 2 and rng.random() < _PROBABILITY:
        image = cv2.filter2D(image, -1, _motion_kernel(rng))
    if rng.random() < _PROBABILITY:
        sigma = 0.02 if level == 1 else rng.uniform(0.01, 0.05)
        image = image + sigma * rng.standard_normal(image.shape, np.float32)
    image = image.clip(0, 1)
    if rng.random() < _PROBABILITY:
        image = _jitter(image, rng)
    if rng.random() < 0.01:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return image


def _jitter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change brightness, contrast, saturation and hue, in random order."""
    for change in rng.permutation(4):
        if change == 3:
            hsv = cv2.cvtColor(image, cv2.COLOR_RGB2HSV)
            hsv[..., 0] = (hsv[..., 0] + rng.uniform(-36, 36)) % 360
            image = cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB).clip(0, 1)
        else:
            grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)[..., None]
            anchor = (0, grey.mean(), grey)[change]
            image = (anchor + rng.uniform(0.5, 1.5) * (image - anchor)).clip(0, 1)
    return image


def _compress(image: np.ndarray, quality: int) -> np.ndarray:
    pixels = np.rint(image[..., ::-1] * 255).astype(np.uint8)
    _, data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])
    return np.asarray(cv2.imdecode(data, cv2.IMREAD_COLOR))[..., ::-1] / np.float32(255)


def _motion_kernel(rng: np.random.Generator) -> np.ndarray:
    """A random motion blur kernel. It is centred, so the photo stays aligned with its labels."""
    radius, angle = int(rng.integers(6)), rng.uniform(0, np.pi)
    steps = np.arange(-radius, radius + 1)
    rows, columns = radius + np.rint(np.outer([np.sin(angle), np.cos(angle)], steps)).astype(int)
    kernel = np.zeros((len(steps), len(steps)), np.float32)
    np.add.at(kernel, (rows, columns), 1 / len(steps))
    return kernel
