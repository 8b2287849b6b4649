"""Load whatever `--weights` or `--init` names, for prediction or for export."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import Runtime, open_runtime
from theodolite.io.model_file import load_exactly
from theodolite.networks.backbone import backbone_for, load_for_inference
from theodolite.networks.config import BackboneConfig
from theodolite.networks.hub import DETR, read_hub_model
from theodolite.networks.loading import WeightsReader, unknown_network
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.interfaces import Detector, Runner
from theodolite.tasks.pose.openpose.checkpoint import read_published
from theodolite.tasks.pose.openpose.config import OpenPoseConfig
from theodolite.tasks.pose.openpose.network import OpenPose, openpose_graph
from theodolite.tasks.pose.openpose.runner import OpenPoseRunner
from theodolite.tasks.pose.skeleton import stored_skeleton
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down.detector import DetrDetector
from theodolite.tasks.pose.top_down.detr import Detr
from theodolite.tasks.pose.top_down.estimator import JointEstimator
from theodolite.tasks.pose.top_down.graphs import detector_graph, heatmaps_graph, joints_graph
from theodolite.tasks.pose.top_down.network import JointNetwork
from theodolite.tasks.pose.top_down.runner import TopDownRunner

WEIGHTS = WeightsReader(
    task="pose",
    default=Path(__file__).parent / "top_down/default.safetensors",
    read_published=read_published,
)


def load_runner(
    source: PathLike | None,
    device: str,
    settings: Mapping[str, Any],
    backbone: nn.Module | None,
    detector: PathLike | Detector | None = None,
) -> Runner:
    """Load the network in `source`, with `settings` changed, into a runtime."""
    network = load_network(source, settings, backbone)
    if isinstance(network, OpenPose):
        if detector is not None:
            raise TheodoliteError("OpenPose finds people by itself; leave out the detector.")
        return OpenPoseRunner(open_runtime(openpose_graph(network), device), network.config)
    joints, config = open_runtime(heatmaps_graph(network), device), network.config
    estimator = JointEstimator(joints, network.skeleton, config.crop, config.small_crop)
    return TopDownRunner(estimator, load_detector(detector, device))


def load_detector(source: PathLike | Detector | None, device: str) -> Detector:
    """Load the person detector that `--detector` names. A function is used as it is."""
    if source is None:
        return DetrDetector(partial(_open_detector, device))
    if callable(source):
        return source
    raise TheodoliteError(f"{source} is not a known kind of person detector; leave it out.")


def load_graphs(source: PathLike | None, settings: Mapping[str, Any]) -> list[Graph]:
    """The graphs that `theodolite export` writes: OpenPose, or the joint network and DETR."""
    network = load_network(source, settings)
    if isinstance(network, OpenPose):
        return [openpose_graph(network)]
    return [joints_graph(network), _load_detector()]


def load_network(
    source: PathLike | None, settings: Mapping[str, Any], backbone: nn.Module | None = None
) -> JointNetwork | OpenPose:
    """Build the network that `source` describes, and load its weights."""
    part = WEIGHTS.network(source)
    stored = part.settings
    if part.name == "openpose":
        if backbone is not None:
            raise TheodoliteError("OpenPose has VGG layers of its own; leave out the backbone.")
        with torch.device("meta"):
            openpose = OpenPose(override(OpenPoseConfig(), stored, settings))
        load_exactly(openpose.to_empty(device="cpu"), part.weights, source)
        return openpose
    if settings:
        raise TheodoliteError(f"this network has no setting {min(settings)}; only OpenPose does.")
    if part.name != "joint_head" or part.preprocessing.get("crops") != crops.VERSION:
        raise unknown_network(part, source)
    backbone_config = override(BackboneConfig(), stored.pop("backbone", {}))
    skeleton = stored_skeleton({"skeleton": stored.pop("skeleton", None)})
    config = override(JointHeadConfig(), stored)
    backbone = backbone_for(part, backbone_config, config.out_layers, backbone)
    network = JointNetwork(backbone, config, skeleton)
    load_for_inference(network, part, source)
    return network


def _load_detector() -> Graph:
    return detector_graph(Detr.from_hub_weights(read_hub_model(DETR)))


def _open_detector(device: str) -> Runtime:
    return open_runtime(_load_detector(), device)
