"""Read the checkpoints of OpenPose's two lineages, and the VGG file that training starts from."""

import re
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.io.foreign import read_torch_file
from theodolite.tasks.pose.openpose.mindspore import read_checkpoint
from theodolite.tasks.pose.openpose.network import VGG_BLOCKS

SUFFIXES = (".pth", ".pt", ".ckpt")

_VGG_STARTS = (0, 5, 10, 19)
"""The place of each block's first convolution among the VGG layers."""
_BRANCHES = {"1": "fields", "2": "heat"}
_BATCH_NORM = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def is_published(path: Path) -> bool:
    """Whether `path` should be read as a published checkpoint."""
    return path.suffix.lower() in SUFFIXES


def read_published(path: Path) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """A checkpoint's tensors as `OpenPose` names them, and the settings that its keys tell.

    A tensor that has no place in the network keeps its name. Of the VGG start file, only the
    layers that OpenPose uses are returned.
    """
    stored, lineage = _read_tensors(path)
    weights = {_own_name(name): value for name, value in stored.items()}
    if not any(name.startswith(("vgg.", "fields.", "heat.")) for name in weights):
        raise TheodoliteError(f"{path} holds none of OpenPose's layers; it is of another network.")
    norms = [name.removesuffix("running_mean") for name in weights if name.endswith("running_mean")]
    weights |= {f"{layer}num_batches_tracked": torch.tensor(0) for layer in norms}
    if not any(name.startswith(("adapter.", "fields.", "heat.")) for name in weights):
        layers = sum(map(len, VGG_BLOCKS)) * (3 if norms else 2) + len(VGG_BLOCKS) - 1
        used = tuple(f"vgg.{layer}." for layer in range(layers))
        weights = {name: value for name, value in weights.items() if name.startswith(used)}
    return weights, {"lineage": lineage, "batch_norm": bool(norms)}


def _read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    if path.suffix.lower() == ".ckpt":
        arrays = read_checkpoint(path, prefix="network.")
        return {name: torch.from_numpy(value) for name, value in arrays.items()}, "mindspore"
    state = read_torch_file(path, "PyTorch weights")
    if not isinstance(state, dict) or not all(map(torch.is_tensor, state.values())):
        raise TheodoliteError(f"{path} is not a flat dictionary of tensors, as OpenPose's are.")
    return {str(name): value for name, value in state.items()}, "torch"


def _own_name(name: str) -> str:
    """Either lineage's name for a tensor, less whatever leads it, as ours."""
    layer, _, kind = name.rpartition(".")
    kind = _BATCH_NORM.get(kind, kind)
    if found := re.search(r"^network\.(?:.*\.)?layers\.(\d+)$", layer):
        return f"vgg.{found[1]}.{kind}"
    if found := re.search(r"\bconv([1-4])_(\d)$", layer):
        return f"vgg.{_VGG_STARTS[int(found[1]) - 1] + 2 * int(found[2]) - 2}.{kind}"
    if found := re.search(r"\bconv4_([34])_CPM$", layer):
        return f"adapter.{2 * int(found[1]) - 6}.{kind}"
    for pattern in (
        r"\bconv5_(?P<place>\d)_CPM_L(?P<branch>[12])$",
        r"\bMconv(?P<place>\d)_stage(?P<stage>\d)_L(?P<branch>[12])$",
        r"\bstage_(?P<stage>\d)\.conv(?P<place>\d)(?:_CPM)?_L(?P<branch>[12])$",
    ):
        if found := re.search(pattern, layer):
            stage, place = int(found.groupdict().get("stage", 1)), int(found["place"])
            return f"{_BRANCHES[found['branch']]}.{stage - 1}.{2 * place - 2}.{kind}"
    return name
