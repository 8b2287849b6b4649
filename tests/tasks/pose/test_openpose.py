"""OpenPose's decoders, its data and its recipe."""

import json

import cv2
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from theodolite import Pose, TheodoliteError
from theodolite.io.model_file import ModelFile
from theodolite.tasks.pose import OpenPoseConfig, decode, find_pictures
from theodolite.tasks.pose.data.generated import draw_stick_figure
from theodolite.tasks.pose.metrics import average_precision
from theodolite.tasks.pose.openpose import masks, targets
from theodolite.tasks.pose.openpose.augment import MaskedImage, augment
from theodolite.tasks.pose.openpose.runner import find_people
from theodolite.tasks.pose.skeleton import FROM_COCO, to_openpose

DECODERS = "fine", "torch", "mindspore"


def decoded(people, size, decoder="fine"):
    """What a decoder makes of perfect maps of (N, 18, 3) people."""
    maps = np.vstack([targets.affinity_fields(people, size), targets.heatmaps(people, size)])
    config = OpenPoseConfig(decoder=decoder, size=min(size), scales=(1,))
    return find_people(lambda _: maps, np.zeros((*size, 3), np.uint8), config)


def figure(seed):
    return to_openpose(draw_stick_figure(np.random.default_rng(seed)).joints)


def test_fifty_people_come_back_to_a_fraction_of_a_pixel():
    people = np.array(
        [figure(n) + np.array([100 * (n % 10), 128 * (n // 10), 0]) for n in range(50)]
    )
    found, _ = decoded(people, (640, 1040))
    gaps = np.abs(found[None, ..., :2] - people[:, None, :, :2]).max(axis=(2, 3))
    assert (len(found), gaps.min(axis=1).max() < 0.2) == (50, True)


@pytest.mark.parametrize("decoder", DECODERS)
def test_coincident_peaks_decode(decoder):
    person = figure(0)
    person[4] = person[3]
    assert len(decoded(person[None], (128, 128), decoder)[0]) == 1


@pytest.mark.parametrize("decoder", DECODERS)
def test_a_tangle_in_which_links_have_many_holders_decodes(decoder):
    rng = np.random.default_rng(0)
    for _ in range(5):
        people = np.dstack([rng.uniform(0, 128, (7, 18, 2)), rng.random((7, 18)) < 0.6])
        found, scores = decoded(people, (128, 128), decoder)
        assert len(found) == len(scores) > 0
        assert np.isfinite(found).all()


def test_our_decoder_reaches_its_figure_on_perfect_maps(reference):
    pictures, found = find_pictures(reference / "data/pose/coco", splits=["val"]), []
    for picture in pictures:
        scale = 368 / picture.size[0]
        size = 368, 8 * round(picture.size[1] * scale / 8 + 0.5)
        maps = [
            make(to_openpose(picture.joints) * [scale, scale, 1], size)
            for make in (targets.affinity_fields, targets.heatmaps)
        ]
        people, scores = decode(*maps)
        found.append((people[:, FROM_COCO] / [scale, scale, 1], scores))
    assert average_precision(pictures, found)["ap"] >= 78


@pytest.mark.parametrize("seed", range(6))
def test_joints_and_the_mask_follow_the_pixels(seed):
    image, joints = np.zeros((128, 128, 3), np.uint8), np.zeros((1, 17, 3))
    joints[0, [0, 5, 6]] = (60, 50, 2), (80, 70, 2), (40, 70, 2)
    cv2.circle(image, (60, 50), 4, (255, 255, 255), -1)
    scene = augment(
        MaskedImage(image, image[..., 0] // 255, joints), 184, np.random.default_rng(seed)
    )
    for spot in scene.image.min(axis=2) > 170, scene.ignored > 0:
        assert_allclose(np.argwhere(spot).mean(axis=0)[::-1], scene.joints[0, 0, :2], atol=0.5)
    assert scene.joints[0, 5, 0] > scene.joints[0, 6, 0]  # Left is left, mirrored or not.


def test_an_ignore_mask_is_made_from_the_annotations_or_read(coco):
    bystander = {
        "id": 1,
        "image_id": 1,
        "segmentation": [[0, 0, 20, 0, 20, 10, 0, 10]],
        "area": 200,
    }
    root = coco(lambda document: document["annotations"].append(bystander))
    picture = find_pictures(root)[0]
    assert masks.make_mask(picture, (128, 128)).sum() == 200
    (root / "ignore_mask_train").mkdir()
    cv2.imwrite(str(root / "ignore_mask_train/000000000001.png"), 255 * np.eye(128, dtype=np.uint8))
    assert masks.read_mask(masks.mask_file(picture), (128, 128)).sum() == 128


@pytest.mark.parametrize("preset", ["tiny", "published"])
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda document: document["images"][2].update(file_name="gone.png"), "gone.png"),
        (
            lambda document: document["annotations"][1].update(keypoints=[1] * 42),
            "12 of 2.png has 14",
        ),
        (lambda document: document["annotations"][1].update(area="large"), "2.png has an area"),
    ],
)
def test_bad_annotations_are_refused_before_training(cli, coco, tmp_path, preset, change, named):
    status, _, error = cli(
        "train", "pose", "--preset", preset, "--data", coco(change), "-o", tmp_path / "run"
    )
    assert (status, named in error, (tmp_path / "run/checkpoints").exists()) == (2, True, False)


def test_the_recipe_trains_and_holds_the_vgg_layers_still_at_first(cli, coco, tmp_path):
    start = {"model0.conv1_1.weight": torch.randn(8, 3, 3, 3), "model0.conv1_1.bias": torch.ones(8)}
    torch.save(start, tmp_path / "vgg.pth")
    settings = {"openpose": {"width": 0.125, "stages": 2, "size": 64}, "batch": {"size": 2}}
    settings |= {"openpose_training": {"crop": 64, "draw": "he"}, "log_every": 1}
    (tmp_path / "small.yaml").write_text(json.dumps(settings))
    status, _, error = cli(
        *("train", "pose", "--preset", "published", "-o", tmp_path / "run", "--steps", 4),
        *("--data", coco(), "--init", tmp_path / "vgg.pth", "--config", tmp_path / "small.yaml"),
    )
    assert status == 0, error
    weights = ModelFile.read(tmp_path / "run/model.safetensors").parts["network"].weights
    assert torch.equal(weights["vgg.0.weight"], start["model0.conv1_1.weight"])
    assert weights["heat.1.12.bias"].all()
    pose = Pose(weights=tmp_path / "run", settings={"scales": [0.5, 1]})
    assert pose.predict(coco() / "train/1.png").joints.shape[1:] == (17, 3)


def test_part_of_a_network_is_refused_as_weights(reference):
    with pytest.raises(TheodoliteError, match="missing"):
        Pose(weights=reference / "parity/pose/mindspore_sample.ckpt")
