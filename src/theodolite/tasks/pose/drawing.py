"""Draw skeletons: over a photo, or on black as ControlNet expects them."""

from collections.abc import Sequence
from colorsys import hsv_to_rgb
from math import atan2, degrees, hypot
from typing import NamedTuple

import cv2
import numpy as np

from theodolite.tasks.pose.skeleton import (
    JOINTS,
    LIMBS,
    TORCH_LIMB_ORDER,
    Skeleton,
    bounding_box,
    to_openpose,
)
from theodolite.tasks.pose.whole_body import FACE, HAND_LIMBS, LEFT_HAND, RIGHT_HAND, is_human

PALETTE = (
    *((255, 0, 0), (255, 85, 0), (255, 170, 0), (255, 255, 0), (170, 255, 0), (85, 255, 0)),
    *((0, 255, 0), (0, 255, 85), (0, 255, 170), (0, 255, 255), (0, 170, 255), (0, 85, 255)),
    *((0, 0, 255), (85, 0, 255), (170, 0, 255), (255, 0, 255), (255, 0, 170), (255, 0, 85)),
)
"""OpenPose's RGB colours for its 18 joints, and for the 17 limbs that are drawn."""
DRAWN_LIMBS = LIMBS[list(TORCH_LIMB_ORDER[:17])]

_SHIFT = 4
"""Fractional bits of the coordinates that OpenCV draws with."""
_WHITE, _BLUE = (255, 255, 255), (0, 0, 255)
_BONE_COLOURS = [
    tuple(round(255 * level) for level in hsv_to_rgb(bone / len(HAND_LIMBS), 1, 1))
    for bone in range(len(HAND_LIMBS))
]

Colour = tuple[int, ...]


class _Figure(NamedTuple):
    """The limbs and the points to draw, by their indices in a person's array."""

    limbs: Sequence[tuple[int, int, Colour]]
    points: Sequence[tuple[int, Colour]]


_BODY = _Figure(
    [(a, b, PALETTE[n]) for n, (a, b) in enumerate(DRAWN_LIMBS.tolist())], [*enumerate(PALETTE)]
)


def draw_skeletons(
    image: np.ndarray, joints: np.ndarray, *, ids: np.ndarray | None = None
) -> np.ndarray:
    """Draw people over a copy of an (H, W, 3) uint8 RGB image.

    Args:
        joints: (N, 17, 3) or (N, 18, 3). A joint whose third number is 0 is left out.
        ids: a number to write above each person.
    """
    return _overlay(image, to_openpose(joints) if joints.shape[1] == 17 else joints, [_BODY], ids)


def draw_keypoints(
    image: np.ndarray, keypoints: np.ndarray, skeleton: Skeleton, *, ids: np.ndarray | None = None
) -> np.ndarray:
    """Draw the (N, K, 3) keypoints of any skeleton, like `draw_skeletons`.

    A person's body is drawn as OpenPose draws it, and any other skeleton by its own limbs.
    """
    if not is_human(skeleton):
        return _overlay(image, keypoints, [_own_figure(skeleton)], ids)
    # OpenPose's 18 joints follow the skeleton's own.
    body = to_openpose(skeleton.select(keypoints, JOINTS))
    return _overlay(image, np.concatenate([keypoints, body], axis=1), _human_figures(skeleton), ids)


def draw_controlnet(
    joints: np.ndarray, size: tuple[int, int], *, stroke: int | None = None
) -> np.ndarray:
    """Draw (N, 18, 3) people on a black (height, width) canvas, as in ControlNet's training.

    Args:
        stroke: half a limb's width, in pixels. By default 4 per 512 pixels of the short side.
    """
    canvas = np.zeros((*size, 3), np.uint8)
    stroke = stroke or _controlnet_pixels(4, canvas)
    for person in joints.tolist():
        for a, b, colour in _BODY.limbs:
            (xa, ya, has_a), (xb, yb, has_b) = person[a], person[b]
            if has_a > 0 and has_b > 0:
                centre = int((xa + xb) / 2), int((ya + yb) / 2)
                axes = int(hypot(xa - xb, ya - yb) / 2), stroke
                angle = int(degrees(atan2(ya - yb, xa - xb)))
                outline = np.asarray(cv2.ellipse2Poly(centre, axes, angle, 0, 360, 1))
                cv2.fillConvexPoly(canvas, outline, [int(0.6 * level) for level in colour])
        for (x, y, present), colour in zip(person, PALETTE, strict=True):
            if present > 0:
                cv2.circle(canvas, (int(x), int(y)), stroke, colour, -1)
    return canvas


