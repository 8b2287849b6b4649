"""Networks as ONNX files, each checked against PyTorch before it is kept."""

import io
import json
import logging
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, redirect_stderr
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import write_atomically
from theodolite.core.optional import require

FORMAT_VERSION = 1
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
    multiples: Mapping[str, int] = field(default_factory=dict)
    """By input: what its free sides are multiples of. Stating it makes tracing far quicker."""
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
    require("onnxscript", extra="onnx")
    model, (traced, other) = _Traced(export).eval(), export.examples
    cells = [torch.export.Dim(f"cells_{axis}", min=2) for axis in range(4)]
    free = tuple(
        {
            axis: export.multiples[name] * cells[axis]
            if export.multiples
            else torch.export.Dim.DYNAMIC
            for axis in range(a.ndim)
            if a.shape[axis] != b.shape[axis]
        }
        for name, a, b in zip(export.inputs, traced, other, strict=True)
    )
    with torch.no_grad(), _quietly():
        expected = [output.numpy() for output in model(*other)]
        program = torch.onnx.export(
            model,
            traced,
            input_names=[*export.inputs],
            output_names=[*export.outputs],
            dynamic_shapes=(free,),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # They hold the paths of this computer.
    data = program.model_proto.SerializeToString()
    session = runtime.InferenceSession(data, providers=["CPUExecutionProvider"])
    given = {name: tensor.numpy() for name, tensor in zip(export.inputs, other, strict=True)}
    found = session.run(None, given)
    difference = max(_difference(*pair) for pair in zip(found, expected, strict=True))
    if not difference <= TOLERANCE:
        raise TheodoliteError(
            f"the export of {export.name} differs from PyTorch by {difference:.2g}, and is not "
            "kept; try the versions of torch and onnxscript in constraints.txt."
        )
    description = {
        "format": FORMAT_VERSION,
        "inputs": _describe(session.get_inputs(), export.inputs),
        "outputs": _describe(session.get_outputs(), export.outputs),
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


def _describe(ports: list[Any], meanings: Mapping[str, str]) -> dict[str, Any]:
    return {
        port.name: {
            "type": port.type.removeprefix("tensor(").removesuffix(")"),
            "shape": [side if isinstance(side, int) else None for side in port.shape],
            "holds": meanings[port.name],
        }
        for port in ports
    }


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter has much to say of packages that we do not use."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
