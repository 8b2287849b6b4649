"""A numba type for 32 unsigned bytes in one vector register.

The operations are LLVM's portable vector instructions, so the same source becomes AVX2, AVX-512
or NEON. They exist only inside compiled functions, and none of them checks bounds.

Numba's cache watches only the calling kernel's file: touch `sgm.py` after a change here.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 32

_BYTE, _INDEX = ir.IntType(8), ir.IntType(32)
_VECTOR = ir.VectorType(_BYTE, LANES)


class Lanes(types.Type):
    """The type of a vector."""

    def __init__(self) -> None:
        super().__init__(name="Lanes")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


_lanes = Lanes()


def _call(builder: Any, name: str, returns: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(returns, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}i8")
    return builder.call(function, arguments)


def _shuffle(builder: Any, first: Any, second: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, LANES), picks))


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    start = context.make_array(array_type)(context, builder, array).data
    return builder.bitcast(builder.gep(start, [offset]), _VECTOR.as_pointer())


def _binary(emit: Callable[[Any, Any, Any], Any], returns: Any = _lanes) -> Any:
    def define(_: Any, first: Any, second: Any) -> Any:
        return returns(_lanes, _lanes), lambda _, builder, __, values: emit(builder, *values)

    return intrinsic(define)


def _first_equal(builder: Any, first: Any, second: Any) -> Any:
    bits = builder.bitcast(builder.icmp_unsigned("==", first, second), _INDEX)
    return builder.zext(builder.cttz(bits, cgutils.false_bit), ir.IntType(64))


minimum = _binary(lambda builder, a, b: _call(builder, "umin", _VECTOR, a, b))
add = _binary(lambda builder, a, b: _call(builder, "uadd.sat", _VECTOR, a, b))
"""Add the lanes, saturating at 255."""
subtract = _binary(lambda builder, a, b: builder.sub(a, b))
hamming = _binary(lambda builder, a, b: _call(builder, "ctpop", _VECTOR, builder.xor(a, b)))
"""Count the bits that differ in each lane."""
lane_before = _binary(lambda builder, a, b: _shuffle(builder, a, b, [*range(31, 63)]))
"""Given two consecutive vectors, return the left neighbour of each lane of the second."""
lane_after = _binary(lambda builder, a, b: _shuffle(builder, a, b, [*range(1, 33)]))
"""Given two consecutive vectors, return the right neighbour of each lane of the first."""
first_equal = _binary(_first_equal, types.int64)
"""The first lane in which two vectors agree, or `LANES` if none does."""


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    """Load a vector from a contiguous uint8 array, at a byte `offset`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=1)

    return _lanes(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store a vector in a contiguous uint8 array, at a byte `offset`."""

    def emit(context: Any, builder: Any, _: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=1)
        return context.get_dummy_value()

    return types.void(array, types.intp, _lanes), emit


@intrinsic
def splat(_: Any, byte: Any) -> Any:
    """Make a vector with the same byte in every lane."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        single = builder.insert_element(ir.Constant(_VECTOR, None), values[0], _INDEX(0))
        return _shuffle(builder, single, single, [0] * LANES)

    return _lanes(types.uint8), emit


@intrinsic
def reduce_min(_: Any, vector: Any) -> Any:
    """The minimum over a vector's lanes."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        return _call(builder, "vector.reduce.umin", _BYTE, values[0])

    return types.uint8(_lanes), emit


@intrinsic
def where(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    """`chosen` in the lanes where `condition` is not zero, and `otherwise` in the rest."""

    def emit(_: Any, builder: Any, __: Any, values: Any) -> Any:
        holds = builder.icmp_unsigned("!=", values[0], ir.Constant(_VECTOR, None))
        return builder.select(holds, values[1], values[2])

    return _lanes(_lanes, _lanes, _lanes), emit
