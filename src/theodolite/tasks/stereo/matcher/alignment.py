"""Measure how far a pair is from rectified, and undo a drift of the right view."""

from dataclasses import dataclass

import cv2
import numpy as np

FEATURE_WIDTH = 400
LEAST_MATCHES = 40
TRIALS = 200


@dataclass(frozen=True)
class Drift:
    """How much lower a point lies in the right view than in the left: a + b x + c y pixels."""

    coefficients: np.ndarray
    """(a, b, c), for x and y of the right view."""
    size: float
    """The 95th percentile of its magnitude over the matched points."""

    def undo(self, right: np.ndarray) -> np.ndarray:
        """Move the rows of the right view to where the left view has them."""
        a, b, c = self.coefficients
        source_from_target = np.array([[1, 0, 0], np.array([b, 1, a]) / (1 - c)])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(
            right, source_from_target, right.shape[1::-1], None, flags, cv2.BORDER_REPLICATE
        )


def pixel_scale(width: int) -> float:
    """How many pixels of a picture count as one: large pictures are rectified less exactly."""
    return max(1, width / 1250)


def measure_drift(left: np.ndarray, right: np.ndarray) -> Drift | None:
    """Fit the drift of two (H, W) uint8 pictures. None means too few features to tell."""
    starts, ends = _matched_features(left, right)
    if len(starts) < LEAST_MATCHES:
        return None
    ends, tracked, _ = cv2.calcOpticalFlowPyrLK(
        left,
        right,
        starts,
        ends,
        winSize=(15, 15),
        maxLevel=0 if left.shape[1] < 1600 else 2,
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    starts, ends = starts[tracked[:, 0] == 1], ends[tracked[:, 0] == 1]
    if len(starts) < LEAST_MATCHES:
        return None

    offsets = ends[:, 1] - starts[:, 1]
    design = np.column_stack([np.ones(len(ends)), ends])
    tolerance = pixel_scale(left.shape[1])
    # Up to two matches in three can be wrong, so start from the triple that most others fit.
    triples = np.random.default_rng(0).integers(len(ends), size=(TRIALS, 3))
    guesses = (np.linalg.pinv(design[triples]) @ offsets[triples, None])[..., 0]
    misfits = np.minimum(np.abs(guesses @ design.T - offsets), tolerance)
    coefficients = guesses[misfits.sum(axis=1).argmin()]
    for _ in range(6):
        residuals = np.abs(offsets - design @ coefficients)
        agreeing = residuals < 2 * tolerance
        if np.count_nonzero(agreeing) < LEAST_MATCHES // 2:
            return None
        spread = max(float(np.median(residuals[agreeing])), 0.05)
        weights = agreeing / np.sqrt(1 + (residuals / (2 * spread)) ** 4)
        coefficients = np.linalg.lstsq(design * weights[:, None], offsets * weights)[0]
    return Drift(coefficients, float(np.percentile(np.abs(design[agreeing] @ coefficients), 95)))


def _matched_features(left: np.ndarray, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Corresponding (N, 2) points in the two pictures, good to a few pixels."""
    factor = max(1, round(left.shape[1] / FEATURE_WIDTH))
    height, width = (side // factor for side in left.shape)
    nothing = np.empty((0, 2), np.float32)
    if min(height, width) < 48:
        return nothing, nothing
    orb = cv2.ORB.create(600, nlevels=1, edgeThreshold=15, patchSize=21, fastThreshold=10)
    points, codes = [], []
    for picture in (left, right):
        whole = picture[: height * factor, : width * factor]
        small = cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA)
        found, described = orb.detectAndCompute(small, None)
        if len(found) < LEAST_MATCHES:
            return nothing, nothing
        points.append((np.asarray(cv2.KeyPoint.convert(found)) + 0.5) * factor - 0.5)
        codes.append(described)
    neighbours = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(*codes, k=2)
    clear = [best for best, next_best in neighbours if best.distance < 0.85 * next_best.distance]
    return points[0][[m.queryIdx for m in clear]], points[1][[m.trainIdx for m in clear]]
