"""Read the checkpoints of the published CRD-Fusion code."""

import json
import pickle
from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.text import read_text
from theodolite.tasks.stereo.config import CrdFusionConfig

FILES = ("extractor", "disp_est", "disp_refine")


def is_published(path: Path) -> bool:
    """Whether `path` should be read as a published checkpoint: a folder, or a file of one."""
    return path.is_dir() or path.suffix.lower() == ".pth"


def read_published(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A checkpoint's tensors as `CrdFusion` names them, and the settings that can be told.

    The variant follows from the keys. Other settings come from the `opt.json` of the run that
    the checkpoint is in, if there is one.
    """
    folder = path if path.is_dir() else path.parent
    weights: dict[str, Tensor] = {}
    for stem in FILES:
        file = folder / f"{stem}.pth"
        if not file.is_file():
            raise TheodoliteError(
                f"{folder} is neither a run nor a CRD-Fusion checkpoint: it has no {file.name}."
            )
        with reading(file, "PyTorch weights", RuntimeError, EOFError, KeyError, ValueError):
            try:
                state = torch.load(file, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:
                raise ValueError("it holds something other than tensors") from error
            if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
                raise ValueError("it is not a state dict")
        weights |= {f"{stem}.{key}": value for key, value in state.items()}
    return weights, _recorded_options(folder) | _variant(weights)


def _variant(weights: dict[str, Tensor]) -> dict[str, Any]:
    def count(prefix: str) -> int:
        return len({k.removeprefix(prefix).split(".")[0] for k in weights if k.startswith(prefix)})

    baseline = count("extractor.downsampling.") > 0
    coarsest = count("extractor.downsampling." if baseline else "extractor.extractor.")
    levels = count("disp_refine.conv_out." if baseline else "disp_refine.disp_pred.")
    return {
        "baseline": baseline,
        "feature_downscale": min(max(coarsest, 1), 3),
        "multi_step_upsample": levels == coarsest + 1,
    }


def _recorded_options(folder: Path) -> dict[str, Any]:
    """The published trainer writes `opt.json`, and `checkpts/weights_N` beside it."""
    folder = folder.resolve()
    places = [folder, *(folder.parents[:2] if folder.parent.name == "checkpts" else ())]
    for file in (place / "opt.json" for place in places):
        if file.is_file():
            with reading(file, "CRD-Fusion's options", ValueError, TypeError):
                options = dict(json.loads(read_text(file, "CRD-Fusion's options")))
            # Its training flag `post_processing` means the opposite of what it says.
            known = {field.name for field in fields(CrdFusionConfig)} - {"post_processing"}
            return {name: value for name, value in options.items() if name in known}
    return {}
