"""DSINE's augmentation pipeline. Every geometric change also updates the intrinsics."""

from dataclasses import replace
from math import radians

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size, describe_size
from theodolite.geometry.rotations import rotation
from theodolite.io.calibration.intrinsics import camera_from_fov
from theodolite.tasks.normals.data.sample import NormalsSample
from theodolite.tasks.normals.dsine.appearance import change_appearance, change_colour
from theodolite.tasks.normals.dsine.config import DsineAugmentConfig
from theodolite.training.recipe import Draw

SHAPES = (
    (320, 960), (384, 800), (448, 672), (512, 608), (576, 544), (640, 480),
    (704, 448), (768, 416), (832, 384), (896, 352), (960, 320),
)  # fmt: skip
"""The (height, width) choices of `random_intrinsics`. Each has about 640 x 480 pixels."""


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
    """Scale to a random height between the sample's and that of `size`, then crop to `size`."""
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
