"""The cached heads, photos and backgrounds that the default networks train on."""

from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.synthetic.photography import develop
from theodolite.synthetic.textures import random_texture
from theodolite.synthetic.worlds import random_world
from theodolite.tasks.face.config import FaceDataConfig
from theodolite.tasks.face.data.augment import HeadCutout
from theodolite.tasks.face.data.head_renderer import ExpressiveRenderer, HeadRenderer
from theodolite.tasks.face.data.subjects import TrainingSubject, find_subjects
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator

VERSION = 1
"""Part of the cache's key: raise it when a change here or in `synthetic` changes the pictures."""
_MAX_VALIDATION_HEADS = 400


class FaceSources:
    """The files that a `FaceDataConfig` names. Validation has its own heads and people."""

    def __init__(self, data: FaceDataConfig, head: HeadModel, *, expressive: bool = False) -> None:
        self.side, self.head = data.side, head
        self._renderer = ExpressiveRenderer if expressive else HeadRenderer
        people = [] if data.root is None else find_subjects(data.root)
        can_split = data.held_out and len(people) >= 8
        self.validation_subjects = people[:: round(1 / data.held_out)] if can_split else []
        self.subjects = [person for person in people if person not in self.validation_subjects]

        skins = [person.key for person in self.subjects if person.outline is not None]
        kind = "expressive-heads" if expressive else "heads"
        folder = cache_folder(kind, version=VERSION, side=data.side, head=head, skins=skins)
        validation = min(max(data.generated // 4, 1), _MAX_VALIDATION_HEADS)
        self.heads = [folder / f"{index:06}.npz" for index in range(data.generated)]
        self.validation_heads = [folder / f"unseen-{index:06}.npz" for index in range(validation)]
        folder = cache_folder("backdrops", version=VERSION, side=data.side)
        self.backdrops = tuple(folder / f"{index:06}.npz" for index in range(data.backdrops))

    def prepare(self) -> None:
        """Generate the files that are not in the cache yet."""
        people = self.subjects + self.validation_subjects
        photos = [person.path(self.side) for person in people]
        prepare_files(photos, lambda i: people[i].cutouts(self.side), what="people's photos")
        prepare_files(self.backdrops, self._backdrop, what="backdrops")
        renderer = cache(lambda: self._renderer(self.head, self.subjects))
        paths = self.heads + self.validation_heads

        def render(index: int) -> dict[str, np.ndarray]:
            return renderer().render(keyed_generator(paths[index].stem), self.side)

        prepare_files(paths, render, what="heads")

    def photos(self, subject: TrainingSubject) -> list[HeadCutout]:
        """Read a person's photos, framed like the renders."""
        return _photos(subject.path(self.side))

    @property
    def backgrounds(self) -> list[np.ndarray]:
        """Square RGB background images without faces."""
        return _backgrounds(self.backdrops)

    def _backdrop(self, index: int) -> dict[str, np.ndarray]:
        rng = keyed_generator("backdrop", index)
        if index % 3 == 0:
            return {"picture": cv2.convertScaleAbs(random_texture(rng, faces=False), alpha=255)}
        view, _ = random_world(rng, faces=False).view(rng, (self.side, self.side))
        return {"picture": develop(view.light)}


def read_head(path: Path) -> tuple[HeadCutout, np.ndarray]:
    """Read a rendered head and its coefficients."""
    stored = read_prepared(path)
    return HeadCutout(stored["picture"], stored["points"]), stored["identity"]


@lru_cache(maxsize=200)
def _photos(path: Path) -> list[HeadCutout]:
    stored = read_prepared(path)
    return [HeadCutout(*pair) for pair in zip(stored["pictures"], stored["points"], strict=True)]


@lru_cache(maxsize=1)
def _backgrounds(paths: tuple[Path, ...]) -> list[np.ndarray]:
    return [read_prepared(path)["picture"] for path in paths]
