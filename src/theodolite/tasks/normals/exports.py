"""The network for normals, as `theodolite export` writes it."""

from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from theodolite.core.files import PathLike
from theodolite.inference.export import Export, random_pictures
from theodolite.io.intrinsics import camera_from_fov
from theodolite.tasks.normals.conventions import MEANINGS
from theodolite.tasks.normals.loading import load_runner
from theodolite.tasks.normals.networks.dsine import STRIDE, Dsine
from theodolite.tasks.normals.networks.ray_head import MULTIPLE, RayNetwork
from theodolite.tasks.normals.networks.rays import expected_error


def exports(weights: PathLike | None, settings: Mapping[str, Any]) -> Iterator[Export]:
    """The one network of `weights`."""
    runner, has_error = load_runner(weights or "default", "cpu", settings)
    network = runner.network
    multiple = MULTIPLE if isinstance(network, RayNetwork) else STRIDE
    notes: dict[str, Any] = {"multiple": multiple}
    if isinstance(network, RayNetwork):
        notes["pixels"] = network.config.tokens * (MULTIPLE // 2) ** 2
        notes["preprocessing"] = "Resize to about `pixels`, with sides in multiples of `multiple`."
    else:
        notes["preprocessing"] = "Pad all round with black, to sides in multiples of `multiple`."

    def example(rows: int, columns: int) -> tuple[Tensor, Tensor]:
        size = rows * multiple, columns * multiple
        return random_pictures(1, *size), torch.tensor(
            camera_from_fov(60, size).matrix[None]
        ).float()

    outputs = {"normals": f"(1, H, W, 3) unit vectors: {MEANINGS['opencv']}"}
    yield Export(
        name="normals",
        network=network,
        run=_run,
        examples=(example(4, 6), example(7, 5)),
        inputs={
            "image": "(1, H, W, 3) RGB",
            "intrinsics": "(1, 3, 3) for that very image; its top-left pixel's centre is (0, 0)",
        },
        outputs=outputs | ({"expected_error": "(1, H, W) degrees"} if has_error else {}),
        notes=notes,
    )


def _run(network: nn.Module, image: Tensor, intrinsics: Tensor) -> tuple[Tensor, ...]:
    images = image.permute(0, 3, 1, 2) / 255
    if isinstance(network, Dsine):
        [answer] = network(images, intrinsics, every=False)
    else:
        answer = network(images, intrinsics)
    errors = [expected_error(answer[:, 3]) * (180 / torch.pi)] if answer.shape[1] == 4 else []
    return -answer[:, :3].permute(0, 2, 3, 1), *errors
