"""Public names of `theodolite.training` that lower layers define."""

from theodolite.core.settings import override, parse_assignments
from theodolite.io.model_file import ModelFile, Part

__all__ = ["ModelFile", "Part", "override", "parse_assignments"]
