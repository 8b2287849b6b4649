"""Write an animated skeleton as a BVH file, which Blender reads."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from theodolite.io.motion.table import encode_rows

_ROTATIONS = "Zrotation Yrotation Xrotation"


@dataclass(frozen=True, kw_only=True, eq=False)
class Bone:
    """A joint of a rigid skeleton, with its motion over T frames and the joints below it."""

    name: str
    offset: np.ndarray
    """(3,) where the joint lies in its parent's frame. At rest, all frames are the world's."""
    rotations: np.ndarray
    """(T, 3, 3) `world_from_bone`."""
    positions: np.ndarray
    """(T, 3) where the joint is in the world. Only the root's positions are stored."""
    tip: np.ndarray
    """(3,) where the bone ends, in its own frame. It is stored if the bone has no children."""
    children: list["Bone"] = field(default_factory=list)

    def walk(self) -> Iterator["Bone"]:
        """Yield this bone and all those below it, in the order of a BVH file."""
        yield self
        for child in self.children:
            yield from child.walk()


def encode_bvh(root: Bone, *, rate: float) -> bytes:
    """Encode a skeleton whose root moves, and whose other joints only rotate."""
    local = {root: root.rotations} | {
        child: bone.rotations.swapaxes(1, 2) @ child.rotations
        for bone in root.walk()
        for child in bone.children
    }
    rows = np.hstack([root.positions, *(_euler_deg(local[bone]) for bone in root.walk())])
    motion = ["MOTION", f"Frames: {len(rows)}", f"Frame Time: {1 / rate:.8f}", ""]
    header = "\n".join(["HIERARCHY", *_hierarchy(root, is_root=True), *motion])
    return header.encode() + encode_rows(rows, [5] * 3 + [3] * (rows.shape[1] - 3), " ", "0")


def _hierarchy(bone: Bone, *, is_root: bool = False) -> list[str]:
    def block(title: str, offset: np.ndarray, lines: list[str]) -> list[str]:
        inside = ["OFFSET " + " ".join(f"{value:.5f}" for value in offset), *lines]
        return [title, "{", *(f"\t{line}" for line in inside), "}"]

    below = [line for child in bone.children for line in _hierarchy(child)]
    channels = f"6 Xposition Yposition Zposition {_ROTATIONS}" if is_root else f"3 {_ROTATIONS}"
    lines = [f"CHANNELS {channels}", *(below or block("End Site", bone.tip, []))]
    return block(f"{'ROOT' if is_root else 'JOINT'} {bone.name}", bone.offset, lines)


def _euler_deg(rotations: np.ndarray) -> np.ndarray:
    """(T, 3) angles about z, y and x, with no jumps for a program to interpolate across."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Gimbal lock")  # The angles are still correct.
        angles = Rotation.from_matrix(rotations).as_euler("ZYX", degrees=True)
    # Each rotation has a second set of angles, which takes over where y passes 90 degrees.
    others = angles * [1, -1, 1] + 180
    steps = [np.abs((a[1:] - angles[:-1] + 180) % 360 - 180).sum(axis=1) for a in (angles, others)]
    is_other = np.cumsum(np.r_[False, steps[1] < steps[0]]) % 2 == 1
    return np.unwrap(np.where(is_other[:, None], others, angles), period=360, axis=0)
