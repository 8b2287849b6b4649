"""Run a stored network in ONNX Runtime if a shipped graph fits it, and otherwise in PyTorch.

Converting a network to ONNX takes up to minutes, and importing torch takes seconds. So each default
network ships as `NAME.onnx`, a graph without weights, which is filled from the model file and the
hub. `NAME.json` records the settings and the shapes of the weights that the graph was made for.
A network may also ship an int8 graph, which serves only the weights that it was calibrated with.
"""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors.numpy import load_file

from theodolite.inference.int8 import int8_allowed, is_calibrated_for, quantise_weights
from theodolite.inference.runtime import Arrays, OnnxRuntime, Runtime, chosen_runtime, open_runtime

if TYPE_CHECKING:
    from theodolite.inference.graph import Graph


class GraphMismatch(Exception):
    """The weights are not those of the network that a shipped graph was made from."""


@dataclass(frozen=True, kw_only=True)
class StoredNetwork:
    """A network's settings and weights, before any runtime has loaded them."""

    file: Path | None
    """The shipped graph of this kind of network. None with a custom backbone."""
    settings: Mapping[str, Any]
    """The settings that change what the network computes, as JSON values."""
    weights: Callable[[], Arrays | None]
    """Reads the module's float32 tensors by name, or gives None if that needs PyTorch.

    It is no lambda or closure, so that a predictor can be pickled.
    """
    graph: Callable[[], "Graph"]
    """Builds the network in PyTorch. It raises the errors about weights that are wrong."""
    threads: int | None = None
    """How many threads one run of the shipped graph uses. Unset: one for each core."""

    def open(self, device: str) -> Runtime:
        """Load the network into the fastest runtime that can run it on `device`."""
        return self.open_shipped(device) or open_runtime(self.graph(), device)

    def open_shipped(self, device: str) -> OnnxRuntime | None:
        """Load the weights into the shipped graph. None if they, or the device, need PyTorch."""
        if chosen_runtime(device) == "torch" or self.file is None:
            return None
        read: Callable[[], Arrays] = partial(used_weights, self.file, self.settings, self.weights)
        try:
            file, weights = self.file, read()
        except GraphMismatch:
            return None
        graph_file, calibration_file = int8_files(file)
        if int8_allowed() and calibration_file.exists():
            calibration = load_file(calibration_file)
            if is_calibrated_for(calibration, weights):
                file, weights = graph_file, quantise_weights(weights, calibration)
                read = partial(_quantised, read, calibration)
        return OnnxRuntime(file.read_bytes(), weights, reread=read, threads=self.threads)


def int8_files(file: Path) -> tuple[Path, Path]:
    """The paths of the int8 version of a shipped graph, and of its calibration."""
    return file.with_suffix(".int8.onnx"), file.with_suffix(".int8.safetensors")


def used_weights(
    file: Path, settings: Mapping[str, Any], read: Callable[[], Arrays | None]
) -> Arrays:
    """The weights that a shipped graph reads. Raises `GraphMismatch` if they do not fit it."""
    made_for = json.loads(file.with_suffix(".json").read_bytes())
    if made_for["settings"] != json.loads(json.dumps(settings)):
        raise GraphMismatch
    if (weights := read()) is None or shapes_of(weights) != made_for["shapes"]:
        raise GraphMismatch
    return {name: x for name, x in weights.items() if name not in made_for.get("unused", ())}


def shapes_of(weights: Arrays) -> dict[str, str]:
    """The shape of each array, as `NAME.json` records it."""
    return {name: "x".join(map(str, array.shape)) for name, array in sorted(weights.items())}


def _quantised(read: Callable[[], Arrays], calibration: Arrays) -> Arrays:
    return quantise_weights(read(), calibration)
