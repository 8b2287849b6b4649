"""Rewrite an exported graph with ONNX Runtime's own operators, which are faster on a CPU."""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx import helper

from theodolite.inference.runtime import Arrays, OnnxRuntime

DOMAIN = "com.microsoft"
_RESHAPING = {"Reshape", "Transpose", "Slice", "Squeeze", "Mul"}
"""What the exporter puts between attention's linear layers and its product. `Mul` is the scale."""


def fuse(model: onnx.ModelProto, weights: Arrays, example: Sequence[np.ndarray]) -> None:
    """Fuse attention, and let linear layers take their weights without a transposed copy.

    Args:
        model: is changed in place.
        weights: its external initialisers.
        example: inputs on which to look for attention that must not be fused.
    """
    graph, peaked = model.graph, _peaked_softmaxes(model, weights, example)
    producers = {name: node for node in graph.node for name in node.output}
    consumers = {name: node for node in graph.node for name in node.input}
    shapes = {value.name: value.type.tensor_type.shape.dim for value in graph.value_info}

    def projection(name: str) -> str:
        while producers[name].op_type in _RESHAPING:
            name = producers[name].input[0]
        return name

    replacements = {}
    for node in graph.node:
        if node.output[0] in peaked:
            replacements[node.output[0]] = _clipped_softmax(node)
        if node.op_type != "MatMul":
            continue
        [output], second = node.output, producers.get(node.input[1])
        if second and second.op_type == "Transpose" and second.input[0] in weights:
            if [list(attribute.ints) for attribute in second.attribute] == [[1, 0]]:
                inputs = [node.input[0], second.input[0]]
                product = helper.make_node("FusedMatMul", inputs, [output], domain=DOMAIN, transB=1)
                replacements[output] = [product]
        elif output.startswith("scaled_dot_product_attention") and node.input[0] not in peaked:
            scores = producers[producers[node.input[0]].input[0]]
            inputs, nodes = [*map(projection, [*scores.input, node.input[1]])], []
            if len(set(inputs)) == 1:  # One layer makes the queries, the keys and the values.
                packed, inputs = inputs[:1], [f"{output}.{part}" for part in "qkv"]
                nodes.append(helper.make_node("Split", packed, inputs, axis=2, num_outputs=3))
            [merged] = consumers[consumers[output].output[0]].output
            heads = shapes[output][1].dim_value
            attention = helper.make_node(
                "MultiHeadAttention", inputs, [merged], domain=DOMAIN, num_heads=heads
            )
            replacements[merged] = [*nodes, attention]
    if replacements:
        model.opset_import.append(helper.make_opsetid(DOMAIN, 1))
        set_nodes(graph, (new for x in graph.node for new in replacements.get(x.output[0], [x])))


def with_outputs(model: onnx.ModelProto, names: Iterable[str]) -> bytes:
    """Serialise a copy of `model` that also returns these intermediate tensors."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    copy.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    return copy.SerializeToString()


def set_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """Replace a graph's nodes, and drop whatever its outputs no longer depend on."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed([*nodes]):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    contents = {
        "node": kept[::-1],
        "initializer": [tensor for tensor in graph.initializer if tensor.name in needed],
        "value_info": [value for value in graph.value_info if value.name in needed],
    }
    copy = onnx.GraphProto(**contents)  # type: ignore[arg-type]
    for field in contents:
        graph.ClearField(field)
    graph.MergeFrom(copy)


def _peaked_softmaxes(
    model: onnx.ModelProto, weights: Arrays, example: Sequence[np.ndarray]
) -> set[str]:
    """The softmaxes that give denormal numbers, which can double attention's time on x86.

    ONNX Runtime can flush those to zero, but only by changing the mode of the caller's thread.
    """
    names = [node.output[0] for node in model.graph.node if node.op_type == "Softmax"]
    names = [name for name in names if name not in {port.name for port in model.graph.output}]
    found = OnnxRuntime(with_outputs(model, names), weights)(*example)[len(model.graph.output) :]
    return {name for name, x in zip(names, found, strict=True) if np.mean(x < 1e-35) > 1e-3}


def _clipped_softmax(node: onnx.NodeProto) -> list[onnx.NodeProto]:
    """A softmax whose smallest output is exp(-50) times its largest."""
    [scores], [name], [axis] = node.input, node.output, node.attribute
    axes, span, top, floor, clipped = (f"{name}.{number}" for number in range(5))
    return [
        helper.make_node("Constant", [], [axes], value_ints=[axis.i]),
        helper.make_node("Constant", [], [span], value_float=50.0),
        helper.make_node("ReduceMax", [scores, axes], [top]),
        helper.make_node("Sub", [top, span], [floor]),
        helper.make_node("Max", [scores, floor], [clipped]),
        helper.make_node("Softmax", [clipped], [name], axis=axis.i),
    ]
