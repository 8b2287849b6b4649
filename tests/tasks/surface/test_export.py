"""The network outside PyTorch: as an exported file, and in the ONNX runtime."""

import numpy as np
import pytest
import torch

from tests.clouds import ball
from tests.exports import run
from theodolite import Surface
from theodolite.tasks.surface import NetworkConfig, ShapeAsPoints


def test_the_exported_network_takes_any_number_of_points(cli, tiny_run, tmp_path):
    status, _, said = cli("export", "surface", "--weights", tiny_run("surface"), "-o", tmp_path)
    assert (status, said) == (0, "")

    points = np.float32(0.5 + 0.4 * ball(1237))[None]
    found = run(tmp_path / "surface.onnx", points=points)
    network = Surface(method="network", weights=tiny_run("surface"), device="cpu").network
    with torch.no_grad():
        moved, normals = network(torch.from_numpy(points))
    np.testing.assert_allclose(found["moved"], moved, atol=1e-5)
    np.testing.assert_allclose(found["normals"], normals, atol=1e-3)


def test_both_runtimes_give_the_same_mesh(monkeypatch):
    config = NetworkConfig(
        planes=("xz", "xy"), grid=8, width=8, offsets=0, unet=False, resolution=32
    )
    network, meshes = ShapeAsPoints(config), []
    for runtime in "torch", "onnx":
        monkeypatch.setenv("THEODOLITE_RUNTIME", runtime)
        surface = Surface(method="network", weights=network, device="cpu")
        meshes.append(surface.predict(ball()))
    in_torch, in_onnx = ((mesh.area, mesh.signed_volume()) for mesh in meshes)
    assert in_onnx == pytest.approx(in_torch, rel=1e-4)


def test_exporting_the_default_asks_for_weights(cli, tmp_path):
    status, _, said = cli("export", "surface", "-o", tmp_path)
    assert (status, "--weights" in said) == (2, True)
