"""Find the surfaces in a frame that have moved since its keyframe, such as a passer-by."""

from dataclasses import replace

import cv2
import numpy as np

from theodolite.pipelines.scan.rgbd import EDGE_STEP, RgbdImage
from theodolite.pipelines.scan.tracking import odometry
from theodolite.pipelines.scan.tracking.pyramid import DEPTH, NEAREST, Pyramid

MIN_CONFLICTING_AREA = 0.002
"""The share of the picture in which a moving surface must hide what was empty space."""
MIN_CONFLICT = 0.3
"""Of the pixels of that surface that the keyframe could see, the share that must conflict."""
MAX_AREA = 0.5
"""The share of the known depth. If more seems to have moved, the pose is more likely wrong."""
MEMORY_FRAMES = 15
"""For how many frames a surface stays excluded after it was last seen to move."""


class MovingObjects:
    """Follows what moves from frame to frame."""

    def __init__(self) -> None:
        self._depth: np.ndarray | None = None
        self._age = 0

    def remove(
        self, image: RgbdImage, frame: Pyramid, keyframe: Pyramid, alignment: odometry.Alignment
    ) -> RgbdImage | None:
        """The image without the depth of what moves. None if nothing does."""
        earlier, self._depth = self._depth, None
        if earlier is None and alignment.conflict < MIN_CONFLICTING_AREA:
            return None
        index = max(len(frame.levels) - 3, 0)
        depth = frame.levels[index].maps[..., DEPTH]
        pose = alignment.target_from_source
        agrees, conflicts = odometry.compare_pixels(frame, keyframe, pose, index)
        moving = _grow(frame, index, conflicts, agrees)
        self._age = 0 if moving.any() else self._age + 1
        if earlier is not None and self._age < MEMORY_FRAMES:
            # The keyframe has a hole where the object was, and so cannot contradict it there.
            moving |= _grow(
                frame, index, (np.abs(depth - earlier) < 0.1 * earlier) & ~agrees, agrees
            )
        mask = cv2.dilate(moving.astype(np.uint8), np.ones((5, 5), np.uint8))
        if not 0 < np.count_nonzero(depth * mask) < MAX_AREA * np.count_nonzero(depth):
            return None
        self._depth = depth * moving
        mask = cv2.resize(mask, image.inverse_depth.shape[::-1], interpolation=cv2.INTER_NEAREST)
        return replace(image, inverse_depth=image.inverse_depth * (mask == 0))


def _grow(frame: Pyramid, index: int, conflicts: np.ndarray, agrees: np.ndarray) -> np.ndarray:
    """Extend each patch of conflict over the connected pixels of similar depth.

    Only the leading part of a moving object is in space that was empty.
    """
    depth, nearest = (frame.levels[index].maps[..., channel] for channel in (DEPTH, NEAREST))
    margin = depth * (2 * EDGE_STEP + 4 * frame.noise * depth)
    is_smooth = (depth > 0) & (depth - nearest < margin)
    count, seeds, statistics, _ = cv2.connectedComponentsWithStats(conflicts.astype(np.uint8))
    moving = np.zeros(depth.shape, bool)
    for label in range(1, count):
        if statistics[label, cv2.CC_STAT_AREA] < MIN_CONFLICTING_AREA * depth.size:
            continue
        seed = seeds == label
        near, far = np.percentile(depth[seed], [5, 95])
        similar = is_smooth & (0.9 * near < depth) & (depth < 1.1 * far)
        surfaces = cv2.connectedComponents(similar.astype(np.uint8), connectivity=4)[1]
        surface = similar & np.isin(surfaces, surfaces[seed & similar])
        if conflicts[surface].sum() > MIN_CONFLICT * (agrees | conflicts)[surface].sum():
            moving |= surface
    return moving
