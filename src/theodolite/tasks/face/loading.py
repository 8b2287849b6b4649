"""Load the detector, the mapper and the head model that `--weights` or `--init` names."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from torch import Tensor, nn

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import open_runtime
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.backbone import backbone_for, load_for_inference
from theodolite.networks.loading import WeightsReader, unknown_network
from theodolite.tasks.face.alignment import SIDE
from theodolite.tasks.face.config import DetectorConfig, MapperConfig
from theodolite.tasks.face.graph import detector_graph, mapper_graph
from theodolite.tasks.face.head_models import default, mannequin
from theodolite.tasks.face.head_models.linear import HeadModel, read_head_model
from theodolite.tasks.face.mica import checkpoint
from theodolite.tasks.face.mica.config import MicaConfig
from theodolite.tasks.face.mica.network import Mica
from theodolite.tasks.face.mica.runner import MicaRunner
from theodolite.tasks.face.token_mapper.detector import DetectorNetwork
from theodolite.tasks.face.token_mapper.network import TokenMapper
from theodolite.tasks.face.token_mapper.runner import MAPPER_ZOOM, FaceDetector, TokenMapperRunner

DEFAULT_WEIGHTS = Path(__file__).parent / "token_mapper/default.safetensors"
WEIGHTS = WeightsReader(
    task="face", default=DEFAULT_WEIGHTS, read_published=checkpoint.read_published
)
"""In a model file the detector is the part "finder", and the mapper is the part "mapper"."""

_BUILT_IN = {default.NAME: default.default_head, mannequin.NAME: mannequin.mannequin}


@dataclass(frozen=True, kw_only=True)
class FaceModel:
    """Everything that turns a photo into a head. `mapper` predicts the coefficients of `head`."""

    detector: FaceDetector
    mapper: TokenMapperRunner | MicaRunner
    head: HeadModel

    @property
    def finder(self) -> FaceDetector:
        """The old name of `detector`."""
        return self.detector


def named_head(name: PathLike | None) -> HeadModel:
    """Return the built-in head model of this name, or read one from a file. None is the default."""
    make = _BUILT_IN.get(str(name or default.NAME))
    return make() if make else read_head_model(name or "")


def load_model(
    source: PathLike | None,
    head_model: PathLike | HeadModel | None,
    device: str,
    backbone: nn.Module | None = None,
) -> FaceModel:
    """Load the networks in `source` into runtimes. A missing one comes from the shipped model."""
    graph, detector, head = _load(source, head_model, backbone)
    runtime, network = open_runtime(graph, device), graph.network
    mapper: TokenMapperRunner | MicaRunner
    if isinstance(network, TokenMapper):
        mapper = TokenMapperRunner(runtime, network.config)
    else:
        mapper = MicaRunner(runtime, cast(Mica, network))
    return FaceModel(
        detector=FaceDetector(open_runtime(detector, device)), mapper=mapper, head=head
    )


def load_detector(device: str) -> FaceDetector:
    """Load the shipped face detector alone."""
    return FaceDetector(open_runtime(_detector(WEIGHTS.network(None, "finder"), None), device))


def load_graphs(
    source: PathLike | None, settings: Mapping[str, Any], head_model: PathLike | None = None
) -> list[Graph]:
    """The graphs that `theodolite export` writes: the mapper's and the detector's."""
    if settings:
        raise TheodoliteError(f"these networks have no setting {min(settings)}.")
    return [*_load(source, head_model, None)[:2]]


def _load(
    source: PathLike | None, head_model: PathLike | HeadModel | None, backbone: nn.Module | None
) -> tuple[Graph, Graph, HeadModel]:
    parts, label = WEIGHTS.parts(source), source or "the default model"
    if "encoder" in parts:
        raise TheodoliteError(
            f"{label} is ArcFace's encoder alone, which cannot predict a head. Give mica.tar, or "
            "start training from this file with --init."
        )
    if not {"finder", "mapper"} <= parts.keys():
        parts = {**WEIGHTS.parts(None), **parts}
    head = _choose_head(parts, head_model, label)
    build = _mica if parts["mapper"].name == "mica" else _token_mapper
    return build(parts["mapper"], head, backbone, label), _detector(parts["finder"], label), head


def _detector(part: Part, source: object) -> Graph:
    if part.name != "point_finder":
        raise unknown_network(part, source)
    config = override(DetectorConfig(), part.architecture["settings"])
    network = DetectorNetwork(backbone_for(part, config.backbone, config.out_layers), config)
    load_for_inference(network, part, source)
    return detector_graph(network)


def _token_mapper(part: Part, head: HeadModel, backbone: nn.Module | None, source: object) -> Graph:
    if part.name != "token_mapper":
        raise unknown_network(part, source)
    config = override(MapperConfig(), part.architecture["settings"])
    backbone = backbone_for(part, config.backbone, config.out_layers, backbone)
    network = TokenMapper(backbone, config, part.architecture["modes"])
    load_for_inference(network, part, source)
    return mapper_graph(network, _token_mapper_identity, head, side=config.side, zoom=MAPPER_ZOOM)


def _token_mapper_identity(network: TokenMapper, crops: Tensor) -> Tensor:
    return network.config.trust * network(network.tokens(crops))


def _mica(part: Part, head: HeadModel, backbone: nn.Module | None, source: object) -> Graph:
    if backbone is not None:
        raise TheodoliteError("MICA has an encoder of its own; leave out the backbone.")
    settings = {key: value for key, value in part.settings.items() if key != "head_model"}
    network = Mica(override(MicaConfig(), settings), head)
    load_exactly(network, part.weights, source)
    return mapper_graph(network, _mica_identity, head, side=SIDE, zoom=1)


def _mica_identity(network: Mica, crops: Tensor) -> Tensor:
    return network((crops.permute(0, 3, 1, 2) - 127.5) / 127.5).identity


def _choose_head(
    parts: Mapping[str, Part], wanted: PathLike | HeadModel | None, source: object
) -> HeadModel:
    """The head model that the mapper was trained for. Any other is refused."""
    record: Mapping[str, Any] = parts["mapper"].architecture["head_model"]
    contained = checkpoint.unpack_head(parts["head_model"]) if "head_model" in parts else None
    if wanted is None:
        if contained is not None:
            return contained
        if record["name"] not in _BUILT_IN:
            raise TheodoliteError(
                f"{source} was trained for the head model {record['name']}; give that one with "
                "--head-model."
            )
        head = _BUILT_IN[record["name"]]()
    elif isinstance(wanted, HeadModel):
        head = wanted
    else:
        with warnings.catch_warnings():
            if contained is not None:  # It has the landmarks that a bare FLAME file lacks.
                warnings.simplefilter("ignore", TheodoliteWarning)
            head = read_head_model(wanted)
    if not (head if contained is None else head.truncated(contained.modes)).matches(record):
        remedy = (
            "Leave out --head-model" if contained or record["name"] in _BUILT_IN else "Give that"
        )
        other = "another of that name" if head.name == record["name"] else head.name
        raise TheodoliteError(
            f"{source} was trained for the head model {record['name']}, and its coefficients do "
            f"not fit {other}. {remedy}, or make weights with 'theodolite train face "
            "--head-model'."
        )
    return contained or head
