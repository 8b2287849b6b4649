"""Measure and correct drift: the vertical offset between two views that should be rectified."""

from dataclasses import dataclass

import cv2
import numpy as np

FEATURE_WIDTH = 400
MIN_MATCHES = 40
RANSAC_TRIALS = 100

Correspondences = tuple[np.ndarray, np.ndarray]
"""Matching (N, 2) float32 points in the left and right view, accurate to a pixel or two."""


@dataclass(frozen=True)
class Drift:
    """The vertical offset of the right view from the left, modelled as a + b x + c y + d x y.

    To first order, the four terms are errors in a camera's pitch, roll, focal length and yaw.
    """

    coefficients: np.ndarray
    """(a, b, c, d), for x and y in pixels of the right view."""
    size: float
    """The 95th percentile of the offset's magnitude over the matched points, in pixels."""
    support: float = 0.0
    """The share of the matched points that fit the model."""

    def resembles(self, other: "Drift", shape: tuple[int, ...]) -> bool:
        """Whether the two differ by much less than their size, in each quarter of an image."""
        y, x = (np.array([(1, 1), (1, 3), (3, 1), (3, 3)]) * shape / 4).T
        gaps = (self.coefficients - other.coefficients) @ [np.ones(4), x, y, x * y]
        return bool(np.abs(gaps).max() < min(self.size / 4, 0.5))

    def undo(self, right: np.ndarray) -> np.ndarray:
        """Resample the right view so that its rows line up with the left view's."""
        a, b, c, d = self.coefficients.astype(np.float32)
        y, x = (np.arange(side, dtype=np.float32) for side in right.shape[:2])
        rows = (y[:, None] + (a + b * x)) / (1 - c - d * x)
        columns = np.broadcast_to(x, rows.shape)
        return cv2.remap(right, columns, rows, cv2.INTER_CUBIC, None, cv2.BORDER_REPLICATE)


def pixel_scale(width: int) -> float:
    """The factor for tolerances in pixels, since large images are rectified less exactly."""
    return max(1, width / 1250)


def refine_matches(left: np.ndarray, right: np.ndarray, rough: Correspondences) -> Correspondences:
    """Make matches between two (H, W) uint8 images exact, and drop those that cannot be."""
    if not len(rough[0]):
        return rough
    ends, tracked, _ = cv2.calcOpticalFlowPyrLK(
        left,
        right,
        rough[0].copy(),
        rough[1].copy(),
        winSize=(15, 15),
        maxLevel=0 if left.shape[1] < 1600 else 2,
        criteria=(cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 12, 0.02),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return rough[0][tracked[:, 0] == 1], ends[tracked[:, 0] == 1]


def measure_drift(left: np.ndarray, right: np.ndarray, rough: Correspondences) -> Drift | None:
    """Fit the drift between two (H, W) uint8 images. None if too few points match."""
    starts, ends = refine_matches(left, right, rough)
    if len(starts) < MIN_MATCHES:
        return None

    offsets, tolerance = ends[:, 1] - starts[:, 1], pixel_scale(left.shape[1])
    design = np.column_stack([np.ones(len(ends)), ends, ends.prod(axis=1)])
    # Up to two matches in three can be wrong, so start from the plane that most of them fit.
    triples = np.random.default_rng(0).integers(len(ends), size=(RANSAC_TRIALS, 3))
    planes = (np.linalg.pinv(design[triples, :3]) @ offsets[triples, None])[..., 0]
    errors = np.abs(np.einsum("tk,nk->tn", planes, design[:, :3]) - offsets)
    residuals = errors[np.minimum(errors, tolerance).sum(axis=1).argmin()]
    for _ in range(8):
        inliers = residuals < 2 * tolerance
        if np.count_nonzero(inliers) < MIN_MATCHES // 2:
            return None
        spread = max(float(np.median(residuals[inliers])), 0.05)
        weights = inliers / np.sqrt(1 + (residuals / (2 * spread)) ** 4)
        coefficients = np.linalg.lstsq(design * weights[:, None], offsets * weights)[0]
        residuals = np.abs(offsets - design @ coefficients)
    size = float(np.percentile(np.abs(design[inliers] @ coefficients), 95))
    return Drift(coefficients, size, float(np.mean(residuals < tolerance / 2)))


def match_features(left: np.ndarray, right: np.ndarray) -> Correspondences:
    """Match ORB features between two (H, W) uint8 images, which need not be rectified."""
    factor = max(1, round(left.shape[1] / FEATURE_WIDTH))
    height, width = (side // factor for side in left.shape)
    nothing = np.empty((0, 2), np.float32)
    if min(height, width) < 48:
        return nothing, nothing
    orb = cv2.ORB.create(600, nlevels=1, edgeThreshold=15, patchSize=21, fastThreshold=10)
    points, descriptors = [], []
    for image in (left, right):
        whole = image[: height * factor, : width * factor]
        small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        found, described = orb.detectAndCompute(small, None)
        if len(found) < MIN_MATCHES:
            return nothing, nothing
        points.append((np.asarray(cv2.KeyPoint.convert(found)) + 0.5) * factor - 0.5)
        descriptors.append(described)
    neighbours = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(descriptors[0], descriptors[1], k=2)
    clear = [best for best, next_best in neighbours if best.distance < 0.85 * next_best.distance]
    return points[0][[m.queryIdx for m in clear]], points[1][[m.trainIdx for m in clear]]
