"""The networks for pose, as `theodolite export` writes them."""

from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor, nn

from theodolite.core.files import PathLike
from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.pose.loading import load_runner
from theodolite.tasks.pose.openpose.runner import OpenPoseRunner
from theodolite.tasks.pose.skeleton import JOINTS, LIMBS
from theodolite.tasks.pose.top_down import crops
from theodolite.tasks.pose.top_down import detector as finder
from theodolite.tasks.pose.top_down.decode import decode


def exports(weights: PathLike | None, settings: Mapping[str, Any]) -> Iterator[Graph]:
    """OpenPose; or the joint network, and then the finder."""
    runner = load_runner(weights or "default", "cpu", settings)
    pictures = (random_images(1, 136, 200),), (random_images(1, 224, 160),)
    if isinstance(runner, OpenPoseRunner):
        yield Graph(
            name="openpose",
            network=runner.network,
            forward=_last_stage,
            examples=lambda: pictures,
            inputs={"image": "(1, H, W, 3) RGB"},
            outputs={
                "fields": "(1, 38, H / 8, W / 8): x and y of the direction of each of `limbs`",
                "heat": "(1, 19, H / 8, W / 8): OpenPose's 18 joints, and the background",
            },
            notes={
                "preprocessing": f"Resize the short side to {runner.network.config.size}, and pad "
                "below and to the right with 128, to multiples of 8.",
                "limbs": LIMBS.tolist(),
            },
        )
        return
    height, width = runner.network.config.crop
    yield Graph(
        name="joints",
        network=runner.network,
        forward=_joints,
        examples=lambda: ((random_images(2, height, width),), (random_images(3, height, width),)),
        inputs={"crops": f"(N, {height}, {width}, 3) RGB, one for each person"},
        outputs={
            "places": "(N, 17, 2) x and y in the crop's pixels, in the order of `joints`",
            "confidences": "(N, 17) from 0 to 1",
        },
        notes={
            "preprocessing": f"Widen the person's box {crops.MARGIN} times and centre it in the "
            f"crop. Scale each axis so that it fills the crop, but neither over "
            f"{crops.MOST_STRETCH} times as much as the other. Beyond the photo is grey "
            f"{crops.GREY[0]}. Outside the widened box, average each pixel with that grey.",
            "joints": JOINTS,
        },
    )
    yield Graph(
        name="people",
        network=runner.finder,
        forward=lambda network, image: network(image.permute(0, 3, 1, 2) / 255),
        examples=lambda: pictures,
        inputs={"image": "(1, H, W, 3) RGB"},
        outputs={
            "boxes": "(1, 100, 4) x0, y0, x1, y1 as shares of the width and the height",
            "probabilities": f"(1, 100) of being a person; keep over {finder.LEAST_PROBABILITY}",
        },
        notes={"preprocessing": "Resize to about `pixels`.", "pixels": finder.PIXELS},
    )


def _last_stage(network: nn.Module, image: Tensor) -> tuple[Tensor, ...]:
    return tuple(maps[-1] for maps in network(image.permute(0, 3, 1, 2)))


def _joints(network: nn.Module, images: Tensor) -> tuple[Tensor, Tensor]:
    maps = network(images)
    places, similarity = decode(maps)
    return places, similarity * maps.presence.sigmoid()
