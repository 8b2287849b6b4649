"""Fit a rigid skeleton to a person's 3D keypoints, for animation.

Each bone has its median length, and points from where it starts to the keypoint at its end. So
errors do not add up along a limb. At rest the skeleton stands in a T-pose, facing +z with y up.
"""

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.geometry.mesh import dots, unit
from theodolite.io.motion.bvh import Bone
from theodolite.tasks.pose.mocap.markers import SIDES, Landmarks, has_human_limbs
from theodolite.tasks.pose.mocap.motion import Motion
from theodolite.tasks.pose.mocap.signals import nan_median

_X, _Y, _Z = np.eye(3)
_STIFFNESS = 0.3
"""A limb that is bent by much less than this many radians takes its twist from its parent."""


def fit_armature(motion: Motion) -> Bone:
    """Fit the skeleton, and return its root. A bone's direction is interpolated over any gap."""
    if not has_human_limbs(motion.skeleton):
        raise TheodoliteError("BVH needs a human skeleton, with arms and legs; use TRC or CSV.")
    body = Landmarks(motion.points, motion.skeleton)
    pelvis, spine = body.middle("hip"), body.middle("shoulder") - body.middle("hip")
    if np.isnan(spine).all():
        raise TheodoliteError(
            f"BVH needs both hips and both shoulders, and two cameras never saw those of person "
            f"{motion.person}; use TRC or CSV."
        )
    trunk, pelvis, spine = _length(spine), _complete(pelvis), _complete(spine)
    turn = _frame(_X, _Y, _complete(body.across("hip")), spine)
    hips = Bone(name="Hips", offset=np.zeros(3), rotations=turn, positions=pelvis, tip=_Y)
    neck, shoulders = pelvis + spine, _complete(body.across("shoulder"))

    lower = _attach(hips, "Spine", 0.15 * trunk * _Y)
    lower.rotations[:] = _frame(_Y, _X, neck - lower.positions, turn[..., 0] + unit(shoulders))
    chest = _attach(lower, "Chest", 0.5 * trunk * _Y)
    chest.rotations[:] = _frame(_Y, _X, neck - chest.positions, shoulders)
    _add_head(chest, body, 0.35 * trunk)
    for side, sign in zip(SIDES, (1, -1), strict=True):
        title, outwards = side.title(), sign * _X
        shoulder = neck + sign * shoulders / 2
        collar = _attach(chest, f"{title}Shoulder", trunk * (0.35 * _Y + 0.05 * outwards))
        _aim(collar, outwards, shoulder - collar.positions)
        arm = _attach(collar, f"{title}Arm", _length(shoulder - collar.positions) * outwards)
        joints = [body[f"{side}_{part}"] for part in ("shoulder", "elbow", "wrist")]
        names = f"{title}ForeArm", f"{title}Hand"
        hand = _add_limb(arm, names, joints, outwards, -sign * _Y, 0.55 * trunk)
        hand.tip[:] = 0.3 * trunk * outwards

        thigh = _attach(hips, f"{title}UpLeg", _length(body.across("hip")) / 2 * outwards)
        joints = [body[f"{side}_{part}"] for part in ("hip", "knee", "ankle")]
        foot = _add_limb(thigh, (f"{title}Leg", f"{title}Foot"), joints, -_Y, _X, 0.85 * trunk)
        _pose_foot(foot, body, side, 0.3 * trunk)
    return hips


def _add_limb(
    upper: Bone,
    names: tuple[str, str],
    joints: list[np.ndarray],
    rest: np.ndarray,
    hinge: np.ndarray,
    default_length: float,
) -> Bone:
    """Aim a thigh or an upper arm, add the two bones below it, and return the last of them."""
    bones, start = [upper], _complete(joints[0] - upper.positions, np.zeros(3)) + upper.positions
    directions: list[np.ndarray] = []
    for name, vector in zip(names, np.diff(joints, axis=0), strict=True):
        bone, length = bones[-1], _length(vector, default_length)
        usual = upper.rotations @ -_Y if bone is upper else directions[0]
        start = start + _complete(vector, length * usual)
        directions.append(unit(start - bone.positions))
        _aim(bone, rest, directions[-1])
        bones.append(_attach(bone, name, length * rest))
    axis = np.cross(directions[0], directions[1]) + _STIFFNESS * upper.rotations @ hinge
    for bone, direction in zip(bones, [*directions, directions[-1]], strict=True):
        bone.rotations[:] = _frame(rest, hinge, direction, axis)
    return bones[-1]


