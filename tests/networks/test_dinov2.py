import huggingface_hub
import pytest
import torch
from skimage import data
from torch.testing import assert_close

from theodolite import TheodoliteError
from theodolite.networks import imagenet
from theodolite.networks.backbone import build_backbone
from theodolite.networks.config import BackboneConfig
from theodolite.networks.hub import DINOV2, locate_hub_model


def test_only_the_update_is_stored_and_merging_it_changes_nothing():
    config = BackboneConfig(depth=2, lora_rank=3, frozen_blocks=1, random_init=True)
    network, images = build_backbone(config, [1, 2]), torch.rand(1, 3, 28, 42)
    assert {name.partition(".")[0] for name in network.state_dict()} == {"down", "up"}
    before = network(images)
    for update in network.up.values():
        torch.nn.init.normal_(update, std=0.1)
    tuned = network(images)
    assert (tuned - before).abs().mean() > 0.01
    assert_close(network.merge_lora()(images), tuned)
    assert not network.state_dict()


def test_features_match_the_transformers_library():
    from transformers import Dinov2Model

    theirs = Dinov2Model.from_pretrained(DINOV2.id, revision=DINOV2.revision).eval()
    images = torch.from_numpy(data.astronaut()[:140, 150:346]).permute(2, 0, 1)[None] / 255
    with torch.no_grad():
        states = theirs(imagenet.normalise(images), output_hidden_states=True).hidden_states
        expected = torch.cat([theirs.layernorm(states[n][:, 1:]) for n in (6, 12)], dim=2)
        found = build_backbone(BackboneConfig(), [6, 12])(images)
    assert_close(found.flatten(2).mT, expected, atol=2e-4, rtol=1e-4)


def test_without_a_network_the_message_says_where_to_put_the_model(tmp_path, monkeypatch):
    def offline(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.delenv("THEODOLITE_MODELS", raising=False)
    with pytest.raises(TheodoliteError, match=r"facebook/dinov2-small.*THEODOLITE_MODELS"):
        locate_hub_model(DINOV2)
    (path := tmp_path / "dinov2-small/model.safetensors").parent.mkdir()
    path.touch()
    monkeypatch.setenv("THEODOLITE_MODELS", str(tmp_path))
    assert locate_hub_model(DINOV2) == path
