"""What the recipes of the built-in tasks share: listed samples, and one network to save."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from torch import Tensor, nn

from theodolite.io.model_file import ModelFile, Part
from theodolite.networks.loading import WeightsReader
from theodolite.training.generated import render_missing
from theodolite.training.recipe import Config, Data, Recipe


class NetworkRecipe(Recipe[Config]):
    """A recipe whose constructor lists its samples in `training` and `validation`."""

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