def add_hands_and_faces(canvas: np.ndarray, keypoints: np.ndarray, skeleton: Skeleton) -> None:
    """Add any hands and faces among (N, K, 3) keypoints to `draw_controlnet`'s canvas."""
    limit = 2 * max(canvas.shape)
    parts = (LEFT_HAND, HAND_LIMBS, _BLUE, 4), (RIGHT_HAND, HAND_LIMBS, _BLUE, 4)
    for names, limbs, colour, radius in (*parts, (FACE, (), _WHITE, 3)):
        for part in skeleton.select(keypoints, names):
            points, present = part[:, :2].clip(-limit, limit).astype(int).tolist(), part[:, 2] > 0
            for (a, b), hue in zip(limbs, _BONE_COLOURS, strict=False):
                if present[a] and present[b]:
                    cv2.line(canvas, points[a], points[b], hue, _controlnet_pixels(2, canvas))
            for index in np.flatnonzero(present):
                cv2.circle(canvas, points[index], _controlnet_pixels(radius, canvas), colour, -1)


def _controlnet_pixels(at_512: int, canvas: np.ndarray) -> int:
    return max(1, round(at_512 * min(canvas.shape[:2]) / 512))


def _own_figure(skeleton: Skeleton) -> _Figure:
    def colour(index: int, count: int) -> Colour:
        return PALETTE[index * len(PALETTE) // count]

    limbs = [(a, b, colour(n, len(skeleton.limbs))) for n, (a, b) in enumerate(skeleton.limbs)]
    return _Figure(limbs, [(n, colour(n, len(skeleton))) for n in range(len(skeleton))])


def _human_figures(skeleton: Skeleton) -> list[_Figure]:
    """The body with any further limbs such as the feet, and then the hands and the face."""
    names, count = skeleton.names, len(skeleton)
    bones = {
        hand[end]: colour
        for hand in (LEFT_HAND, RIGHT_HAND)
        for (_, end), colour in zip(HAND_LIMBS, _BONE_COLOURS, strict=True)
    }
    fine = {n for n, name in enumerate(names) if name in FACE + LEFT_HAND + RIGHT_HAND}
    further = {n for n, name in enumerate(names) if name not in JOINTS} - fine

    def colour(index: int) -> Colour:
        """That of the ankle on the same side."""
        return {"right": PALETTE[10], "left": PALETTE[13]}.get(names[index].split("_")[0], _WHITE)

    limbs = [(a, b, colour(b)) for a, b in skeleton.limbs if {a, b} & further]
    limbs += [(count + a, count + b, hue) for a, b, hue in _BODY.limbs]
    points = [(n, colour(n)) for n in sorted(further)]
    points += [(count + n, hue) for n, hue in _BODY.points]
    fingers = [(a, b, bones.get(names[b], _WHITE)) for a, b in skeleton.limbs if {a, b} & fine]
    return [_Figure(limbs, points), _Figure(fingers, [(n, _WHITE) for n in sorted(fine)])]


def _overlay(
    image: np.ndarray, people: np.ndarray, figures: Sequence[_Figure], ids: np.ndarray | None
) -> np.ndarray:
    """Draw the first figure with an outline, and any other one more thinly."""
    canvas = np.array(image, order="C")
    side = max(canvas.shape[:2])
    for index, (person, box) in enumerate(zip(people, bounding_box(people), strict=True)):
        size = hypot(*(box[2:] - box[:2]))
        stroke = max(1, round(np.clip(size / 80, side / 500, side / 200)))
        present = person[:, 2] > 0
        points = np.rint(person[:, :2].clip(-side, 2 * side) * 2**_SHIFT).astype(int).tolist()
        for thin, figure in enumerate(figures):
            width = max(1, stroke // 3) if thin else stroke
            radius = round((0.35 * stroke if thin else stroke + 0.5) * 2**_SHIFT)
            limbs = [(a, b, colour) for a, b, colour in figure.limbs if present[a] and present[b]]
            for a, b, _ in () if thin else limbs:
                cv2.line(canvas, points[a], points[b], (0, 0, 0), width + 1, cv2.LINE_AA, _SHIFT)
            for a, b, colour in limbs:
                cv2.line(canvas, points[a], points[b], colour, width, cv2.LINE_AA, _SHIFT)
            for point, colour in figure.points:
                if present[point]:
                    cv2.circle(canvas, points[point], radius, colour, -1, cv2.LINE_AA, _SHIFT)
        if ids is not None and present.any():
            _draw_label(canvas, str(ids[index]), (box[0] + box[2]) / 2, box[1] - 4 * stroke)
    return canvas


def _draw_label(canvas: np.ndarray, text: str, x: float, y: float) -> None:
    """Draw white text on black, centred above (x, y) and kept inside the image."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.4, max(canvas.shape[:2]) / 1400)
    weight = max(1, round(1.5 * scale))
    (width, height), _ = cv2.getTextSize(text, font, scale, weight)
    left = int(np.clip(x - width / 2, 2, canvas.shape[1] - width - 2))
    base = int(np.clip(y, height + 2, canvas.shape[0] - 3))
    corners = (left - 2, base - height - 2), (left + width + 2, base + 3)
    cv2.rectangle(canvas, *corners, (0, 0, 0), -1)
    cv2.putText(canvas, text, (left, base), font, scale, (255, 255, 255), weight, cv2.LINE_AA)
