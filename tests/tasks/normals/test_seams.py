"""Another backbone, another runtime, and a batch from Python."""

import numpy as np
import pytest
from PIL import Image
from skimage import data
from torch import nn

from tests.processes import python
from theodolite import Normals, TheodoliteError, TheodoliteWarning
from theodolite.tasks.normals import PRESETS, RayHeadRecipe
from theodolite.training import override, train


class Patches(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 12, 8, stride=8)


class WithPatches(RayHeadRecipe):
    def build_backbone(self):
        return Patches()


def test_a_custom_backbone_is_trained_saved_and_run(tmp_path):
    weights = train(WithPatches, override(PRESETS["tiny"](), {"steps": 3}), tmp_path).weights
    with pytest.raises(TheodoliteError, match=r"backbone=Patches\("):
        Normals(weights=weights)
    first, second = (Normals(weights=weights, backbone=Patches()) for _ in range(2))
    # The two instances start from different random weights, so both must have loaded the run's.
    assert np.array_equal(first.predict(data.cat()).normals, second.predict(data.cat()).normals)


def test_onnx_runtime_gives_the_same_normals(tiny_run, monkeypatch):
    weights = tiny_run("normals")
    monkeypatch.setenv("THEODOLITE_RUNTIME", "torch")
    expected = Normals(weights=weights).predict(data.cat()).normals
    monkeypatch.setenv("THEODOLITE_RUNTIME", "onnx")
    assert Normals(weights=weights).predict(data.cat()).normals == pytest.approx(expected, abs=1e-3)


def test_a_folder_is_one_call_that_reports_failures_and_resumes(tiny_run, tmp_path):
    (photos := tmp_path / "photos").mkdir()
    Image.fromarray(data.cat()).save(photos / "cat.png")
    (photos / "broken.png").write_bytes(b"no picture")
    normals = Normals(weights=tiny_run("normals"))

    with pytest.warns(TheodoliteWarning, match="broken failed"):
        report = normals.process(str(photos), tmp_path / "out", format="npy")
    assert (report.done, [*report.failed]) == ({"cat": tmp_path / "out/cat.npy"}, ["broken"])
    assert np.array_equal(np.load(report.done["cat"]), normals.predict(data.cat()).normals)

    (photos / "broken.png").unlink()
    again = normals.process(photos, tmp_path / "out", format="npy", skip_existing=True)
    assert (again.done, again.skipped) == ({}, ["cat"])


def test_only_loading_a_network_imports_torch():
    modules = "predictor", "result", "batch", "ray_head.runner", "dsine.runner"
    imports = "; ".join(f"import theodolite.tasks.normals.{name}" for name in modules)
    assert python("-c", f"{imports}; import sys; print('torch' in sys.modules)").strip() == "False"
