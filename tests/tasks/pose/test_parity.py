"""Against the outputs of OpenPose's two lineages."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from theodolite.tasks.pose import PRESETS, OpenPose, OpenPoseConfig
from theodolite.tasks.pose.drawing import draw_controlnet
from theodolite.tasks.pose.loading import load_network, load_runner
from theodolite.tasks.pose.openpose import targets
from theodolite.tasks.pose.openpose.checkpoint import read_published, rename_tensor
from theodolite.tasks.pose.openpose.loss import openpose_loss
from theodolite.tasks.pose.openpose.mindspore import read_checkpoint
from theodolite.tasks.pose.openpose.network import Maps
from theodolite.tasks.pose.openpose.runner import find_people
from theodolite.tasks.pose.skeleton import to_openpose
from theodolite.training.config import GroupConfig
from theodolite.training.optim import Schedule, SpanConverter


@pytest.fixture(scope="module")
def recorded(reference):
    def read(name):
        return SimpleNamespace(**np.load(reference / f"parity/pose/{name}.npz"))

    return read


def planes(maps):
    """As (C, h, w) float32, however they were recorded."""
    maps = np.float32(maps).squeeze()
    return maps if maps.shape[0] in (19, 38) else maps.transpose(2, 0, 1)


def test_a_torch_checkpoint_gives_every_stage_of_the_original(recorded, stand_in, tmp_path):
    torch.save(stand_in("pose", "body_pose_model"), path := tmp_path / "body_pose_model.pth")
    network, original = load_network(path, {}), recorded("body_pose_model")
    image = original.image_bgr[..., ::-1].copy()
    with torch.no_grad():
        fields, heat = network(torch.from_numpy(image).permute(2, 0, 1)[None])
        features = network.adapter(network.vgg(torch.from_numpy(original.input)))
    assert_allclose(features, original.features, atol=1e-4)
    for stage in range(6):
        assert_allclose(fields[stage], getattr(original, f"paf{stage + 1}"), atol=1e-4)
        assert_allclose(heat[stage], getattr(original, f"heat{stage + 1}"), atol=1e-4)
    maps = load_runner(path, "cpu", {}, None).maps(image)
    assert_allclose(maps[38:], original.heat6_relu[0], atol=1e-4)


def test_mindspores_names_lead_to_the_same_tensors(stand_in):
    ours, theirs = (
        {rename_tensor(key): value for key, value in stand_in("pose", name).items()}
        for name in ("body_pose_model", "mindspore_openpose")
    )
    with torch.device("meta"):
        assert theirs.keys() == OpenPose().state_dict().keys()
    assert all(torch.equal(ours[name], theirs[name]) for name in ours)


def test_a_file_that_mindspore_wrote_is_read(reference, stand_in):
    path = reference / "parity/pose/mindspore_sample.ckpt"
    arrays, part = read_checkpoint(path), read_published(path)["network"]
    weights, settings = part.weights, part.settings
    assert_array_equal(arrays["half"], np.arange(6, dtype=np.float16).reshape(2, 3), strict=True)
    assert (arrays["global_step"].tolist(), arrays["learning_rate"]) == ([7], np.float32(1e-4))
    assert (sorted(weights), settings["lineage"]) == (["vgg.0.bias", "vgg.0.weight"], "mindspore")
    expected = stand_in("pose", "mindspore_openpose")["network.base.vgg_base.layers.0.weight"]
    assert torch.equal(weights["vgg.0.weight"], expected)


def test_the_loss_is_the_originals(recorded):
    original = {k: torch.tensor(v) for k, v in vars(recorded("body_pose_model")).items()}
    stages = (
        torch.stack([original[f"{kind}{s}"] for s in range(1, 7)]) for kind in ("paf", "heat")
    )
    target, weight = (
        Maps(original["loss_paf_target"], original["loss_heat_target"]),
        original["loss_weight"],
    )
    errors = openpose_loss(Maps(*stages), target, Maps(weight, weight))
    assert_allclose(errors.fields, original["loss_paf"], rtol=1e-5)
    assert_allclose(errors.heat, original["loss_heat"], rtol=1e-5)
    assert_allclose(sum(errors).sum(), original["loss"], rtol=1e-5)


def test_the_targets_are_the_originals(recorded):
    original = recorded("targets")
    people = to_openpose(np.float32(original.coco_keypoints).reshape(-1, 17, 3))
    people[..., :2] = np.floor(people[..., :2])  # The original's joints are integers.
    there = people[..., 2] > 0
    assert_array_equal(there, original.joints[..., 2] > 0)
    assert_array_equal(people[there, :2], original.joints[there, :2])
    assert_allclose(targets.heatmaps(people, (368, 496)), planes(original.heat), atol=1e-5)
    assert (
        np.abs(targets.affinity_fields(people, (368, 496)) - planes(original.paf)) > 1e-5
    ).sum() < 5
    assert_allclose(targets.cell_weights(original.ignore), original.weight, atol=1e-5)


@pytest.mark.parametrize(("preset", "devices"), [("published", 1), ("published-8", 8)])
def test_the_three_rates_are_the_originals(recorded, preset, devices):
    config, original = PRESETS[preset](), vars(recorded("targets"))
    schedule = Schedule(config.schedule, SpanConverter(53_040, config.batch.size), 10**6)
    groups = [config.optimizer.groups.get(n, GroupConfig()) for n in ("stages", "adapter", "vgg")]
    rates = [
        [
            config.optimizer.lr * schedule.factor(step) * g.multiplier * (step >= g.delay)
            for g in groups
        ]
        for step in original[f"lr_steps_world{devices}"].tolist()
    ]
    assert_allclose(rates, original[f"lr_world{devices}"], rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "decoder", "scale"),
    [("torch", "torch", 1), ("half", "torch", 0.5), ("mindspore", "mindspore", 1)],
)
def test_each_decoder_finds_the_originals_people(recorded, name, decoder, scale):
    original, prefix = vars(recorded("decode")), "half_" * (name == "half")
    maps = np.vstack([planes(original[f"{prefix}paf"]), planes(original[f"{prefix}heat"])])
    config = OpenPoseConfig(decoder=decoder, scales=(scale,))
    people, scores = find_people(lambda _: maps, np.zeros((368, 496, 3), np.uint8), config)
    assert_allclose(people[..., :2], original[f"{name}_people"][..., :2], atol=1)
    assert_array_equal(people[..., 2] > 0, original[f"{name}_people"][..., 2] > 0)
    assert_allclose(scores, original[f"{name}_scores"], atol=1e-2)


def test_the_skeleton_picture_is_controlnets(recorded):
    original = recorded("decode")
    drawn = draw_controlnet(original.torch_people, (368, 496), stroke=4)
    assert (drawn == original.skeleton_rgb).all(axis=2).mean() > 0.995
