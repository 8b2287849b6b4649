"""The networks of pose and normals in int8, beside the same in float32."""

import cv2
import numpy as np
import pytest
from skimage import data

from theodolite import Normals, TheodoliteError
from theodolite.inference.int8 import is_calibrated_for, norms_of, quantise
from theodolite.tasks.normals import angular_errors
from theodolite.tasks.pose.loading import default_networks

REMEDY = "run: make graph NETWORK=pose"


def both_precisions(name, image, monkeypatch):
    [network] = [network for network in default_networks() if network.file.stem == name]
    monkeypatch.delenv("THEODOLITE_RUNTIME", raising=False)
    for precision in "float32", "auto":
        monkeypatch.setenv("THEODOLITE_PRECISION", precision)
        yield network.open("cpu")(image[None])


def test_heatmaps_are_close_to_those_of_float32(monkeypatch):
    crop = cv2.resize(data.astronaut()[:, :384], (168, 224), interpolation=cv2.INTER_AREA)
    (exact, present), (found, _) = both_precisions("joints", crop, monkeypatch)
    moved = np.abs(found - exact).sum((2, 3))[present > 0.5] / 2  # The share of the probability.
    assert 1e-4 < np.median(moved) < 0.06, REMEDY


def test_the_best_box_is_close_to_that_of_float32(monkeypatch):
    image = cv2.resize(data.astronaut(), (336, 336), interpolation=cv2.INTER_AREA)
    exact, found = (
        np.append(boxes[0, scores.argmax()], scores.max())
        for boxes, scores in both_precisions("people", image, monkeypatch)
    )
    assert 1e-5 < np.abs(found - exact).max() < 0.02, REMEDY


def test_normals_are_close_to_those_of_float32(monkeypatch):
    monkeypatch.delenv("THEODOLITE_RUNTIME", raising=False)
    maps = []
    for precision in "float32", "auto":
        monkeypatch.setenv("THEODOLITE_PRECISION", precision)
        maps.append(Normals(device="cpu", detail="low").predict(data.coffee()).normals)
    assert 0.05 < angular_errors(*maps).mean() < 2, "run: make graph NETWORK=normals"


def test_a_layer_is_accurate_and_cannot_overflow_without_vnni():
    rng = np.random.default_rng(0)
    spans, centre = np.geomspace(0.01, 100, 64), rng.normal(0, 5, 64)
    weight, bias = rng.normal(size=(32, 64)) / spans, rng.normal(size=32)
    inputs = centre + spans * rng.uniform(-1, 1, (200, 64))
    whole, scale, shift = quantise(weight, bias, step := spans / 127, inputs.mean(0), centre)
    found, expected = np.rint((inputs - centre) / step) @ whole.T * scale + shift, inputs @ weight.T
    assert np.std(found - bias - expected) < 0.02 * expected.std(0).mean()
    assert 2 * 255 * np.abs(whole.astype(int)).max() <= np.iinfo(np.int16).max


def test_a_calibration_serves_only_its_own_weights():
    weights = {"a": np.arange(9.0), "b": np.ones(2)}
    calibration = {"norms": norms_of(weights)}
    assert is_calibrated_for(calibration, weights | {"a": weights["a"] * (1 + 1e-6)})
    assert not is_calibrated_for(calibration, weights | {"b": np.array([1, 1.01])})


def test_an_unknown_precision_is_refused(monkeypatch):
    monkeypatch.setenv("THEODOLITE_PRECISION", "half")
    with pytest.raises(TheodoliteError, match="auto or float32"):
        default_networks()[0].open_shipped("cpu")
