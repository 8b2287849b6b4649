"""Draw skeletons: over a photo, or on black as ControlNet expects them."""

from math import atan2, degrees, hypot

import cv2
import numpy as np

from theodolite.tasks.pose.skeleton import LIMBS, TORCH_LIMB_ORDER, bounding_box, to_openpose

PALETTE = (
    *((255, 0, 0), (255, 85, 0), (255, 170, 0), (255, 255, 0), (170, 255, 0), (85, 255, 0)),
    *((0, 255, 0), (0, 255, 85), (0, 255, 170), (0, 255, 255), (0, 170, 255), (0, 85, 255)),
    *((0, 0, 255), (85, 0, 255), (170, 0, 255), (255, 0, 255), (255, 0, 170), (255, 0, 85)),
)
"""OpenPose's RGB colours for its 18 joints, and for the 17 limbs that are drawn."""
DRAWN_LIMBS = LIMBS[list(TORCH_LIMB_ORDER[:17])]

_SHIFT = 4
"""Fractional bits of the coordinates that OpenCV draws with."""


def draw_skeletons(
    image: np.ndarray, joints: np.ndarray, *, ids: np.ndarray | None = None
) -> np.ndarray:
    """Draw people over a copy of an (H, W, 3) uint8 RGB image.

    Args:
        joints: (N, 17, 3) or (N, 18, 3). A joint whose third number is 0 is left out.
        ids: a number to write above each person.
    """
    canvas = np.array(image, order="C")
    people = to_openpose(joints) if joints.shape[1] == 17 else joints
    side = max(canvas.shape[:2])
    for index, (person, box) in enumerate(zip(people, bounding_box(people), strict=True)):
        size = hypot(*(box[2:] - box[:2]))
        stroke = max(1, round(np.clip(size / 80, side / 500, side / 200)))
        present = person[:, 2] > 0
        points = np.rint(person[:, :2].clip(-side, 2 * side) * 2**_SHIFT).astype(int).tolist()
        limbs = [(a, b, PALETTE[n]) for n, (a, b) in enumerate(DRAWN_LIMBS) if all(present[[a, b]])]
        for a, b, _ in limbs:
            cv2.line(canvas, points[a], points[b], (0, 0, 0), stroke + 1, cv2.LINE_AA, _SHIFT)
        for a, b, colour in limbs:
            cv2.line(canvas, points[a], points[b], colour, stroke, cv2.LINE_AA, _SHIFT)
        for joint in np.flatnonzero(present):
            radius = round((stroke + 0.5) * 2**_SHIFT)
            cv2.circle(canvas, points[joint], radius, PALETTE[joint], -1, cv2.LINE_AA, _SHIFT)
        if ids is not None and present.any():
            _draw_label(canvas, str(ids[index]), (box[0] + box[2]) / 2, box[1] - 4 * stroke)
    return canvas


def draw_controlnet(
    joints: np.ndarray, size: tuple[int, int], *, stroke: int | None = None
) -> np.ndarray:
    """Draw (N, 18, 3) people on a black (height, width) canvas, as in ControlNet's training.

    Args:
        stroke: half a limb's width, in pixels. By default 4 per 512 pixels of the short side.
    """
    canvas = np.zeros((*size, 3), np.uint8)
    stroke = stroke or max(1, round(4 * min(size) / 512))
    for person in joints.tolist():
        for (a, b), colour in zip(DRAWN_LIMBS, PALETTE, strict=False):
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
