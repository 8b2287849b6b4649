"""The shipped graphs, and the choice between ONNX Runtime and PyTorch."""

import os
import pickle
import runpy
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from skimage import data

from tests.processes import ROOT, python
from tests.scenes import bad, box_on_wall
from theodolite import Normals, Stereo, TheodoliteError
from theodolite.core import devices
from theodolite.inference.export import TOLERANCE, difference_from_pytorch
from theodolite.inference.runtime import OnnxRuntime, TorchRuntime
from theodolite.tasks.normals.loading import DEFAULT_WEIGHTS
from theodolite.training import ModelFile

TOOL = runpy.run_path(str(ROOT / "tools/make_graph.py"))
SMALL = {"tokens": 24}


@pytest.fixture(autouse=True)
def float32(monkeypatch):
    monkeypatch.delenv("THEODOLITE_RUNTIME", raising=False)
    monkeypatch.setenv("THEODOLITE_PRECISION", "float32")


def changed_normals(path, change=lambda weights: weights, **architecture):
    model = ModelFile.read(DEFAULT_WEIGHTS)
    part = model.parts["network"]
    part = replace(
        part, weights=change(dict(part.weights)), architecture={**part.architecture, **architecture}
    )
    replace(model, parts={"network": part}).save(path)
    return path


@pytest.mark.parametrize("task", TOOL["TASKS"])
def test_the_shipped_graphs_compute_what_their_modules_do(task):
    for name, network in TOOL["default_networks"](task).items():
        runtime, graph = network.open_shipped("cpu"), network.graph()
        remedy = f"run: make graph NETWORK={name}"
        assert runtime is not None, remedy
        assert [port.name for port in runtime.session.get_outputs()] == [*graph.outputs], remedy
        assert difference_from_pytorch(graph, runtime) < TOLERANCE, remedy


def test_no_default_predictor_imports_torch():
    code = """if True:
        import sys, theodolite as th
        from skimage import data
        photo = data.astronaut()
        th.Stereo().predict(photo[:96, :160], photo[:96, 4:164])
        th.Normals(settings={"tokens": 24}).predict(photo)
        print(len(th.Pose().predict(photo)), len(th.Face().predict(photo[:280, 100:360]).vertices))
        print("torch" in sys.modules)
    """
    if devices._may_have_cuda():
        pytest.skip("only torch can tell whether this computer's GPU works")
    assert python("-c", code).split() == ["1", "4472", "False"]


@pytest.mark.parametrize(
    ("change", "architecture", "runtime"),
    [
        (lambda weights: {k: 1.1 * v.float() for k, v in weights.items()}, {}, OnnxRuntime),
        (lambda weights: {k: v.bfloat16() for k, v in weights.items()}, {}, TorchRuntime),
        (lambda weights: weights, {"taps": [5, 8, 12]}, TorchRuntime),
    ],
    ids=["fine-tuned", "bfloat16", "same shapes but other layers"],
)
def test_other_weights_give_what_pytorch_gives(
    tmp_path, monkeypatch, change, architecture, runtime
):
    weights = changed_normals(tmp_path / "a.safetensors", change, **architecture)
    normals = Normals(weights=weights, device="cpu", settings=SMALL)
    assert isinstance(normals._runner.runtime, runtime)
    monkeypatch.setenv("THEODOLITE_RUNTIME", "torch")
    reference = Normals(weights=weights, device="cpu", settings=SMALL)
    assert isinstance(reference._runner.runtime, TorchRuntime)
    found, expected = (x.predict(data.cat()[:90, :120]).normals for x in (normals, reference))
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"narrow.bias": torch.full((128,), torch.nan)}, "narrow.bias is not finite"),
        ({"narrow.bias": torch.zeros(3)}, "1 of another shape"),
        ({"extra": torch.zeros(3)}, "1 unknown"),
    ],
)
def test_wrong_weights_are_refused_by_name(tmp_path, changes, message):
    weights = changed_normals(tmp_path / "a.safetensors", lambda weights: weights | changes)
    with pytest.raises(TheodoliteError, match=message):
        Normals(weights=weights)


def test_a_pickled_predictor_needs_no_weights_file_and_serves_threads(tmp_path):
    weights = changed_normals(tmp_path / "a.safetensors")
    normals = Normals(weights=weights, device="cpu", settings=SMALL)
    pickled, photos = pickle.dumps(normals), [data.cat()[: 60 + 40 * n, :120] for n in range(4)]
    weights.unlink()
    with ThreadPoolExecutor(4) as pool:
        results = pool.map(pickle.loads(pickled).predict, photos)
    for photo, result in zip(photos, results, strict=True):
        assert np.array_equal(result.normals, normals.predict(photo).normals)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_a_forked_process_predicts_and_exits():
    code = """if True:
        import os, signal, sys, numpy as np, theodolite as th
        from skimage import data
        del os.environ["ORT_DISABLE_TELEMETRY"]  # The runtime must set it.
        from theodolite.inference import runtime
        runtime.core_count = lambda: 3
        normals, photo = th.Normals(device="cpu", settings={"tokens": 24}), data.cat()[:90, :120]
        expected = normals.predict(photo).normals
        if os.fork() == 0:
            signal.alarm(100)
            sys.exit(not np.array_equal(normals.predict(photo).normals, expected))
        print(os.wait()[1])
    """
    assert python("-c", code).strip() == "0"


def test_changing_the_stereo_module_changes_the_predictions():
    stereo, (left, right, _) = Stereo(device="cpu"), box_on_wall(height=96, width=160)
    before = stereo.predict(left, right).disparity
    network = stereo.network
    assert bad(stereo.predict(left, right).disparity, before, 0.05) < 1
    with torch.no_grad():
        for parameter in network.parameters():
            parameter.mul_(0.5)
    assert bad(stereo.predict(left, right).disparity, before, 0.05) > 1


@pytest.mark.parametrize(
    ("cuda", "driver", "visible", "expected"),
    [
        (None, True, "0", False),
        ("13.0", False, "0", False),
        ("13.0", True, "", False),
        ("13.0", True, "0", True),
    ],
)
def test_torch_is_asked_for_a_gpu_only_if_its_build_and_the_driver_allow_one(
    monkeypatch, cuda, driver, visible, expected
):
    def load(name):
        if not driver:
            raise OSError(name)

    monkeypatch.setattr(devices.runpy, "run_path", lambda _: {"cuda": cuda, "hip": None})
    monkeypatch.setattr(devices.ctypes, "CDLL", load)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert devices._may_have_cuda() == expected
