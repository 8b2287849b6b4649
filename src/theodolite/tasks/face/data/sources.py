"""The heads, photos and backdrops that the default networks train on, kept in the cache."""

from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path

import cv2
import numpy as np

from theodolite.core.cache import cache_folder, fingerprint
from theodolite.synthetic.photography import develop
from theodolite.synthetic.textures import random_texture
from theodolite.synthetic.worlds import random_world
from theodolite.tasks.face.config import DataConfig
from theodolite.tasks.face.data.augment import CutOut
from theodolite.tasks.face.data.studio import Studio
from theodolite.tasks.face.data.subjects import Sitter, find_sitters
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.training.prepared import prepare_files, read_prepared
from theodolite.training.randomness import keyed_generator

VERSION = 1
"""Part of the cache's key: raise it when a change here or in `synthetic` changes the pictures."""
_MOST_UNSEEN = 400


@dataclass(frozen=True, kw_only=True, eq=False)
class Sources:
    """Everything that a `DataConfig` names. Validation shares no head and no person."""

    side: int
    heads: list[Path]
    unseen_heads: list[Path]
    sitters: list[Sitter]
    unseen_sitters: list[Sitter]
    backdrops: tuple[Path, ...]

    @classmethod
    def find(cls, data: DataConfig, head: HeadModel) -> "Sources":
        """List the photos, and name what is to be generated."""
        sitters = [] if data.root is None else find_sitters(data.root)
        unseen = sitters[:: round(1 / data.held_out)] if data.held_out else []
        unseen = unseen if len(sitters) >= 8 else []
        sitters = [sitter for sitter in sitters if sitter not in unseen]
        skins = [fingerprint(s.photos[0]) for s in sitters if s.outline is not None]
        model = head.name, np.round(head.fingerprint, 1).tolist()
        folder = cache_folder("heads", version=VERSION, side=data.side, head=model, skins=skins)
        scenery = cache_folder("backdrops", version=VERSION, side=data.side)
        held = range(min(max(data.generated // 4, 1), _MOST_UNSEEN))
        return cls(
            side=data.side,
            heads=[folder / f"{index:06}.npz" for index in range(data.generated)],
            unseen_heads=[folder / f"unseen-{index:06}.npz" for index in held],
            sitters=sitters,
            unseen_sitters=unseen,
            backdrops=tuple(scenery / f"{index:06}.npz" for index in range(data.backdrops)),
        )

    def prepare(self, head: HeadModel) -> None:
        """Make what is not in the cache yet."""
        people, paths = [*self.sitters, *self.unseen_sitters], [*self.heads, *self.unseen_heads]
        photos = [person.path(self.side) for person in people]
        prepare_files(photos, lambda i: people[i].cut_outs(self.side), what="people's photos")
        prepare_files(self.backdrops, self._backdrop, what="backdrops")
        studio = cache(lambda: Studio(head, self.sitters))
        prepare_files(
            paths,
            lambda i: studio().render(keyed_generator(paths[i].stem), self.side),
            what="heads",
        )

    def photos(self, sitter: Sitter) -> list[CutOut]:
        """A person's photos, framed as the renders are."""
        return _photos(sitter.path(self.side))

    @property
    def scenery(self) -> list[np.ndarray]:
        """Square RGB pictures with no face in them."""
        return _scenery(self.backdrops)

    def _backdrop(self, index: int) -> dict[str, np.ndarray]:
        rng = keyed_generator("backdrop", index)
        if index % 3 == 0:
            return {"picture": cv2.convertScaleAbs(random_texture(rng, faces=False), alpha=255)}
        view, _ = random_world(rng, faces=False).view(rng, (self.side, self.side))
        return {"picture": develop(view.light)}


def read_head(path: Path) -> tuple[CutOut, np.ndarray]:
    """A rendered head, and its coefficients."""
    stored = read_prepared(path)
    return CutOut(stored["picture"], stored["points"]), stored["identity"]


@lru_cache(maxsize=200)
def _photos(path: Path) -> list[CutOut]:
    stored = read_prepared(path)
    return [CutOut(*pair) for pair in zip(stored["pictures"], stored["points"], strict=True)]


@lru_cache(maxsize=1)
def _scenery(paths: tuple[Path, ...]) -> list[np.ndarray]:
    return [read_prepared(path)["picture"] for path in paths]
