"""The interface between a task and the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from theodolite.io.model_file import ModelFile, Part, locate_weights
from theodolite.networks.loading import WeightsReader
from theodolite.training.config import TrainConfig
from theodolite.training.generated import render_missing
from theodolite.training.optim import build_optimizer
from theodolite.training.randomness import keyed_generator

Config = TypeVar("Config", bound=TrainConfig)


class Data(Protocol):
    """A data set: any object with a length and indexing, such as a list or a PyTorch `Dataset`."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Draw:
    """Random generators for augmenting one training sample, seeded by its position in the run."""

    sample: tuple[object, ...] = ()
    """The seed of `rng`."""
    batch: tuple[object, ...] = ()
    """The seed of `batch_rng`."""

    @cached_property
    def rng(self) -> np.random.Generator:
        """The sample's own generator. It depends on the run's seed, the epoch and the index."""
        return keyed_generator(*self.sample)

    @cached_property
    def batch_rng(self) -> np.random.Generator:
        """A generator that gives the same numbers for every sample of a batch, on all ranks."""
        return keyed_generator(*self.batch)


@dataclass(frozen=True, kw_only=True)
class Progress:
    """The progress of training, counted from the start of the current stage."""

    step: int
    """The number of updates made so far."""
    epoch: int
    """The epoch of the batch's first sample, counted from 0."""


class Recipe(ABC, Generic[Config]):
    """How a task is trained. Implement `build_model`, `training_data` and `loss`, at least.

    The constructor must be quick, and must raise if data is missing. Loader workers receive a
    pickled copy of the recipe. In a run with stages, each stage has its own recipe and config.
    """

    task: ClassVar[str] = "custom"
    """The task's name, which is stored in its model files and runs."""

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def build_model(self) -> nn.Module:
        """Build a new model. The trainer has already seeded PyTorch."""

    @abstractmethod
    def training_data(self) -> Data:
        """Return the training set. Its items are not read before `prepare` has run."""

    @abstractmethod
    def loss(
        self, model: nn.Module, batch: Any, progress: Progress
    ) -> Tensor | Mapping[str, Tensor]:
        """Return the batch's mean loss, or named terms to add up. Call `model(...)` just once."""

    def validation_data(self) -> Data:
        """Return the validation set, which `measure` scores."""
        return []

    def prepare(self) -> None:
        """Fill the caches that the data sets read. It runs on every rank, at every start."""

    def transform(self, item: Any, draw: Draw | None) -> Any:
        """Load and augment an item of a data set. In validation, `draw` is None."""
        return item

    def collate(self, samples: list[Any]) -> Any:
        """Join samples into a batch."""
        return default_collate(samples)

    def measure(self, model: nn.Module, batch: Any) -> Mapping[str, tuple[Any, Any]]:
        """Return (sum, count) for each metric. The count may be of samples, pixels or anything."""
        return {}

    def summarise(self, means: dict[str, float], memory: dict[str, Any]) -> dict[str, float]:
        """Compute the reported metrics, such as an RMSE, from the validation set's means.

        Plain values put into `memory` are kept for the next validation, even across a resume.
        """
        return means

    def preview(self, model: nn.Module, batch: Any) -> Mapping[str, np.ndarray | bytes]:
        """Visualise a batch of one, as (H, W, 3) uint8 images by name or as bytes by file name."""
        return {}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        """Put each trainable parameter into exactly one named group, for `optimizer.groups`.

        This is called at the start of each stage, so it may also freeze and unfreeze parameters.
        """
        return {"model": model.parameters()}

    def build_optimizer(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """Build the optimiser from PyTorch parameter groups, each of which also has a "name"."""
        return build_optimizer(groups, self.config.optimizer)

    def rate(self, group: str, step: int, length: int) -> float | None:
        """Return a group's learning rate before its multiplier, or None to use the schedule."""
        return None

    def export(self, model: nn.Module) -> ModelFile:
        """Convert the model to the model file that the run saves."""
        return ModelFile(task=self.task, parts={"network": Part(weights=model.state_dict())})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        """Read the weights that `init` names, with the keys of the model's state dict."""
        parts = ModelFile.read(locate_weights(source)).parts
        return {key: value for part in parts.values() for key, value in part.weights.items()}


class NetworkRecipe(Recipe[Config]):
    """The built-in tasks' recipe: its constructor lists `training` and `validation` samples."""

    weights_reader: ClassVar[WeightsReader]
    training: Sequence[Any]
    validation: Sequence[Any]

    @abstractmethod
    def describe(self, model: nn.Module) -> Part:
        """The network as a model file stores it: its weights, and what is needed to build it."""

    def training_data(self) -> Data:
        return self.training

    def validation_data(self) -> Data:
        return self.validation

    def prepare(self) -> None:
        render_missing([*self.training, *self.validation])

    def export(self, model: nn.Module) -> ModelFile:
        return ModelFile(task=self.task, parts={"network": self.describe(model)})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        return self.weights_reader.network(source).weights
