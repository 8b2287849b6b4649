"""Runtimes run a network on NumPy arrays: in PyTorch on any device, or in ONNX Runtime."""

import ctypes
import os
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from theodolite.core.devices import is_cpu
from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.threads import core_count

if TYPE_CHECKING:
    from theodolite.inference.graph import Graph

Arrays = Mapping[str, np.ndarray]


class Runtime(Protocol):
    """Takes a graph's inputs and returns its outputs, in their order."""

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]: ...


def chosen_runtime(device: str) -> str | None:
    """The runtime that `THEODOLITE_RUNTIME` or a GPU requires: "torch", "onnx", or None for any."""
    match os.environ.get("THEODOLITE_RUNTIME", "").lower() or "auto":
        case "auto":
            return None if is_cpu(device) else "torch"
        case "torch":
            return "torch"
        case "onnx" if device in ("auto", "cpu"):
            return "onnx"
        case name:
            raise TheodoliteError(
                f"THEODOLITE_RUNTIME={name} cannot run on the device {device}; choose torch, or "
                "onnx on the CPU."
            )


def open_runtime(graph: "Graph", device: str) -> Runtime:
    """Run `graph` in PyTorch on `device`, or with `THEODOLITE_RUNTIME=onnx` convert it first."""
    if chosen_runtime(device) == "onnx":
        from theodolite.inference.export import convert_cached

        return OnnxRuntime(convert_cached(graph))
    return TorchRuntime(graph, device)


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
    """Runs an ONNX model in ONNX Runtime, on the CPU.

    It is thread-safe. In a pickled copy or a forked process, it starts a session of its own.

    Args:
        model: a serialised model, or the path of one.
        weights: the initialisers that the model marks as external, by name.
        reread: gives `weights` again for a new session, so that no copy of them need be kept.
        threads: how many threads one run uses. Unset: one for each core.
    """

    def __init__(
        self,
        model: bytes | PathLike,
        weights: Arrays | None = None,
        *,
        reread: Callable[[], Arrays] | None = None,
        threads: int | None = None,
    ) -> None:
        self._threads = threads
        self._model = model if isinstance(model, bytes) else str(Path(model).absolute())
        self._reread, self._lock = reread or partial(dict, weights or {}), threading.Lock()
        self._session = self._start(weights or {})
        _OPEN.add(self)

    @property
    def session(self) -> Any:
        """The `onnxruntime.InferenceSession`, which describes the model's inputs and outputs."""
        with self._lock:
            if self._session is None:
                self._session = self._start(self._reread())
            return self._session

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        session = self.session
        names = [port.name for port in session.get_inputs()]
        return session.run(None, dict(zip(names, inputs, strict=True)))

    def __getstate__(self) -> tuple[Any, ...]:
        return self._model, self._reread, self._threads

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self._model, self._reread, self._threads = state
        self._session, self._lock = None, threading.Lock()
        _OPEN.add(self)

    def _start(self, weights: Arrays) -> Any:
        # Otherwise the library reports its use to Microsoft, and a forked process hangs.
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # Errors are raised, and need not be printed too.
        options.intra_op_num_threads = self._threads or core_count()
        # Idle threads would spin after a run, on the cores that our other work needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A memory pattern is one more block for each size of input, which is never freed.
        options.enable_mem_pattern = False
        arrays = {name: np.asarray(array, order="C") for name, array in weights.items()}
        values = [onnxruntime.OrtValue.ortvalue_from_numpy(array) for array in arrays.values()]
        if values:
            options.add_external_initializers([*arrays], values)
        return onnxruntime.InferenceSession(
            self._model,
            options,
            ["CPUExecutionProvider"],
            enable_fallback=False,
            disabled_optimizers=["SkipLayerNormFusion"],  # Its kernel is slower than the two steps.
        )

    def _abandon_session(self) -> None:
        """Leak the session. Its threads do not survive a fork, and its destructor awaits them."""
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._session))
        self._session, self._lock = None, threading.Lock()


_OPEN: weakref.WeakSet[OnnxRuntime] = weakref.WeakSet()


def _after_fork() -> None:
    for runtime in _OPEN:
        runtime._abandon_session()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
