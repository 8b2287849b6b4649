"""Load whatever `--weights` or `--init` names. Only building a module imports torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.foreign import is_onnx
from theodolite.inference.runtime import Arrays, Runtime, open_runtime
from theodolite.inference.stored import StoredNetwork
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.arrays import arrays_with_backbone
from theodolite.networks.config import BackboneConfig
from theodolite.networks.hub import DETR, read_hub_arrays
from theodolite.networks.loading import WeightsReader, unknown_network
from theodolite.tasks.pose.config import JointHeadConfig
from theodolite.tasks.pose.interfaces import Detector, Estimator, Runner
from theodolite.tasks.pose.openpose.config import OpenPoseConfig
from theodolite.tasks.pose.openpose.runner import OpenPoseRunner
from theodolite.tasks.pose.skeleton import stored_skeleton
from theodolite.tasks.pose.third_party.files import locate
from theodolite.tasks.pose.third_party.loading import (
    load_detector_file,
    load_onnx_model,
    read_published,
)
from theodolite.tasks.pose.third_party.yolo import YoloPose
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down.detector import DetrDetector
from theodolite.tasks.pose.top_down.detr_weights import convert_hub_weights
from theodolite.tasks.pose.top_down.estimator import JointEstimator
from theodolite.tasks.pose.top_down.runner import TopDownRunner

if TYPE_CHECKING:
    from torch import nn

    from theodolite.inference.graph import Graph
    from theodolite.tasks.pose.openpose.network import OpenPose
    from theodolite.tasks.pose.third_party.vitpose.network import VitPose
    from theodolite.tasks.pose.top_down.network import JointNetwork


class _PoseWeights(WeightsReader):
    """Also reads a whole repository of the hub, or a folder that holds one model."""

    def parts(self, source: PathLike | None) -> Mapping[str, Part]:
        return super().parts(_locate(source))


DEFAULT_WEIGHTS = Path(__file__).parent / "top_down/default.safetensors"
WEIGHTS = _PoseWeights(task="pose", default=DEFAULT_WEIGHTS, read_published=read_published)


def load_runner(
    source: PathLike | None,
    device: str,
    settings: Mapping[str, Any],
    backbone: nn.Module | None,
    detector: PathLike | Detector | None = None,
) -> Runner:
    """Load the network in `source`, with `settings` changed, into a runtime."""
    if (path := _locate(source)) and is_onnx(path):
        _refuse_changes(settings, backbone, source)
        if not isinstance(model := load_onnx_model(path), YoloPose):
            return TopDownRunner(model, load_detector(detector, device))
        if detector is not None:
            raise TheodoliteError("YOLO-pose finds people by itself; leave out the detector.")
        return model
    part = WEIGHTS.network(path)
    if part.name == "vitpose":
        vitpose = _vitpose_estimator(_vitpose(part, settings, backbone, source), device)
        return TopDownRunner(vitpose, load_detector(detector, device))
    if part.name == "openpose":
        from theodolite.tasks.pose.openpose.network import openpose_graph

        if detector is not None:
            raise TheodoliteError("OpenPose finds people by itself; leave out the detector.")
        network = _openpose(part, settings, backbone, source)
        return OpenPoseRunner(open_runtime(openpose_graph(network), device), network.config)
    config, _ = _joint_configs(part, settings, source)
    joints, skeleton = _stored_joints(part, backbone, source), stored_skeleton(part.settings)
    estimator = JointEstimator(joints.open(device), skeleton, config.crop, config.small_crop)
    quick = config.small_crop and replace(estimator, crop=config.small_crop)
    return TopDownRunner(estimator, load_detector(detector, device), quick)


def load_detector(source: PathLike | Detector | None, device: str) -> Detector:
    """Load the person detector that `--detector` names. A function is used as it is."""
    if source is None:
        return DetrDetector(partial(_open_detector, device))
    if callable(source):
        return source
    return load_detector_file(locate(source), device)


def load_graphs(source: PathLike | None, settings: Mapping[str, Any]) -> list[Graph]:
    """The graphs that `theodolite export` writes: OpenPose, or a top-down network and DETR."""
    from theodolite.tasks.pose.openpose.network import OpenPose, openpose_graph
    from theodolite.tasks.pose.third_party.vitpose.network import VitPose, vitpose_graph
    from theodolite.tasks.pose.top_down.graphs import joints_graph

    network = load_network(source, settings)
    if isinstance(network, OpenPose):
        return [openpose_graph(network)]
    if isinstance(network, VitPose):
        return [vitpose_graph(network), _detector_graph()]
    return [joints_graph(network), _detector_graph()]


def load_network(
    source: PathLike | None, settings: Mapping[str, Any], backbone: nn.Module | None = None
) -> JointNetwork | OpenPose | VitPose:
    """Build the network that `source` describes in PyTorch, and load its weights."""
    part = WEIGHTS.network(source)
    if part.name == "vitpose":
        return _vitpose(part, settings, backbone, source)
    build = _openpose if part.name == "openpose" else _joint_network
    return build(part, settings, backbone, source)


def default_networks() -> list[StoredNetwork]:
    """The networks whose graphs are shipped."""
    return [_stored_joints(WEIGHTS.network(None), None, None), _stored_detector()]


def _locate(source: PathLike | None) -> Path | None:
    return None if source is None or source == "default" else locate(source)


def _refuse_changes(
    settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> None:
    if settings:
        raise TheodoliteError(f"this network has no setting {min(settings)}; only OpenPose does.")
    if backbone is not None:
        raise TheodoliteError(f"{source} has a backbone of its own; leave out the backbone.")


def _vitpose(
    part: Part, settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> VitPose:
    from theodolite.tasks.pose.third_party.vitpose.checkpoint import build_vitpose

    _refuse_changes(settings, backbone, source)
    return build_vitpose(part, source)


def _vitpose_estimator(network: VitPose, device: str) -> Estimator:
    from theodolite.tasks.pose.third_party.vitpose.estimator import VitPoseEstimator
    from theodolite.tasks.pose.third_party.vitpose.network import vitpose_graph

    runtime = open_runtime(vitpose_graph(network), device)
    return VitPoseEstimator(runtime, network.skeleton, network.config.crop)


def _openpose(
    part: Part, settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> OpenPose:
    import torch

    from theodolite.tasks.pose.openpose.network import OpenPose

    if backbone is not None:
        raise TheodoliteError("OpenPose has VGG layers of its own; leave out the backbone.")
    with torch.device("meta"):
        network = OpenPose(override(OpenPoseConfig(), part.settings, settings))
    load_exactly(network.to_empty(device="cpu"), part.weights, source)
    return network


def _joint_configs(
    part: Part, settings: Mapping[str, Any], source: object
) -> tuple[JointHeadConfig, BackboneConfig]:
    _refuse_changes(settings, None, source)
    if part.name != "joint_head" or part.preprocessing.get("crops") != crops.VERSION:
        raise unknown_network(part, source)
    stored = part.settings
    stored.pop("skeleton", None)
    backbone_config = override(BackboneConfig(), stored.pop("backbone", {}))
    return override(JointHeadConfig(), stored), backbone_config


def _joint_network(
    part: Part, settings: Mapping[str, Any], backbone: nn.Module | None, source: object
) -> JointNetwork:
    from theodolite.networks.backbone import backbone_for, load_for_inference
    from theodolite.tasks.pose.top_down.network import JointNetwork

    config, backbone_config = _joint_configs(part, settings, source)
    backbone = backbone_for(part, backbone_config, config.out_layers, backbone)
    network = JointNetwork(backbone, config, stored_skeleton(part.settings))
    load_for_inference(network, part, source)
    return network


def _stored_joints(part: Part, backbone: nn.Module | None, source: object) -> StoredNetwork:
    """The joint network, for any number of crops of any size."""
    config, backbone_config = _joint_configs(part, {}, source)
    crop_sizes = "crop", "small_scale"
    settings = {name: value for name, value in asdict(config).items() if name not in crop_sizes}

    def build() -> Graph:
        from theodolite.tasks.pose.top_down.graphs import heatmaps_graph

        return heatmaps_graph(_joint_network(part, {}, backbone, source))

    return StoredNetwork(
        file=DEFAULT_WEIGHTS.with_name("joints.onnx") if backbone is None else None,
        settings=settings | {"joints": stored_skeleton(part.settings).names},
        weights=partial(arrays_with_backbone, part, backbone_config),
        graph=build,
    )


def _stored_detector() -> StoredNetwork:
    file = DEFAULT_WEIGHTS.with_name("people.onnx")
    return StoredNetwork(file=file, settings={}, weights=_detector_arrays, graph=_detector_graph)


def _detector_arrays() -> Arrays:
    return convert_hub_weights(read_hub_arrays(DETR))


def _detector_graph() -> Graph:
    from theodolite.tasks.pose.top_down.detr import Detr
    from theodolite.tasks.pose.top_down.graphs import detector_graph

    return detector_graph(Detr.from_hub_weights(read_hub_arrays(DETR)))


def _open_detector(device: str) -> Runtime:
    return _stored_detector().open(device)
