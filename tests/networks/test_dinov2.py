import huggingface_hub
import pytest
import torch
from torch.testing import assert_close

from theodolite import TheodoliteError
from theodolite.networks.config import BackboneConfig
from theodolite.networks.dinov2 import Dinov2
from theodolite.networks.hub import DINOV2, locate_hub_model


def test_only_the_update_is_stored_and_merging_it_changes_nothing():
    network, images = (
        Dinov2(BackboneConfig(depth=2, rank=3, frozen_blocks=1, stand_in=True)),
        torch.rand(1, 3, 28, 42),
    )
    assert {name.partition(".")[0] for name in network.state_dict()} == {"down", "up"}
    before = network(images, [1, 2])
    for update in network.up.values():
        torch.nn.init.normal_(update, std=0.1)
    tuned = network(images, [1, 2])
    assert (tuned - before).abs().mean() > 0.01
    assert_close(network.merge()(images, [1, 2]), tuned)


def test_without_a_network_the_message_says_where_to_put_the_model(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.delenv("THEODOLITE_MODELS", raising=False)
    with pytest.raises(TheodoliteError, match=r"facebook/dinov2-small.*THEODOLITE_MODELS"):
        locate_hub_model(DINOV2)
    (path := tmp_path / "dinov2-small/model.safetensors").parent.mkdir()
    path.touch()
    monkeypatch.setenv("THEODOLITE_MODELS", str(tmp_path))
    assert locate_hub_model(DINOV2) == path
