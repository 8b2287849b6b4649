"""The default network in ONNX Runtime and numba must give the numbers of its PyTorch module."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.scenes import bad, box_on_wall, wall
from theodolite import Stereo
from theodolite.core import threads
from theodolite.io.model_file import ModelFile
from theodolite.tasks.stereo import network_inputs
from theodolite.tasks.stereo.loading import DEFAULT_WEIGHTS, load_network, open_runner
from theodolite.tasks.stereo.selector import evidence, kernels, tiled

EVERYWHERE = {"edges_only": False}


@pytest.fixture(autouse=True)
def default_runtime(monkeypatch):
    monkeypatch.delenv("THEODOLITE_RUNTIME", raising=False)


def crop(motorcycle, height, width):
    return [
        view[150 : 150 + height, 250 : 250 + width].copy()
        for view in (motorcycle.left, motorcycle.right)
    ]


@pytest.mark.parametrize("edges_only", [False, True])
@pytest.mark.parametrize("size", [(123, 171), (100, 202), (9, 70), (1, 3)])
def test_tiles_and_lists_give_the_numbers_of_pytorch(motorcycle, monkeypatch, edges_only, size):
    monkeypatch.setattr(tiled, "TILE", (10, 14))
    monkeypatch.setattr(tiled, "BAND_CELLS", 1)
    monkeypatch.setattr(tiled, "PIECE_CELLS", 401)
    monkeypatch.setenv("THEODOLITE_PRECISION", "float32")
    inputs = network_inputs(*crop(motorcycle, *size), min_disparity=-3, max_disparity=60)
    inputs["of_right"][..., 40:50, 30:45] = np.nan
    settings = {"edges_only": edges_only}
    ours = Stereo(settings=settings, device="cpu")._runner.runtime
    assert isinstance(ours, tiled.TiledSelector)
    reference = open_runner(load_network(None, settings), "cpu").runtime
    for found, expected in zip(ours(*inputs.values()), reference(*inputs.values()), strict=True):
        assert np.isclose(found, expected, atol=2e-3).mean() > 0.998


def test_int8_is_close_to_float32(motorcycle, monkeypatch):
    views, maps = crop(motorcycle, 200, 400), []
    for precision in "float32", "auto":
        monkeypatch.setenv("THEODOLITE_PRECISION", precision)
        maps.append(Stereo(device="cpu").predict(*views).disparity)
    assert not np.array_equal(*maps), "run: make graph NETWORK=stereo"
    assert np.median(np.abs(maps[0] - maps[1])) < 0.03
    assert bad(*maps, 1) < 2


def test_the_result_does_not_depend_on_the_cores(motorcycle, monkeypatch):
    views, stereo, maps = crop(motorcycle, 120, 400), Stereo(device="cpu"), []
    for cores in 1, 4:
        for module in threads, tiled:
            monkeypatch.setattr(module, "core_count", lambda cores=cores: cores)
        maps.append(pickle.loads(pickle.dumps(stereo)).predict(*views).disparity)
    assert bad(*maps, 0.01) < 0.1


def test_the_fine_rounds_run_only_near_edges(monkeypatch):
    masks, near_edges = [], evidence.CandidateMaps.near_edges
    monkeypatch.setattr(
        evidence.CandidateMaps, "near_edges", lambda x: masks.append(near_edges(x)) or masks[-1]
    )
    left, right, truth = box_on_wall()
    assert bad(Stereo(device="cpu").predict(left, right).disparity, truth) < 3
    outline = np.diff(truth, axis=0) != 0
    assert masks[1][1:][outline].mean() > 0.8
    assert max(mask.mean() for mask in masks) < 0.25


def test_a_scene_without_edges_is_right():
    assert bad(Stereo().predict(*wall(7)).disparity[:, 10:], 7, 0.5) < 1


def test_consensus_and_older_weights_refine_every_pixel(tmp_path):
    model = ModelFile.read(DEFAULT_WEIGHTS)
    part = model.parts["network"]
    older = {name: value for name, value in part.architecture.items() if name != "edges_only"}
    replace(model, parts={"network": replace(part, architecture=older)}).save(
        tmp_path / "a.safetensors"
    )

    def predict(**options):
        return Stereo(**options).predict(*box_on_wall()[:2]).disparity

    everywhere = predict(settings=EVERYWHERE)
    assert_array_equal(predict(weights=tmp_path / "a.safetensors"), everywhere)
    assert not np.array_equal(predict(), everywhere)
    assert_array_equal(predict(consensus=True), predict(consensus=True, settings=EVERYWHERE))


def test_adapted_weights_keep_the_fast_runtime(monkeypatch):
    monkeypatch.setenv("THEODOLITE_PRECISION", "float32")
    views, stereo = box_on_wall()[:2], Stereo(device="cpu", consensus=False)
    before = Stereo(settings=EVERYWHERE).predict(*views).disparity
    stereo.adapt([views], steps=1)
    assert isinstance(stereo._runner.runtime, tiled.TiledSelector)
    after = stereo.predict(*views).disparity
    in_pytorch = Stereo(weights=stereo.network).predict(*views).disparity
    assert not stereo.network.config.edges_only
    assert bad(after, in_pytorch, 1e-3) < 1 < bad(after, before, 1e-3)


def test_the_logarithm_is_exact_to_float32():
    values = np.float32([0, *np.geomspace(1e-6, 1e6, 999)])
    values = np.concatenate([values, -values])
    expected = np.sign(values) * np.log1p(np.abs(values, dtype=float))
    kernels.signed_log(values)
    assert_allclose(values, expected, rtol=3e-7, atol=2e-7)
