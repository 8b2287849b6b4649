"""The people that the default network trains on, and the backgrounds that they are pasted on."""

from collections import Counter
from functools import lru_cache
from itertools import groupby
from math import ceil, inf

import cv2
import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.tasks.pose.config import PoseDataConfig
from theodolite.tasks.pose.data.annotations import Picture
from theodolite.tasks.pose.data.datasets import training_pictures, validation_pictures
from theodolite.tasks.pose.data.generated import GeneratedBackground, GeneratedPerson
from theodolite.tasks.pose.data.person import MAX_CACHED, RealPerson
from theodolite.tasks.pose.skeleton import COCO, WITH_FEET, Skeleton
from theodolite.training.generated import render_missing, repeat_real

MIN_JOINTS = 2
MAX_BACKGROUNDS = 300
"""The most photos, and the most generated scenes, that are backgrounds. Loaders cache them."""
BACKGROUND_SIDE = 400
MAX_BYSTANDERS = 1000
"""The most rendered people, and the most real ones, that are pasted into other people's crops."""

AnyPerson = RealPerson | GeneratedPerson


class PoseSources:
    """Lists everything that a `PoseDataConfig` names, without rendering or decoding any of it.

    Attributes:
        training: one epoch of people, in which real ones may be repeated.
        skeleton: the keypoints to learn.
    """

    def __init__(self, config: PoseDataConfig) -> None:
        pictures: list[Picture] = []
        held_out: list[Picture] = []
        if config.root is not None:
            pictures, held_out = training_pictures(
                config.root, validation=config.validation, held_out=config.held_out
            )
        elif config.validation is not None:
            held_out = validation_pictures(config.validation)
        real, count = _labelled_people(pictures), config.generated
        if not real and (config.root is not None or not count):
            raise TheodoliteError(
                f"{config.root} has nobody with {MIN_JOINTS} or more labelled joints to train on."
                if config.root
                else "there is nothing to train on; give --data, or set data.generated."
            )
        self.skeleton = _common_skeleton(pictures, feet=config.feet)
        if not set(self.skeleton.names) & set(COCO.names):
            count = 0  # Rendered people have none of these keypoints.
        generated = GeneratedPerson.first(count, figures=config.figures)
        unseen = GeneratedPerson.first(min(200, 1 + count // 4), series=1, figures=config.figures)
        sets = [[*people] for _, people in groupby(real, lambda person: person.picture.source)]
        self.training: list[AnyPerson] = [*generated, *repeat_real(sets, count, config.real_share)]
        people = _labelled_people(held_out) or (unseen if count else [])
        self.validation = people[:: ceil(len(people) / (config.max_validation or inf)) or 1]
        self.augment_strength = config.augment_strength

        style = "scenes" if config.figures == "bodies" and count else "walls"
        large = [p for p in pictures if p.size is None or min(p.size) >= 0.75 * BACKGROUND_SIDE]
        self.scenes = GeneratedBackground.first(min(MAX_BACKGROUNDS, 4 + count // 50), style=style)
        self.photos = large[:MAX_BACKGROUNDS]
        self.bystanders = [*generated[:MAX_BYSTANDERS], *_with_faces(real)[:MAX_BYSTANDERS]]

    def prepare(self) -> None:
        """Render what is not in the cache yet."""
        render_missing([*self.scenes, *self.training, *self.validation])

    def background(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a random RGB image, of any size."""
        choices = self.photos if rng.random() < min(0.8, len(self.photos) / 100) else self.scenes
        return _load_background(choices[rng.integers(len(choices))])

    def bystander(self, rng: np.random.Generator) -> np.ndarray:
        """Draw a random person's RGBA cut-out."""
        return _load_cut_out(self.bystanders[rng.integers(len(self.bystanders))])


def _common_skeleton(pictures: list[Picture], *, feet: bool) -> Skeleton:
    """Choose COCO's joints if every file has those, and else the skeleton that includes all."""
    skeletons = {picture.source: picture.skeleton for picture in pictures}
    if set(skeletons.values()) <= {COCO, WITH_FEET}:
        return WITH_FEET if feet else COCO
    largest = max(skeletons, key=lambda source: len(skeletons[source]))
    for source, skeleton in skeletons.items():
        if not set(skeleton.names) <= set(skeletons[largest].names):
            raise TheodoliteError(
                f"{source} and {largest} label different keypoints; train on one of them, or give "
                "their keypoints the same names."
            )
    return skeletons[largest]


def _labelled_people(pictures: list[Picture]) -> list[RealPerson]:
    sizes = Counter(picture.source for picture in pictures)
    return [
        RealPerson(picture, index, cached=sizes[picture.source] <= MAX_CACHED)
        for picture in pictures
        for index, (joints, box) in enumerate(zip(picture.keypoints, picture.boxes, strict=True))
        if (joints[:, 2] > 0).sum() >= MIN_JOINTS and (box[2:] > box[:2]).all()
    ]


def _with_faces(people: list[RealPerson]) -> list[RealPerson]:
    """Select the people whose head and shoulders are labelled, and who can thus be cut out."""
    joints = (person.picture.joints[person.index, :, 2] > 0 for person in people)
    return [p for p, has in zip(people, joints, strict=True) if has[:5].any() and has[5:7].all()]


@lru_cache(maxsize=2 * MAX_BACKGROUNDS)
def _load_background(source: Picture | GeneratedBackground) -> np.ndarray:
    image = source.load()
    shrink = min(1, BACKGROUND_SIDE / min(image.shape[:2]))
    return cv2.resize(image, None, fx=shrink, fy=shrink, interpolation=cv2.INTER_AREA)


@lru_cache(maxsize=2 * MAX_BYSTANDERS)
def _load_cut_out(person: AnyPerson) -> np.ndarray:
    return person.load().cut_out()
