"""What the default network's two implementations share. It imports no torch."""

from dataclasses import dataclass

PIXEL_FEATURES = 10
EVIDENCE = 7
"""The number of features that describe each candidate."""
HEAD_GAIN = 3
"""Scales the output layer. Scores need larger weights than features, at one learning rate."""
SAME_SURFACE = 1.5
"""Candidates within this many pixels of the winner are averaged with it."""
EDGE_STEP = 3.0
"""The difference in disparity that counts as a depth edge, in pixels."""
SURE_MATCH = 0.5
"""Above this trust, a match that the network disagrees with also counts as an edge."""


@dataclass(frozen=True)
class CandidateLayout:
    """Which candidates a round considers, besides the current estimate."""

    stride: int
    proposals: int
    """How many of the matcher's maps to use: first `proposals`, and then `far_proposals`."""
    planes: tuple[int, ...]
    """The radius of each fitted plane, in cells."""
    distances: tuple[int, ...]
    """How many cells away the neighbours are."""

    @property
    def coarse(self) -> bool:
        return self.stride >= 4

    @property
    def count(self) -> int:
        return 1 + self.proposals + len(self.planes) + 4 * len(self.distances)


LAYOUTS = (
    CandidateLayout(1, 1, (), (2,)),
    CandidateLayout(2, 3, (), (1, 3)),
    CandidateLayout(4, 6, (3, 12), (1, 4)),
    CandidateLayout(8, 8, (3, 10), (1, 2, 4, 8, 14)),
)


def dilations(blocks: int) -> list[int]:
    """The dilation of the first layer in each of a round's residual blocks."""
    return [2 ** (n % 3) for n in range(blocks)]


def receptive_radius(blocks: int) -> int:
    """How many cells away the layers of a round with this many residual blocks can see."""
    return max(1, sum(dilation + 1 for dilation in dilations(blocks)))
