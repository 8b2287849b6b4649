"""The decoders of the two lineages, which search maps that were enlarged to a picture's size."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.ndimage import gaussian_filter

from theodolite.tasks.pose.openpose.decode import JOINTS, MOST_PEAKS
from theodolite.tasks.pose.skeleton import LIMBS, LOOP_LIMBS, TORCH_LIMB_ORDER

Channel = Callable[[int], np.ndarray]
"""Gives one enlarged (H, W) map. All 57 at once would take gigabytes for a large photo."""


@dataclass(frozen=True, kw_only=True)
class Lineage:
    """Where the two decoders differ."""

    torch: bool
    sigma: float
    least_peak: float
    limb_order: tuple[int, ...]
    least_joints: int
    least_mean: float


TORCH = Lineage(
    torch=True, sigma=3, least_peak=0.1, limb_order=TORCH_LIMB_ORDER, least_joints=4, least_mean=0.4
)
MINDSPORE = Lineage(
    torch=False,
    sigma=2.5,
    least_peak=0.05,
    limb_order=(*range(19),),
    least_joints=3,
    least_mean=0.2,
)


@dataclass(eq=False)
class Person:
    """Someone who is being put together."""

    peaks: dict[int, int] = field(default_factory=dict)
    """By joint, the place among that joint's peaks."""
    score: float = 0.0


def decode(fields: Channel, heat: Channel, lineage: Lineage) -> tuple[np.ndarray, np.ndarray]:
    """Joints (N, 18, 3) as x, y in the maps' pixels and a score, or zeros; and scores (N,)."""
    peaks = [find_peaks(heat(joint), lineage) for joint in range(JOINTS)]
    people: list[Person] = []
    for limb in lineage.limb_order:
        starts, ends = (peaks[joint] for joint in LIMBS[limb])
        if len(starts) and len(ends):
            for link in find_links(fields(2 * limb), fields(2 * limb + 1), starts, ends, lineage):
                add_link(people, limb, link, peaks, lineage)
    people = [
        person
        for person in people
        if len(person.peaks) >= lineage.least_joints
        and person.score / len(person.peaks) >= lineage.least_mean
    ]
    joints = np.zeros((len(people), JOINTS, 3))
    for row, person in zip(joints, people, strict=True):
        for joint, peak in person.peaks.items():
            row[joint] = peaks[joint][peak]
    return joints, np.array([person.score for person in people])


def find_peaks(heat: np.ndarray, lineage: Lineage) -> np.ndarray:
    """(K, 3) as x, y and score, row by row."""
    smooth = gaussian_filter(heat, lineage.sigma)
    around, beats = np.pad(smooth, 1), np.greater_equal if lineage.torch else np.greater
    summits = smooth > lineage.least_peak
    for neighbour in around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]:
        summits &= beats(smooth, neighbour)
    y, x = np.nonzero(summits)
    scores = (heat if lineage.torch else smooth)[y, x]
    return np.column_stack([x, y, scores])[np.sort(np.argsort(-scores)[:MOST_PEAKS])]


def find_links(
    across: np.ndarray, down: np.ndarray, starts: np.ndarray, ends: np.ndarray, lineage: Lineage
) -> Iterator[tuple[int, int, float]]:
    """A limb's links from the best down, each as its two peaks and its score."""
    spans = ends[None, :, :2] - starts[:, None, :2]
    lengths = np.maximum(np.linalg.norm(spans, axis=2), 1e-9)  # Coincident peaks then score 0.
    places = np.rint(np.linspace(starts[:, None, :2], ends[None, :, :2], 10)).astype(int)
    x, y = places[..., 0], places[..., 1]
    products = (across[y, x] * spans[..., 0] + down[y, x] * spans[..., 1]) / lengths
    bound = across.shape[0] / 2 if lineage.torch else across.shape[1]
    scores = products.mean(axis=0) + np.minimum(bound / lengths - 1, 0)
    pairs = np.argwhere(((products > 0.05).sum(axis=0) >= 9) & (scores > 0)).tolist()
    used_starts, used_ends = set(), set()
    for first, second in sorted(pairs, key=lambda pair: -scores[pair[0], pair[1]]):
        if first not in used_starts and second not in used_ends:
            used_starts.add(first)
            used_ends.add(second)
            yield first, second, float(scores[first, second])


def add_link(
    people: list[Person],
    limb: int,
    link: tuple[int, int, float],
    peaks: list[np.ndarray],
    lineage: Lineage,
) -> None:
    """Start, extend or merge people. Of more than two who hold an end, the first two count."""
    (a, b), (first, second, score) = LIMBS[limb].tolist(), link

    def give(person: Person, joint: int, peak: int) -> None:
        person.peaks[joint] = peak
        person.score += peaks[joint][peak, 2] + score

    match [p for p in people if p.peaks.get(a) == first or p.peaks.get(b) == second]:
        case [] if limb not in LOOP_LIMBS:
            people.append(Person({a: first}, peaks[a][first, 2]))
            give(people[-1], b, second)
        case [holder] if holder.peaks.get(b) != second:
            give(holder, b, second)
        case [earlier, later, *_] if earlier.peaks.keys().isdisjoint(later.peaks):
            earlier.peaks |= later.peaks
            earlier.score += later.score + score
            people.remove(later)
        case [earlier, _, *_] if lineage.torch:
            give(earlier, b, second)
        case [earlier, later, *_]:
            for holder in earlier, later:
                if a not in holder.peaks:
                    give(holder, a, first)
                elif b not in holder.peaks:
                    give(holder, b, second)
