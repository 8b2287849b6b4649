"""Load the network that finds dense landmarks. Only building its module imports torch."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from theodolite.core.settings import override
from theodolite.inference.stored import StoredNetwork
from theodolite.io.model_file import Part
from theodolite.networks.arrays import arrays_with_backbone
from theodolite.networks.loading import WeightsReader, reader_in, unknown_network
from theodolite.tasks.face.config import LandmarksConfig
from theodolite.tasks.face.head_models.realistic import realistic_head
from theodolite.tasks.face.landmarks.layout import LandmarkLayout
from theodolite.tasks.face.landmarks.runner import LandmarkFinder

if TYPE_CHECKING:
    from theodolite.inference.graph import Graph

DEFAULT_WEIGHTS = Path(__file__).with_name("default.safetensors")
WEIGHTS = WeightsReader(
    task="face",
    default=DEFAULT_WEIGHTS,
    read_published=reader_in("theodolite.tasks.face.mica.checkpoint"),
)


def load_landmarks(part: Part | None, device: str, source: object) -> LandmarkFinder:
    """Load a model file's part "landmarks" into a runtime. None gives the shipped network."""
    part = part or WEIGHTS.network(None, "landmarks")
    return LandmarkFinder(stored_landmarks(part, source).open(device), _layout(part))


def stored_landmarks(part: Part | None, source: object) -> StoredNetwork:
    """Describe a model file's part "landmarks". None gives the shipped network."""
    part = part or WEIGHTS.network(None, "landmarks")
    if part.name != "dense_landmarks":
        raise unknown_network(part, source)
    config = override(LandmarksConfig(), part.architecture["settings"])
    return StoredNetwork(
        file=DEFAULT_WEIGHTS.with_name("landmarks.onnx"),
        settings={"out_layers": config.out_layers, "grid": config.grid},
        weights=partial(arrays_with_backbone, part, config.backbone),
        graph=partial(_graph, part, config, source),
    )


def _layout(part: Part) -> LandmarkLayout:
    return LandmarkLayout(realistic_head(), part.architecture["vertices"])


def _graph(part: Part, config: LandmarksConfig, source: object) -> Graph:
    import torch

    from theodolite.networks.backbone import backbone_for, load_for_inference
    from theodolite.tasks.face.graph import landmarks_graph
    from theodolite.tasks.face.landmarks.network import LandmarkNetwork

    layout, backbone = _layout(part), backbone_for(part, config.backbone, config.out_layers)
    start = torch.zeros(len(layout), 2)
    network = LandmarkNetwork(backbone, config, start, len(layout.head.expression_names))
    load_for_inference(network, part, source)
    return landmarks_graph(network, layout)
