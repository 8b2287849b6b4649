"""Read the skeleton that a COCO keypoint file's categories describe."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.pose.skeleton import COCO, JOINTS, WITH_FEET, Skeleton, words_of

SIGMA = 0.06
"""The standard deviation in keypoint similarity (OKS) of a keypoint that COCO does not have."""
MAX_KEYPOINTS = 256

Record = Mapping[str, Any]


def read_skeleton(
    categories: Sequence[Record], annotations: Sequence[Record], path: Path
) -> tuple[Skeleton, dict[Any, list[int]]]:
    """Find the one skeleton of a file.

    Returns:
        The skeleton; and by category ID, where each of its keypoints is in an annotation's list.
        The key None is for annotations of a category that lists no keypoints.
    """
    described = {c["id"]: _of_category(c, path) for c in categories if c.get("keypoints")}
    if not described:
        first = next(record["keypoints"] for record in annotations if record.get("keypoints"))
        count = len(first) if isinstance(first[0], list) else max(1, round(len(first) / 3))
        described = {None: _of_category({"keypoints": range(count)}, path)}
    skeleton, order = next(iter(described.values()))
    if any(other.names != skeleton.names for other, _ in described.values()):
        raise TheodoliteError(
            f"{path} has categories with different keypoints; give each skeleton its own file."
        )
    return skeleton, {None: order} | {key: order for key, (_, order) in described.items()}


def _of_category(category: Record, path: Path) -> tuple[Skeleton, list[int]]:
    names = tuple("_".join(words_of(str(name))) for name in category["keypoints"])
    if len(names) > MAX_KEYPOINTS:
        raise TheodoliteError(f"{path} has {len(names)} keypoints; the limit is {MAX_KEYPOINTS}.")
    bare = [name.replace("_", "") for name in names]
    for known in COCO, WITH_FEET:
        if sorted(bare) == sorted(wanted := [name.replace("_", "") for name in known.names]):
            return known, [bare.index(name) for name in wanted]

    sigmas = dict(zip(WITH_FEET.names, WITH_FEET.sigmas, strict=True))
    own = Skeleton(
        names=names,
        limbs=_limbs(category.get("skeleton") or [], len(names), path),
        sigmas=tuple(sigmas.get(name, SIGMA) for name in names),
    )
    if len(own) == len(JOINTS) and not _contradicts_coco(own):
        return COCO, list(range(len(own)))
    if len(set(names)) < len(names):
        twice = max(names, key=names.count)
        raise TheodoliteError(f"{path} has two keypoints named '{twice}'; rename one.")
    return own, list(range(len(own)))


def _limbs(pairs: Sequence[Sequence[int]], count: int, path: Path) -> tuple[tuple[int, int], ...]:
    """COCO counts a limb's ends from 1. Some tools count from 0, which shows if 0 is used."""
    ends = np.array(pairs, int).reshape(-1, 2)
    ends -= (ends > 0).all()
    if not ((ends >= 0) & (ends < count)).all():
        raise TheodoliteError(f"{path} has a skeleton that joins keypoints beyond its {count}.")
    return tuple((first, second) for first, second in ends.tolist())


def _contradicts_coco(skeleton: Skeleton) -> bool:
    """Whether 17 keypoints are another body's, and not COCO's under other names or numbers."""
    mirror = skeleton.mirror
    paired = mirror != np.arange(len(skeleton))
    shared = {*map(frozenset, skeleton.limbs)} & {*map(frozenset, COCO.limbs)}
    return bool((mirror != COCO.mirror)[paired].any()) or 2 * len(shared) < len(skeleton.limbs)
