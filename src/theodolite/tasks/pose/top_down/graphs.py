"""The inputs and outputs of the two networks, in a runtime and in an exported file."""

from dataclasses import replace

from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.tasks.pose.skeleton import JOINTS
from theodolite.tasks.pose.top_down import crops, detector
from theodolite.tasks.pose.top_down.decode import decode
from theodolite.tasks.pose.top_down.network import JointNetwork


def detector_graph(detr: nn.Module) -> Graph:
    """Wrap DETR, which takes an image of any size."""
    return Graph(
        name="people",
        network=detr,
        forward=_detect,
        examples=lambda: ((random_images(1, 135, 201),), (random_images(1, 224, 160),)),
        inputs={"image": "(1, H, W, 3) RGB"},
        outputs={
            "boxes": "(1, 100, 4) x0, y0, x1, y1 as fractions of the width and the height",
            "probabilities": f"(1, 100) of being a person; keep over {detector.MIN_PROBABILITY}",
        },
        notes={"preprocessing": "Resize to about `pixels`.", "pixels": detector.PIXELS},
    )


def joints_graph(network: JointNetwork) -> Graph:
    """Wrap the joint network and its decoder, as they are exported."""
    height, width = network.config.crop
    return Graph(
        name="joints",
        network=network,
        forward=lambda network, images: _predict(network, images)[:2],
        examples=lambda: ((random_images(2, height, width),), (random_images(3, height, width),)),
        inputs={"crops": f"(N, {height}, {width}, 3) RGB, one for each person"},
        outputs={
            "places": "(N, 17, 2) x and y in the crop's pixels, in the order of `joints`",
            "confidences": "(N, 17) from 0 to 1",
        },
        notes={
            "preprocessing": f"Enlarge the person's box {crops.MARGIN} times and centre it in the "
            f"crop. Scale each axis to fill the crop, but neither more than {crops.MAX_STRETCH} "
            f"times as much as the other. Pad with grey {crops.GREY[0]} beyond the photo. Outside "
            "the enlarged box, average each pixel with that grey.",
            "joints": JOINTS,
        },
    )


def with_presence(joints: Graph) -> Graph:
    """Add a third output to `joints_graph`, which the runner needs to score a person."""
    outputs = {**joints.outputs, "presence": "(N, 17) probability that the joint is in the crop"}
    return replace(joints, forward=_predict, outputs=outputs)


def _detect(network: nn.Module, image: Tensor) -> tuple[Tensor, Tensor]:
    return network(image.permute(0, 3, 1, 2) / 255)


def _predict(network: JointNetwork, images: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    maps = network(images)
    positions, similarity = decode(maps, network.skeleton)
    presence = maps.presence.sigmoid()
    return positions, similarity * presence, presence
