"""What `candidates.py` computes, but without torch and for any list of cells."""

from collections.abc import Mapping

import cv2
import numpy as np

from theodolite.core.threads import thread_map, together
from theodolite.tasks.stereo.selector import kernels
from theodolite.tasks.stereo.selector.kernels import (
    COLOUR_GAP,
    COST,
    DIFFERENCE,
    NEARER,
    SUPPORT,
    TRUST,
)
from theodolite.tasks.stereo.selector.layout import (
    EDGE_STEP,
    EVIDENCE,
    PIXEL_FEATURES,
    SURE_MATCH,
    CandidateLayout,
)

Inputs = Mapping[str, np.ndarray]
"""The network's `INPUTS`, without the batch axis."""
DIRECTIONS = (0, -1), (0, 1), (-1, 0), (1, 0)


class CandidateMaps:
    """The maps from which one round takes its candidates.

    Args:
        layout: the round's candidates.
        belief: the (2, h, w) disparity and confidence of the round before, or of the matcher.
        inputs: the network's inputs.
    """

    def __init__(self, layout: CandidateLayout, belief: np.ndarray, inputs: Inputs) -> None:
        self._layout, self._inputs, stride = layout, inputs, layout.stride
        colour, proposals, checked = (
            inputs[name][:, ::stride, ::stride] for name in ("colour", "proposals", "trust")
        )
        if stride < 8:
            coarse, belief = belief, np.empty((2, *colour.shape[1:]), np.float32)
            kernels.upsample_belief(coarse, belief)
        self.belief = belief
        """The (2, h, w) disparity and confidence at the round's stride. The round updates it."""
        estimate, trust = belief
        far = inputs["far_proposals"][:, :: stride // 4, :: stride // 4] if layout.coarse else ()
        planes = thread_map(lambda r: fit_planes(estimate, trust**4 + 1e-4, r), layout.planes)
        self._maps, others = together(
            lambda: np.stack([estimate, *[*proposals, *far][: layout.proposals], *planes]),
            lambda: (np.stack([trust, *checked]), np.ascontiguousarray(colour)),
        )
        self._trusts, self._colour = others
        # The half-size map's trust goes with its two proposals, and the dense map's with the rest.
        local = [(n, 2 if n in (3, 4) else min(n, 1), 0, 0) for n in range(len(self._maps))]
        around = [(0, 0, y * gap, x * gap) for gap in layout.distances for y, x in DIRECTIONS]
        self._sources = np.array(local + around)

    def read(self, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The (K, N) candidates of N cells, and their (EVIDENCE, K, N) evidence."""
        rows, columns = rows.astype(np.int32).ravel(), columns.astype(np.int32).ravel()
        candidates = np.empty((self._layout.count, len(rows)), np.float32)
        evidence = np.empty((EVIDENCE, *candidates.shape), np.float32)
        maps = self._maps, self._trusts, self._colour, self._sources
        kernels.read_candidates(*maps, (rows, columns), candidates, evidence)
        kernels.signed_log(evidence[DIFFERENCE])
        kernels.signed_log(evidence[COLOUR_GAP])

        y, x = self._layout.stride * rows, self._layout.stride * columns
        measures = self._match(candidates, (y, x), evidence[COST : NEARER + 1])
        if self._layout.stride == 8:  # Average those of four windows that are in the image.
            height, width = self._inputs["of_right"].shape[1:]
            lower, further = np.where(y + 4 < height, y + 4, y), np.where(x + 4 < width, x + 4, x)
            for pixels in (y, further), (lower, x), (lower, further):
                measures += self._match(candidates, pixels, np.empty_like(measures))
            measures /= 4

        if self._layout.coarse:
            influence = np.square((evidence[TRUST] + 1) / 2) + 0.02
            influence *= np.exp(-evidence[COLOUR_GAP])
            influence /= influence.sum(axis=0)
            evidence[SUPPORT] = np.log(kernels.agreeing_weight(candidates, influence) + 0.03) + 1
        else:
            np.negative(np.abs(evidence[DIFFERENCE]), out=evidence[SUPPORT])
        return candidates, evidence

    def near_edges(self) -> np.ndarray:
        """The (h, w) mask of `candidates.near_edges`."""
        estimate, reach, stride = self._maps[0], self._layout.distances[0], self._layout.stride
        cross = np.zeros((2 * reach + 1,) * 2, np.uint8)
        cross[reach, ::reach] = cross[::reach, reach] = 1
        step = np.maximum(
            *together(
                lambda: cv2.dilate(estimate, cross, borderType=cv2.BORDER_REPLICATE) - estimate,
                lambda: estimate - cv2.erode(estimate, cross, borderType=cv2.BORDER_REPLICATE),
            )
        )
        if stride == 2:
            missed = np.abs(self._maps[1] - estimate) * (self._trusts[1] > SURE_MATCH)
            step = cv2.dilate(np.maximum(step, missed), np.ones((3, 3), np.uint8))
        return step > EDGE_STEP

    def _match(
        self, candidates: np.ndarray, pixels: tuple[np.ndarray, np.ndarray], measures: np.ndarray
    ) -> np.ndarray:
        inputs, wide = self._inputs, self._layout.stride > 1
        codes = inputs["left_code"], inputs["right_code"]
        details = inputs["left_detail"], inputs["right_detail"]
        kernels.match_candidates(
            candidates, pixels, codes, details, inputs["of_right"], wide, measures
        )
        kernels.signed_log(measures[-1])
        return measures


def pixel_features(inputs: Inputs) -> np.ndarray:
    """What the encoder reads at each pixel: (PIXEL_FEATURES, H, W)."""
    dense, others = inputs["proposals"][0], inputs["proposals"][1:]
    features = np.empty((PIXEL_FEATURES, *dense.shape), np.float32)

    def appearance() -> None:
        features[:3], features[3:4] = inputs["colour"], inputs["left_detail"]
        np.subtract(2 * inputs["trust"], 1, out=features[4:6])

    def steps() -> None:
        features[6, :, 0] = features[7, 0] = 0
        np.subtract(dense[:, 1:], dense[:, :-1], out=features[6, :, 1:])
        np.subtract(dense[1:], dense[:-1], out=features[7, 1:])
        np.subtract(others, dense, out=features[8:])
        kernels.signed_log(features[6:])

    together(appearance, steps)
    return features


def fit_planes(disparity: np.ndarray, weight: np.ndarray, radius: int) -> np.ndarray:
    """Fit a plane around each cell by weighted least squares, and return its value there."""
    offsets = np.linspace(-1, 1, 2 * radius + 1)
    powers = [offsets**power * (1.1 - offsets**2) for power in range(3)]

    def moments(values: np.ndarray, *orders: tuple[int, int]) -> list[np.ndarray]:
        return [
            cv2.sepFilter2D(values, -1, powers[i], powers[j], borderType=cv2.BORDER_CONSTANT)
            for i, j in orders
        ]

    mean = disparity.mean()
    total, *sums = moments(weight, (0, 0), (1, 0), (0, 1), (2, 0), (1, 1), (0, 2))
    sums += moments(weight * (disparity - mean), (0, 0), (1, 0), (0, 1))
    x, y, xx, xy, yy, d, xd, yd = (values / total for values in sums)
    xx, xy, yy = xx - x * x + 1e-3, xy - x * y, yy - y * y + 1e-3
    xd, yd = xd - x * d, yd - y * d
    return d - (x * (yy * xd - xy * yd) + y * (xx * yd - xy * xd)) / (xx * yy - xy * xy) + mean
