"""DSINE's augmentations. The intrinsics follow every one."""

from dataclasses import replace
from math import radians

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.camera import Size, describe_size
from theodolite.geometry.rotations import rotation
from theodolite.io.calibration.intrinsics import camera_from_fov
from theodolite.tasks.normals.data.view import View
from theodolite.tasks.normals.dsine.appearance import change_appearance, change_colour
from theodolite.tasks.normals.dsine.config import AugmentConfig
from theodolite.training.recipe import Draw

SHAPES = (
    (320, 960), (384, 800), (448, 672), (512, 608), (576, 544), (640, 480),
    (704, 448), (768, 416), (832, 384), (896, 352), (960, 320),
)  # fmt: skip
"""(height, width) under random intrinsics. All have about the pixels of 640 x 480."""


def augment(view: View, config: AugmentConfig, draw: Draw | None) -> View:
    """The sample of a uint8 view, with a float image. Without a `draw` it is only resized."""
    view = replace(view, image=view.image / np.float32(255))
    if config.random_intrinsics:
        if draw is not None:
            view = random_intrinsics(view, SHAPES[draw.batch_rng.integers(len(SHAPES))], draw.rng)
    elif config.same_fov_deg is not None:
        view = view.warped(camera_from_fov(config.same_fov_deg, config.size or view.size))
    elif config.size is not None:
        view = view.resized(config.size)
    if draw is None:
        return view

    rng = draw.rng
    if config.crop is not None:
        view = random_crop(view, config.crop, rng)
    if config.nyu_crop:
        if view.size != (480, 640):
            raise TheodoliteError(
                f"augment.nyu_crop is for frames of 640 x 480, not {describe_size(view.size)}."
            )
        view = view.cropped(45, 43, (427, 565))
    if config.yaw_deg or config.pitch_deg or config.roll_deg or config.fov_deg:
        view = random_perspective(view, config, rng)
    if config.mirror and rng.random() < 0.5:
        view = view.mirrored()
    if config.colour and rng.random() < 0.5:
        view = replace(view, image=change_colour(view.image, rng))
    if config.appearance and rng.random() < 0.8:
        view = replace(view, image=change_appearance(view.image, rng, level=config.appearance))
    return view


def random_intrinsics(view: View, size: Size, rng: np.random.Generator) -> View:
    """Scale to a height between the view's own and that of `size`, and crop to `size`."""
    height = int(
        rng.integers(min(view.size[0], size[0]), max(view.size[0], size[0]), endpoint=True)
    )
    width = max(round(height * view.size[1] / view.size[0]), 1)
    return random_crop(view.resized((height, width)), size, rng)


def random_crop(view: View, size: Size, rng: np.random.Generator) -> View:
    """A window of `size`. Along an axis that is too short, the view lies anywhere inside it."""
    top, left = (
        int(rng.integers(min(0, own - wanted), max(0, own - wanted), endpoint=True))
        for own, wanted in zip(view.size, size, strict=True)
    )
    return view.cropped(top, left, size)


def random_perspective(view: View, config: AugmentConfig, rng: np.random.Generator) -> View:
    """Turn the camera within the limits of `config`, and perhaps change its lens."""
    limits = np.array([config.yaw_deg, config.pitch_deg, config.roll_deg])
    turn = perspective_rotation(*rng.uniform(-limits, limits))
    if config.fov_deg is None:
        return view.warped(view.camera, turn)
    return view.warped(
        camera_from_fov(rng.uniform(min(config.fov_deg), max(config.fov_deg)), view.size), turn
    )


def perspective_rotation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> np.ndarray:
    """The (3, 3) rotation for `View.warped`: yaw first, then roll, then pitch."""
    tilt = rotation(pitch=radians(pitch_deg), roll=radians(roll_deg))
    return tilt @ rotation(yaw=radians(yaw_deg))
