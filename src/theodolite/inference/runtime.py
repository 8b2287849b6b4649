"""Runtimes run a `Graph` on NumPy arrays. This is the only module that picks one."""

import os
from typing import TYPE_CHECKING, Protocol

import numpy as np

from theodolite.core.errors import TheodoliteError
from theodolite.core.optional import require
from theodolite.core.threads import core_count

if TYPE_CHECKING:
    from theodolite.inference.graph import Graph


class Runtime(Protocol):
    """Takes a graph's inputs and returns its outputs, in their order."""

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]: ...


def open_runtime(graph: "Graph", device: str) -> Runtime:
    """Prepare `graph` to run on `device`, in the runtime that `THEODOLITE_RUNTIME` names."""
    match os.environ.get("THEODOLITE_RUNTIME", "").lower() or "torch":
        case "torch":
            return TorchRuntime(graph, device)
        case "onnx" if device in ("auto", "cpu"):
            from theodolite.inference.export import convert

            return OnnxRuntime(convert(graph).model)
        case name:
            raise TheodoliteError(
                f"THEODOLITE_RUNTIME={name} cannot run on the device {device}; choose torch, or "
                "onnx on the CPU."
            )


class TorchRuntime:
    """Runs a graph in PyTorch, on any device. It shares the graph's network, without a copy."""

    def __init__(self, graph: "Graph", device: str) -> None:
        from theodolite.core.devices import choose_device

        self._device = choose_device(device)
        self._module = graph.module().to(self._device)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        import torch

        with torch.inference_mode():
            outputs = self._module(*(torch.from_numpy(x).to(self._device) for x in inputs))
            return [output.contiguous().cpu().numpy() for output in outputs]


class OnnxRuntime:
    """Runs a serialised ONNX model in ONNX Runtime, on the CPU."""

    def __init__(self, model: bytes) -> None:
        onnxruntime = require("onnxruntime", extra="onnx")
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 3, core_count()  # 3 is errors.
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self._names = [port.name for port in self._session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        return self._session.run(None, dict(zip(self._names, inputs, strict=True)))
