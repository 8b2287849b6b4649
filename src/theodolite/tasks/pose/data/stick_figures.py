"""Stick figures, which need no body model and take no time."""

import cv2
import numpy as np

from theodolite.tasks.pose.data.subject import Subject, guess_outline
from theodolite.tasks.pose.skeleton import LIMBS, to_openpose

SIZE = 128
_FRONT_X = np.array([0, *np.outer([2, 5, 12, 18, 20, 8, 9, 9], [1, -1]).ravel()])
_FRONT_Y = np.array([-42, *np.repeat([-45, -43, -30, -14, 0, 0, 22, 44], 2)])


def draw_stick_figure(rng: np.random.Generator) -> Subject:
    """A cut-out of someone who faces us, with each limb in its own colour."""
    places = np.column_stack([_FRONT_X, _FRONT_Y]) + SIZE / 2
    places[5:] += rng.normal(0, 4, (12, 2))
    joints = np.column_stack([places, np.ones(len(places))])
    image = np.zeros((SIZE, SIZE, 4), np.uint8)
    colours = np.random.default_rng(0).integers(40, 256, (len(LIMBS), 3)).tolist()
    ends = to_openpose(joints)[LIMBS, :2].round().astype(int).tolist()
    for (start, end), colour in zip(ends, colours, strict=True):
        cv2.line(image, start, end, (*colour, 255), 4)
    box = np.concatenate([places.min(0) - 2, places.max(0) + 2])
    return Subject(
        image=image,
        joints=joints,
        present=joints[:, 2],
        outline=guess_outline(joints, box),
        area=0.5 * float(np.prod(box[2:] - box[:2])),
    )
