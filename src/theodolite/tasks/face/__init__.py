"""A head from photos: the parts for research. For a result, use `theodolite.Face`."""

from typing import TYPE_CHECKING

from theodolite.core.lazy import lazy_exports

if TYPE_CHECKING:
    from theodolite.tasks.face.alignment import align
    from theodolite.tasks.face.config import PRESETS, FaceConfig
    from theodolite.tasks.face.evaluation import evaluate
    from theodolite.tasks.face.flame_files import read_flame, read_regions
    from theodolite.tasks.face.head_model import HeadModel, read_head_model
    from theodolite.tasks.face.metrics import scan_distances
    from theodolite.tasks.face.networks.flame import Flame
    from theodolite.tasks.face.networks.mica import Mica
    from theodolite.tasks.face.published_config import MicaConfig
    from theodolite.tasks.face.published_losses import vertex_loss
    from theodolite.tasks.face.published_preparation import prepare_sets
    from theodolite.tasks.face.published_recipe import MicaRecipe

__all__ = [
    "PRESETS",
    "FaceConfig",
    "Flame",
    "HeadModel",
    "Mica",
    "MicaConfig",
    "MicaRecipe",
    "align",
    "evaluate",
    "prepare_sets",
    "read_flame",
    "read_head_model",
    "read_regions",
    "scan_distances",
    "vertex_loss",
]

__getattr__ = lazy_exports(
    __name__,
    {
        ".alignment": ["align"],
        ".config": ["PRESETS", "FaceConfig"],
        ".evaluation": ["evaluate"],
        ".flame_files": ["read_flame", "read_regions"],
        ".head_model": ["HeadModel", "read_head_model"],
        ".metrics": ["scan_distances"],
        ".networks.flame": ["Flame"],
        ".networks.mica": ["Mica"],
        ".published_config": ["MicaConfig"],
        ".published_losses": ["vertex_loss"],
        ".published_preparation": ["prepare_sets"],
        ".published_recipe": ["MicaRecipe"],
    },
)
