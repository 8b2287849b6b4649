"""Read the checkpoints of the published CRD-Fusion code."""

import json
from dataclasses import fields
from pathlib import Path
from typing import Any

from torch import Tensor

from theodolite.core.errors import TheodoliteError, reading
from theodolite.core.text import read_text
from theodolite.io.foreign import read_state_dict
from theodolite.io.model_file import Part
from theodolite.tasks.stereo.crd_fusion.config import CrdFusionConfig

FILES = ("extractor", "disp_est", "disp_refine")


def read_published(path: Path) -> dict[str, Part]:
    """Read a checkpoint, given its folder, one of its three files, or its run (for the last one).

    The keys show which variant it is. Other settings come from its run's `opt.json`, if any.
    """
    if not path.is_dir() and path.suffix.lower() != ".pth":
        raise TheodoliteError(f"{path} is neither a model file nor a CRD-Fusion checkpoint.")
    folder = path if path.is_dir() else path.parent
    epochs = [*folder.glob("checkpts/weights_[0-9]*")]
    if epochs and not (folder / f"{FILES[0]}.pth").exists():
        folder = max(epochs, key=lambda epoch: (len(epoch.name), epoch.name))
    weights: dict[str, Tensor] = {}
    for stem in FILES:
        file = folder / f"{stem}.pth"
        if not file.is_file():
            raise TheodoliteError(
                f"{folder} is neither a run nor a CRD-Fusion checkpoint: it has no {file.name}."
            )
        state = read_state_dict(file, "PyTorch weights")
        weights |= {f"{stem}.{key}": value for key, value in state.items()}
    architecture = {"name": "crd_fusion", **_recorded_options(folder), **_variant(weights)}
    return {"network": Part(weights=weights, architecture=architecture)}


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
    """Read `RUN/model_opt/opt.json` for `RUN/checkpts/weights_N`, or a nearer `opt.json`."""
    folder = folder.resolve()
    places = [folder, *(folder.parents[:2] if folder.parent.name == "checkpts" else ())]
    for file in (place / name for place in places for name in ("opt.json", "model_opt/opt.json")):
        if file.is_file():
            with reading(file, "CRD-Fusion's options", ValueError, TypeError):
                options = dict(json.loads(read_text(file, "CRD-Fusion's options")))
            # Its training flag `post_processing` means the opposite of what it says.
            known = {field.name for field in fields(CrdFusionConfig)} - {"post_processing"}
            return {name: value for name, value in options.items() if name in known}
    return {}
