"""Synthetic people and backgrounds, which are rendered once and then read from the cache."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from theodolite.synthetic.photography import develop
from theodolite.synthetic.textures import random_texture
from theodolite.synthetic.worlds import random_world
from theodolite.tasks.pose.data.person import LabelledPerson, guess_outline
from theodolite.tasks.pose.data.rendered_people import render_person
from theodolite.tasks.pose.skeleton import COCO, LIMBS, WITH_FEET, to_openpose
from theodolite.training.generated import Generated
from theodolite.training.randomness import keyed_generator

_STICK_IMAGE_SIDE = 128
_STICK_X = np.array([0, *np.outer([2, 5, 12, 18, 20, 8, 9, 9], [1, -1]).ravel()])
_STICK_Y = np.array([-42, *np.repeat([-45, -43, -30, -14, 0, 0, 22, 44], 2)])


@dataclass(frozen=True, kw_only=True)
class GeneratedPerson(Generated):
    """A cut-out of a rendered body, or of a stick figure."""

    KIND, VERSION = "pose-people", 2

    figures: Literal["bodies", "sticks"]

    def load(self) -> LabelledPerson:
        arrays = self.read()
        skeleton = WITH_FEET if self.figures == "bodies" else COCO
        return LabelledPerson(area=float(arrays.pop("area")), skeleton=skeleton, **arrays)

    def render(self) -> dict[str, np.ndarray]:
        rng = keyed_generator(self.figures, self.series, self.index)
        person = render_person(rng) if self.figures == "bodies" else draw_stick_figure(rng)
        return {name: value for name, value in vars(person).items() if name != "skeleton"}


@dataclass(frozen=True, kw_only=True)
class GeneratedBackground(Generated):
    """An RGB image of a rendered scene, or of a flat textured wall."""

    KIND, VERSION = "pose-backgrounds", 1

    style: Literal["scenes", "walls"]

    def load(self) -> np.ndarray:
        return self.read()["image"]

    def render(self) -> dict[str, np.ndarray]:
        rng = keyed_generator(self.style, self.series, self.index)
        if self.style == "walls":
            return {"image": cv2.convertScaleAbs(random_texture(rng), alpha=255)}
        return {"image": develop(random_world(rng).view(rng, (300, 400))[0].light)}


def draw_stick_figure(rng: np.random.Generator) -> LabelledPerson:
    """Draw a cut-out of a stick figure that faces the camera, with a colour for each limb."""
    points = np.column_stack([_STICK_X, _STICK_Y]) + _STICK_IMAGE_SIDE / 2
    points[5:] += rng.normal(0, 4, (12, 2))
    joints = np.column_stack([points, np.ones(len(points))])
    image = np.zeros((_STICK_IMAGE_SIDE, _STICK_IMAGE_SIDE, 4), np.uint8)
    colours = np.random.default_rng(0).integers(40, 256, (len(LIMBS), 3)).tolist()
    ends = to_openpose(joints)[LIMBS, :2].round().astype(int).tolist()
    for (start, end), colour in zip(ends, colours, strict=True):
        cv2.line(image, start, end, (*colour, 255), 4)
    box = np.concatenate([points.min(0) - 2, points.max(0) + 2])
    return LabelledPerson(
        image=image,
        joints=joints,
        present=joints[:, 2],
        outline=guess_outline(joints, box),
        area=0.5 * float(np.prod(box[2:] - box[:2])),
    )
