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

from theodolite import __version__
from theodolite.core.cache import cache_folder, read_checked, write_checked
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import refuse_overwriting, write_atomically
from theodolite.core.optional import require
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import OnnxRuntime, Runtime, TorchRuntime
from theodolite.inference.stored import StoredNetwork, shapes_of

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
        model = _to_proto(
            _export(module, graph, traced, _free_axes(traced, other))
        ).SerializeToString()
    found = OnnxRuntime(model)(*(tensor.numpy() for tensor in other))
    difference = max(_difference(a, b.numpy()) for a, b in zip(found, expected, strict=True))
    _require_agreement(graph, difference)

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


def convert_cached(graph: Graph) -> bytes:
    """Convert `graph`, unless the cache has a model that is intact and agrees with PyTorch."""
    network = graph.module().cpu()
    tensors = dict(network.named_parameters()) | dict(network.named_buffers())
    folder = cache_folder(
        "onnx",
        versions=[__version__, torch.__version__],
        layers=[repr(network), repr(getattr(graph.network, "config", None))],
        ports=[dict(graph.inputs), dict(graph.outputs)],
        weights={name: tensor.detach().numpy() for name, tensor in tensors.items()},
    )
    model = read_checked(path := folder / f"{graph.name}.bin")
    # The key misses a change to the network's code, so the stored model is compared again.
    if model is None or not difference_from_pytorch(graph, OnnxRuntime(model)) <= TOLERANCE:
        write_checked(path, model := convert(graph).model)
    return model


def write_weightless(network: StoredNetwork) -> float:
    """Write the shipped graph of `network`. Return its difference from PyTorch."""
    optimizer = require("onnxscript.optimizer", extra="onnx")
    graph, weights = network.graph(), network.weights()
    assert weights is not None
    assert network.file is not None
    module, (traced, other) = graph.module().cpu(), graph.examples()
    with torch.no_grad():
        model = _export(module, graph, traced, _free_axes(traced, other), optimize=False)

    # The optimiser folds constants. It leaves the weights alone only while they are inputs.
    stored = {name: model.graph.initializers.pop(f"network.{name}", None) for name in weights}
    values = {name: value for name, value in stored.items() if value is not None and value.uses()}
    for name, value in values.items():
        value.name, value.const_value = name, None
        model.graph.inputs.append(value)
    parameters = {f"network.{name}" for name, _ in graph.network.named_parameters()}
    if left := parameters & model.graph.initializers.keys():
        raise TheodoliteError(f"the stored weights of {graph.name} lack {min(left)}.")
    optimizer.optimize(model)
    del model.graph.inputs[len(graph.inputs) :]
    used = {name: weights[name] for name, value in values.items() if value.uses()}
    for name, array in used.items():
        values[name].const_value = _external_tensor(name, array)
        model.graph.register_initializer(values[name])

    from theodolite.inference.fusion import fuse

    fuse(proto := _to_proto(model), used, [tensor.numpy() for tensor in traced])
    encoded = proto.SerializeToString()
    difference = difference_from_pytorch(graph, OnnxRuntime(encoded, used))
    _require_agreement(graph, difference)
    record: dict[str, Any] = {"settings": network.settings, "shapes": shapes_of(weights)}
    if unused := sorted(weights.keys() - used.keys()):
        record["unused"] = unused
    text = json.dumps(record, indent=1) + "\n"
    write_atomically({network.file: encoded, network.file.with_suffix(".json"): text.encode()})
    return difference


def difference_from_pytorch(graph: Graph, runtime: Runtime) -> float:
    """The largest relative mean difference of an output, on the example that is not traced."""
    inputs = [tensor.numpy() for tensor in graph.examples()[1]]
    pairs = zip(runtime(*inputs), TorchRuntime(graph, "cpu")(*inputs), strict=True)
    return max(_difference(found, expected) for found, expected in pairs)


def _external_tensor(name: str, like: np.ndarray) -> Any:
    """An initialiser with no data, which `OnnxRuntime` fills from its `weights`."""
    ir = require("onnx_ir", extra="onnx")
    dtype, shape = ir.DataType.from_numpy(like.dtype), ir.Shape(like.shape)
    return ir.ExternalTensor("weights", 0, like.nbytes, dtype, shape=shape, name=name)


def _to_proto(model: Any) -> Any:
    """Convert an `onnx_ir` model without its stack traces, which hold this computer's paths."""
    model.graph.metadata_props.clear()
    for node in model.graph.all_nodes():
        for item in node, *filter(None, node.inputs), *node.outputs:
            item.metadata_props.clear()
    return require("onnx_ir", extra="onnx").to_proto(model)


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


def _require_agreement(graph: Graph, difference: float) -> None:
    if not difference <= TOLERANCE:
        raise TheodoliteError(
            f"the export of {graph.name} differs from PyTorch by {difference:.2g}, and is not "
            "kept; try the versions of torch and onnxruntime in constraints.txt."
        )


def _export(
    module: torch.nn.Module,
    graph: Graph,
    example: tuple[Tensor, ...],
    axes: Any,
    *,
    optimize: bool = True,
) -> Any:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # It warns that torchvision is absent.
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            example,
            input_names=[*graph.inputs],
            output_names=[*graph.outputs],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            optimize=optimize,
            verbose=False,
        )
    assert program is not None
    return program.model


def _difference(found: np.ndarray, expected: np.ndarray) -> float:
    if found.shape != expected.shape:
        return np.inf
    relative = np.abs(found - expected).mean() / (np.abs(expected).mean() + 1e-12)
    return float(np.nan_to_num(relative, nan=np.inf))
