"""Another backbone, another runtime, and prediction without the detector."""

import pickle

import numpy as np
import pytest
from skimage import data
from torch import nn

from theodolite import Pose, TheodoliteError
from theodolite.tasks.pose import PRESETS, JointNetwork, JointRecipe, loading
from theodolite.tasks.pose.skeleton import FEET
from theodolite.training import override, train

BOXES = [[20, 20, 360, 500], [100, 30, 300, 260], [0, 0, 512, 512], [300, 0, 500, 300]]


class Patches(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 12, 8, stride=8)


class WithPatches(JointRecipe):
    def build_backbone(self):
        return Patches()


def joints(**arguments):
    return Pose(**arguments).predict(data.astronaut(), boxes=BOXES).joints


def test_a_custom_backbone_is_trained_saved_and_run(tmp_path):
    weights = train(WithPatches, override(PRESETS["tiny"](), {"steps": 3}), tmp_path).weights
    with pytest.raises(TheodoliteError, match=r"backbone=Patches\("):
        Pose(weights=weights)
    # The two instances start from different random weights, so both must have loaded the run's.
    assert np.array_equal(*(joints(weights=weights, backbone=Patches()) for _ in range(2)))


def test_the_network_takes_a_backbones_config_or_the_module():
    config = PRESETS["tiny"]()
    first = JointNetwork(config.backbone, config.joint_head)
    second = JointNetwork(first.backbone, config.joint_head)
    assert second.backbone is first.backbone
    assert first.state_dict().keys() == second.state_dict().keys()


def test_onnx_runtime_gives_the_same_joints(tiny_run, monkeypatch):
    weights = tiny_run("pose")
    monkeypatch.setenv("THEODOLITE_RUNTIME", "torch")
    expected = joints(weights=weights)
    monkeypatch.setenv("THEODOLITE_RUNTIME", "onnx")
    assert joints(weights=weights) == pytest.approx(expected, abs=0.05)


def test_the_detector_is_not_read_until_it_is_needed(tiny_run, monkeypatch):
    def offline(model):
        raise TheodoliteError(f"{model.id} cannot be downloaded")

    monkeypatch.setattr(loading, "read_hub_arrays", offline)
    pose = Pose(weights=tiny_run("pose"))
    assert len(pose.predict(data.astronaut(), boxes=BOXES)) == len(BOXES)
    with pytest.raises(TheodoliteError, match="detr-resnet-50"):
        pose.predict(data.astronaut())


def test_a_function_can_be_the_detector_and_the_feet_are_tracked(tmp_path):
    config = override(PRESETS["tiny"](), {"steps": 1, "data.feet": True})
    weights = train(JointRecipe, config, tmp_path).weights
    pose = Pose(weights=weights, detector=lambda _: (np.float32(BOXES[:1]), np.ones(1)))

    given = pose.predict(data.astronaut(), boxes=BOXES[:1])

    assert pose.skeleton.names[17:] == FEET
    assert given.keypoints.shape == (1, 23, 3)
    assert np.array_equal(given.keypoints[:, :17], given.joints)
    assert next(pose.track([data.astronaut()], smooth=True)).keypoints.shape[1:] == (23, 3)


def test_a_predictor_can_be_sent_to_another_process(tiny_run):
    copy = pickle.loads(pickle.dumps(Pose(weights=tiny_run("pose"))))
    found = copy.predict(data.astronaut(), boxes=BOXES).joints
    assert np.array_equal(found, joints(weights=tiny_run("pose")))
