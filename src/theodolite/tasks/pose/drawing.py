"""Skeletons as pictures: over a photo, and on black as ControlNet expects them."""

from math import atan2, degrees, hypot

import cv2
import numpy as np

from theodolite.tasks.pose.skeleton import LIMBS, TORCH_LIMB_ORDER, extent, to_openpose

PALETTE = (
    *((255, 0, 0), (255, 85, 0), (255, 170, 0), (255, 255, 0), (170, 255, 0), (85, 255, 0)),
    *((0, 255, 0), (0, 255, 85), (0, 255, 170), (0, 255, 255), (0, 170, 255), (0, 85, 255)),
    *((0, 0, 255), (85, 0, 255), (170, 0, 255), (255, 0, 255), (255, 0, 170), (255, 0, 85)),
)
"""OpenPose's colours, as RGB: of its 18 joints, and of the 17 limbs that are drawn."""
DRAWN_LIMBS = LIMBS[list(TORCH_LIMB_ORDER[:17])]

_FRACTION_BITS = 4


def draw_skeletons(
    image: np.ndarray, joints: np.ndarray, *, ids: np.ndarray | None = None
) -> np.ndarray:
    """A copy of an (H, W, 3) uint8 RGB picture with people drawn over it.

    Args:
        joints: (N, 17, 3) or (N, 18, 3). A joint whose third number is 0 is left out.
        ids: a number to write above each person.
    """
    canvas = np.array(image, order="C")
    people = to_openpose(joints) if joints.shape[1] == 17 else joints
    side = max(canvas.shape[:2])
    for index, (person, box) in enumerate(zip(people, extent(people), strict=True)):
        size = hypot(*(box[2:] - box[:2]))
        stroke = max(1, round(np.clip(size / 80, side / 500, side / 200)))
        there = person[:, 2] > 0
        points = (
            np.rint(person[:, :2].clip(-side, 2 * side) * 2**_FRACTION_BITS).astype(int).tolist()
        )
        limbs = [(a, b, PALETTE[n]) for n, (a, b) in enumerate(DRAWN_LIMBS) if there[[a, b]].all()]
        for a, b, _ in limbs:
            cv2.line(
                canvas, points[a], points[b], (0, 0, 0), stroke + 1, cv2.LINE_AA, _FRACTION_BITS
            )
        for a, b, colour in limbs:
            cv2.line(canvas, points[a], points[b], colour, stroke, cv2.LINE_AA, _FRACTION_BITS)
        for joint in np.flatnonzero(there):
            radius = round((stroke + 0.5) * 2**_FRACTION_BITS)
            cv2.circle(
                canvas, points[joint], radius, PALETTE[joint], -1, cv2.LINE_AA, _FRACTION_BITS
            )
        if ids is not None and there.any():
            _write(canvas, str(ids[index]), (box[0] + box[2]) / 2, box[1] - 4 * stroke)
    return canvas


def draw_controlnet(
    joints: np.ndarray, size: tuple[int, int], *, stroke: int | None = None
) -> np.ndarray:
    """People (N, 18, 3) on a black (height, width) canvas, as ControlNet was trained on them.

    Args:
        stroke: half a limb's width, in pixels. Unset: 4 for a short side of 512, in proportion.
    """
    canvas = np.zeros((*size, 3), np.uint8)
    stroke = stroke or max(1, round(4 * min(size) / 512))
    for person in joints.tolist():
        for (a, b), colour in zip(DRAWN_LIMBS, PALETTE, strict=False):
            (xa, ya, has_a), (xb, yb, has_b) = person[a], person[b]
            if has_a > 0 and has_b > 0:
                centre = int((xa + xb) / 2), int((ya + yb) / 2)
                axes = int(hypot(xa - xb, ya - yb) / 2), stroke
                outline = cv2.ellipse2Poly(
                    centre, axes, int(degrees(atan2(ya - yb, xa - xb))), 0, 360, 1
                )
                cv2.fillConvexPoly(
                    canvas, np.asarray(outline), [int(0.6 * level) for level in colour]
                )
        for (x, y, there), colour in zip(person, PALETTE, strict=True):
            if there > 0:
                cv2.circle(canvas, (int(x), int(y)), stroke, colour, -1)
    return canvas


def _write(canvas: np.ndarray, text: str, x: float, y: float) -> None:
    """White on a black tag, centred above (x, y) and kept inside the picture."""
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, max(0.4, max(canvas.shape[:2]) / 1400)
    weight = max(1, round(1.5 * scale))
    (width, height), _ = cv2.getTextSize(text, font, scale, weight)
    left = int(np.clip(x - width / 2, 2, canvas.shape[1] - width - 2))
    base = int(np.clip(y, height + 2, canvas.shape[0] - 3))
    cv2.rectangle(
        canvas, (left - 2, base - height - 2), (left + width + 2, base + 3), (0, 0, 0), -1
    )
    cv2.putText(canvas, text, (left, base), font, scale, (255, 255, 255), weight, cv2.LINE_AA)
