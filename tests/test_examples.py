"""Each example, run as its docstring says."""

import ast

import numpy as np

from tests.processes import ROOT, python, torchrun
from tests.scenes import box_on_wall, save_kitti
from tests.training import toy


def test_a_new_task_is_trained_then_resumed_on_two_ranks(tmp_path):
    script, settings = ROOT / "examples/new_task.py", ["optimizer.lr=0.01", "validate_every=50"]
    python(script, tmp_path, "steps=50", *settings)
    output = torchrun(2, script, tmp_path, "steps=300", *settings)

    errors = [
        line["validation"]["error_px"] for line in toy.lines(tmp_path) if "validation" in line
    ]
    assert "resuming from step-00000050" in output
    assert "on 2 x cpu" in output
    assert errors[-1] < min(errors[0], 0.5)
    assert len(script.read_text().splitlines()) < 60


def test_a_published_recipe_with_swapped_parts_is_trained_and_scored(tmp_path):
    save_kitti(tmp_path / "data", [box_on_wall(4 + n, 14, 48, 160) for n in range(5)])
    settings = "steps=4", "batch.size=2", "data.crop=[48,96]", "crd_fusion.max_disp=32"
    output = python(ROOT / "examples/swap_parts.py", tmp_path / "data", tmp_path / "run", *settings)

    weights, scores = toy.weights(tmp_path / "run"), ast.literal_eval(output.splitlines()[-1])
    assert [name for name in weights if name.startswith("disp_est")] == ["disp_est.sharpness"]
    assert weights["disp_est.sharpness"] != 10
    assert np.isclose(
        scores["epe"], toy.lines(tmp_path / "run")[-1]["validation"]["epe"], rtol=0.01
    )
