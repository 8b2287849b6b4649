"""Read OpenPose's Torch and MindSpore checkpoints, and the VGG file that training starts from."""

import re
from pathlib import Path

import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.io.foreign import read_state_dict
from theodolite.io.model_file import Part
from theodolite.tasks.pose.openpose.mindspore import read_checkpoint
from theodolite.tasks.pose.openpose.network import VGG_BLOCKS

_VGG_STARTS = (0, 5, 10, 19)
"""The index of each block's first convolution among the VGG layers."""
_BRANCHES = {"1": "fields", "2": "heat"}
_BATCH_NORM = {
    "gamma": "weight",
    "beta": "bias",
    "moving_mean": "running_mean",
    "moving_variance": "running_var",
}


def read_published(path: Path) -> dict[str, Part]:
    """Read a checkpoint under `OpenPose`'s tensor names, and infer its settings from its keys.

    An unknown tensor keeps its name. Of the VGG file, only the layers that OpenPose uses are kept.
    """
    stored, lineage = _read_tensors(path)
    weights = {rename_tensor(name): value for name, value in stored.items()}
    if not any(name.startswith(("vgg.", "fields.", "heat.")) for name in weights):
        raise TheodoliteError(f"{path} holds none of OpenPose's layers; it is for another network.")
    norms = [name.removesuffix("running_mean") for name in weights if name.endswith("running_mean")]
    weights |= {f"{layer}num_batches_tracked": torch.tensor(0) for layer in norms}
    if not any(name.startswith(("adapter.", "fields.", "heat.")) for name in weights):
        layers = sum(map(len, VGG_BLOCKS)) * (3 if norms else 2) + len(VGG_BLOCKS) - 1
        used = tuple(f"vgg.{layer}." for layer in range(layers))
        weights = {name: value for name, value in weights.items() if name.startswith(used)}
    architecture = {"name": "openpose", "lineage": lineage, "batch_norm": bool(norms)}
    return {"network": Part(weights=weights, architecture=architecture)}


def _read_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    if path.suffix.lower() == ".ckpt":
        arrays = read_checkpoint(path, prefix="network.")
        return {name: torch.from_numpy(value) for name, value in arrays.items()}, "mindspore"
    return read_state_dict(path, "a model file or OpenPose's weights"), "torch"


def rename_tensor(name: str) -> str:
    """Convert a tensor's Torch or MindSpore name, with any prefix, to ours."""
    layer, _, kind = name.rpartition(".")
    kind = _BATCH_NORM.get(kind, kind)
    if found := re.search(r"^network\.(?:.*\.)?layers\.(\d+)$", layer):
        return f"vgg.{found[1]}.{kind}"
    if found := re.search(r"\bconv([1-4])_(\d)$", layer):
        return f"vgg.{_VGG_STARTS[int(found[1]) - 1] + 2 * int(found[2]) - 2}.{kind}"
    if found := re.search(r"\bconv4_([34])_CPM$", layer):
        return f"adapter.{2 * int(found[1]) - 6}.{kind}"
    for pattern in (
        r"\bconv5_(?P<index>\d)_CPM_L(?P<branch>[12])$",
        r"\bMconv(?P<index>\d)_stage(?P<stage>\d)_L(?P<branch>[12])$",
        r"\bstage_(?P<stage>\d)\.conv(?P<index>\d)(?:_CPM)?_L(?P<branch>[12])$",
    ):
        if found := re.search(pattern, layer):
            stage, index = int(found.groupdict().get("stage", 1)), int(found["index"])
            return f"{_BRANCHES[found['branch']]}.{stage - 1}.{2 * index - 2}.{kind}"
    return name
