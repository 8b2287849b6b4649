"""How the default network is trained."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from theodolite.io.model_file import ModelFile, Part
from theodolite.render.colours import colourise, contact_sheet, value_range
from theodolite.tasks.stereo.config import StereoConfig
from theodolite.tasks.stereo.data.augment import augment, reframe, training_sample
from theodolite.tasks.stereo.data.frame import Frame
from theodolite.tasks.stereo.data.sources import Source, Sources
from theodolite.tasks.stereo.loading import read_network
from theodolite.tasks.stereo.matcher.inspection import inspect_pair
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.metrics import disparity_errors
from theodolite.tasks.stereo.selector import inputs as guides
from theodolite.tasks.stereo.selector.consensus import prepare_labels, with_labels
from theodolite.tasks.stereo.selector.loss import selector_loss
from theodolite.tasks.stereo.selector.network import Selector
from theodolite.training.prepared import read_prepared
from theodolite.training.recipe import Data, Draw, Progress, Recipe

Batch = dict[str, Tensor]


class StereoRecipe(Recipe[StereoConfig]):
    """What training the default network and the published one share: their data and files."""

    task = "stereo"

    def __init__(self, config: StereoConfig) -> None:
        super().__init__(config)
        self.sources = Sources.find(config.data, unlabelled=self.max_unlabelled())

    @abstractmethod
    def max_unlabelled(self) -> int | None:
        """How many pairs without true disparities are of use. None: all."""

    @abstractmethod
    def describe(self, model: nn.Module) -> Part:
        """The network as a part of a model file."""

    def training_data(self) -> Data:
        return self.sources.training

    def validation_data(self) -> Data:
        return self.sources.validation

    def prepare(self) -> None:
        self.sources.prepare()

    def export(self, model: nn.Module) -> ModelFile:
        return ModelFile(task=self.task, parts={"network": self.describe(model)})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        return read_network(source).weights


class SelectorRecipe(StereoRecipe):
    """Each sample is augmented and then matched, so the network meets new mistakes every time.

    Given `init`, pairs without truth are labelled by the consensus of those weights.
    """

    def __init__(self, config: StereoConfig) -> None:
        super().__init__(config)
        self._labels: dict[object, Path] = {}

    def max_unlabelled(self) -> int | None:
        return 0 if self.config.init is None else self.config.data.max_unlabelled

    def build_model(self) -> nn.Module:
        return Selector(self.config.selector)

    def prepare(self) -> None:
        super().prepare()
        sources = dict.fromkeys(self.sources.training)
        bare = [source for source in sources if isinstance(source, Frame) and not source.truth]
        self._labels = prepare_labels(bare, self.config)

    def transform(self, item: Source, draw: Draw | None) -> dict[str, np.ndarray]:
        pair = item.load()
        if pair.truth is None:
            pair = with_labels(pair, read_prepared(self._labels[item]))
        if draw is not None:
            # Footage that labelled itself is tuned to as its own cameras saw it.
            change = reframe if item in self._labels else augment
            return training_sample(change(pair, self.config.data.crop, draw.rng), draw.rng)
        seen = inspect_pair(pair.left, pair.right)
        low, high = (seen.survey.low, seen.survey.high) if seen.survey else (0, 0)
        matches = (
            match(seen.left, seen.right, low, high)
            if pair.raw is None
            else Matches.from_map(seen.left, seen.right, pair.raw)
        )
        return guides.make_guides(pair.left, matches) | {"truth": np.asarray(pair.truth)[None]}

    def loss(self, model: nn.Module, batch: Batch, progress: Progress) -> Mapping[str, Tensor]:
        return selector_loss(model(batch), batch["truth"])

    def measure(self, model: nn.Module, batch: Batch) -> Mapping[str, tuple[Any, Any]]:
        scores = summed_errors(model(batch)[0].disparity, batch["truth"])
        return scores | summed_errors(batch["proposals"], batch["truth"], {"bad2": "matcher_bad2"})

    def preview(self, model: nn.Module, batch: Batch) -> Mapping[str, np.ndarray]:
        finest = model(batch)[0]
        maps = batch["proposals"], finest.disparity, batch["truth"], finest.certainty.sigmoid()
        raw, disparity, truth, confidence = (values[0, 0].cpu().numpy() for values in maps)
        image = ((batch["colour"][0].permute(1, 2, 0) + 1) * 127.5).byte().cpu().numpy()
        pictures = [
            image,
            *(colourise(values, value_range(disparity)) for values in (truth, raw, disparity)),
            colourise(confidence, (0, 1), "viridis"),
            colourise(np.abs(disparity - truth), (0, 4), "hot"),
        ]
        return {"disparity": contact_sheet(pictures, columns=2)}

    def describe(self, model: nn.Module) -> Part:
        return Part(
            weights=model.state_dict(),
            architecture={"name": "selector", **asdict(self.config.selector)},
            preprocessing={"guides": guides.VERSION},
        )


def summed_errors(
    disparity: Tensor, truth: Tensor, names: Mapping[str, str] | None = None
) -> dict[str, tuple[float, int]]:
    """Each metric, or each that `names` renames, summed over a batch's labelled pictures."""
    pairs = zip(disparity[:, 0].cpu().numpy(), truth[:, 0].cpu().numpy(), strict=True)
    rows = [row for pair in pairs if (row := disparity_errors(*pair))]
    names = names or {metric: metric for row in rows for metric in row}
    return {name: (sum(row[metric] for row in rows), len(rows)) for metric, name in names.items()}
