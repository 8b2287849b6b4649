"""The inputs and outputs of both networks, for prediction and for export."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.io.calibration.intrinsics import camera_from_fov
from theodolite.tasks.normals.conventions import DESCRIPTIONS
from theodolite.tasks.normals.dsine.network import Dsine
from theodolite.tasks.normals.ops import expected_error


def normals_graph(
    network: nn.Module, *, has_kappa: bool, multiple: int, has_sky: bool = False, **notes: Any
) -> Graph:
    """Wrap a network whose input height and width must be multiples of `multiple`."""

    def example(rows: int, columns: int) -> tuple[Tensor, Tensor]:
        size = rows * multiple, columns * multiple
        return random_images(1, *size), torch.tensor(camera_from_fov(60, size).matrix[None]).float()

    outputs = {"normals": f"(1, H, W, 3) unit vectors: {DESCRIPTIONS['opencv']}"}
    outputs |= {"expected_error": "(1, H, W) degrees"} if has_kappa else {}
    outputs |= {"sky": "(1, H, W) probability that there is no surface"} if has_sky else {}
    return Graph(
        name="normals",
        network=network,
        forward=partial(_forward, multiple),
        inputs={
            "image": "(1, H, W, 3) RGB",
            "intrinsics": "(1, 3, 3) for that very image; its top-left pixel's centre is (0, 0)",
        },
        outputs=outputs,
        examples=lambda: (example(4, 6), example(7, 5)),
        notes={"multiple": multiple, **notes},
    )


def _forward(
    multiple: int, network: nn.Module, image: Tensor, intrinsics: Tensor
) -> tuple[Tensor, ...]:
    images, (height, width) = image.permute(0, 3, 1, 2) / 255, image.shape[1:3]
    if torch.compiler.is_exporting():
        # This pads by nothing, but shows the exporter that every stride divides the size.
        # Without it, the symbolic shape arithmetic takes many minutes.
        rows, columns = ((n + multiple - 1) // multiple * multiple for n in (height, width))
        images = nn.functional.pad(images, (0, columns - width, 0, rows - height))
    if isinstance(network, Dsine):
        [output] = network(images, intrinsics, every=False)
    else:
        output = network(images, intrinsics)
    output = output[..., :height, :width]
    errors = [expected_error(output[:, 3]) * (180 / torch.pi)] if output.shape[1] > 3 else []
    sky = [output[:, 4].sigmoid()] if output.shape[1] > 4 else []
    return -output[:, :3].permute(0, 2, 3, 1), *errors, *sky
