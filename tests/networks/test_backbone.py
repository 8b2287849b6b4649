import pytest
import torch
from torch import nn

from theodolite import TheodoliteError, TheodoliteWarning
from theodolite.networks.backbone import backbone_for, extract_features, out_channels
from theodolite.networks.config import BackboneConfig
from theodolite.training import Part


class Pooled(nn.Module):
    out_channels = 3

    def __init__(self, stride, finish=lambda features: features):
        super().__init__()
        self.stride, self.finish = stride, finish

    def forward(self, images):
        self.seen = images.shape[2:]
        return self.finish(nn.functional.avg_pool2d(images, self.stride))


def test_every_cell_of_a_fine_feature_map_reaches_the_head():
    images = torch.rand(1, 3, 56, 84, requires_grad=True)
    features = extract_features(Pooled(4), images)
    features.sum().backward()
    assert features.shape == (1, 3, 4, 6)
    assert (images.grad > 0).all()


def test_a_backbone_can_ask_for_other_multiples_and_stays_aligned():
    backbone, ramp = Pooled(2), torch.linspace(0, 1, 84).expand(1, 3, 56, 84)
    backbone.size_multiple = 32
    features = extract_features(backbone, ramp)
    assert backbone.seen == (64, 96)
    assert torch.allclose(features, nn.functional.avg_pool2d(ramp, 14), atol=0.02)


@pytest.mark.parametrize(
    "finish", [lambda x: [x], lambda x: x.mean((2, 3)), lambda x: x.permute(0, 2, 3, 1)]
)
def test_a_wrong_output_is_named(finish):
    with pytest.raises(TheodoliteError, match=r"Pooled returned .* \(N, 3, h, w\)"):
        extract_features(Pooled(4, finish), torch.rand(1, 3, 56, 84))


def test_a_class_in_place_of_an_instance_is_named():
    with pytest.raises(TheodoliteError, match="an instance of nn"):
        out_channels(Pooled)


def test_another_class_than_was_trained_with_is_a_warning():
    part = Part(weights={}, backbone={"custom": "ResNet"})
    with pytest.warns(TheodoliteWarning, match="with ResNet, not with Pooled"):
        backbone_for(part, BackboneConfig(), [12], Pooled(4))
