import cv2
import numpy as np
import pytest

from theodolite.tasks.stereo.data.generated import GeneratedPair, generate_pair
from theodolite.training.generated import render_missing


def warp_errors(pair, offset=0.0):
    """Grey levels between the left view and the warped right one, where both see the surface."""
    y, x = np.indices(pair.truth.shape, np.float32)
    source = x - pair.truth
    unoccluded = source <= np.minimum.accumulate(source[:, ::-1], axis=1)[:, ::-1]
    shared = cv2.erode(np.uint8(unoccluded & (source >= 1)), np.ones((3, 3))) > 0
    assert shared.mean() > 0.3
    warped = cv2.remap(np.float32(pair.right), source + offset, y, cv2.INTER_LINEAR)
    return np.abs(warped - pair.left).mean(axis=2)[shared]


@pytest.mark.parametrize("seed", range(6))
def test_warping_the_right_view_by_the_disparity_gives_the_left(seed):
    pair = generate_pair(np.random.default_rng(seed), (144, 256))
    errors = warp_errors(pair)
    assert np.median(errors) < 1.5
    assert errors.mean() < 0.9 * min(warp_errors(pair, offset).mean() for offset in (-0.5, 0.5))


def test_a_cached_pair_is_the_pair_of_its_seed(tmp_path, monkeypatch):
    monkeypatch.setenv("THEODOLITE_CACHE", str(tmp_path))
    samples = GeneratedPair.first(2, series=1, size=(24, 32))
    render_missing(samples)
    stored, fresh = samples[1].load(), generate_pair(np.random.default_rng((1, 1)), (24, 32))
    np.testing.assert_array_equal(stored.right, fresh.right)
    np.testing.assert_allclose(stored.truth, fresh.truth, rtol=1e-3)
