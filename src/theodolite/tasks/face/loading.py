"""Load the networks and the head model that `--weights` or `--init` names.

Only building a module imports torch.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from theodolite.core.errors import TheodoliteError, TheodoliteWarning
from theodolite.core.files import PathLike
from theodolite.core.settings import override
from theodolite.inference.runtime import open_runtime
from theodolite.inference.stored import StoredNetwork
from theodolite.io.model_file import Part, load_exactly
from theodolite.networks.arrays import arrays_with_backbone
from theodolite.networks.loading import WeightsReader, reader_in, unknown_network
from theodolite.tasks.face.alignment import SIDE
from theodolite.tasks.face.config import DetectorConfig, MapperConfig
from theodolite.tasks.face.fitting.photos import PhotoFitter
from theodolite.tasks.face.head_models import default, mannequin, realistic
from theodolite.tasks.face.head_models.conversion import change_of_basis
from theodolite.tasks.face.head_models.linear import HeadModel, read_head_model
from theodolite.tasks.face.landmarks.loading import load_landmarks, stored_landmarks
from theodolite.tasks.face.landmarks.runner import LandmarkFinder
from theodolite.tasks.face.mica.config import MicaConfig
from theodolite.tasks.face.mica.runner import MicaRunner
from theodolite.tasks.face.token_mapper.runner import MAPPER_ZOOM, FaceDetector, TokenMapperRunner

if TYPE_CHECKING:
    from torch import Tensor, nn

    from theodolite.inference.graph import Graph
    from theodolite.tasks.face.mica.network import Mica
    from theodolite.tasks.face.token_mapper.network import TokenMapper

DEFAULT_WEIGHTS = Path(__file__).parent / "token_mapper/default.safetensors"
WEIGHTS = WeightsReader(
    task="face",
    default=DEFAULT_WEIGHTS,
    read_published=reader_in("theodolite.tasks.face.mica.checkpoint"),
)
"""A model file has the parts "finder" (the detector), "mapper" and "landmarks", or some."""

_SAME_PERSON_MM = 0.9
"""Two studio photos of one person give faces up to 0.4 mm apart, and two selfies up to 1 mm. Two
people's are 1.6 mm apart at the median."""

_BUILT_IN = {
    default.NAME: default.default_head,
    realistic.NAME: realistic.realistic_head,
    mannequin.NAME: mannequin.mannequin,
}


@dataclass(frozen=True, kw_only=True)
class FaceModel:
    """Everything that turns a photo into a head. `mapper` predicts the coefficients of `head`."""

    detector: FaceDetector
    mapper: TokenMapperRunner | MicaRunner
    head: HeadModel
    landmarks: LandmarkFinder | None = None
    """Finds the dense landmarks that the head is then fitted to. Only "realistic" has them."""
    same_person_mm: float | None = None
    """Faces that differ by more than this are different people. Known for our mapper alone."""

    @cached_property
    def fitter(self) -> PhotoFitter | None:
        """Fits `head` to those landmarks."""
        return None if self.landmarks is None else PhotoFitter(self.landmarks.layout)

    @property
    def finder(self) -> FaceDetector:
        """The old name of `detector`."""
        return self.detector


def named_head(name: PathLike | None) -> HeadModel:
    """Return the built-in head model of this name, or read one from a file. None is "anny"."""
    make = _BUILT_IN.get(str(name or default.NAME))
    return make() if make else read_head_model(name or "")


def load_model(
    source: PathLike | None,
    head_model: PathLike | HeadModel | None,
    device: str,
    backbone: nn.Module | None = None,
) -> FaceModel:
    """Load the networks in `source` into runtimes. A missing one comes from the shipped model."""
    parts, head, label = _read(source, head_model)
    output = _output_head(head, parts, source, head_model)
    mapper: TokenMapperRunner | MicaRunner
    if (part := parts["mapper"]).name == "mica":
        graph = _mica(part, head, backbone, label)
        mapper = MicaRunner(open_runtime(graph, device), cast("Mica", graph.network))
    else:
        runtime = _stored_mapper(part, head, backbone, label).open(device)
        matrix = None if output is head else change_of_basis(head, output)
        mapper = TokenMapperRunner(runtime, _mapper_config(part, label), matrix)
    detector = FaceDetector(_stored_detector(parts["finder"], label).open(device))
    fitted = _is_realistic(output)
    return FaceModel(
        detector=detector,
        mapper=mapper,
        head=output,
        landmarks=load_landmarks(parts.get("landmarks"), device, label) if fitted else None,
        same_person_mm=_SAME_PERSON_MM if source is None else None,
    )


def load_detector(device: str) -> FaceDetector:
    """Load the shipped face detector alone."""
    return FaceDetector(_stored_detector(WEIGHTS.network(None, "finder"), None).open(device))


def load_graphs(
    source: PathLike | None, settings: Mapping[str, Any], head_model: PathLike | None = None
) -> list[Graph]:
    """The graphs that `theodolite export` writes: the mapper, the detector and any landmarks."""
    if settings:
        raise TheodoliteError(f"these networks have no setting {min(settings)}.")
    parts, head, label = _read(source, head_model)
    output = _output_head(head, parts, source, head_model)
    if (part := parts["mapper"]).name == "mica":
        mapper = _mica(part, head, None, label)
    else:
        mapper = _token_mapper(part, head, None, label, output)
    graphs = [mapper, _stored_detector(parts["finder"], label).graph()]
    if _is_realistic(output):
        graphs.append(stored_landmarks(parts.get("landmarks"), label).graph())
    return graphs


