"""Networks as ONNX files, each checked against PyTorch before it is kept."""

import io
import json
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import write_atomically
from theodolite.core.optional import require

FORMAT_VERSION = 1
OPSET = 20
TOLERANCE = 1e-3
"""Of the mean difference, as a share of the mean size of an output."""


@dataclass(frozen=True, kw_only=True)
class Export:
    """A network, and all that someone needs who runs it without Theodolite."""

    name: str
    network: nn.Module
    run: Callable[..., tuple[Tensor, ...]]
    """From the network and the inputs to the outputs, in the order in which they are described."""
    examples: tuple[tuple[Tensor, ...], tuple[Tensor, ...]]
    """Inputs to trace with, and others to check with. Axes on which they differ are left free."""
    inputs: Mapping[str, str]
    outputs: Mapping[str, str]
    """What each holds, by name."""
    notes: Mapping[str, Any] = field(default_factory=dict)


class _Traced(nn.Module):
    def __init__(self, export: Export) -> None:
        super().__init__()
        self.network, self.run = export.network, export.run

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.run(self.network, *inputs))


def write_onnx(export: Export, folder: Path) -> tuple[Path, float]:
    """Write `NAME.onnx` and `NAME.json`. Returns the first, and how far it is from PyTorch."""
    runtime = require("onnxruntime", extra="onnx")
    require("onnx", extra="onnx")
    model, (traced, other) = _Traced(export).eval(), export.examples
    with torch.no_grad():
        before, expected = model(*traced), model(*other)
        names = *export.inputs, *export.outputs
        free = {
            name: {k: f"{name}_{k}" for k in range(a.ndim) if a.shape[k] != b.shape[k]}
            for name, a, b in zip(names, (*traced, *before), (*other, *expected), strict=True)
        }
        data = _trace(model, traced, [*export.inputs], [*export.outputs], free)
    options = runtime.SessionOptions()
    options.log_severity_level = 3  # Errors alone.
    session = runtime.InferenceSession(data, options, providers=["CPUExecutionProvider"])
    given = {name: tensor.numpy() for name, tensor in zip(export.inputs, other, strict=True)}
    found = session.run(None, given)
    difference = max(_difference(a, b.numpy()) for a, b in zip(found, expected, strict=True))
    if not difference <= TOLERANCE:
        raise TheodoliteError(
            f"the export of {export.name} differs from PyTorch by {difference:.2g}, and is not "
            "kept; try the versions of torch and onnxruntime in constraints.txt."
        )
    ports = {
        name: {
            "type": str(array.dtype),
            "shape": [None if k in free[name] else side for k, side in enumerate(array.shape)],
            "holds": {**export.inputs, **export.outputs}[name],
        }
        for name, array in zip(names, (*given.values(), *found), strict=True)
    }
    description = {
        "format": FORMAT_VERSION,
        "inputs": {name: ports[name] for name in export.inputs},
        "outputs": {name: ports[name] for name in export.outputs},
        **export.notes,
        "difference_from_pytorch": difference,
    }
    path, text = folder / f"{export.name}.onnx", json.dumps(description, indent=2) + "\n"
    write_atomically({path: data, path.with_suffix(".json"): text.encode()})
    return path, difference


def random_pictures(count: int, height: int, width: int) -> Tensor:
    """(count, height, width, 3) uint8 with detail at several scales, the same at every call."""
    rng = torch.Generator().manual_seed(0)
    noises = (torch.rand(count, 3, height // k + 1, width // k + 1, generator=rng) for k in (2, 16))
    layers = [
        nn.functional.interpolate(noise, (height, width), mode="bilinear") for noise in noises
    ]
    return (127 * (layers[0] + layers[1])).permute(0, 2, 3, 1).contiguous().byte()


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return float("inf")
    return float(
        np.nan_to_num(
            np.abs(found - expected).mean() / (np.abs(expected).mean() + 1e-12), nan=np.inf
        )
    )


def _trace(
    model: nn.Module,
    example: tuple[Tensor, ...],
    inputs: list[str],
    outputs: list[str],
    free: Mapping[str, Mapping[int, str]],
) -> bytes:
    """By the TorchScript tracer, which takes seconds where torch.export takes many minutes.

    It may mistake a size for a constant, and warns of that often. The second size finds out.
    """
    missing: dict[str, Callable[..., Any]] = {
        "bitwise_and": partial(_bitwise, "And"),
        "__xor_": partial(_bitwise, "Xor"),
        "mT": _last_two_swapped,
    }
    for name, translate in missing.items():
        torch.onnx.register_custom_op_symbolic(f"aten::{name}", translate, OPSET)
    with io.BytesIO() as file, warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            model,
            example,
            file,  # type: ignore[arg-type]
            input_names=inputs,
            output_names=outputs,
            dynamic_axes=free,
            opset_version=OPSET,
            dynamo=False,
        )
        return file.getvalue()


def _last_two_swapped(graph: Any, matrices: Any) -> Any:
    *others, rows, columns = range(graph.original_node.output().type().dim())
    return graph.op("Transpose", matrices, perm_i=[*others, columns, rows])


def _bitwise(operator: str, graph: Any, first: Any, second: Any) -> Any:
    """The tracer itself knows these for truth values alone."""
    if first.type().scalarType() == "Bool":
        return graph.op(operator, first, second)
    return graph.op(f"Bitwise{operator}", first, graph.op("CastLike", second, first))
