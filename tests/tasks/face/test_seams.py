"""Another backbone, another runtime, and a batch from Python."""

import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from torch import nn

from theodolite import Face, TheodoliteError, TheodoliteWarning
from theodolite.tasks.face import PRESETS, TokenMapperRecipe
from theodolite.training import override, train


class Patches(nn.Conv2d):
    def __init__(self):
        super().__init__(3, 12, 8, stride=8)


class WithPatches(TokenMapperRecipe):
    def build_backbone(self):
        return Patches()


@pytest.fixture
def photos(tmp_path, portrait):
    (folder := tmp_path / "photos").mkdir()
    Image.fromarray(portrait).save(folder / "me.png")
    (folder / "broken.png").write_bytes(b"no picture")
    return folder


def test_a_custom_backbone_is_trained_saved_and_run(tmp_path, portrait):
    weights = train(WithPatches, override(PRESETS["tiny"](), {"steps": 3}), tmp_path).weights
    with pytest.raises(TheodoliteError, match=r"backbone=Patches\("):
        Face(weights=weights)
    first, second = (Face(weights=weights, backbone=Patches()) for _ in range(2))
    # The two instances start from different random weights, so both must have loaded the run's.
    assert_array_equal(first.predict(portrait).identity, second.predict(portrait).identity)


def test_onnx_runtime_gives_the_same_head_and_detections(cli, tmp_path, portrait, monkeypatch):
    flags = "--preset", "tiny", "--steps", 2, "--set", "train_detector=true"
    assert cli("train", "face", "-o", tmp_path, *flags)[0] == 0
    points, results = np.array([[103, 101], [147, 103], [125, 127], [102, 141], [145, 143]]), []
    for runtime in "torch", "onnx":
        monkeypatch.setenv("THEODOLITE_RUNTIME", runtime)
        face = Face(weights=tmp_path)
        # A barely trained detector finds no face, so its raw outputs are compared.
        detected = face.model.detector.runtime(portrait[None, :98, :154])
        results.append([*detected, face.predict(portrait, points=points).vertices])
    for expected, found in zip(*results, strict=True):
        assert_allclose(found, expected, atol=1e-3)


def test_a_folder_is_one_call_that_reports_failures_and_resumes(tiny_run, tmp_path, photos):
    face = Face(weights=tiny_run("face"))
    with pytest.warns(TheodoliteWarning, match="broken failed"):
        report = face.process(str(photos), tmp_path / "out")
    assert (report.done, [*report.failed]) == ({"me": tmp_path / "out/me"}, ["broken"])
    expected = face.predict(photos / "me.png").identity
    assert_array_equal(np.load(report.done["me"] / "identity.npy"), expected)

    again = face.process(photos / "me.png", tmp_path / "out", skip_existing=True)
    assert (again.done, again.skipped) == ({}, ["me"])


def test_a_folder_is_fused_into_one_mesh_file(tiny_run, tmp_path, photos):
    face, mesh = Face(weights=tiny_run("face")), tmp_path / "me.ply"
    with pytest.warns(TheodoliteWarning, match="broken failed"):
        report = face.process(photos, mesh, same_person=True)
    assert (report.done, [*report.failed]) == ({"photos": mesh}, ["broken"])
    assert face.process(photos, mesh, same_person=True, skip_existing=True).skipped == ["photos"]
    with pytest.raises(TheodoliteError, match="one head only"):
        face.process(photos, mesh)


def test_the_predictor_and_its_runners_import_without_torch():
    modules = "predictor", "mica.runner", "token_mapper.runner"
    imports = ", ".join(f"theodolite.tasks.face.{module}" for module in modules)
    code = f"import sys, {imports}; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