def default_networks() -> list[StoredNetwork]:
    """The networks whose graphs are shipped."""
    parts, head, label = _read(None, None)
    mapper = _stored_mapper(parts["mapper"], head, None, label)
    return [mapper, _stored_detector(parts["finder"], label), stored_landmarks(None, label)]


def _read(
    source: PathLike | None, head_model: PathLike | HeadModel | None
) -> tuple[Mapping[str, Part], HeadModel, object]:
    """The parts in `source`, the mapper's head model, and what messages call `source`."""
    parts, label = WEIGHTS.parts(source), source or "the default model"
    if "encoder" in parts:
        raise TheodoliteError(
            f"{label} is ArcFace's encoder alone, which cannot predict a head. Give mica.tar, or "
            "start training from this file with --init."
        )
    if not {"finder", "mapper"} <= parts.keys():
        parts = {**WEIGHTS.parts(None), **parts}
    mapper = parts["mapper"]
    recorded = mapper.name, mapper.architecture["head_model"]["name"]
    if recorded == ("token_mapper", default.NAME) and _is_realistic(head_model):
        head_model = None  # Its predictions are converted.
    return parts, _choose_head(parts, head_model, label), label


def _is_realistic(head_model: PathLike | HeadModel | None) -> bool:
    if isinstance(head_model, HeadModel):
        return head_model.name == realistic.NAME and head_model is realistic.realistic_head()
    return str(head_model) == realistic.NAME


def _output_head(
    head: HeadModel,
    parts: Mapping[str, Part],
    source: PathLike | None,
    wanted: PathLike | HeadModel | None,
) -> HeadModel:
    """The head model of the results. A mapper that is named keeps its own, unless asked."""
    ours = source in (None, "default") or "landmarks" in parts
    converted = _is_realistic(wanted) or (ours and wanted is None)
    return realistic.realistic_head() if converted and head.name == default.NAME else head


def _stored_detector(part: Part, source: object) -> StoredNetwork:
    if part.name != "point_finder":
        raise unknown_network(part, source)
    config = override(DetectorConfig(), part.architecture["settings"])
    return StoredNetwork(
        file=DEFAULT_WEIGHTS.with_name("faces.onnx"),
        settings={"out_layers": config.out_layers, "width": config.width, "blocks": config.blocks},
        weights=partial(arrays_with_backbone, part, config.backbone),
        graph=partial(_detector, part, config, source),
    )


def _detector(part: Part, config: DetectorConfig, source: object) -> Graph:
    from theodolite.networks.backbone import backbone_for, load_for_inference
    from theodolite.tasks.face.graph import detector_graph
    from theodolite.tasks.face.token_mapper.detector import DetectorNetwork

    network = DetectorNetwork(backbone_for(part, config.backbone, config.out_layers), config)
    load_for_inference(network, part, source)
    return detector_graph(network)


def _mapper_config(part: Part, source: object) -> MapperConfig:
    if part.name != "token_mapper":
        raise unknown_network(part, source)
    return override(MapperConfig(), part.architecture["settings"])


def _stored_mapper(
    part: Part, head: HeadModel, backbone: nn.Module | None, source: object
) -> StoredNetwork:
    """The mapper with its first output alone, so that the shipped graph holds no head model."""
    config = _mapper_config(part, source)

    def build() -> Graph:
        graph = _token_mapper(part, head, backbone, source)
        outputs = {"identity": graph.outputs["identity"]}
        return replace(graph, forward=_identity_alone, outputs=outputs)

    return StoredNetwork(
        file=DEFAULT_WEIGHTS.with_name("head.onnx") if backbone is None else None,
        settings={"out_layers": config.out_layers, "side": config.side, "trust": config.trust},
        weights=partial(arrays_with_backbone, part, config.backbone),
        graph=build,
    )


def _token_mapper(
    part: Part,
    head: HeadModel,
    backbone: nn.Module | None,
    source: object,
    output: HeadModel | None = None,
) -> Graph:
    """The mapper for `head`. With `output`, its predictions are converted to that head model."""
    from theodolite.networks.backbone import backbone_for, load_for_inference
    from theodolite.tasks.face.graph import mapper_graph
    from theodolite.tasks.face.token_mapper.network import TokenMapper

    config = _mapper_config(part, source)
    backbone = backbone_for(part, config.backbone, config.out_layers, backbone)
    network = TokenMapper(backbone, config, part.architecture["modes"])
    load_for_inference(network, part, source)
    predict: Callable[[TokenMapper, Tensor], Tensor] = _token_mapper_identity
    if output is not None and output is not head:
        predict, head = partial(_converted_identity, change_of_basis(head, output)), output
    return mapper_graph(network, predict, head, side=config.side, zoom=MAPPER_ZOOM)


def _converted_identity(matrix: np.ndarray, network: TokenMapper, crops: Tensor) -> Tensor:
    identity = _token_mapper_identity(network, crops)
    return identity @ identity.new_tensor(matrix)


def _token_mapper_identity(network: TokenMapper, crops: Tensor) -> Tensor:
    return network.config.trust * network(network.tokens(crops))


def _identity_alone(network: TokenMapper, crops: Tensor) -> tuple[Tensor]:
    return (_token_mapper_identity(network, crops),)


def _mica(part: Part, head: HeadModel, backbone: nn.Module | None, source: object) -> Graph:
    from theodolite.tasks.face.graph import mapper_graph
    from theodolite.tasks.face.mica.network import Mica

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
    contained = None
    if "head_model" in parts:
        from theodolite.tasks.face.mica.checkpoint import unpack_head

        contained = unpack_head(parts["head_model"])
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
            head = named_head(wanted)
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
