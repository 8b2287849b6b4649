"""Encode motions as CSV, TRC and BVH."""

import csv
import io
from collections.abc import Sequence

import numpy as np

from theodolite.io.motion.bvh import encode_bvh
from theodolite.io.motion.table import encode_rows
from theodolite.io.motion.trc import encode_trc
from theodolite.tasks.pose.mocap.angles import angles_deg
from theodolite.tasks.pose.mocap.armature import fit_armature
from theodolite.tasks.pose.mocap.markers import as_markers
from theodolite.tasks.pose.mocap.motion import Motion
from theodolite.tasks.pose.skeleton import Skeleton


def to_csv(people: Sequence[Motion], skeleton: Skeleton, *, is_3d: bool) -> bytes:
    """Encode a table with a row for each person in each frame, sorted by person and time."""
    axes = dict.fromkeys("xyz", 5) if is_3d else dict.fromkeys("xy", 2)
    fields = axes | {"confidence": 3} | ({"cameras": 0} if is_3d else {}) | {"filled": 0}
    angles = angles_deg(np.full((1, len(skeleton), len(axes)), np.nan), skeleton, 1)
    columns = [("time_s", 6), ("frame", 0), ("person", 0)]
    columns += [
        (f"{n}_{field}", digits) for n in skeleton.names for field, digits in fields.items()
    ]
    columns += [(f"{name}_deg", 2) for name in angles]
    names, decimals = zip(*columns, strict=True)
    csv.writer(header := io.StringIO(), lineterminator="\n").writerow(names)
    parts = [header.getvalue().encode()]
    for motion in sorted(people, key=lambda motion: motion.person):
        counts = [motion.cameras] if is_3d else []
        keypoints = np.dstack([motion.points, motion.confidence, *counts, motion.filled])
        table = [motion.times_s, motion.frames, np.full(len(motion), motion.person)]
        table += [keypoints.reshape(len(motion), -1), *motion.angles_deg.values()]
        parts.append(encode_rows(np.column_stack(table), decimals, ",", ""))
    return b"".join(parts)


def to_trc(motion: Motion, name: str) -> bytes:
    """Encode the measured points. TRC cannot mark a point as filled, so those are left out."""
    points = np.where(motion.filled[..., None], np.nan, motion.points)
    markers, points = as_markers(points, motion.skeleton)
    return encode_trc(markers, points, motion.times_s, rate=motion.rate, name=name)


def to_bvh(motion: Motion) -> bytes:
    """Fit a rigid skeleton to a 3D motion, and encode it."""
    return encode_bvh(fit_armature(motion), rate=motion.rate)
