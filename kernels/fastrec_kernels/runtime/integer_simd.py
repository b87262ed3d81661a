"""Vectors of integers for kernels: 512 bits as eight words, and 32 signed lanes of 16 bits."""

import operator
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from .simd import LANES, address, broadcast, overload_operator, vector, vector_type

LINE_BYTES, SHORT_LANES = 64, 32

_BYTE, _SHORT, _INT, _WORD = (ir.IntType(bits) for bits in (8, 16, 32, 64))
_LINE, _WORDS = ir.VectorType(_BYTE, LINE_BYTES), ir.VectorType(_WORD, 8)
_SHORTS, _FLOATS = ir.VectorType(_SHORT, SHORT_LANES), ir.VectorType(ir.FloatType(), LANES)
words, shorts = vector_type(_WORDS), vector_type(_SHORTS)

for _symbol, _instruction in (
    (operator.and_, "and_"),
    (operator.or_, "or_"),
    (operator.xor, "xor"),
    (operator.lshift, "shl"),
    (operator.rshift, "lshr"),
):
    overload_operator(_symbol, _instruction, words)
overload_operator(operator.add, "add", shorts)
overload_operator(operator.sub, "sub", shorts)
overload_operator(operator.mul, "mul", shorts)
overload_operator(operator.rshift, "ashr", shorts)


@intrinsic
def splat_word(_: Any, value: Any) -> Any:
    return words(types.int64), lambda _c, builder, _s, args: broadcast(builder, args[0], _WORDS.count)


@intrinsic
def load_words(_: Any, array: Any, offset: Any) -> Any:
    """64 bytes of an array of bytes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(builder.load(address(context, builder, array, args[0], args[1], _LINE), align=1), _WORDS)

    return words(array, types.int64), emit


@intrinsic
def store_words(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(
            builder.bitcast(args[2], _LINE), address(context, builder, array, args[0], args[1], _LINE), align=1
        )

    return types.void(array, types.int64, words), emit


@intrinsic
def load_counts(_: Any, array: Any, offset: Any) -> Any:
    """16 unsigned bytes, as floats."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counts = builder.load(address(context, builder, array, args[0], args[1], ir.VectorType(_BYTE, LANES)), align=1)
        return builder.sitofp(builder.zext(counts, ir.VectorType(_INT, LANES)), _FLOATS)

    return vector(array, types.int64), emit


@intrinsic
def splat_short(_: Any, value: Any) -> Any:
    return shorts(types.int16), lambda _c, builder, _s, args: broadcast(builder, args[0], SHORT_LANES)


@intrinsic
def load_shorts(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, args[0], args[1], _SHORTS), align=2)

    return shorts(array, types.int64), emit


@intrinsic
def as_floats(_: Any, value: Any) -> Any:
    """The two halves of 32 lanes."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        halves = [ir.VectorType(_INT, LANES)(list(range(first, first + LANES))) for first in (0, LANES)]
        floats = [builder.sitofp(builder.shuffle_vector(args[0], args[0], half), _FLOATS) for half in halves]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(vector, 2)(shorts), emit  # type: ignore[attr-defined]
