"""The check that guards every export. Each task tests its own networks."""

from unittest.mock import Mock

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from theodolite import TheodoliteError
from theodolite.inference import export
from theodolite.inference.export import write_onnx
from theodolite.inference.graph import Graph
from theodolite.inference.runtime import open_runtime
from theodolite.inference.stored import StoredNetwork


def test_a_network_that_remembers_its_first_size_is_not_kept(tmp_path):
    lengths = iter([3, 5, 3])  # Right at both sizes in PyTorch, and a constant once traced.
    graph = Graph(
        name="mean",
        network=torch.nn.Identity(),
        forward=lambda _, values: (values / next(lengths),),
        examples=lambda: ((torch.ones(3),), (torch.ones(5),)),
        inputs={"values": ""},
        outputs={"shares": ""},
    )
    with pytest.raises(TheodoliteError, match=r"differs from PyTorch by 0\.67"):
        write_onnx(graph, tmp_path)
    assert not [*tmp_path.iterdir()]


def test_a_conversion_is_cached_and_survives_damage(tmp_path, monkeypatch):
    monkeypatch.setenv("THEODOLITE_RUNTIME", "onnx")
    monkeypatch.setenv("THEODOLITE_CACHE", str(tmp_path))
    layer, inputs = torch.nn.Linear(32, 32), torch.randn(4, 32)
    graph = Graph(
        name="layer",
        network=layer,
        forward=lambda network, x: [network(x)],
        inputs={"x": ""},
        outputs={"y": ""},
        examples=lambda: ((inputs[:2],), (inputs[:3],)),
    )
    converted = export.convert(graph)
    monkeypatch.setattr(export, "convert", convert := Mock(return_value=converted))

    def conversions_so_far():
        [found] = open_runtime(graph, "cpu")(inputs.numpy())
        assert found == pytest.approx(layer(inputs).detach().numpy(), abs=1e-5)
        return convert.call_count

    assert [conversions_so_far(), conversions_so_far()] == [1, 1]
    [file] = tmp_path.glob("onnx-*/*")
    data = file.read_bytes()
    file.write_bytes(data[:2000] + bytes([data[2000] ^ 1]) + data[2001:])
    assert [conversions_so_far(), conversions_so_far()] == [2, 2]
    file.unlink()
    file.mkdir()  # Not even root can replace a folder with a file.
    assert conversions_so_far() == 3


def test_a_weightless_graph_runs_other_weights_of_its_shapes(tmp_path, monkeypatch):
    monkeypatch.delenv("THEODOLITE_RUNTIME", raising=False)

    def stored(width):
        layer = torch.nn.Linear(width, 3 * 16)

        def attend(network, tokens):
            heads = network(tokens).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
            return [scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)]

        graph = Graph(
            name="attention",
            network=layer,
            forward=attend,
            inputs={"tokens": ""},
            outputs={"attended": ""},
            examples=lambda: ((torch.randn(2, 5, width),), (torch.randn(3, 7, width),)),
        )
        weights = {name: tensor.numpy() for name, tensor in layer.state_dict().items()}
        return StoredNetwork(
            file=tmp_path / "a.onnx", settings={}, weights=lambda: weights, graph=lambda: graph
        )

    export.write_weightless(first := stored(64))
    assert b"MultiHeadAttention" in (written := first.file.read_bytes())
    assert len(written) < first.weights()["weight"].nbytes / 2
    second = stored(64)
    assert export.difference_from_pytorch(second.graph(), second.open_shipped("cpu")) < 1e-5
    assert stored(32).open_shipped("cpu") is None
