"""Read whatever `--weights` or `--init` names: a model file, a run, or a published checkpoint."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.io.model_file import ModelFile, Part, is_model_file, locate_weights


@dataclass(frozen=True, kw_only=True)
class WeightsReader:
    """Reads the weights of one task."""

    task: str
    default: Path | None
    """The shipped model file, if the task has one."""
    read_published: Callable[[Path], Mapping[str, Part]]
    """Reads any file or folder that is not a model file of ours, as the authors' checkpoint."""

    def parts(self, source: PathLike | None) -> Mapping[str, Part]:
        """All the networks in `source`, by name. None and "default" name the shipped model."""
        if source not in (None, "default"):
            path = locate_weights(source)
        elif self.default is None:
            raise TheodoliteError(f"{self.task} has no default weights; give some with --weights.")
        else:
            path = self.default
        if is_model_file(path):
            return ModelFile.read(path, task=self.task, lazy=True).parts
        return self.read_published(path)

    def network(self, source: PathLike | None, name: str = "network") -> Part:
        """One network in `source`. If a model file lacks it, the shipped one takes its place."""
        if name in (parts := self.parts(source)):
            return parts[name]
        if self.default is None:
            raise TheodoliteError(f"{source} holds no {name}.")
        return self.parts(None)[name]


def reader_in(module: str) -> Callable[[Path], Mapping[str, Part]]:
    """The `read_published` of `module`. That needs torch, so it is imported on first use."""
    return lambda path: import_module(module).read_published(path)


def unknown_network(part: Part, source: object) -> TheodoliteError:
    """The error for a network, or a version of its preprocessing, that this release lacks."""
    return TheodoliteError(
        f"{source or 'the default model'} holds a network that this release cannot run "
        f"({part.name}, with {dict(part.preprocessing)}); update Theodolite."
    )
