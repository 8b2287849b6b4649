"""Which of the people that a model finds are reported."""

from dataclasses import dataclass

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.pose.interfaces import SomePeople, take
from theodolite.tasks.pose.result import People

MIN_SCORE = 0.1
"""The default `min_score`."""
MIN_SCORE_FOR_AP = 0.001
"""Average precision ranks people by their scores, so results for it keep the unlikely ones too."""
MIN_KEYPOINTS = 3
"""Fewer visible keypoints than this are not a person, unless the skeleton is very small."""


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The limits that `Pose` documents as `min_score` and `max_people`."""

    min_score: float = MIN_SCORE
    max_people: int | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.min_score <= 1:
            raise TheodoliteError(f"the minimum score is {self.min_score}; give one from 0 to 1.")
        if self.max_people is not None and self.max_people < 1:
            raise TheodoliteError(f"cannot keep {self.max_people} people; give 1 or more.")

    def accepts(self, people: People) -> np.ndarray:
        """(N,) whether each one is likely enough to be a person."""
        needed = min(MIN_KEYPOINTS, (len(people.skeleton) + 1) // 2) if self.min_score else 0
        visible = (people.keypoints[..., 2] > 0).sum(1)
        return (people.scores >= self.min_score) & (visible >= needed)

    def apply(self, people: SomePeople) -> SomePeople:
        """Keep the most prominent of the accepted people, in their order."""
        order = np.argsort(-prominence(people.boxes, people.scores), kind="stable")
        return take(people, np.sort(order[self.accepts(people)[order]][: self.max_people]))


def prominence(boxes: np.ndarray, scores: np.ndarray | float) -> np.ndarray:
    """Each score times its (..., 4) box's diagonal, which ranks a subject above bystanders."""
    return scores * np.linalg.norm(boxes[..., 2:] - boxes[..., :2], axis=-1)
