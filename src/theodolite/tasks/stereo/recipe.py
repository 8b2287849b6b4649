"""What the two stereo recipes share: their data, their caches and their metrics."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.core.renamed import KeepsOldNames
from theodolite.tasks.stereo.config import StereoConfig
from theodolite.tasks.stereo.data.sources import PairSource, find_sources
from theodolite.tasks.stereo.loading import WEIGHTS
from theodolite.tasks.stereo.metrics import disparity_errors
from theodolite.tasks.stereo.pair import Pair
from theodolite.training.prepared import prepare_files
from theodolite.training.recipe import NetworkRecipe

Batch = dict[str, Tensor]
Arrays = dict[str, np.ndarray]


class StereoRecipe(NetworkRecipe[StereoConfig], metaclass=KeepsOldNames):
    """The base class of the recipes for the default network and for CRD-Fusion."""

    task, weights_reader = "stereo", WEIGHTS

    def __init__(self, config: StereoConfig) -> None:
        super().__init__(config)
        self.sources = find_sources(config.data, max_unlabelled=self.max_unlabelled())
        self.training, self.validation = self.sources

    @abstractmethod
    def max_unlabelled(self) -> int | None:
        """How many pairs without ground truth to train on. None means all of them."""

    def _cache_missing(
        self, paths: Mapping[PairSource, Path], compute: Callable[[Pair], Arrays], what: str
    ) -> None:
        """Store `compute(pair)` at each pair's path, unless that file exists."""
        sources = [*paths]

        def make(index: int) -> Arrays | None:
            try:
                pair = sources[index].load()
            except TheodoliteError:
                if not self.config.max_unreadable:
                    raise
                return None  # The training loop counts it as unreadable when it draws it.
            return compute(pair)

        prepare_files([*paths.values()], make, what=what)


def summed_errors(
    disparity: Tensor, truth: Tensor, names: Mapping[str, str] | None = None
) -> dict[str, tuple[float, int]]:
    """Each metric's sum and count over a batch's labelled images. `names` selects and renames."""
    pairs = zip(disparity[:, 0].cpu().numpy(), truth[:, 0].cpu().numpy(), strict=True)
    rows = [row for pair in pairs if (row := disparity_errors(*pair))]
    names = names or {metric: metric for row in rows for metric in row}
    return {name: (sum(row[metric] for row in rows), len(rows)) for metric, name in names.items()}
