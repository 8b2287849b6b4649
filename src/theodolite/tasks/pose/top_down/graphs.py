"""The inputs and outputs of the two networks, in a runtime and in an exported file."""

from torch import Tensor, nn

from theodolite.inference.graph import Graph, random_images
from theodolite.networks.config import STRIDE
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
    (height, width), count = network.config.crop, len(network.skeleton)
    return Graph(
        name="joints",
        network=network,
        forward=_predict,
        examples=lambda: ((random_images(2, height, width),), (random_images(3, height, width),)),
        inputs={"crops": f"(N, {height}, {width}, 3) RGB, one for each person"},
        outputs={
            "places": f"(N, {count}, 2) x and y in the crop's pixels, in the order of `joints`",
            "confidences": f"(N, {count}) from 0 to 1",
        },
        notes={
            "preprocessing": f"Enlarge the person's box {crops.MARGIN} times and centre it in the "
            f"crop. Scale each axis to fill the crop, but neither more than {crops.MAX_STRETCH} "
            f"times as much as the other. Pad with grey {crops.GREY[0]} beyond the photo. Outside "
            "the enlarged box, average each pixel with that grey.",
            "joints": network.skeleton.names,
        },
    )


def heatmaps_graph(network: JointNetwork) -> Graph:
    """Wrap the joint network alone, for crops of any size. `JointEstimator` decodes its maps."""
    height, width = network.config.crop
    return Graph(
        name="heatmaps",
        network=network,
        forward=_heatmaps,
        examples=lambda: (
            (random_images(2, height, width),),
            (random_images(5, height + STRIDE, width + STRIDE),),
        ),
        inputs={"crops": f"(N, H, W, 3) RGB, in multiples of {STRIDE} pixels"},
        outputs={
            "heatmaps": "(N, K, h, w) probabilities, which add up to 1 in each map",
            "presence": "(N, K) probability that the keypoint is in the crop",
        },
    )


def _detect(network: nn.Module, image: Tensor) -> tuple[Tensor, Tensor]:
    return network(image.permute(0, 3, 1, 2) / 255)


def _heatmaps(network: JointNetwork, images: Tensor) -> tuple[Tensor, Tensor]:
    maps = network(images)
    return maps.places.flatten(2).softmax(2).view_as(maps.places), maps.presence.sigmoid()


def _predict(network: JointNetwork, images: Tensor) -> tuple[Tensor, Tensor]:
    maps = network(images)
    positions, similarity = decode(maps, network.skeleton)
    return positions, similarity * maps.presence.sigmoid()
