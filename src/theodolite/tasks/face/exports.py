"""The finder and the mapper, as `theodolite export` writes them."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor

from theodolite.core.errors import TheodoliteError
from theodolite.core.files import PathLike
from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.face.alignment import SIDE, template
from theodolite.tasks.face.loading import MicaMapper, load_model
from theodolite.tasks.face.token_mapper import detector as finder
from theodolite.tasks.face.token_mapper import network as token_mapper


def exports(
    weights: PathLike | None, settings: Mapping[str, Any], head_model: PathLike | None = None
) -> Iterator[Graph]:
    """The mapper's file holds the head model too, and so comes under that one's licence."""
    if settings:
        raise TheodoliteError(f"these networks have no setting {min(settings)}.")
    model = load_model(weights, head_model, torch.device("cpu"))
    mapper, head = model.mapper, model.head
    mean, basis = (1000 * torch.tensor(array) for array in (head.mean, head.identity_basis))
    side, zoom = (
        (SIDE, 1) if isinstance(mapper, MicaMapper) else (mapper.config.side, token_mapper.ZOOM)
    )

    def make_heads(network: Any, crops: Tensor) -> tuple[Tensor, Tensor]:
        if isinstance(mapper, MicaMapper):
            identity = network(crops.permute(0, 3, 1, 2) / 127.5 - 1).identity
        else:
            identity = mapper.config.trust * network(network.tokens(crops))
        return identity, mean + torch.tensordot(identity, basis, dims=1)

    yield Graph(
        name="head",
        network=mapper.network,
        forward=make_heads,
        examples=lambda: ((random_images(2, side, side),), (random_images(3, side, side),)),
        inputs={"crops": f"(N, {side}, {side}, 3) RGB, one for each face"},
        outputs={
            "identity": f"(N, {head.modes}) coefficients of the head model {head.name}",
            "vertices": "(N, V, 3) millimetres, y up, facing +z; `triangles` joins them",
        },
        notes={
            "preprocessing": "Warp by the similarity that takes the face's five points closest to "
            "`template`. Beyond the photo is black.",
            "template": template(side, zoom).round(4).tolist(),
            "triangles": head.triangles.tolist(),
        },
    )
    yield Graph(
        name="faces",
        network=model.finder.network,
        forward=lambda network, image: network(network.tokens(image)),
        examples=lambda: ((random_images(1, 126, 168),), (random_images(1, 196, 140),)),
        inputs={"image": "(1, H, W, 3) RGB"},
        outputs={
            "logits": "(1, T) of lying on a face, for each square of 14 pixels, row by row",
            "points": "(1, T, 5, 2) pixels: that face's eyes, nose and mouth's corners",
            "log_errors": "(1, T, 5) the logarithm of each point's expected error in pixels",
        },
        notes={
            "preprocessing": "Resize to sides in multiples of 14, with 7 to 70 pixels between the "
            f"eyes. For sharper points, run it again on a crop of {finder.SIDE} pixels that is "
            "aligned to `template`. Average the points of neighbouring squares.",
            "template": template(finder.SIDE, finder.ZOOM).round(4).tolist(),
        },
    )
