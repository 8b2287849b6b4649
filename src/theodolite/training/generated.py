"""Generated training samples, which are rendered once and cached, and their mix with real ones."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from theodolite.core.cache import cache_folder
from theodolite.training.prepared import prepare_files, read_prepared

Item = TypeVar("Item")


@dataclass(frozen=True, kw_only=True)
class Generated(ABC):
    """A sample that is generated from its index. A subclass adds its settings, and `render`."""

    KIND: ClassVar[str]
    """Names the cache folder and the progress bar, such as "outdoor-scenes"."""
    VERSION: ClassVar[int]
    """Part of the cache key. Raise it whenever a change to the code changes the samples."""

    series: int
    """0 for training and 1 for validation, so that the two share no sample."""
    index: int
    folder: Path

    @classmethod
    def first(cls, count: int, *, series: int = 0, **settings: Any) -> list[Self]:
        """The first `count` samples of a series. A larger set reuses a smaller one's files."""
        folder = cache_folder(cls.KIND, version=cls.VERSION, series=series, **settings)
        return [cls(series=series, index=i, folder=folder, **settings) for i in range(count)]

    @property
    def path(self) -> Path:
        return self.folder / f"{self.index:06}.npz"

    @abstractmethod
    def render(self) -> Mapping[str, np.ndarray]:
        """Make the sample's arrays. They must depend on nothing but its fields."""

    def read(self) -> dict[str, np.ndarray]:
        """The cached arrays. `render_missing` must have run."""
        return read_prepared(self.path)


def render_missing(items: Iterable[object]) -> None:
    """Render, on all cores, each `Generated` among `items` that is not in the cache yet."""
    folders: dict[Path, list[Generated]] = {}
    for sample in dict.fromkeys(item for item in items if isinstance(item, Generated)):
        folders.setdefault(sample.folder, []).append(sample)
    for samples in folders.values():
        _render_series(samples)


def _render_series(samples: Sequence[Generated]) -> None:
    paths = [sample.path for sample in samples]
    prepare_files(paths, lambda index: samples[index].render(), what=samples[0].KIND)


def repeat_real(
    data_sets: Sequence[Sequence[Item]], generated: int, real_share: float
) -> list[Item]:
    """Repeat real samples until they are about `real_share` of an epoch, beside generated ones.

    Each appears at least once, unless the share is 0. Each data set's part of the share is
    proportional to the fourth root of its size, since even a small one adds variety.
    """
    if generated and not real_share:
        return []
    data_sets = [samples for samples in data_sets if samples]
    wanted = max(generated * real_share / (1 - real_share), sum(map(len, data_sets)))
    roots = sum(len(samples) ** 0.25 for samples in data_sets)
    repeated: list[Item] = []
    for samples in data_sets:
        places = wanted * (len(samples) ** 0.25 / roots)
        repeated += [*samples] * max(1, round(places / len(samples)))
    return repeated
