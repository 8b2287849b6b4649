"""The layers of a round, as convolutions on a list of cells. Features have their channels last.

ONNX Runtime would first copy each cell's neighbours into a row, which takes as long as the product.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from theodolite.core.kernels import njit
from theodolite.tasks.stereo.selector.layout import LAYOUTS

CELLS, LANES = 6, 16
"""The block of outputs that is summed in registers. It fills 12 of AVX2's 16."""

Cells = tuple[np.ndarray, np.ndarray]
"""An (R, C) array of features, and the (N,) row in it of each listed cell."""


class RoundLayers:
    """The layers of one of `Selector`'s rounds.

    A list's features are (1 + N, C). The first row is zero, and stands for outside the image.

    Args:
        weights: those of the whole network.
        level: the round's stride is 2 to this power.
    """

    def __init__(self, weights: Mapping[str, np.ndarray], level: int) -> None:
        def layer(name: str) -> _Layer:
            return _Layer(*(weights.get(f"rounds.{level}.{name}.{x}") for x in ("weight", "bias")))

        self._read, self._up, self._decide = map(layer, ("read", "up", "decide"))
        self._skip = None if level else layer("skip")
        self._think = [*map(layer, ("think.0.first", "think.0.second") if level else ("think.0",))]
        self.layout, self.width = LAYOUTS[level], len(self._read.bias)

    def read(self, evidence: np.ndarray, coarser: Cells, skip: Cells, totals: np.ndarray) -> None:
        """Add the evidence, the last round's features and the encoder's to the (N, C) `totals`."""
        self._up.add(*coarser, totals)
        (self._skip.add if self._skip else _add_rows)(*skip, totals)
        self._read.add(evidence.reshape(-1, len(totals)).T, np.arange(len(totals)), totals)

    def think(self, features: np.ndarray, windows: Sequence[np.ndarray]) -> np.ndarray:
        """Run the 3 x 3 layers of a fine round, which must have the default number of blocks.

        Each layer runs on the list's first M cells. Its (M, 9) `windows` are rows of `features`.
        """
        hidden = self._think[0](features, windows[0])
        np.maximum(hidden, 0, out=hidden)
        if len(self._think) == 1:
            return hidden
        result = self._think[1](hidden, windows[1])
        return np.add(result, features[: len(result)], out=result)

    def decide(self, features: np.ndarray) -> np.ndarray:
        """The (outputs, N) result of the last layer, from (N, C) features."""
        decided = self._decide(features, np.arange(len(features)))
        return np.ascontiguousarray(decided[1:, : self._decide.outputs].T)


class _Layer:
    """A convolution or a linear layer, whose outputs are padded to a multiple of `LANES`."""

    def __init__(self, weight: Any, bias: np.ndarray | None = None) -> None:
        self.outputs, inputs = weight.shape[:2]
        padding = 0, -self.outputs % LANES
        taps = weight.reshape(self.outputs, inputs, -1).T
        self.weight = np.ascontiguousarray(np.pad(taps, [(0, 0), (0, 0), padding]))
        self.bias = np.pad(np.zeros(self.outputs, np.float32) if bias is None else bias, padding)

    def __call__(self, source: np.ndarray, windows: np.ndarray) -> np.ndarray:
        result = np.zeros((1 + len(windows), len(self.bias)), np.float32)
        self.add(source, windows, result[1:])
        return result

    def add(self, source: np.ndarray, windows: np.ndarray, totals: np.ndarray) -> None:
        """Add the layer's output for the rows of `source` in `windows`."""
        _convolve(source, windows.reshape(len(windows), -1), self.weight, self.bias, totals)


@njit(cache=True, nogil=True)
def _add_rows(source: np.ndarray, rows: np.ndarray, totals: np.ndarray) -> None:
    for cell in range(len(rows)):
        for channel in range(source.shape[1]):
            totals[cell, channel] += source[np.uintp(rows[cell]), channel]


@njit(cache=True, nogil=True)
def _convolve(
    source: np.ndarray,
    windows: np.ndarray,
    weight: np.ndarray,
    bias: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Add the bias to each `totals[n]`, and every `source[windows[n, tap]] @ weight[tap]`."""
    for first in range(0, len(windows), CELLS):
        for tap in range(len(weight)):
            for lane in range(0, len(bias), LANES):
                _add_block(source, windows, weight, totals, (first, tap, lane))
        for cell in range(first, min(first + CELLS, len(windows))):
            for channel in range(len(bias)):
                totals[np.uintp(cell), channel] += bias[channel]


@intrinsic
def _add_block(_: Any, source: Any, windows: Any, weight: Any, totals: Any, start: Any) -> Any:
    """One block of `_convolve`. LLVM would not keep the sums of a plain loop in registers."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds, vector = signature.args, ir.VectorType(ir.FloatType(), LANES)
        arrays = [context.make_array(kinds[n])(context, builder, values[n]) for n in range(4)]
        first, tap, lane = cgutils.unpack_tuple(builder, values[4])

        def item(number: int, *index: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, kinds[number], arrays[number], index)

        def lanes(number: int, *index: Any) -> Any:
            return builder.bitcast(item(number, *index, lane), vector.as_pointer())

        # Past the end of the list, the first cell is computed again.
        count = builder.extract_value(arrays[1].shape, 0)
        cells = [builder.add(first, first.type(n)) for n in range(CELLS)]
        cells = [builder.select(builder.icmp_signed("<", n, count), n, first) for n in cells]
        rows = [builder.load(item(1, n, tap)) for n in cells]
        before = [builder.load(lanes(3, n), align=4) for n in cells]
        sums = [cgutils.alloca_once_value(builder, value) for value in before]
        broadcast = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)
        with cgutils.for_range(builder, builder.extract_value(arrays[0].shape, 1)) as channel:
            weights = builder.load(lanes(2, tap, channel.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                value = builder.load(item(0, row, channel.index))
                single = builder.insert_element(vector(None), value, first.type(0))
                factors = builder.shuffle_vector(single, single, broadcast)
                product = builder.fmul(factors, weights, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        for cell, total in zip(cells, sums, strict=True):
            builder.store(builder.load(total), lanes(3, cell), align=4)
        return context.get_dummy_value()

    return types.void(source, windows, weight, totals, start), emit
