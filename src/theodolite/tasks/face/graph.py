"""The inputs and outputs of the networks for faces, in a runtime and in an exported file."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.face.alignment import template
from theodolite.tasks.face.head_models.linear import HeadModel
from theodolite.tasks.face.landmarks import runner as landmarks
from theodolite.tasks.face.landmarks.layout import OUTLINE, LandmarkLayout
from theodolite.tasks.face.token_mapper.runner import DETECTOR_SIDE, DETECTOR_ZOOM

_ALIGNING = (
    "Warp the photo by the similarity transform that best maps the face's five points to "
    "`template`. Fill pixels outside the photo with black."
)


def mapper_graph(
    network: nn.Module,
    predict: Callable[[Any, Tensor], Tensor],
    head: HeadModel,
    *,
    side: int,
    zoom: float,
) -> Graph:
    """Wrap a mapper. The graph contains the head model, so that model's licence applies to it.

    Args:
        predict: takes the network and (N, side, side, 3) uint8 crops, and returns coefficients.
    """
    for name, metres in ("mean_mm", head.mean), ("basis_mm", head.identity_basis):
        network.register_buffer(name, 1000 * torch.tensor(metres), persistent=False)

    return Graph(
        name="head",
        network=network,
        forward=partial(_identity_and_vertices, predict),
        examples=lambda: ((random_images(2, side, side),), (random_images(3, side, side),)),
        inputs={"crops": f"(N, {side}, {side}, 3) RGB, one for each face"},
        outputs={
            "identity": f"(N, {head.modes}) coefficients of the head model {head.name}",
            "vertices": "(N, V, 3) millimetres, y up, facing +z; `triangles` joins them",
        },
        notes={
            "preprocessing": _ALIGNING,
            "template": template(side, zoom).round(4).tolist(),
            "triangles": head.triangles.tolist(),
        },
    )


def detector_graph(network: nn.Module) -> Graph:
    """Wrap the face detector's network."""
    return Graph(
        name="faces",
        network=network,
        forward=_detect,
        examples=lambda: ((random_images(1, 126, 168),), (random_images(1, 196, 140),)),
        inputs={"image": "(1, H, W, 3) RGB"},
        outputs={
            "logits": "(1, T) face logit of each patch of 14 x 14 pixels, row by row",
            "points": "(1, T, 5, 2) pixels: that face's eyes, nose tip and mouth corners",
            "log_errors": "(1, T, 5) the logarithm of each point's expected error in pixels",
        },
        notes={
            "preprocessing": "Resize to sides in multiples of 14, with 7 to 70 pixels between the "
            f"eyes. For more exact points, run it again on a crop of {DETECTOR_SIDE} pixels that "
            "is aligned to `template`. Average the points of neighbouring patches.",
            "template": template(DETECTOR_SIDE, DETECTOR_ZOOM).round(4).tolist(),
        },
    )


def landmarks_graph(network: nn.Module, layout: LandmarkLayout) -> Graph:
    """Wrap the network that finds dense landmarks."""
    side, count, names = landmarks.SIDE, len(layout), layout.head.expression_names
    return Graph(
        name="landmarks",
        network=network,
        forward=_find_landmarks,
        examples=lambda: ((random_images(2, side, side),), (random_images(3, side, side),)),
        inputs={"crops": f"(N, {side}, {side}, 3) RGB, one for each face"},
        outputs={
            "points": f"(N, {count}, 2) pixels: iBUG's 17 to 67, the pupils, the head model's "
            f"`vertices`, and {OUTLINE} points on the face's outline",
            "errors": f"(N, {count}, 2) their expected absolute errors in pixels, in x and y, or "
            "on the outline along it and across it",
            "expression": f"(N, {len(names)}) rough weights of the `blend_shapes`",
        },
        notes={
            "preprocessing": _ALIGNING,
            "template": landmarks.TEMPLATE.round(4).tolist(),
            "vertices": layout.spread,
            "blend_shapes": list(names),
        },
    )


def _find_landmarks(network: Any, crops: Tensor) -> tuple[Tensor, ...]:
    found = network(crops)
    return found.points[-1], found.log_errors.exp(), found.expression.clamp(0, 1)


def _identity_and_vertices(predict: Any, network: Any, crops: Tensor) -> tuple[Tensor, Tensor]:
    identity = predict(network, crops)
    return identity, network.mean_mm + torch.tensordot(identity, network.basis_mm, dims=1)


def _detect(network: Any, image: Tensor) -> tuple[Tensor, ...]:
    return network(network.tokens(image))
