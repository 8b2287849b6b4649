import json

import pytest
import safetensors.torch
import torch
from torch import nn

from theodolite import TheodoliteError
from theodolite.io.model_file import ModelFile, Part, load_exactly, locate_weights


def test_parts_and_their_descriptions_come_back(tmp_path):
    shared = torch.rand(2, 3, 4, 4).to(memory_format=torch.channels_last)
    parts = {
        "finder": Part(weights={"a.weight": shared, "tied": shared}, architecture={"width": 3}),
        "mapper": Part(weights={"n": torch.tensor(7)}, backbone={"id": "a/b", "revision": "c"}),
    }
    ModelFile(task="face", parts=parts).halved().save(tmp_path / "m")

    finder, mapper = ModelFile.read(tmp_path / "m", task="face").parts.values()

    torch.testing.assert_close(finder.weights, {"a.weight": shared.half(), "tied": shared.half()})
    assert finder.architecture == {"width": 3}
    assert (mapper.weights["n"].dtype, mapper.backbone["revision"]) == (torch.int64, "c")


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [(None, "not a Theodolite model file"), ({"theodolite": json.dumps({"format": 99})}, "update")],
)
def test_foreign_and_later_files_are_refused(tmp_path, metadata, cause):
    safetensors.torch.save_file({"a": torch.ones(1)}, tmp_path / "m", metadata)
    with pytest.raises(TheodoliteError, match=cause):
        ModelFile.read(tmp_path / "m")


def test_weights_must_fit_exactly_and_be_finite():
    layer = nn.Linear(2, 1)
    with pytest.raises(TheodoliteError, match=r"1 missing \(bias\); 1 unknown \(b\); 1 of another"):
        load_exactly(layer, {"weight": torch.ones(2, 2), "b": torch.ones(1)}, "file")
    with pytest.raises(TheodoliteError, match="bias is not finite"):
        load_exactly(layer, layer.state_dict() | {"bias": torch.tensor([torch.nan])}, "file")


def test_a_run_gives_its_best_weights_or_else_its_last(tmp_path):
    (tmp_path / "config.yaml").touch()
    with pytest.raises(TheodoliteError, match="no weights yet"):
        locate_weights(tmp_path)
    for name in ("model.safetensors", "best.safetensors"):
        (tmp_path / name).touch()
        assert locate_weights(tmp_path) == tmp_path / name
