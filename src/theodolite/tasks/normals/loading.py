"""Load the network that `--weights` or `--init` names. Only building a module imports torch."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.foreign import is_onnx
from theodolite.inference.runtime import open_runtime
from theodolite.inference.stored import StoredNetwork
from theodolite.io.hub import with_default_file
from theodolite.io.model_file import Part, load_exactly, locate_weights
from theodolite.networks.arrays import arrays_with_backbone
from theodolite.networks.config import BackboneConfig
from theodolite.networks.loading import WeightsReader, reader_in, unknown_network
from theodolite.tasks.normals.dsine.config import DsineConfig
from theodolite.tasks.normals.dsine.runner import DsineRunner
from theodolite.tasks.normals.maps import Detail, Runner
from theodolite.tasks.normals.moge import HUB_FILE, MogeRunner
from theodolite.tasks.normals.ray_head.config import RayHeadConfig
from theodolite.tasks.normals.ray_head.runner import RayHeadRunner

if TYPE_CHECKING:
    from torch import nn

    from theodolite.inference.graph import Graph

DEFAULT_WEIGHTS = Path(__file__).parent / "ray_head/default.safetensors"
WEIGHTS = WeightsReader(
    task="normals",
    default=DEFAULT_WEIGHTS,
    read_published=reader_in("theodolite.tasks.normals.dsine.checkpoint"),
)


def load_runner(
    source: PathLike | None,
    device: str,
    settings: Mapping[str, Any],
    backbone: nn.Module | None,
    detail: Detail | None = None,
) -> Runner:
    """Load the network in `source`, with `settings` changed, into a runtime."""
    if path := _onnx_file(source):
        if backbone is not None or device not in ("auto", "cpu"):
            raise TheodoliteError(f"{path} runs as it is, on the CPU; give no backbone or device.")
        return MogeRunner(path, detail, settings)
    part = WEIGHTS.network(source)
    if part.name == "ray_head":
        stored, config = _ray_head(part, settings, backbone, source)
        return RayHeadRunner(stored.open(device), config, detail or "medium")
    if detail is not None:
        raise TheodoliteError("DSINE sees the photo at its own size; leave out --detail.")
    graph = _dsine(part, settings, backbone, source)
    dsine_config = cast(DsineConfig, graph.network.config)
    return DsineRunner(open_runtime(graph, device), dsine_config, graph.notes["multiple"])


def load_graphs(
    source: PathLike | None, settings: Mapping[str, Any], backbone: nn.Module | None = None
) -> list[Graph]:
    """The graphs that `theodolite export` writes. This task has one."""
    if path := _onnx_file(source):
        raise TheodoliteError(f"{path} is an ONNX file already; use it as it is.")
    part = WEIGHTS.network(source)
    if part.name == "ray_head":
        return [_ray_head(part, settings, backbone, source)[0].graph()]
    return [_dsine(part, settings, backbone, source)]


def default_networks() -> list[StoredNetwork]:
    """The networks whose graphs are shipped."""
    return [_ray_head(WEIGHTS.network(None), {}, None, None)[0]]


def _onnx_file(source: PathLike | None) -> Path | None:
    """The file that `source` names, if it is an ONNX model."""
    if source in (None, "default"):
        return None
    path = locate_weights(with_default_file(str(source), HUB_FILE))
    return path if path.is_file() and is_onnx(path) else None


def _ray_head(
    part: Part, settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> tuple[StoredNetwork, RayHeadConfig]:
    if unknown := settings.keys() - {"tokens"}:
        raise TheodoliteError(f"this network has no setting {min(unknown)}, only tokens.")
    stored = part.settings
    backbone_config = override(BackboneConfig(), stored.pop("backbone"))
    config = override(RayHeadConfig(), stored, settings)

    def build() -> Graph:
        from theodolite.networks.backbone import backbone_for, load_for_inference
        from theodolite.tasks.normals.graph import normals_graph
        from theodolite.tasks.normals.ray_head.network import RayNetwork

        features = backbone_for(part, backbone_config, config.out_layers, backbone)
        load_for_inference(network := RayNetwork(features, config), part, source)
        return normals_graph(
            network,
            has_kappa=True,
            has_sky=config.detail,
            multiple=config.multiple,
            pixels=config.tokens * config.cell**2,
            preprocessing="Resize to an area of about `pixels`. Sides are multiples of `multiple`.",
        )

    network = StoredNetwork(
        file=DEFAULT_WEIGHTS.with_name("normals.onnx") if backbone is None else None,
        settings={"out_layers": config.out_layers, "widths": config.widths, "cell": config.cell},
        weights=partial(arrays_with_backbone, part, backbone_config),
        graph=build,
    )
    return network, config


def _dsine(
    part: Part, settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> Graph:
    import torch

    from theodolite.tasks.normals.dsine import checkpoint
    from theodolite.tasks.normals.dsine import network as dsine
    from theodolite.tasks.normals.graph import normals_graph

    if part.name != "dsine":
        raise unknown_network(part, source)
    if backbone is not None:
        raise TheodoliteError("DSINE has an encoder of its own; leave out the backbone.")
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
