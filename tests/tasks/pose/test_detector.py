import re
from functools import partial

import cv2
import numpy as np
import pytest
import torch
from skimage import data
from torch.testing import assert_close

from theodolite.inference.runtime import TorchRuntime
from theodolite.io.images import read_image
from theodolite.networks import imagenet
from theodolite.networks.hub import DETR, read_hub_arrays
from theodolite.tasks.pose.data.datasets import find_pictures
from theodolite.tasks.pose.top_down.detector import PIXELS, ZOOM_PIXELS, detect_people, run_detr
from theodolite.tasks.pose.top_down.detr import PERSON, Detr
from theodolite.tasks.pose.top_down.graphs import detector_graph


@pytest.fixture(scope="module")
def detr():
    return Detr.from_hub_weights(read_hub_arrays(DETR))


@pytest.fixture
def detect(detr):
    return partial(run_detr, TorchRuntime(detector_graph(detr), "cpu"))


def crowd(rows, columns):
    """A picture of numbered rectangles, and their boxes."""
    image = np.zeros((110 * rows + 10, 60 * columns + 10), np.uint8)
    places = np.ndindex(rows, columns)
    boxes = np.array([[60 * x + 10, 110 * y + 10, 60 * x + 55, 110 * y + 105] for y, x in places])
    for number, (left, top, right, bottom) in enumerate(boxes, start=1):
        image[top:bottom, left:right] = number
    return image, boxes


def short_sighted(image, _, passes):
    """A detector that reports at most 25 rectangles, whole or cut off."""
    passes.append(image.shape)
    pixels = [np.argwhere(image == number)[:, ::-1] for number in np.unique(image)[1:26]]
    boxes = np.float32([[*where.min(0), *where.max(0) + 1] for where in pixels]).reshape(-1, 4)
    return boxes, np.ones(len(boxes), np.float32)


@pytest.mark.parametrize(("rows", "columns"), [(5, 10), (1, 40), (8, 8)])
def test_everyone_in_a_crowd_comes_back_once_and_whole(rows, columns):
    image, truth = crowd(rows, columns)

    boxes, _ = detect_people(image, partial(short_sighted, passes=[]))

    assert sorted(boxes.tolist()) == sorted(truth.tolist())


@pytest.mark.parametrize("people", [0, 6])
def test_a_few_people_take_one_pass(people):
    passes = []

    boxes, scores = detect_people(crowd(1, people)[0], partial(short_sighted, passes=passes))

    assert (boxes.shape, scores.shape, len(passes)) == ((people, 4), (people,), 1)


def test_detr_boxes_the_labelled_people(reference, detect):
    pictures = find_pictures(reference / "data/pose/coco", splits=["train"])
    picture = next(p for p in pictures if len(p.boxes) == 3 and p.areas.min() > 5000)

    boxes, _ = detect_people(picture.load(), detect)

    truth = picture.boxes[:, None]
    shared = np.minimum(boxes, truth)[..., 2:] - np.maximum(boxes, truth)[..., :2]
    spanned = np.maximum(boxes, truth)[..., 2:] - np.minimum(boxes, truth)[..., :2]
    assert ((shared.clip(0) / spanned).prod(2).max(1) > 0.7).all()
    assert len(boxes) <= 4


def far_sighted(image, pixels, passes):
    """A detector that is sure only of rectangles which it sees 32 pixels tall, and hints at 8."""
    passes.append(pixels)
    _, _, stats, _ = cv2.connectedComponentsWithStats(image)
    boxes = np.float32(np.c_[stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]])
    seen = stats[1:, 3] * (pixels / image.size) ** 0.5
    return boxes, np.float32(np.select([seen >= 32, seen >= 8], [1, 0.3]))


