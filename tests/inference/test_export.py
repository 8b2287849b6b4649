"""Exports, run at a third size and compared with what the product gives."""

import json

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image
from skimage import data

from tests.processes import ROOT, python
from tests.scenes import bad, box_on_wall
from theodolite import Face, Normals, TheodoliteError
from theodolite.inference.export import write_onnx
from theodolite.inference.graph import Graph
from theodolite.io.maps.normals import read_normals
from theodolite.tasks.face import align
from theodolite.tasks.normals import Dsine, DsineConfig
from theodolite.tasks.pose import OpenPose, OpenPoseConfig
from theodolite.tasks.stereo import CrdFusion, CrdFusionConfig, network_inputs
from theodolite.training import ModelFile, Part


def run(file, **inputs):
    """The outputs by name, once they and the inputs are found to be as described."""
    about = json.loads(file.with_suffix(".json").read_text())
    inputs = {name: inputs[name] for name in about["inputs"]}
    outputs = onnxruntime.InferenceSession(file).run([*about["outputs"]], inputs)
    arrays, ports = [*inputs.values(), *outputs], about["inputs"] | about["outputs"]
    for array, port in zip(arrays, ports.values(), strict=True):
        assert array.dtype == port["type"] != "float64"
        assert all(
            told in (None, side) for told, side in zip(port["shape"], array.shape, strict=True)
        )
    return dict(zip(about["outputs"], outputs, strict=True))


def test_stereo_finds_a_box_at_another_size(cli, tmp_path):
    assert cli("export", "stereo", "-o", tmp_path)[0] == 0
    left, right, truth = box_on_wall(height=160, width=288)
    inputs = network_inputs(left, right, min_disparity=0, max_disparity=32)
    assert bad(run(tmp_path / "stereo.onnx", **inputs)["disparity"][0, 0], truth) < 3


def test_the_example_gives_the_products_normals_without_torch(cli, tmp_path):
    assert cli("export", "normals", "-o", tmp_path)[0] == 0
    Image.fromarray(data.coffee()).save(photo := tmp_path / "coffee.png")
    script = ROOT / "examples/normals_without_torch.py"

    imports = python("-X", "importtime", script, tmp_path, photo, tmp_path / "out.png").split()

    assert {"onnxruntime", "torch", "theodolite"} & set(imports) == {"onnxruntime"}
    cosines = (read_normals(tmp_path / "out.png")[0] * Normals().predict(photo).normals).sum(2)
    assert np.degrees(np.arccos(np.median(cosines))) < 8


def test_pose_finds_the_cameraman_and_his_nose(cli, tmp_path):
    assert cli("export", "pose", "-o", tmp_path)[0] == 0
    image = Image.fromarray(data.camera()).convert("RGB")
    found = run(tmp_path / "people.onnx", image=np.asarray(image)[None])
    box = 512 * found["boxes"][0, found["probabilities"].argmax()]
    assert box[[0, 1, 3]] == pytest.approx([0, 64, 508], abs=15)

    _, height, width, _ = json.loads((tmp_path / "joints.json").read_text())["inputs"]["crops"][
        "shape"
    ]
    crop = np.asarray(image.resize((width, height), box=(0, 0, 384, 512)))
    places = run(tmp_path / "joints.onnx", crops=crop[None])["places"]
    assert places[0, 0] * 512 / height == pytest.approx([248, 160], abs=25)


def test_face_gives_the_products_head(cli, tmp_path):
    assert cli("export", "face", "-o", tmp_path)[0] == 0
    image = np.ascontiguousarray(data.astronaut()[:224, 110:362])
    head = Face().predict(image)
    points = head.views[0].points

    votes = run(tmp_path / "faces.onnx", image=image[None])
    assert np.median(votes["points"][votes["logits"] > 0], axis=0) == pytest.approx(points, abs=10)
    crop = align(image, points, side=168, zoom=0.85, smooth=True)
    assert run(tmp_path / "head.onnx", crops=crop[None])["vertices"][0] == pytest.approx(
        head.vertices, abs=0.01
    )


PUBLISHED = {
    "stereo": ("crd_fusion", CrdFusion, CrdFusionConfig(max_disp=32)),
    "normals": ("dsine", Dsine, DsineConfig(encoder=0, width=256, rounds=1)),
    "pose": ("openpose", OpenPose, OpenPoseConfig(width=0.1, stages=2)),
}


@pytest.mark.parametrize("task", [*PUBLISHED, "surface"])
def test_published_networks_keep_their_size_free(cli, tiny_run, tmp_path, task):
    weights = tiny_run(task) if task == "surface" else tmp_path / "weights.safetensors"
    if task in PUBLISHED:
        name, kind, config = PUBLISHED[task]
        part = Part(weights=kind(config).state_dict(), architecture={"name": name, **vars(config)})
        ModelFile(task=task, parts={"network": part}).save(weights)

    status, _, said = cli("export", task, "--weights", weights, "-o", tmp_path)

    assert (status, said) == (0, "")
    [about] = (json.loads(file.read_text()) for file in tmp_path.glob("*.json"))
    assert None in next(iter(about["inputs"].values()))["shape"]
    assert about["difference_from_pytorch"] < 1e-4


def test_a_network_that_remembers_its_first_size_is_not_kept(tmp_path):
    lengths = iter([3, 5, 3])  # Right at both sizes in PyTorch, and a constant once traced.
    export = Graph(
        name="mean",
        network=torch.nn.Identity(),
        forward=lambda _, values: (values / next(lengths),),
        examples=lambda: ((torch.ones(3),), (torch.ones(5),)),
        inputs={"values": ""},
        outputs={"shares": ""},
    )
    with pytest.raises(TheodoliteError, match=r"differs from PyTorch by 0\.67"):
        write_onnx(export, tmp_path)
    assert not [*tmp_path.iterdir()]
