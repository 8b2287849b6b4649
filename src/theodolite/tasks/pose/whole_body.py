"""Skeletons with more than COCO's joints: Halpe's 26 points, and COCO-WholeBody's 133."""

from theodolite.tasks.pose.skeleton import COCO, JOINTS, WITH_FEET, Skeleton

FACE = tuple(f"face_{number}" for number in range(68))
"""The 68 landmarks of the 300-W data set, with which OpenPose's face also starts."""

_FINGERS = ("thumb", "forefinger", "middle_finger", "ring_finger", "pinky_finger")
_HAND = ("hand_root", *(f"{finger}{joint}" for finger in _FINGERS for joint in "1234"))
LEFT_HAND = tuple(f"left_{name}" for name in _HAND)
"""A hand's 21 points, in the order of COCO-WholeBody and of OpenPose."""
RIGHT_HAND = tuple(f"right_{name}" for name in _HAND)
HAND_LIMBS = tuple((end - 1 if (end - 1) % 4 else 0, end) for end in range(1, len(_HAND)))
"""The 20 bones of a hand, finger by finger, as indices of its points."""

_FACE_SIGMAS = (
    *(42, 43, 44, 43, 40, 35, 31, 25, 20, 23, 29, 32, 37, 38, 43, 41, 45),  # Jaw.
    *(13, 12, 11, 11, 12, 12, 11, 11, 13, 15, 9, 7, 7, 7, 12, 9, 8, 16, 10),  # Brows and nose.
    *(17, 11, 9, 11, 9, 7, 13, 8, 11, 12, 10, 34),  # Eyes.
    *(8, 8, 9, 8, 8, 7, 10, 8, 9, 9, 9, 7, 7, 8, 11, 8, 8, 8, 10, 8),  # Mouth.
)
"""In thousandths, as COCO-WholeBody's authors measured them."""
_HAND_SIGMAS = (29, 22, 35, 37, 47, 26, 25, 24, 35, 18, 24, 22, 26, 17, 21, 21, 32, 20, 19, 22, 31)

WHOLE_BODY = Skeleton(
    names=WITH_FEET.names + FACE + LEFT_HAND + RIGHT_HAND,
    limbs=(
        *WITH_FEET.limbs,
        *((root + first, root + second) for root in (91, 112) for first, second in HAND_LIMBS),
    ),
    sigmas=(*WITH_FEET.sigmas, *(sigma / 1000 for sigma in _FACE_SIGMAS + 2 * _HAND_SIGMAS)),
)
"""COCO-WholeBody: COCO's joints, the feet, the face and the hands."""
HALPE = Skeleton(
    names=(
        *JOINTS,
        *("head", "neck", "hip"),
        *(f"{s}_{part}" for part in ("big_toe", "small_toe", "heel") for s in ("left", "right")),
    ),
    limbs=(*COCO.limbs, (17, 18), (15, 20), (20, 22), (15, 24), (16, 21), (21, 23), (16, 25)),
    sigmas=(*COCO.sigmas, 0.026, 0.026, 0.066, *6 * (0.079,)),
)
"""Halpe's body: COCO's joints, the top of the head, the neck, the middle of the hips, the feet."""

STANDARD = (COCO, WITH_FEET, HALPE, WHOLE_BODY)
"""The skeletons that start with COCO's joints, and that their number of points identifies."""


def is_human(skeleton: Skeleton) -> bool:
    """Whether a skeleton names a person's shoulders, elbows, wrists, hips, knees and ankles."""
    return set(JOINTS[5:]) <= set(skeleton.names)