@pytest.mark.parametrize(
    ("people", "expected"),
    [
        ([], [PIXELS, ZOOM_PIXELS]),
        ([(100, 100, 900)], [PIXELS]),
        ([(100, 100, 900), (1500, 1000, 64), (2100, 1100, 64)], [PIXELS] * 2),
        ([(0, 0, 64), (3818, 2096, 64)], [PIXELS] * 3),
        ([(800 * n, 500 * n, 100) for n in range(5)], [PIXELS, ZOOM_PIXELS]),
    ],
    ids=["nobody", "near", "near and far", "corners", "all over"],
)
def test_a_large_picture_is_searched_closer_only_where_people_are_far(people, expected):
    image, passes = np.zeros((2160, 3840), np.uint8), []
    truth = [[left, top, left + height // 3, top + height] for left, top, height in people]
    for left, top, right, bottom in truth:
        image[top:bottom, left:right] = 1

    boxes, _ = detect_people(image, partial(far_sighted, passes=passes))

    assert sorted(boxes.tolist()) == truth
    assert passes == expected


def standing_people(reference, height):
    """Cut whole, upright people out of COCO's training pictures, as RGBA of a given height."""
    for picture in find_pictures(reference / "data/pose/coco", splits=["train"]):
        for joints, box, outline in zip(
            picture.joints, picture.boxes, picture.segmentations, strict=True
        ):
            left, top, right, bottom = box.astype(int)
            if outline and joints[5:, 2].all() and bottom - top > max(100, 2 * (right - left)):
                polygons = [np.int32(np.reshape(part, (-1, 2))) for part in outline]
                mask = cv2.fillPoly(np.zeros(picture.size, np.uint8), polygons, 255)
                person = np.dstack([picture.load(), mask])[top:bottom, left:right]
                scale = height / len(person)
                yield cv2.resize(person, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def test_detr_finds_people_64_pixels_tall_in_a_4k_frame(reference, detect):
    street = read_image(reference / "data/stereo/kitti12_000000/left.png")[:, 300:960]
    image, lefts = cv2.resize(street, (3840, 2160)), [1300, 1550, 1800, 2050]
    for left, person in zip(lefts, standing_people(reference, 64), strict=False):
        place = image[1300:1364, left : left + person.shape[1]]
        np.copyto(place, person[..., :3], where=person[..., 3:] > 127)

    boxes, _ = detect_people(image, detect)

    assert (np.abs(boxes[:, :1] - lefts).min(0, initial=np.inf) < 15).all()


def test_detr_finds_fifty_people(detect):
    man = cv2.resize(data.camera()[50:510, :320], (100, 150), interpolation=cv2.INTER_AREA)
    image = cv2.cvtColor(np.tile(np.pad(man, 10, "edge"), (5, 10)), cv2.COLOR_GRAY2RGB)

    boxes, _ = detect_people(image, detect)

    cells = (boxes[:, :2] + boxes[:, 2:]) / 2 // [120, 170]
    assert len(np.unique(cells, axis=0)) == 50
    assert len(boxes) <= 55


# The hub's file has timm's names for the ResNet. These are those of the one in `transformers`.
TRANSFORMERS_NAMES = {
    r"conv_encoder\.model\.conv1": "model.embedder.embedder.convolution",
    r"conv_encoder\.model\.bn1": "model.embedder.embedder.normalization",
    **{rf"conv_encoder\.model\.layer{n + 1}": f"model.encoder.stages.{n}.layers" for n in range(4)},
    **{rf"\.conv{n + 1}": f".layer.{n}.convolution" for n in range(3)},
    **{rf"\.bn{n + 1}": f".layer.{n}.normalization" for n in range(3)},
    r"downsample\.0": "shortcut.convolution",
    r"downsample\.1": "shortcut.normalization",
    r"out_proj": "o_proj",
    r"\.fc": ".mlp.fc",
}


def test_detr_matches_the_transformers_library(detr):
    from transformers import DetrConfig, DetrForObjectDetection, ResNetConfig

    arrays = read_hub_arrays(DETR)
    weights = {k: torch.from_numpy(v) for k, v in arrays.items() if "num_batches" not in k}
    for old, new in TRANSFORMERS_NAMES.items():
        weights = {re.sub(old, new, key): value for key, value in weights.items()}
    config = DetrConfig(backbone_config=ResNetConfig(out_features=["stage4"]), num_labels=91)
    with torch.device("meta"):
        theirs = DetrForObjectDetection(config).eval()
    theirs.load_state_dict(weights, assign=True)
    images = torch.from_numpy(data.astronaut()[::2, :410:2].copy()).permute(2, 0, 1)[None] / 255

    with torch.no_grad():
        expected, (boxes, probabilities) = theirs(imagenet.normalise(images)), detr(images)

    centres, sizes = expected.pred_boxes.chunk(2, dim=2)
    assert_close(boxes, torch.cat([centres - sizes / 2, centres + sizes / 2], 2), atol=2e-4, rtol=0)
    assert_close(probabilities, expected.logits.softmax(2)[..., PERSON], atol=2e-4, rtol=0)
    assert probabilities.max() > 0.9
