"""Load the network that `--weights` or `--init` names."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import open_runtime
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.backbone import backbone_for, load_for_inference
from theodolite.networks.config import STRIDE, BackboneConfig
from theodolite.networks.loading import WeightsReader, unknown_network
from theodolite.tasks.normals.dsine import checkpoint
from theodolite.tasks.normals.dsine import network as dsine
from theodolite.tasks.normals.dsine.config import DsineConfig
from theodolite.tasks.normals.dsine.runner import DsineRunner
from theodolite.tasks.normals.graph import normals_graph
from theodolite.tasks.normals.ray_head.config import MULTIPLE, RayHeadConfig
from theodolite.tasks.normals.ray_head.network import RayNetwork
from theodolite.tasks.normals.ray_head.runner import RayHeadRunner

WEIGHTS = WeightsReader(
    task="normals",
    default=Path(__file__).parent / "ray_head/default.safetensors",
    read_published=checkpoint.read_published,
)


def load_runner(
    source: PathLike | None, device: str, settings: Mapping[str, Any], backbone: nn.Module | None
) -> RayHeadRunner | DsineRunner:
    """Load the network in `source`, with `settings` changed, into a runtime."""
    [graph] = load_graphs(source, settings, backbone)
    runtime, config = open_runtime(graph, device), graph.network.config
    if isinstance(config, DsineConfig):
        return DsineRunner(runtime, config, dsine.STRIDE)
    assert isinstance(config, RayHeadConfig)
    return RayHeadRunner(runtime, config)


def load_graphs(
    source: PathLike | None, settings: Mapping[str, Any], backbone: nn.Module | None = None
) -> list[Graph]:
    """The graphs that `theodolite export` writes. This task has one."""
    part = WEIGHTS.network(source)
    if part.name == "ray_head":
        return [_ray_head(part, settings, backbone, source)]
    if part.name != "dsine":
        raise unknown_network(part, source)
    if backbone is not None:
        raise TheodoliteError("DSINE has an encoder of its own; leave out the backbone.")
    return [_dsine(part, settings, source)]


def _ray_head(
    part: Part, settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> Graph:
    if unknown := settings.keys() - {"tokens"}:
        raise TheodoliteError(f"this network has no setting {min(unknown)}, only tokens.")
    stored = part.settings
    backbone_config = override(BackboneConfig(), stored.pop("backbone"))
    config = override(RayHeadConfig(), stored, settings)
    network = RayNetwork(backbone_for(part, backbone_config, config.out_layers, backbone), config)
    load_for_inference(network, part, source)
    return normals_graph(
        network,
        has_kappa=True,
        multiple=MULTIPLE,
        pixels=config.tokens * STRIDE**2,
        preprocessing="Resize to an area of about `pixels`. Sides are multiples of `multiple`.",
    )


def _dsine(part: Part, settings: Mapping[str, Any], source: object) -> Graph:
    stored = part.settings or checkpoint.variant(part.weights, source)
    with torch.device("meta"):
        network = dsine.Dsine(override(DsineConfig(), stored, settings))
    load_exactly(network.to_empty(device="cpu"), part.weights, source)
    return normals_graph(
        network.fold(),
        has_kappa=network.config.has_kappa,
        multiple=dsine.STRIDE,
        preprocessing="Pad evenly with black until both sides are multiples of `multiple`.",
    )
