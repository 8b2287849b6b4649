"""The check that guards every export. Each task tests its own networks."""

import pytest
import torch

from theodolite import TheodoliteError
from theodolite.inference.export import write_onnx
from theodolite.inference.graph import Graph


def test_a_network_that_remembers_its_first_size_is_not_kept(tmp_path):
    lengths = iter([3, 5, 3])  # Right at both sizes in PyTorch, and a constant once traced.
    export = Graph(
        name="mean",
        network=torch.nn.Identity(),
        forward=lambda _, values: (values / next(lengths),),
        examples=lambda: ((torch.ones(3),), (torch.ones(5),)),
        inputs={"values": ""},
        outputs={"shares": ""},
    )
    with pytest.raises(TheodoliteError, match=r"differs from PyTorch by 0\.67"):
        write_onnx(export, tmp_path)
    assert not [*tmp_path.iterdir()]
