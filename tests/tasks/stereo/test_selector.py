"""The default network, its inputs, its loss and its training data."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from tests.scenes import bad, box_on_wall
from theodolite import Stereo
from theodolite.tasks.stereo.adaptation import batch_of_one
from theodolite.tasks.stereo.loading import load_network
from theodolite.tasks.stereo.matcher.matching import census_image, match
from theodolite.tasks.stereo.pair import Pair
from theodolite.tasks.stereo.selector import candidates
from theodolite.tasks.stereo.selector import network as selector
from theodolite.tasks.stereo.selector.augment import augment
from theodolite.tasks.stereo.selector.inputs import make_inputs
from theodolite.tasks.stereo.selector.loss import selector_loss


@pytest.fixture
def network():
    return load_network("default", {})


@pytest.fixture
def inputs(network):
    left, right, _ = box_on_wall(height=123, width=171)
    return batch_of_one(
        make_inputs(left, match(census_image(left), census_image(right), 0, 30)), network
    )


def test_the_shipped_weights_beat_the_matcher_on_a_real_pair(motorcycle):
    matcher, network = (
        Stereo(method=method).predict(motorcycle.left, motorcycle.right)
        for method in ("matcher", "network")
    )
    assert bad(matcher.disparity, motorcycle.truth) < 8
    assert bad(network.disparity, motorcycle.truth) < 0.85 * bad(
        matcher.disparity, motorcycle.truth
    )

    known = np.isfinite(motorcycle.truth)
    right = np.abs(network.disparity - motorcycle.truth)[known] <= 2
    confidence = network.confidence[known]
    assert right[confidence > 0.9].mean() > 0.97
    assert right[confidence < 0.5].mean() < 0.6


def test_predicting_in_bands_gives_the_numbers_of_training(network, inputs, monkeypatch):
    monkeypatch.setattr(selector, "BAND_CELLS", 1)
    belief = torch.cat(network.predict(inputs), dim=1)
    assert torch.isclose(belief, network(inputs)[0].belief, atol=1e-3).float().mean() > 0.999


def test_no_label_gives_a_zero_loss_and_a_zero_gradient(network, inputs):
    loss = sum(selector_loss(network(inputs), torch.full((1, 1, 123, 171), torch.nan)).values())
    loss.backward()
    assert loss == 0
    assert not any(parameter.grad.any() for parameter in network.parameters())


def test_the_loss_is_least_for_the_true_disparity(network, inputs):
    truth, choices = (
        torch.tensor(box_on_wall(height=123, width=171)[2])[None, None],
        network(inputs),
    )
    losses = [sum(selector_loss(choices, truth + error).values()) for error in (0, 1, 4)]
    assert losses[0] < losses[1] < losses[2]


def test_a_fitted_plane_bridges_what_has_no_weight():
    y, x = torch.meshgrid(torch.arange(20.0), torch.arange(30.0), indexing="ij")
    plane, weight = (40 + 0.5 * x - 0.3 * y)[None, None], torch.ones(1, 1, 20, 30)
    weight[..., 8:12, :3] = 0
    assert_close(candidates.fit_planes(plane * weight, weight, 6), plane, atol=0.1, rtol=0)


def test_bits_are_counted():
    words = np.random.default_rng(0).integers(1 << 24, size=(2, 100), dtype=np.int32)
    counted = candidates._count_bits(torch.tensor(words))
    assert counted.tolist() == np.bitwise_count(words).tolist()


@pytest.mark.parametrize("seed", range(12))
def test_augmentation_keeps_the_truth_true(seed):
    left, right, truth = box_on_wall()
    pair = augment(
        Pair(left=left, right=right, truth=truth), (80, 160), np.random.default_rng(seed)
    )
    found = match(census_image(pair.left), census_image(pair.right), -25, 45).checked
    assert np.nanmedian(np.abs(found - pair.truth)) < 0.3
