"""DSINE's augmentation pipeline. Every geometric change also updates the intrinsics."""

from dataclasses import replace
from math import radians

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size, describe_size
from theodolite.geometry.rotations import rotation
from theodolite.io.calibration.intrinsics import camera_from_fov
from theodolite.tasks.normals.data.sample import NormalsSample, resize_image
from theodolite.tasks.normals.dsine.config import DsineAugmentConfig
from theodolite.training.recipe import Draw

SHAPES = (
    (320, 960), (384, 800), (448, 672), (512, 608), (576, 544), (640, 480),
    (704, 448), (768, 416), (832, 384), (896, 352), (960, 320),
)  # fmt: skip
"""The (height, width) choices of `random_intrinsics`. Each has about 640 x 480 pixels."""
_PROBABILITY = 0.1


def augment(sample: NormalsSample, config: DsineAugmentConfig, draw: Draw | None) -> NormalsSample:
    """Convert a uint8 sample to float and augment it. Without a `draw`, it is only resized."""
    sample = replace(sample, image=sample.image / np.float32(255))
    if config.random_intrinsics:
        if draw is not None:
            sample = random_intrinsics(
                sample, SHAPES[draw.batch_rng.integers(len(SHAPES))], draw.rng
            )
    elif config.same_fov_deg is not None:
        sample = sample.warped(camera_from_fov(config.same_fov_deg, config.size or sample.size))
    elif config.size is not None:
        sample = sample.resized(config.size)
    if draw is None:
        return sample

    rng = draw.rng
    if config.crop is not None:
        sample = random_crop(sample, config.crop, rng)
    if config.nyu_crop:
        if sample.size != (480, 640):
            raise TheodoliteError(
                f"augment.nyu_crop is for frames of 640 x 480, not {describe_size(sample.size)}."
            )
        sample = sample.cropped(45, 43, (427, 565))
    if config.yaw_deg or config.pitch_deg or config.roll_deg or config.fov_deg:
        sample = random_perspective(sample, config, rng)
    if config.mirror and rng.random() < 0.5:
        sample = sample.mirrored()
    if config.colour and rng.random() < 0.5:
        sample = replace(sample, image=change_colour(sample.image, rng))
    if config.appearance and rng.random() < 0.8:
        sample = replace(
            sample, image=change_appearance(sample.image, rng, level=config.appearance)
        )
    return sample


def random_intrinsics(sample: NormalsSample, size: Size, rng: np.random.Generator) -> NormalsSample:
    """Simulate another focal length and principal point.

    Resize to a random height between the sample's and that of `size`, then crop or pad to `size`.
    """
    height = int(
        rng.integers(min(sample.size[0], size[0]), max(sample.size[0], size[0]), endpoint=True)
    )
    width = max(round(height * sample.size[1] / sample.size[0]), 1)
    return random_crop(sample.resized((height, width)), size, rng)


def random_crop(sample: NormalsSample, size: Size, rng: np.random.Generator) -> NormalsSample:
    """Crop a random window of `size`. A side that is too short is padded at a random offset."""
    top, left = (
        int(rng.integers(min(0, own - wanted), max(0, own - wanted), endpoint=True))
        for own, wanted in zip(sample.size, size, strict=True)
    )
    return sample.cropped(top, left, size)


def random_perspective(
    sample: NormalsSample, config: DsineAugmentConfig, rng: np.random.Generator
) -> NormalsSample:
    """Rotate the camera at random within the limits of `config`, and draw any new field of view."""
    limits = np.array([config.yaw_deg, config.pitch_deg, config.roll_deg])
    turn = perspective_rotation(*rng.uniform(-limits, limits))
    if config.fov_deg is None:
        return sample.warped(sample.camera, turn)
    return sample.warped(
        camera_from_fov(rng.uniform(min(config.fov_deg), max(config.fov_deg)), sample.size), turn
    )


def perspective_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """The (3, 3) rotation for `NormalsSample.warped`: yaw first, then roll, then pitch."""
    tilt = rotation(pitch=radians(pitch_deg), roll=radians(roll_deg))
    return tilt @ rotation(yaw=radians(yaw_deg))


def change_colour(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Apply a random gamma, exposure and white balance to (H, W, 3) RGB from 0 to 1."""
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
