"""One resumable, distributable training loop for any task."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports
from theodolite.training.config import (
    BatchConfig,
    GroupConfig,
    OptimizerConfig,
    ScheduleConfig,
    StageConfig,
    TrainConfig,
)

if TYPE_CHECKING:
    from theodolite.io.model_file import ModelFile, Part
    from theodolite.training.prepared import prepare_files, read_prepared
    from theodolite.training.recipe import Draw, Progress, Recipe
    from theodolite.training.settings import override, parse_assignments
    from theodolite.training.trainer import Outcome, train

__all__ = [
    "BatchConfig",
    "Draw",
    "GroupConfig",
    "ModelFile",
    "OptimizerConfig",
    "Outcome",
    "Part",
    "Progress",
    "Recipe",
    "ScheduleConfig",
    "StageConfig",
    "TrainConfig",
    "override",
    "parse_assignments",
    "prepare_files",
    "read_prepared",
    "train",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "..io.model_file": ["ModelFile", "Part"],
        ".prepared": ["prepare_files", "read_prepared"],
        ".recipe": ["Draw", "Progress", "Recipe"],
        ".settings": ["override", "parse_assignments"],
        ".trainer": ["Outcome", "train"],
    },
)
