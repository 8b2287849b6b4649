"""People and scenery that are rendered once, and then read from the cache."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.synthetic.people.figure import read_figure
from theodolite.synthetic.photography import develop
from theodolite.synthetic.textures import random_texture
from theodolite.synthetic.worlds import random_world
from theodolite.tasks.pose.data.rendered_people import render_person
from theodolite.tasks.pose.data.stick_figures import draw_stick_figure
from theodolite.tasks.pose.data.subject import Subject
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator

VERSION = 1
"""Part of the cache's key: raise it when a change here or in `render` changes the pictures."""

Kind = Literal["bodies", "sticks", "scenes", "walls"]


@dataclass(frozen=True)
class Generated:
    """One picture of a series. All but scenes and walls are cut-outs of a person."""

    kind: Kind
    series: int
    index: int
    folder: Path

    @property
    def path(self) -> Path:
        return self.folder / f"{self.index:06}.npz"

    def image(self) -> np.ndarray:
        return read_prepared(self.path)["image"]

    def load(self) -> Subject:
        arrays = read_prepared(self.path)
        return Subject(area=float(arrays.pop("area")), **arrays)

    def render(self) -> dict[str, np.ndarray]:
        rng = keyed_generator(self.kind, self.series, self.index)
        if self.kind == "walls":
            return {"image": cv2.convertScaleAbs(random_texture(rng), alpha=255)}
        if self.kind == "scenes":
            return {"image": develop(random_world(rng).view(rng, (300, 400))[0].light)}
        return vars(render_person(rng) if self.kind == "bodies" else draw_stick_figure(rng))


def series(kind: Kind, count: int, *, number: int = 0) -> list[Generated]:
    """The first of an endless series, so that a larger set reuses a smaller one's files."""
    folder = cache_folder(f"pose-{kind}", version=VERSION, series=number)
    return [Generated(kind, number, index, folder) for index in range(count)]


def render_missing(pictures: Sequence[Generated]) -> None:
    """Render the pictures of one series that are not in the cache yet."""
    if not pictures:
        return
    if pictures[0].kind == "bodies":
        read_figure()  # Once, before the threads all want it.
    paths = [picture.path for picture in pictures]
    prepare_files(paths, lambda index: pictures[index].render(), what=pictures[0].kind)
