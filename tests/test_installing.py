"""The wheel, away from the checkout; with no network; and without its extras."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from skimage import data

import theodolite
from tests.processes import ROOT, python
from tests.scenes import bad, save
from theodolite import Normals, TheodoliteError
from theodolite.io.maps.scalar import read_map
from theodolite.pipelines.demo import DemoResult


def offline(tmp_path, **more):
    empty = {name: str(tmp_path / "no hub") for name in ("HF_HOME", "HF_HUB_CACHE")}
    return os.environ | empty | {"HF_HUB_OFFLINE": "1", "THEODOLITE_MODELS": ""} | more


def demo(folder, environment, prelude=""):
    code = f"import sys, theodolite.cli as cli; {prelude}sys.exit(cli.main(['demo']))"
    options = {"cwd": folder, "env": environment, "capture_output": True, "encoding": "utf-8"}
    done = subprocess.run([sys.executable, "-c", code], **options)
    assert done.returncode == 0, done.stderr
    assert done.stdout.endswith(f"Open {Path('theodolite-demo/report.html')}\n")
    return done.stdout, (folder / "theodolite-demo/report.html").read_text(encoding="utf-8")


def test_an_installed_wheel_runs_all_five_tasks_from_fetched_models(cli, tmp_path, motorcycle):
    (home := tmp_path / "Zoë's résumé").mkdir()
    python("-m", "pip", "install", "--quiet", "--no-deps", "--target", home / "site", ROOT)
    source = ROOT / "src/theodolite"
    for pattern in "*.pyi", "py.typed", "*.html", "*.safetensors", "*.onnx", "*.json":
        own, shipped = (
            {p.relative_to(top) for p in top.rglob(pattern)}
            for top in (source, home / "site/theodolite")
        )
        assert shipped == own != set()
    for package in (home / "site/theodolite").rglob("__init__.py"):
        # A file in its place keeps even root from writing there.
        shutil.rmtree(package.with_name("__pycache__"))
        package.with_name("__pycache__").touch()
    before = set((home / "site").rglob("*"))
    assert cli("fetch", "-o", home / "models")[0] == 0
    places = {"PYTHONPATH": "site", "THEODOLITE_MODELS": "models", "XDG_CACHE_HOME": "cache"}
    environment = offline(tmp_path, **{name: str(home / place) for name, place in places.items()})

    printed, report = demo(home, environment, "assert 'site' in cli.__file__; ")

    assert "left out" not in printed
    assert re.findall("<h2>(.*?)</h2>", report) == ["Depth", "Surface", "Normals", "Pose", "Head"]
    assert "of 2 people" in printed
    disparity = 994.978 * 0.193001 / read_map(home / "theodolite-demo/depth.pfm") - 31.086
    assert bad(disparity, motorcycle.truth) < 6.5
    assert f"bad-2 {bad(disparity, motorcycle.truth):.1f} %" in printed
    assert set((home / "site").rglob("*")) == before


def test_with_no_models_the_demo_does_the_rest_and_says_why(tmp_path):
    printed, report = demo(tmp_path, offline(tmp_path))
    assert re.findall("<h2>(.*?)</h2>", report) == ["Depth", "Surface", "Left out"]
    assert (printed.count("left out"), report.count("cannot be downloaded")) == (2, 3)
    assert "facebook/dinov2-small" in printed
    assert "THEODOLITE_MODELS" in printed


def test_the_demo_is_one_call(tmp_path, monkeypatch):
    def missing(_):
        raise TheodoliteError("it needs a model.")

    done = DemoResult(summary="done", files={"a.txt": b"a"}, sections=[])
    monkeypatch.setattr("theodolite.pipelines.run_demo.STEPS", {"1": missing, "2": lambda _: done})
    assert "it needs a model." in theodolite.demo(tmp_path).read_text(encoding="utf-8")
    assert (tmp_path / "a.txt").read_text() == "a"


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [
        ("onnxscript", "onnx", "export normals -o out"),
        ("OpenEXR", "exr", "normals a.png -o out --format exr"),
        ("laspy", "lidar", "surface a.las -o out.ply"),
        ("pycocotools", "coco", "eval pose --data ."),
    ],
)
def test_a_missing_extra_is_named(cli, tmp_path, monkeypatch, module, extra, command):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, module, None)
    shutil.copy(save(tmp_path / "a.png", data.astronaut()), "a.las")
    status, _, said = cli(*command.split())
    assert status == 2
    assert f'pip install ".[{extra}]"' in said


def test_weights_come_from_a_hub_address(tiny_run, monkeypatch):
    files = {("someone/normals", "v1/model.safetensors"): tiny_run("normals") / "best.safetensors"}
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *address, **_: files[address])
    sources = "hf://someone/normals/v1/model.safetensors", tiny_run("normals")
    assert np.array_equal(*(Normals(weights=s).predict(data.coffee()).normals for s in sources))
