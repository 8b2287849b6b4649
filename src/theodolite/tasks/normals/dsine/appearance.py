"""DSINE's changes to a photo's look. Pictures are (H, W, 3) float32 RGB from 0 to 1."""

import cv2
import numpy as np

from theodolite.tasks.normals.data.view import resize_image

_CHANCE = 0.1


def change_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another gamma, exposure and white balance."""
    gain = rng.uniform(0.75, 1.25) * rng.uniform(0.9, 1.1, 3)
    return (image ** rng.uniform(0.9, 1.1) * gain.astype(np.float32)).clip(0, 1)


def change_appearance(image: np.ndarray, rng: np.random.Generator, *, level: int) -> np.ndarray:
    """Each of a poor camera's faults, one time in ten. `level` is 1 or 2."""
    height, width = image.shape[:2]
    if rng.random() < _CHANCE:
        scale = rng.uniform(0.2, 1)
        small = max(round(height * scale), 1), max(round(width * scale), 1)
        image = resize_image(resize_image(image, small), (height, width))
    if rng.random() < _CHANCE:
        image = _compress(image, quality=int(rng.integers(10, 90, endpoint=True)))
    if rng.random() < _CHANCE:
        taps, widest = (7, 10) if level == 1 else (11, 5)
        image = cv2.GaussianBlur(image, (taps, taps), rng.uniform(0.1, widest))
    if level == 2 and rng.random() < _CHANCE:
        image = cv2.filter2D(image, -1, _streak(rng))
    if rng.random() < _CHANCE:
        sigma = 0.02 if level == 1 else rng.uniform(0.01, 0.05)
        image = image + sigma * rng.standard_normal(image.shape, np.float32)
    image = image.clip(0, 1)
    if rng.random() < _CHANCE:
        image = _jitter(image, rng)
    if rng.random() < 0.01:
        image = cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB)
    return image


def _jitter(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Brightness, contrast, saturation and hue, in random order."""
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


def _streak(rng: np.random.Generator) -> np.ndarray:
    """The kernel of a motion blur. It is centred, so the photo stays on its labels."""
    radius, angle = int(rng.integers(6)), rng.uniform(0, np.pi)
    steps = np.arange(-radius, radius + 1)
    rows, columns = radius + np.rint(np.outer([np.sin(angle), np.cos(angle)], steps)).astype(int)
    kernel = np.zeros((len(steps), len(steps)), np.float32)
    np.add.at(kernel, (rows, columns), 1 / len(steps))
    return kernel
