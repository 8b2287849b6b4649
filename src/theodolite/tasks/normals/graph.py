"""The inputs and outputs of both networks, for prediction and for export."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.io.calibration.intrinsics import camera_from_fov
from theodolite.tasks.normals.conventions import DESCRIPTIONS
from theodolite.tasks.normals.ops import expected_error


def normals_graph(
    network: nn.Module,
    predict: Callable[[nn.Module, Tensor, Tensor], Tensor],
    *,
    has_kappa: bool,
    multiple: int,
    **notes: Any,
) -> Graph:
    """Wrap a network whose input height and width must be multiples of `multiple`.

    Args:
        predict: takes the network, (1, 3, H, W) images and intrinsics. Returns (1, 3, H, W) normals
            that point away from the camera, with kappa as a fourth channel if `has_kappa`.
    """

    def forward(network: nn.Module, image: Tensor, intrinsics: Tensor) -> tuple[Tensor, ...]:
        images, (height, width) = image.permute(0, 3, 1, 2) / 255, image.shape[1:3]
        if torch.compiler.is_exporting():
            # This pads by nothing, but shows the exporter that every stride divides the size.
            # Without it, the symbolic shape arithmetic takes many minutes.
            rows, columns = ((n + multiple - 1) // multiple * multiple for n in (height, width))
            images = nn.functional.pad(images, (0, columns - width, 0, rows - height))
        output = predict(network, images, intrinsics)[..., :height, :width]
        errors = [expected_error(output[:, 3]) * (180 / torch.pi)] if has_kappa else []
        return -output[:, :3].permute(0, 2, 3, 1), *errors

    def example(rows: int, columns: int) -> tuple[Tensor, Tensor]:
        size = rows * multiple, columns * multiple
        return random_images(1, *size), torch.tensor(camera_from_fov(60, size).matrix[None]).float()

    outputs = {"normals": f"(1, H, W, 3) unit vectors: {DESCRIPTIONS['opencv']}"}
    return Graph(
        name="normals",
        network=network,
        forward=forward,
        inputs={
            "image": "(1, H, W, 3) RGB",
            "intrinsics": "(1, 3, 3) for that very image; its top-left pixel's centre is (0, 0)",
        },
        outputs=outputs | ({"expected_error": "(1, H, W) degrees"} if has_kappa else {}),
        examples=lambda: (example(4, 6), example(7, 5)),
        notes={"multiple": multiple, **notes},
    )
