"""Exported files, run at a size that the export has not seen."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import data

from tests.exports import run
from theodolite.tasks.pose import OpenPose, OpenPoseConfig
from theodolite.training import ModelFile, Part


def test_the_default_finds_the_cameraman_and_his_nose(cli, tmp_path):
    assert cli("export", "pose", "-o", tmp_path)[0] == 0
    image = Image.fromarray(data.camera()).convert("RGB")
    found = run(tmp_path / "people.onnx", image=np.asarray(image)[None, :, :499])
    box = 512 * found["boxes"][0, found["probabilities"].argmax()]
    assert box[[0, 1, 3]] == pytest.approx([0, 64, 508], abs=15)

    about = json.loads((tmp_path / "joints.json").read_text())
    _, height, width, _ = about["inputs"]["crops"]["shape"]
    crop = np.asarray(image.resize((width, height), box=(0, 0, 384, 512)))
    outputs = run(tmp_path / "joints.onnx", crops=crop[None])
    assert [*outputs] == ["places", "confidences"]
    assert outputs["places"][0, 0] * 512 / height == pytest.approx([248, 160], abs=25)


def test_openpose_keeps_its_size_free(cli, tmp_path):
    network = OpenPose(config := OpenPoseConfig(width=0.1, stages=2))
    network.draw_as_he()
    part = Part(weights=network.state_dict(), architecture={"name": "openpose", **vars(config)})
    ModelFile(task="pose", parts={"network": part}).save(weights := tmp_path / "a.safetensors")

    status, _, said = cli("export", "pose", "--weights", weights, "-o", tmp_path)

    assert (status, said) == (0, "")
    image = np.ascontiguousarray(data.astronaut()[None, :72, :88])
    with torch.no_grad():
        expected = network(torch.from_numpy(image).permute(0, 3, 1, 2))
    found = run(tmp_path / "openpose.onnx", image=image)
    assert found["fields"] == pytest.approx(expected.fields[-1].numpy(), abs=1e-5)
    assert found["heat"] == pytest.approx(expected.heat[-1].numpy(), abs=1e-5)
