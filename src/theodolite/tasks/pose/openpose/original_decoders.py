"""The decoders of the Torch and MindSpore implementations, which search upsampled maps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter

from theodolite.tasks.pose.openpose.config import FIELDS
from theodolite.tasks.pose.openpose.decode import JOINTS, MAX_PEAKS
from theodolite.tasks.pose.skeleton import LIMBS, LOOP_LIMBS, TORCH_LIMB_ORDER

Channel = Callable[[int], np.ndarray]
"""Returns one of the 57 maps, upsampled to (H, W). All at once would take gigabytes."""


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """The settings in which the two original decoders differ."""

    torch: bool
    sigma: float
    min_peak: float
    limb_order: Sequence[int]
    min_joints: int
    min_mean: float


TORCH = Lineage(
    torch=True, sigma=3, min_peak=0.1, limb_order=TORCH_LIMB_ORDER, min_joints=4, min_mean=0.4
)
MINDSPORE = Lineage(
    torch=False, sigma=2.5, min_peak=0.05, limb_order=range(19), min_joints=3, min_mean=0.2
)


@dataclass(eq=False)
class PeakGroup:
    """The peaks that have been assigned to one person so far."""

    peaks: dict[int, int] = field(default_factory=dict)
    """For each joint, an index into that joint's peaks."""
    score: float = 0.0


def decode(maps: Channel, lineage: Lineage) -> tuple[np.ndarray, np.ndarray]:
    """Return (N, 18, 3) joints as x, y and score, zero where missing, and (N,) scores."""
    peaks = [find_peaks(maps(FIELDS + joint), lineage) for joint in range(JOINTS)]
    people: list[PeakGroup] = []
    for limb in lineage.limb_order:
        starts, ends = (peaks[joint] for joint in LIMBS[limb])
        if len(starts) and len(ends):
            for link in find_links(maps(2 * limb), maps(2 * limb + 1), starts, ends, lineage):
                add_link(people, limb, link, peaks, lineage)
    people = [
        person
        for person in people
        if len(person.peaks) >= lineage.min_joints
        and person.score / len(person.peaks) >= lineage.min_mean
    ]
    joints = np.zeros((len(people), JOINTS, 3))
    for row, person in zip(joints, people, strict=True):
        for joint, peak in person.peaks.items():
            row[joint] = peaks[joint][peak]
    return joints, np.array([person.score for person in people])


def find_peaks(heat: np.ndarray, lineage: Lineage) -> np.ndarray:
    """Find a heatmap's local maxima, as (K, 3) x, y and score in row-major order."""
    smooth = gaussian_filter(heat, lineage.sigma)
    padded, exceeds = np.pad(smooth, 1), np.greater_equal if lineage.torch else np.greater
    is_peak = smooth > lineage.min_peak
    for neighbour in padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:]:
        is_peak &= exceeds(smooth, neighbour)
    y, x = np.nonzero(is_peak)
    scores = (heat if lineage.torch else smooth)[y, x]
    return np.column_stack([x, y, scores])[np.sort(np.argsort(-scores)[:MAX_PEAKS])]


def find_links(
    field_x: np.ndarray, field_y: np.ndarray, starts: np.ndarray, ends: np.ndarray, lineage: Lineage
) -> Iterator[tuple[int, int, float]]:
    """Match one limb's peaks greedily. Yield each link's two peaks and its score, best first."""
    spans = ends[None, :, :2] - starts[:, None, :2]
    lengths = np.maximum(np.linalg.norm(spans, axis=2), 1e-9)  # Coincident peaks then score 0.
    points = np.rint(np.linspace(starts[:, None, :2], ends[None, :, :2], 10)).astype(int)
    x, y = points[..., 0], points[..., 1]
    products = (field_x[y, x] * spans[..., 0] + field_y[y, x] * spans[..., 1]) / lengths
    bound = field_x.shape[0] / 2 if lineage.torch else field_x.shape[1]
    scores = products.mean(axis=0) + np.minimum(bound / lengths - 1, 0)
    pairs = np.argwhere(((products > 0.05).sum(axis=0) >= 9) & (scores > 0)).tolist()
    used_starts, used_ends = set(), set()
    for first, second in sorted(pairs, key=lambda pair: -scores[pair[0], pair[1]]):
        if first not in used_starts and second not in used_ends:
            used_starts.add(first)
            used_ends.add(second)
            yield first, second, float(scores[first, second])


def add_link(
    people: list[PeakGroup],
    limb: int,
    link: tuple[int, int, float],
    peaks: list[np.ndarray],
    lineage: Lineage,
) -> None:
    """Start, extend or merge people with a link. Only the first two who share its ends count."""
    (a, b), (first, second, score) = LIMBS[limb].tolist(), link

    def assign(person: PeakGroup, joint: int, peak: int) -> None:
        person.peaks[joint] = peak
        person.score += peaks[joint][peak, 2] + score

    match [p for p in people if p.peaks.get(a) == first or p.peaks.get(b) == second]:
        case [] if limb not in LOOP_LIMBS:
            people.append(PeakGroup({a: first}, peaks[a][first, 2]))
            assign(people[-1], b, second)
        case [owner] if owner.peaks.get(b) != second:
            assign(owner, b, second)
        case [earlier, later, *_] if earlier.peaks.keys().isdisjoint(later.peaks):
            earlier.peaks |= later.peaks
            earlier.score += later.score + score
            people.remove(later)
        case [earlier, _, *_] if lineage.torch:
            assign(earlier, b, second)
        case [earlier, later, *_]:
            for owner in earlier, later:
                if a not in owner.peaks:
                    assign(owner, a, first)
                elif b not in owner.peaks:
                    assign(owner, b, second)
