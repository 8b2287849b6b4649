"""`theodolite export normals`, for the default network and for DSINE."""

import json

import numpy as np
from PIL import Image
from skimage import data

from tests.exports import run
from tests.processes import ROOT, python
from theodolite import Normals
from theodolite.io.maps.normals import read_normals
from theodolite.tasks.normals import Dsine, DsineConfig
from theodolite.training import ModelFile, Part


def test_the_example_gives_the_products_normals_without_torch(cli, tmp_path):
    assert cli("export", "normals", "-o", tmp_path)[0] == 0
    Image.fromarray(data.coffee()).save(photo := tmp_path / "coffee.png")
    script = ROOT / "examples/normals_without_torch.py"

    imports = python("-X", "importtime", script, tmp_path, photo, tmp_path / "out.png").split()

    assert {"onnxruntime", "torch", "theodolite"} & set(imports) == {"onnxruntime"}
    cosines = (read_normals(tmp_path / "out.png")[0] * Normals().predict(photo).normals).sum(2)
    assert np.degrees(np.arccos(np.median(cosines))) < 8


def test_exported_dsine_gives_the_same_normals_at_another_size(cli, tmp_path):
    config, weights = DsineConfig(encoder=0, width=256, rounds=1), tmp_path / "dsine.safetensors"
    part = Part(weights=Dsine(config).state_dict(), architecture={"name": "dsine", **vars(config)})
    ModelFile(task="normals", parts={"network": part}).save(weights)

    status, _, said = cli("export", "normals", "--weights", weights, "-o", tmp_path)

    assert (status, said) == (0, "")
    assert json.loads((tmp_path / "normals.json").read_text())["difference_from_pytorch"] < 1e-4
    expected = Normals(weights=weights).predict(image := data.coffee()[:96, :288].copy())
    intrinsics = np.float32(expected.camera.matrix)
    found = run(tmp_path / "normals.onnx", image=image[None], intrinsics=intrinsics[None])
    assert np.abs(found["normals"][0] - expected.normals).mean() < 1e-4
