"""The people that the default network trains on, and the scenery that they are staged in."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.pose.config import PoseDataConfig
from theodolite.tasks.pose.data.augment import Props
from theodolite.tasks.pose.data.datasets import scoring_pictures, training_pictures
from theodolite.tasks.pose.data.generated import Generated, render_missing, series
from theodolite.tasks.pose.data.picture import Picture
from theodolite.tasks.pose.data.subject import MOST_DECODED, Photographed, Source

LEAST_JOINTS = 2
MOST_BACKDROPS = 300
"""How many photos, and how many generated scenes, serve as scenery. Loaders keep them decoded."""
BACKDROP_SIDE = 400
MOST_BYSTANDERS = 1000
"""Of the rendered people, and of the real ones."""


@dataclass(frozen=True, kw_only=True)
class Sources:
    """Everything that a `PoseDataConfig` names."""

    training: list[Source]
    """An epoch, in which real people may stand several times."""
    validation: list[Source]
    people: list[Generated]
    scenes: list[Generated]
    photos: list[Picture]
    """Training pictures that are large enough to be scenery."""
    bystanders: list[Source]
    augment_strength: float

    @classmethod
    def find(cls, config: PoseDataConfig) -> "Sources":
        """Read the labels, and name what is to be generated."""
        pictures: list[Picture] = []
        kept_back: list[Picture] = []
        if config.root is not None:
            pictures, kept_back = training_pictures(
                config.root, validation=config.validation, held_out=config.held_out
            )
        elif config.validation is not None:
            kept_back = scoring_pictures(config.validation)
        real = _labelled_people(pictures)
        if not real and (config.root is not None or not config.generated):
            raise TheodoliteError(
                f"{config.root} has nobody with {LEAST_JOINTS} or more labelled joints to train on."
                if config.root
                else "there is nothing to train on; give --data, or set data.generated."
            )
        people = series(config.figures, config.generated)
        wanted = len(people) * config.real_share / (1 - config.real_share)
        unseen = series(config.figures, min(200, 1 + config.generated // 4), number=1)
        large = [p for p in pictures if p.size is None or min(p.size) >= 0.75 * BACKDROP_SIDE]
        return cls(
            training=[*people, *_balanced(real, wanted)],
            validation=[*(_labelled_people(kept_back) or (unseen if people else []))],
            people=people,
            scenes=series(
                "scenes" if config.figures == "bodies" else "walls",
                min(MOST_BACKDROPS, 4 + config.generated // 50),
            ),
            augment_strength=config.augment_strength,
            photos=large[:MOST_BACKDROPS],
            bystanders=[*people[:MOST_BYSTANDERS], *_with_faces(real)[:MOST_BYSTANDERS]],
        )

    def prepare(self) -> None:
        """Render what is not in the cache yet."""
        render_missing(self.scenes)
        render_missing(self.people)
        render_missing([person for person in self.validation if isinstance(person, Generated)])

    @property
    def props(self) -> Props:
        return Props(
            scenery=self._scenery,
            bystander=self._bystander if self.bystanders else None,
            augment_strength=self.augment_strength,
        )

    def _scenery(self, rng: np.random.Generator) -> np.ndarray:
        real = rng.random() < min(0.8, len(self.photos) / 100)
        choices = self.photos if real else self.scenes
        return _backdrop(choices[rng.integers(len(choices))])

    def _bystander(self, rng: np.random.Generator) -> np.ndarray:
        return _cut_out(self.bystanders[rng.integers(len(self.bystanders))])


def _labelled_people(pictures: list[Picture]) -> list[Photographed]:
    sizes = Counter(picture.source for picture in pictures)
    return [
        Photographed(picture, index, recurs=sizes[picture.source] <= MOST_DECODED)
        for picture in pictures
        for index, (joints, box) in enumerate(zip(picture.joints, picture.boxes, strict=True))
        if (joints[:, 2] > 0).sum() >= LEAST_JOINTS and (box[2:] > box[:2]).all()
    ]


def _with_faces(people: list[Photographed]) -> list[Photographed]:
    """Those whose head and shoulders are labelled, and so can be cut out."""
    joints = (person.picture.joints[person.index, :, 2] > 0 for person in people)
    return [p for p, has in zip(people, joints, strict=True) if has[:5].any() and has[5:7].all()]


def _balanced(people: list[Photographed], wanted: float) -> list[Photographed]:
    """Repeat people until there are about as many as wanted, those of small data sets most.

    A set's share goes with the fourth root of its size: it brings its own kind of picture, and
    perhaps the only labels of some joints.
    """
    sets: dict[Path, list[Photographed]] = defaultdict(list)
    for person in people:
        sets[person.picture.source].append(person)
    roots = sum(len(members) ** 0.25 for members in sets.values())
    repeated = []
    for members in sets.values():
        places = max(wanted, len(people)) * len(members) ** 0.25 / roots
        repeated += members * max(1, round(places / len(members)))
    return repeated


@lru_cache(maxsize=2 * MOST_BACKDROPS)
def _backdrop(source: Picture | Generated) -> np.ndarray:
    image = source.load() if isinstance(source, Picture) else source.image()
    shrink = min(1, BACKDROP_SIDE / min(image.shape[:2]))
    return cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=2 * MOST_BYSTANDERS)
def _cut_out(person: Source) -> np.ndarray:
    return person.load().cut_out()
