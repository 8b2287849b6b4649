"""How the default network is trained."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor, nn

from theodolite.core.cache import cache_folder
from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import Part
from theodolite.render.colours import colourise, contact_sheet, value_range
from theodolite.tasks.stereo.config import StereoConfig
from theodolite.tasks.stereo.data.pair_files import PairFiles
from theodolite.tasks.stereo.data.sources import PairSource
from theodolite.tasks.stereo.loading import load_network, open_runner
from theodolite.tasks.stereo.matcher.inspection import inspect_pair
from theodolite.tasks.stereo.matcher.matching import Matches, match
from theodolite.tasks.stereo.recipe import Batch, StereoRecipe, summed_errors
from theodolite.tasks.stereo.selector import consensus, inputs
from theodolite.tasks.stereo.selector.augment import augment, random_crop, training_sample
from theodolite.tasks.stereo.selector.loss import selector_loss
from theodolite.tasks.stereo.selector.network import Selector
from theodolite.tasks.stereo.selector.runner import SelectorRunner
from theodolite.training.prepared import read_prepared
from theodolite.training.recipe import Draw, Progress


class SelectorRecipe(StereoRecipe):
    """Trains the default network on pairs that are augmented and then matched.

    Matching after augmentation shows the network new mistakes every time. Given `init`, pairs
    without ground truth get pseudo-labels from the consensus of those weights.
    """

    def __init__(self, config: StereoConfig) -> None:
        super().__init__(config)
        self._labels: dict[PairSource, Path] = {}

    def max_unlabelled(self) -> int | None:
        return 0 if self.config.init is None else self.config.data.max_unlabelled

    def build_model(self) -> nn.Module:
        return Selector(self.config.selector)

    def prepare(self) -> None:
        """Render the generated scenes, and make pseudo-labels for the pairs without truth."""
        super().prepare()
        unlabelled = [s for s in self.training if isinstance(s, PairFiles) and not s.truth]
        if not unlabelled:
            return
        teacher = load_network(self.config.init, {})
        runner = open_runner(teacher, "cpu")
        if not isinstance(runner, SelectorRunner):
            raise TheodoliteError(f"{self.config.init} is CRD-Fusion; use a published preset.")
        folder = cache_folder(
            "stereo-consensus",
            versions=[consensus.VERSION, inputs.VERSION],
            network=teacher.config,
            weights={name: values.numpy() for name, values in teacher.state_dict().items()},
        )
        self._labels = {files: folder / f"{files.fingerprint}.npz" for files in unlabelled}
        self._cache_missing(self._labels, partial(consensus.pseudo_labels, runner), "labels")

    def transform(self, item: PairSource, draw: Draw | None) -> dict[str, np.ndarray]:
        pair = item.load()
        if pair.truth is None:
            pair = consensus.with_labels(pair, read_prepared(self._labels[item]))
        if draw is not None:
            # Pseudo-labelled footage keeps its colours, since the aim is to fit its cameras.
            change = random_crop if item in self._labels else augment
            return training_sample(change(pair, self.config.data.crop, draw.rng), draw.rng)
        inspection = inspect_pair(pair.left, pair.right)
        matches = (
            match(inspection.left, inspection.right, *inspection.limits)
            if pair.raw is None
            else Matches.from_map(inspection.left, inspection.right, pair.raw)
        )
        return inputs.make_inputs(pair.left, matches) | {"truth": np.asarray(pair.truth)[None]}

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
            preprocessing={"guides": inputs.VERSION},
        )
