"""The weights of a stored network as NumPy arrays, for runtimes that need no torch."""

from dataclasses import asdict

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.io.model_file import LazyTensors, Part
from theodolite.networks.config import BackboneConfig
from theodolite.networks.hub import DINOV2, read_hub_arrays

Arrays = dict[str, np.ndarray]


def part_arrays(part: Part) -> Arrays | None:
    """A part's own weights in float32. None if PyTorch has read them, or any is not finite."""
    if not isinstance(part.weights, LazyTensors):
        return None
    arrays = {name: array.astype(np.float32) for name, array in part.weights.data.items()}
    return arrays if all(np.isfinite(array).all() for array in arrays.values()) else None


def arrays_with_backbone(part: Part, config: BackboneConfig) -> Arrays | None:
    """A part's weights and DINOv2's, as they are after `load_for_inference`.

    None if the part has another backbone, or LoRA factors that do not fit `config`.
    """
    if config.random_init or part.backbone != asdict(DINOV2) or not (own := part_arrays(part)):
        return None
    backbone, rank = dinov2_arrays(config.depth), config.lora_rank
    tuned = range(config.frozen_blocks, config.depth)
    for name in ("qkv", "out", "widen", "narrow") if rank else ():
        ups, downs = (own.pop(f"backbone.{side}.{name}", np.empty(0)) for side in ("up", "down"))
        rows, columns = backbone[f"blocks.0.{name}.weight"].shape
        if (ups.shape, downs.shape) != ((len(tuned), rows, rank), (len(tuned), rank, columns)):
            return None
        for index, up, down in zip(tuned, ups, downs, strict=True):
            backbone[f"blocks.{index}.{name}.weight"] += up @ down
    return own | {f"backbone.{name}": array for name, array in backbone.items()}


def dinov2_arrays(depth: int) -> Arrays:
    """Read `facebook/dinov2-small`, and rename it for a `Dinov2` of its first `depth` blocks."""
    try:
        return _rename_dinov2(read_hub_arrays(DINOV2), depth)
    except (KeyError, ValueError) as error:
        raise TheodoliteError(
            f"the file given as {DINOV2.id} holds another model ({error}); replace it."
        ) from error


def _rename_dinov2(stored: Arrays, depth: int) -> Arrays:
    layers = {"patch": ["embeddings.patch_embeddings.projection"], "norm": ["layernorm"]}
    table = stored["embeddings.position_embeddings"]
    weights = {
        "class_token": stored["embeddings.cls_token"] + table[:, :1],
        "positions": np.ascontiguousarray(table[:, 1:].mT).reshape(1, 384, 37, 37),
    }
    for index in range(depth):
        ours, theirs = f"blocks.{index}.", f"encoder.layer.{index}."
        layers |= {
            f"{ours}qkv": [f"{theirs}attention.attention.{x}" for x in ("query", "key", "value")],
            f"{ours}out": [f"{theirs}attention.output.dense"],
            f"{ours}widen": [f"{theirs}mlp.fc1"],
            f"{ours}narrow": [f"{theirs}mlp.fc2"],
        }
        for n in 1, 2:
            layers[f"{ours}norm{n}"] = [f"{theirs}norm{n}"]
            weights[f"{ours}scale{n}"] = stored[f"{theirs}layer_scale{n}.lambda1"]
    for name, parts in layers.items():
        for kind in "weight", "bias":
            arrays = [stored.pop(f"{part}.{kind}") for part in parts]
            weights[f"{name}.{kind}"] = np.concatenate(arrays) if arrays[1:] else arrays[0]
    return {name: array.astype(np.float32, copy=False) for name, array in weights.items()}