def _pose_foot(foot: Bone, body: Landmarks, side: str, default_length: float) -> None:
    toe = body[f"{side}_big_toe"] - body[f"{side}_ankle"]
    sole = body[f"{side}_big_toe"] - body[f"{side}_heel"]
    if np.isnan(toe + sole).all():
        foot.tip[:] = default_length * unit(_Z - 0.4 * _Y)
        return
    # At rest the sole is level, so the toe lies below the ankle by the angle between the two.
    cosine = min(float(nan_median(dots(unit(toe), unit(sole)))), 1)
    rest = cosine * _Z - np.sqrt(1 - cosine**2) * _Y
    _aim(foot, rest, _complete(toe))
    _attach(foot, f"{side.title()}ToeBase", _length(toe) * rest).tip[:] = 0.1 * _length(toe) * _Z


def _add_head(chest: Bone, body: Landmarks, height: float) -> None:
    neck, ears = _attach(chest, "Neck", height * _Y), body.middle("ear")
    _aim(neck, _Y, _complete(ears - neck.positions, neck.rotations @ _Y))
    head = _attach(neck, "Head", _length(ears - neck.positions, height) * _Y)
    across = _complete(body.across("ear"), head.rotations @ _X)
    head.rotations[:] = _frame(_X, _Z, across, _complete(body["nose"] - ears, head.rotations @ _Z))
    head.tip[:] = 0.7 * height * _Y


def _attach(parent: Bone, name: str, offset: np.ndarray) -> Bone:
    """Add a joint that turns with its parent."""
    positions, rotations = parent.positions + parent.rotations @ offset, parent.rotations.copy()
    bone = Bone(name=name, offset=offset, rotations=rotations, positions=positions, tip=np.zeros(3))
    parent.children.append(bone)
    return bone


def _aim(bone: Bone, rest: np.ndarray, directions: np.ndarray) -> None:
    """Turn a bone as little as possible, so that its axis `rest` points in (T, 3) directions."""
    side = unit(np.cross(rest, [1.0, 2, 3]))
    now, across, halfway = bone.rotations @ rest, bone.rotations @ side, unit(directions)
    halfway = unit(now + halfway)
    turned = across - 2 * dots(across, halfway)[:, None] * halfway
    bone.rotations[:] = _frame(rest, side, directions, turned)


def _frame(
    first: np.ndarray, second: np.ndarray, exact: np.ndarray, rough: np.ndarray
) -> np.ndarray:
    """(T, 3, 3) rotations that turn the axis `first` to `exact`, and `second` towards `rough`."""

    def basis(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        a = unit(a + 1e-12 * first)  # Vectors of length zero must still give a rotation.
        c = unit(np.cross(a, b + [1e-9, 2e-9, 4e-9]))  # noqa: RUF005 (it adds arrays)
        return np.stack([a, np.cross(c, a), c], axis=-1)

    return basis(exact, rough) @ basis(first, second).T


def _length(vectors: np.ndarray, default: float = 0) -> float:
    return float(np.nan_to_num(nan_median(np.linalg.norm(vectors, axis=1)), nan=default))


def _complete(vectors: np.ndarray, default: np.ndarray = _Y) -> np.ndarray:
    """Interpolate (T, 3) vectors over all their gaps. If none is known, return `default`."""
    if not len(known := np.flatnonzero(~np.isnan(vectors[:, 0]))):
        return np.broadcast_to(default, vectors.shape)
    frames = np.arange(len(vectors))
    return np.column_stack([np.interp(frames, known, axis[known]) for axis in vectors.T])
