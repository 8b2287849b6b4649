"""Make the int8 version of a shipped graph, from the activations that real pictures give.

Linear layers take bytes and give floats. A network of convolutions and ReLUs stays in bytes from
end to end. Attention, normalisation and all else stay in float32.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

from theodolite.inference.fusion import DOMAIN, set_nodes, with_outputs
from theodolite.inference.int8 import norms_of, quantise, quantise_weights
from theodolite.inference.runtime import Arrays, OnnxRuntime
from theodolite.networks import imagenet

MIN_WEIGHTS = 60_000
"""A smaller linear layer gains too little."""
MAX_ERROR = 0.06
"""A linear layer stays in float32 if int8 changes its output by more, relative to its spread."""
SMOOTHINGS = 0.35, 0.5, 0.65, 0.8
"""The exponents to try. At 0 all channels share a step, and at 1 each fills its byte."""
TOKENS = 12
"""How many tokens of each run are kept to choose among those."""
PARTS = "weight", "scale", "bias"


class Plan:
    """Which nodes of a float32 graph can be quantised.

    Attributes:
        linear: the name and the input of each linear layer, by its output after the bias.
        chain: the convolutions that lead to a ReLU or end a residual block, and the nodes in
            between, by their outputs.
    """

    def __init__(self, model: onnx.ModelProto, weights: Arrays) -> None:
        producers = {name: node for node in model.graph.node for name in node.output}
        self.linear: dict[str, tuple[str, str]] = {}
        self.chain: dict[str, onnx.NodeProto] = {}

        def leading_to(name: str) -> Iterator[onnx.NodeProto | None]:
            node = producers.get(name)
            if node is None or node.op_type not in ("Conv", "Add", "MaxPool", "Relu"):
                yield None
            elif node.input[0] not in producers:
                yield None  # Converting the graph's input would take longer than this layer.
            elif name not in self.chain:
                for earlier in () if node.op_type == "Conv" else node.input:
                    yield from leading_to(earlier)
                yield node

        def ends_residual_block(total: onnx.NodeProto) -> bool:
            last = producers.get(total.input[0])
            relu = last and last.op_type == "Conv" and self.chain.get(last.input[0])
            return bool(relu) and self.chain[relu.input[0]].input[0] == total.input[1]

        for node in model.graph.node:
            [output, *_], first = node.output, producers.get(node.input[0]) if node.input else None
            if node.op_type == "Relu" and all(nodes := [*leading_to(output)]):
                self.chain |= {each.output[0]: each for each in nodes}
            elif node.op_type == "Add" and ends_residual_block(node):
                self.chain |= {node.input[0]: first, output: node}
            elif node.op_type == "Add" and first and first.op_type == "FusedMatMul":
                source, weight = first.input
                layer = weight.removesuffix(".weight")
                if weights[weight].size >= MIN_WEIGHTS and node.input[1] == f"{layer}.bias":
                    self.linear[output] = layer, source

        self.stored = {name: name for name in self.chain}
        """The tensor whose range each one of the chain is stored in. Bytes clip, as a ReLU does."""
        for name, node in reversed(self.chain.items()):
            if node.op_type in ("Relu", "MaxPool"):
                self.stored[node.input[0]] = self.stored[name]
        for node in self.chain.values():
            self.stored.setdefault(node.input[0], node.input[0])


class Observer:
    """A runtime that runs the float32 graph, and gathers statistics of its activations."""

    def __init__(self, model: onnx.ModelProto, weights: Arrays) -> None:
        plan, self.outputs = Plan(model, weights), len(model.graph.output)
        self.names = sorted({*plan.stored.values(), *(x for _, x in plan.linear.values())})
        self.runtime = OnnxRuntime(with_outputs(model, self.names), weights)
        self.ranges: dict[str, list[np.ndarray]] = defaultdict(list)
        """For each run, the (3, C) lowest, mean and highest value of each channel."""
        self.tokens: dict[str, list[np.ndarray]] = defaultdict(list)
        self.rng = np.random.default_rng(0)

    def __call__(self, *inputs: np.ndarray) -> list[np.ndarray]:
        outputs = self.runtime(*inputs)
        for name, values in zip(self.names, outputs[self.outputs :], strict=True):
            if values.ndim == 4:
                rows = np.moveaxis(values, 1, 0).reshape(values.shape[1], -1).T
            else:
                rows = values.reshape(-1, values.shape[-1])
                self.tokens[name].append(self.rng.choice(rows, TOKENS))
            self.ranges[name].append(np.stack([rows.min(0), rows.mean(0), rows.max(0)]))
        return outputs[: self.outputs]


class Quantiser:
    """Rewrites a graph in place, and collects the calibration that `quantise_weights` needs."""

    def __init__(self, model: onnx.ModelProto, weights: Arrays, seen: Observer) -> None:
        self.graph, self.weights, self.seen = model.graph, weights, seen
        self.plan = Plan(model, weights)
        self.calibration = {"norms": norms_of(weights)}
        self.nodes: list[onnx.NodeProto] = []
        self.errors: dict[str, float] = {}
        """The relative error of each linear layer in int8."""
        self.bytes: dict[str, str] = {}
        """The quantised form of each tensor of the chain."""
        self.grids = self._chain_grids()
        self.producers = {name: node for node in self.graph.node for name in node.output}
        self.uses = Counter(name for node in self.graph.node for name in node.input)
        self.products: dict[str, tuple[str, str]] = {}
        """The quantised input and the name of each linear layer in int8, by its output."""

    def run(self) -> None:
        for node in self.graph.node:
            if node.output[0] in self.plan.chain:
                self._chain(node)
            elif node.op_type == "Split" and node.input[0] in self.products:
                self._split(node)
            elif node.op_type == "Mul" and node.input[1] in self.products:
                self._scaled(node)
            elif not (node.output[0] in self.plan.linear and self._linear(node.output[0])):
                self.nodes.append(node)
        for name, array in quantise_weights(self.weights, self.calibration).items():
            if name not in self.weights:
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                tensor = self.graph.initializer.add(name=name, data_type=kind, dims=array.shape)
                tensor.data_location = tensor.EXTERNAL
                tensor.external_data.add(key="location", value="weights")
        set_nodes(self.graph, self.nodes)

    def _linear(self, output: str) -> bool:
        """Quantise a linear layer with the best smoothing. False if that is not good enough."""
        layer, source = self.plan.linear[output]
        weight, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        lows, means, highs = np.stack(self.seen.ranges[source], axis=1)
        low, mean, high = lows.min(0), means.mean(0), highs.max(0)
        if np.max(high - low) == 0:  # The input is a constant.
            return False
        centre, span = (low + high) / 2, np.maximum(high - low, 1e-3 * np.max(high - low))
        tokens, influence = np.concatenate(self.seen.tokens[source]), np.abs(weight).max(0) + 1e-9
        expected, trials = tokens @ weight.T + bias, []
        before = self.producers[source]
        for exponent in SMOOTHINGS:
            step, zero = span**exponent / influence ** (1 - exponent), 128
            if before.op_type in ("Gelu", "Relu"):  # One zero point suits all channels.
                below, above = max(np.max(-low / step), 0), np.max(high / step)
                step *= (below + above) / 255
                zero = round(255 * below / (below + above))
                centre = (128 - zero) * step
            else:
                step *= np.max(span / step) / 255
            whole, scale, shift = quantise(weight, bias, step, mean, centre)
            found = np.rint((tokens - centre) / step) @ whole.T.astype(np.float32) * scale + shift
            error = np.std(found - expected) / np.sqrt(expected.var(0).mean())
            trials.append((error, step, centre, zero))
        self.errors[layer], step, centre, zero = min(trials, key=lambda trial: trial[0])
        if self.errors[layer] > MAX_ERROR:
            return False

        self._record(layer, step=step, mean=mean, centre=centre)
        per_step, offset = self._constant(1 / step), self._constant(centre / step)
        if before.op_type == "LayerNormalization" and self.uses[source] == 1:
            # ONNX Runtime computes whatever depends on weights alone once, when it starts.
            gain, shift = (self._add("Mul", name, per_step) for name in before.input[1:])
            counts = self._add(
                before.op_type, before.input[0], gain, self._add("Sub", shift, offset)
            )
            self.nodes[-1].attribute.extend(before.attribute)
        else:
            counts = self._add("Mul", source, per_step)
            if before.op_type not in ("Gelu", "Relu"):
                counts = self._add("Sub", counts, offset)
        grid = self._constant(np.float32(1)), self._constant(np.uint8(zero))
        self.products[output] = self._add("QuantizeLinear", counts, *grid), layer
        self._product(self.products[output][0], *(f"{layer}/{x}" for x in PARTS), output)
        return True

    def _split(self, node: onnx.NodeProto) -> None:
        """Split a layer's weights in place of its output."""
        counts, layer = self.products[node.input[0]]
        for part in PARTS:
            names = [f"{output}/{part}" for output in node.output]
            self.nodes.append(
                helper.make_node(
                    "Split", [f"{layer}/{part}"], names, axis=-1, num_outputs=len(names)
                )
            )
        for output in node.output:
            self._product(counts, *(f"{output}/{part}" for part in PARTS), output)

    def _scaled(self, node: onnx.NodeProto) -> None:
        """Multiply LayerScale into the layer before it."""
        assert node.input[0] in self.weights
        counts, layer = self.products[node.input[1]]
        scale, bias = (self._add("Mul", f"{layer}/{part}", node.input[0]) for part in PARTS[1:])
        self._product(counts, f"{layer}/weight", scale, bias, node.output[0])

    def _product(self, counts: str, weight: str, scale: str, bias: str, output: str) -> None:
        one, zero = self._constant(np.float32(1)), self._constant(np.uint8(128))
        inputs = counts, weight, one, scale, zero, "", bias
        self._add("MatMulIntegerToFloat", *inputs, output=output, domain=DOMAIN)

    def _chain_grids(self) -> dict[str, tuple[np.ndarray, np.float32, np.uint8]]:
        """For each tensor of the chain: a gain for each channel, a scale, and the zero point.

        A channel's step is its gain times the scale. Tensors that are added share their gains.
        """
        stored = self.plan.stored
        groups = {name: {name} for name in stored.values()}
        for name, node in self.plan.chain.items():
            if node.op_type == "Add":
                joined = set().union(*(groups[stored[x]] for x in (name, *node.input)))
                groups |= dict.fromkeys(joined, joined)
        grids = {}
        for name, group in groups.items():
            peaks = np.max([np.abs(self.seen.ranges[x]).max(1).mean(0) for x in group], axis=0)
            gain = np.sqrt(np.maximum(peaks, 0.05 * np.median(peaks) + 1e-6))
            lows, _, highs = np.stack(self.seen.ranges[name], axis=1) / gain
            # The extremes of a typical picture. Clipping rarer ones costs less than coarser steps.
            low, high = min(np.median(lows.min(1)), 0), max(np.median(highs.max(1)), 0)
            scale = np.float32(max(high - low, 1e-3) / 255)  # A layer may be dead.
            grids[name] = gain, scale, np.uint8(round(-low / scale))
        return {name: grids[target] for name, target in stored.items()}

    def _chain(self, node: onnx.NodeProto) -> None:
        [output], source = node.output, node.input[0]
        gain, scale, zero = self.grids[output]
        if node.op_type == "Conv":
            input_gain, input_scale, input_zero = self.grids[source]
            if source not in self.bytes:
                even = self._divided(source, input_gain)
                self.bytes[source] = self._add("QuantizeLinear", even, *self._grid(source))
            layer = node.input[1].removesuffix(".weight")
            mean = np.mean(self.seen.ranges[self.plan.stored[source]], axis=0)[1]
            self._record(layer, step=input_gain * input_scale, mean=mean, output_step=gain * scale)
            one, weight = self._constant(np.float32(1)), (f"{layer}/weight", f"{layer}/scale")
            result = self._add(
                "QLinearConv",
                *(self.bytes[source], one, self._constant(input_zero)),
                *(*weight, self._constant(np.int8(0))),
                *(one, self._constant(zero), f"{layer}/bias"),
            )
            self.nodes[-1].attribute.extend(node.attribute)
        elif node.op_type == "Add":
            terms = [item for x in node.input for item in (self.bytes[x], *self._grid(x))]
            result = self._add("QLinearAdd", *terms, *self._grid(output), domain=DOMAIN)
        elif node.op_type == "MaxPool":
            result = self._add("MaxPool", self.bytes[source])
            self.nodes[-1].attribute.extend(node.attribute)
        else:
            result = self.bytes[source]
        self.bytes[output] = result
        # The float32 form is dropped again unless a node outside the chain reads it.
        even = self._add("DequantizeLinear", result, *self._grid(output))
        self._add("Mul", even, self._constant(gain[:, None, None]), output=output)

    def _divided(self, source: str, gain: np.ndarray) -> str:
        """Divide by a gain for each channel. A picture's normalisation joins in, as one step.

        ONNX Runtime would move the three channels last for those, where its arithmetic is slow.
        """
        if len(gain) > 3:
            return self._add("Div", source, self._constant(gain[:, None, None]))
        pixels = self.producers[self.producers[source].input[0]].input[0]
        terms = 1 / gain, 0 * gain, np.float32(imagenet.MEAN), np.float32(imagenet.STD) ** 2
        normalised = self._add("BatchNormalization", pixels, *map(self._constant, terms))
        self.nodes[-1].attribute.append(helper.make_attribute("epsilon", 0.0))
        return normalised

    def _grid(self, name: str) -> list[str]:
        return [self._constant(value) for value in self.grids[name][1:]]

    def _record(self, layer: str, **arrays: np.ndarray) -> None:
        self.calibration |= {f"{layer}/{key}": x.astype(np.float32) for key, x in arrays.items()}

    def _constant(self, value: np.ndarray | np.generic) -> str:
        name = f"constant{len(self.graph.initializer)}"
        self.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def _add(self, kind: str, *inputs: str, output: str = "", domain: str | None = None) -> str:
        output = output or f"int8_{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [output], domain=domain))
        return output
