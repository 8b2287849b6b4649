"""What a task gives the trainer."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import default_collate

from theodolite.io.model_file import ModelFile, Part, locate_weights
from theodolite.training.config import TrainConfig
from theodolite.training.optim import build_optimizer
from theodolite.training.randomness import keyed_generator

Config = TypeVar("Config", bound=TrainConfig)


class Data(Protocol):
    """Anything with a length and an item at each index: a list, or a PyTorch data set."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> Any: ...


@dataclass(frozen=True, kw_only=True)
class Draw:
    """The randomness of one training sample. It depends on the sample's place in the run alone."""

    sample: tuple[object, ...] = ()
    batch: tuple[object, ...] = ()

    @cached_property
    def rng(self) -> np.random.Generator:
        """Keyed by the seed, the epoch and the sample's index."""
        return keyed_generator(*self.sample)

    @cached_property
    def batch_rng(self) -> np.random.Generator:
        """Gives every sample of a batch the same numbers, on all ranks."""
        return keyed_generator(*self.batch)


@dataclass(frozen=True, kw_only=True)
class Progress:
    """How far the current stage has come."""

    step: int
    """Updates made so far."""
    epoch: int
    """Of the batch's first sample, from 0."""


class Recipe(ABC, Generic[Config]):
    """A task's model, data, loss, metrics and previews. Only the first three are required.

    Making one must be quick, and must raise if its data is missing. Loader processes receive a
    pickled copy. A run with stages makes one for each, from that stage's config.
    """

    task: ClassVar[str] = "custom"

    def __init__(self, config: Config) -> None:
        self.config = config

    @abstractmethod
    def build_model(self) -> nn.Module:
        """A new model. The trainer has seeded PyTorch."""

    @abstractmethod
    def training_data(self) -> Data:
        """The training set. Its items are not read before `prepare` has run."""

    @abstractmethod
    def loss(
        self, model: nn.Module, batch: Any, progress: Progress
    ) -> Tensor | Mapping[str, Tensor]:
        """A mean over the batch, or named terms that are added up. Call `model` itself, once."""

    def validation_data(self) -> Data:
        """The set that `measure` scores."""
        return []

    def prepare(self) -> None:
        """Make whatever the data sets read from a cache. Every rank calls it, at every start."""

    def transform(self, item: Any, draw: Draw | None) -> Any:
        """Turn a data set's item into a sample. `draw` is None outside training."""
        return item

    def collate(self, samples: list[Any]) -> Any:
        """Join samples into a batch."""
        return default_collate(samples)

    def measure(self, model: nn.Module, batch: Any) -> Mapping[str, tuple[Any, Any]]:
        """A sum and a count for each metric: of samples, of pixels, or of whatever it weighs."""
        return {}

    def summarise(self, means: dict[str, float], memory: dict[str, Any]) -> dict[str, float]:
        """Derive further metrics from the whole set's means, such as a root or a running mean.

        Args:
            memory: plain values that are kept from one validation to the next, and over a resume.
        """
        return means

    def preview(self, model: nn.Module, batch: Any) -> Mapping[str, np.ndarray | bytes]:
        """Show a batch of one: (H, W, 3) uint8 pictures by name, or files by name and suffix."""
        return {}

    def parameter_groups(self, model: nn.Module) -> Mapping[str, Iterable[nn.Parameter]]:
        """Every trainable parameter, once, under a name for `optimizer.groups`.

        It is called as a stage begins, so it is also the place to freeze and thaw.
        """
        return {"model": model.parameters()}

    def build_optimizer(self, groups: list[dict[str, Any]]) -> torch.optim.Optimizer:
        """The optimiser over PyTorch parameter groups, which also have a `name`."""
        return build_optimizer(groups, self.config.optimizer)

    def rate(self, group: str, step: int, length: int) -> float | None:
        """A rate in place of the schedule's, for a `step` under `length`. Multipliers apply."""
        return None

    def export(self, model: nn.Module) -> ModelFile:
        """The model as users receive it."""
        return ModelFile(task=self.task, parts={"network": Part(weights=model.state_dict())})

    def read_weights(self, source: str) -> Mapping[str, Tensor]:
        """The tensors behind `init`, named as in the model's state dict."""
        parts = ModelFile.read(locate_weights(source)).parts
        return {key: value for part in parts.values() for key, value in part.weights.items()}
