"""The default method's solver, and its use of threads."""

import cv2
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.clouds import ring
from theodolite import Surface
from theodolite.core import threads
from theodolite.tasks.surface import sampling
from theodolite.tasks.surface.spectral import grid
from theodolite.tasks.surface.spectral.grid import MARGIN, PoissonGrid


@pytest.fixture(params=[True, False], ids=["with IPP", "without IPP"])
def each_fft(request):
    before = cv2.ipp.useIPP()
    cv2.ipp.setUseIPP(request.param)
    yield
    cv2.ipp.setUseIPP(before)


@pytest.mark.usefixtures("each_fft")
@pytest.mark.parametrize("shape", [(12, 16, 10), (15, 9, 25), (8, 27, 20), (9, 10, 15)])
def test_the_solve_matches_a_plain_fft_for_odd_and_even_sides(shape, monkeypatch):
    monkeypatch.setattr(grid, "SLAB_NODES", 500)
    cell, width = 0.5, 0.3
    solver = PoissonGrid(np.zeros(3), (np.array(shape) - 2 * MARGIN) * cell, cell, 0)
    source = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    source[0], source[1] = 0, -np.abs(source[1])
    squares = sum(k**2 for k in np.ix_(*(2 * np.pi * np.fft.fftfreq(n, cell) for n in shape)))
    squares[0, 0, 0] = np.inf
    spectrum = np.fft.fftn(source) * np.exp(-0.5 * width**2 * squares) / squares / cell**3

    assert solver.shape == shape
    assert_allclose(solver.solve(source, width), np.fft.ifftn(spectrum).real, atol=1e-5)


def test_duplicate_points_count_once():
    points = ring().astype(np.float32)
    sample = sampling.sample_cloud(np.vstack([points, points[::2], points[::3]]))
    assert_array_equal(sample.indices, sampling.sample_cloud(points).indices)


def test_a_dense_clouds_mesh_does_not_depend_on_the_number_of_threads(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLED", 1500)
    monkeypatch.setattr(grid, "NODES_PER_THREAD", 10_000)
    meshes = []
    for count in (1, 3):
        for module in (threads, grid):
            monkeypatch.setattr(module, "core_count", lambda count=count: count)
        meshes.append(Surface(cell=0.03).predict(ring(40_000)))
    assert_array_equal(meshes[0].vertices, meshes[1].vertices)
    assert meshes[0].figures() == meshes[1].figures()
