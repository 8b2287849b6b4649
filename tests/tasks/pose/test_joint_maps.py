import numpy as np
import pytest
import torch
from torch.testing import assert_close

from theodolite.tasks.pose.top_down.decode import decode
from theodolite.tasks.pose.top_down.loss import joint_loss
from theodolite.tasks.pose.top_down.network import JointMaps


def maps_at(places, deviation=4.0):
    """Gaussians in a crop of 252 x 196, whose first cell spans the pixels from -0.5 to 3."""
    y, x = torch.meshgrid(
        3.5 * torch.arange(72) + 1.25, 3.5 * torch.arange(56) + 1.25, indexing="ij"
    )
    squared = (x - places[..., 0, None, None]) ** 2 + (y - places[..., 1, None, None]) ** 2
    return JointMaps(-squared / (2 * deviation**2), torch.zeros(places.shape[:2]))


@pytest.fixture
def places():
    return 40 + torch.rand(2, 17, 2) * torch.tensor([110, 170])


def test_decoding_finds_a_joint_between_cells(places):
    assert_close(decode(maps_at(places))[0], places, atol=0.05, rtol=0)


def test_decoding_takes_the_likelier_of_two_places_and_is_that_sure():
    likely, other = (torch.tensor(place).expand(1, 17, 2) for place in ([30.0, 40], [170.0, 210]))
    both = torch.logaddexp(
        maps_at(likely, 2).places + np.log(7), maps_at(other, 2).places + np.log(3)
    )

    found, similarity = decode(JointMaps(both, torch.zeros(1, 17)))

    assert_close(found, likely, atol=0.1, rtol=0)
    assert_close(similarity[0, 5:], torch.full((12,), 0.7), atol=0.02, rtol=0)


def test_the_loss_is_the_divergence_between_two_gaussians(places):
    hips = torch.zeros(2, 17, 1)
    hips[:, 11:13] = 1
    labels = torch.cat([places, hips], dim=2)

    def loss(shift):
        maps = maps_at(places + torch.tensor([shift, 0]), deviation=7)
        return float(joint_loss(maps, labels, torch.ones(2, 17))["place"])

    assert loss(0) == pytest.approx(0, abs=1e-3)
    assert loss(7) == pytest.approx(0.5, abs=1e-3)


def test_joints_that_a_data_set_never_labels_teach_nothing(places):
    maps = JointMaps(*(values.requires_grad_() for values in maps_at(places)))
    labels, present = torch.cat([places + 9, torch.ones(2, 17, 1)], dim=2), torch.ones(2, 17)
    labels[:, :5], present[:, :5] = torch.tensor([-900.0, 4000, 0]), torch.nan

    sum(joint_loss(maps, labels, present).values()).backward()

    for gradient in (maps.places.grad.abs().sum((2, 3)), maps.presence.grad.abs()):
        assert (gradient[:, :5] == 0).all()
        assert (gradient[:, 5:] > 0).all()
