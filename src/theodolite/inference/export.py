"""Convert a `Graph` to ONNX, and check the result against PyTorch."""

import json
import logging
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from math import gcd
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import refuse_overwriting, write_atomically
from theodolite.core.optional import require
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import OnnxRuntime

FORMAT_VERSION = 1
OPSET = 20
TOLERANCE = 1e-3
"""The largest mean difference from PyTorch, relative to an output's mean magnitude."""


@dataclass(frozen=True)
class Converted:
    """A serialised ONNX model, and the description of its inputs and outputs."""

    model: bytes
    description: dict[str, Any]


def convert(graph: Graph) -> Converted:
    """Export `graph` with its first example. Raise if it disagrees with PyTorch on the second."""
    require("onnxscript", extra="onnx")
    module, (traced, other) = graph.module().cpu(), graph.examples()
    with torch.no_grad():
        first, expected = module(*traced), module(*other)
        model = _export(module, graph, traced, _free_axes(traced, other))
    found = OnnxRuntime(model)(*(tensor.numpy() for tensor in other))
    difference = max(_difference(a, b.numpy()) for a, b in zip(found, expected, strict=True))
    if not difference <= TOLERANCE:
        raise TheodoliteError(
            f"the export of {graph.name} differs from PyTorch by {difference:.2g}, and is not "
            "kept; try the versions of torch and onnxruntime in constraints.txt."
        )

    def describe(texts: Any, *examples: Sequence[Tensor]) -> dict[str, Any]:
        return {
            name: {
                "type": str(a.numpy().dtype),
                "shape": [m if m == n else None for m, n in zip(a.shape, b.shape, strict=True)],
                "holds": text,
            }
            for (name, text), a, b in zip(texts.items(), *examples, strict=True)
        }

    description = {
        "format": FORMAT_VERSION,
        "inputs": describe(graph.inputs, traced, other),
        "outputs": describe(graph.outputs, first, expected),
        **graph.notes,
        "difference_from_pytorch": difference,
    }
    return Converted(model, description)


def write_onnx(graph: Graph, folder: Path) -> tuple[Path, float]:
    """Write `NAME.onnx` and `NAME.json`. Return the first, and its difference from PyTorch."""
    converted, path = convert(graph), folder / f"{graph.name}.onnx"
    text = json.dumps(converted.description, indent=2) + "\n"
    refuse_overwriting([path, path.with_suffix(".json")])
    write_atomically({path: converted.model, path.with_suffix(".json"): text.encode()})
    return path, converted.description["difference_from_pytorch"]


def _free_axes(first: Sequence[Tensor], second: Sequence[Tensor]) -> tuple[dict[int, Any], ...]:
    """Write each free axis as a multiple of a shared symbol, so that strides divide it exactly."""
    symbols: dict[tuple[int, int], Any] = {}

    def axis(a: int, b: int) -> Any:
        step = gcd(a, b)
        symbol = symbols.setdefault((a // step, b // step), torch.export.Dim(f"n{len(symbols)}"))
        return symbol if step == 1 else step * symbol

    return tuple(
        {k: axis(a, b) for k, (a, b) in enumerate(zip(x.shape, y.shape, strict=True)) if a != b}
        for x, y in zip(first, second, strict=True)
    )


def _export(module: torch.nn.Module, graph: Graph, example: tuple[Tensor, ...], axes: Any) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns that torchvision is absent.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            example,
            input_names=[*graph.inputs],
            output_names=[*graph.outputs],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with the paths of this computer.
    return program.model_proto.SerializeToString()


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    relative = np.abs(found - expected).mean() / (np.abs(expected).mean() + 1e-12)
    return float(np.nan_to_num(relative, nan=np.inf))
