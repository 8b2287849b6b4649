"""Both networks as ONNX files and in ONNX Runtime."""

import json

import numpy as np

from tests.exports import run
from tests.processes import python
from tests.scenes import bad, box_on_wall
from theodolite import Stereo
from theodolite.inference.runtime import OnnxRuntime
from theodolite.tasks.stereo import CrdFusion, CrdFusionConfig, network_inputs
from theodolite.tasks.stereo.selector.runner import SelectorRunner
from theodolite.training import ModelFile, Part


def test_the_default_network_exports_and_runs_in_onnx_runtime(cli, tmp_path):
    assert cli("export", "stereo", "-o", tmp_path)[0] == 0
    left, right, truth = box_on_wall(height=160, width=288)
    inputs = network_inputs(left, right, min_disparity=0, max_disparity=32)
    assert bad(run(tmp_path / "stereo.onnx", **inputs)["disparity"][0, 0], truth) < 3

    predictors = Stereo(), Stereo()
    predictors[1]._runner = SelectorRunner(OnnxRuntime(tmp_path / "stereo.onnx"))
    for crop, tolerance in (np.s_[:], 0.01), (np.s_[:131, :251], 0.5):  # The second is padded.
        expected, found = (stereo.predict(left[crop], right[crop]) for stereo in predictors)
        assert bad(found.disparity, expected.disparity, tolerance) < 0.5
        assert np.abs(found.confidence - expected.confidence).mean() < tolerance / 10


def test_crd_fusion_keeps_its_size_free(cli, tmp_path):
    config, weights = CrdFusionConfig(max_disp=32, feature_downscale=1), tmp_path / "a.safetensors"
    architecture = {"name": "crd_fusion", **vars(config)}
    part = Part(weights=CrdFusion(config).state_dict(), architecture=architecture)
    ModelFile(task="stereo", parts={"network": part}).save(weights)

    status, _, said = cli("export", "stereo", "--weights", weights, "-o", tmp_path)

    assert (status, said) == (0, "")
    about = json.loads((tmp_path / "stereo.json").read_text())
    assert about["difference_from_pytorch"] < 1e-4
    image, zeros = np.ones((1, 3, 38, 54), np.float32), np.zeros((1, 1, 38, 54), np.float32)
    outputs = run(tmp_path / "stereo.onnx", left=image, right=image, raw=zeros, confidence=zeros)
    assert {name: array.shape for name, array in outputs.items()} == {"disparity": zeros.shape}


def test_the_predictor_and_the_default_runner_import_without_torch():
    code = "import sys, theodolite.tasks.stereo.predictor; print('torch' in sys.modules)"
    assert python("-c", code).strip() == "False"
