"""A vector of 16 floats for kernels. LLVM splits it on machines with narrower registers.

``load`` and ``store`` address a C-contiguous array by flat offset.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, models, overload, register_model

from .jit import Array

LANES = 16
# With 32 wide registers a kernel can hold 16 sums at once; with fewer it would spill them.
_features = numba.config.CPU_FEATURES
WIDE_REGISTERS = "+avx512f" in (codegen.get_host_cpu_features() if _features is None else _features)

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class VectorType(types.Type):
    def __init__(self, layout: Any) -> None:
        super().__init__(str(layout))


_LAYOUTS: dict[str, Any] = {}


def vector_type(layout: Any) -> VectorType:
    _LAYOUTS[str(layout)] = layout
    return VectorType(layout)


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _LAYOUTS[numba_type.name])


vector = vector_type(_VECTOR)


def padded(length: int) -> int:
    """The next multiple of the vector width."""
    return -(-length // LANES) * LANES


def _aligned(allocate: Callable[..., Array], shape: tuple[int, ...]) -> Array:
    """Floats that start on a cache line, so that no vector straddles two."""
    size = math.prod(shape)
    raw = allocate(size + LANES, np.float32)
    skip = -raw.ctypes.data % 64 // 4
    return raw[skip : skip + size].reshape(shape)


def aligned_zeros(*shape: int) -> Array:
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> Array:
    return _aligned(np.empty, shape)


def pad_rows(rows: Array) -> Array:
    """An aligned copy of a matrix, with zero columns up to a multiple of the vector width."""
    result = aligned_zeros(len(rows), padded(rows.shape[1]))
    result[:, : rows.shape[1]] = rows
    return result


def call(builder: Any, name: str, returns: Any, *args: Any) -> Any:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes))


def broadcast(builder: Any, value: Any, n_lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, n_lanes)(ir.Undefined), value, _INT(0))
    return _shuffle(builder, single, single, [0] * n_lanes)


def address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any, layout: Any = _VECTOR) -> Any:
    """A pointer to a vector that starts at an element of an array."""
    assert array_type.layout == "C" and context.get_data_type(array_type.dtype) == layout.element
    view = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for index in (offset, builder.add(offset, offset.type(layout.count - 1))):
            cgutils.do_boundscheck(context, builder, index, view.nitems)
    return builder.bitcast(builder.gep(view.data, [offset]), layout.as_pointer())


@intrinsic
def load(_: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(address(context, builder, array, *args), align=4)

    return vector(array, types.int64), emit


@intrinsic
def store(_: Any, array: Any, offset: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], address(context, builder, array, *args[:2]), align=4)

    return types.void(array, types.int64, vector), emit


def _first_lanes(builder: Any, count: Any) -> Any:
    limit = builder.trunc(
        builder.select(builder.icmp_signed(">", count, count.type(LANES)), count.type(LANES), count), _INT
    )
    lanes = ir.VectorType(_INT, LANES)
    return builder.icmp_signed("<", lanes(list(range(LANES))), broadcast(builder, limit, LANES))


def _masked(context: Any, builder: Any, array_type: Any, args: Any, value: Any, is_store: bool) -> Any:
    view = context.make_array(array_type)(context, builder, args[0])
    if context.enable_boundscheck:
        width = builder.select(builder.icmp_signed(">", args[2], args[2].type(LANES)), args[2].type(LANES), args[2])
        cgutils.do_boundscheck(context, builder, builder.add(args[1], builder.sub(width, width.type(1))), view.nitems)
    place = [builder.bitcast(builder.gep(view.data, [args[1]]), _VECTOR.as_pointer()), _INT(4)]
    place.append(_first_lanes(builder, args[2]))
    if is_store:
        return call(builder, "llvm.masked.store.v16f32.p0", ir.VoidType(), value, *place)
    return call(builder, "llvm.masked.load.v16f32.p0", _VECTOR, *place, value)


@intrinsic
def load_part(_: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to ``count`` floats, which is at least 1, and zeros in the other lanes. Nothing past them is read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _masked(context, builder, array, args, _VECTOR([0.0] * LANES), is_store=False)

    return vector(array, types.int64, types.int64), emit


@intrinsic
def store_part(_: Any, array: Any, offset: Any, count: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _masked(context, builder, array, args, args[3], is_store=True)

    return types.void(array, types.int64, types.int64, vector), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """A number in every lane."""
    return vector(types.float32), lambda _c, builder, _s, args: broadcast(builder, args[0], LANES)


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """``a * b + c`` for vectors or floats, in one instruction where the machine has it."""
    kind, suffix = (vector, "v16f32") if a == vector else (types.float32, "f32")
    return kind(kind, kind, kind), lambda _c, builder, _s, args: call(
        builder, f"llvm.fmuladd.{suffix}", args[0].type, *args
    )


def _add(builder: Any, a: Any, b: Any) -> Any:
    return builder.fadd(a, b)


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", b, a), b, a)


def _smaller(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", b, a), b, a)


def _lanewise(combine: Callable[..., Any], kind: Any = vector) -> Any:
    @intrinsic
    def operation(_: Any, a: Any, b: Any) -> Any:
        return kind(kind, kind), lambda _c, builder, _s, args: combine(builder, *args)

    return operation


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while half := value.type.count // 2:
            low, high = (_shuffle(builder, value, value, [*range(at, at + half)]) for at in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, _INT(0))

    @intrinsic
    def reduction(_: Any, value: Any) -> Any:
        return types.float32(vector), emit

    return reduction


def overload_operator(symbol: Any, instruction: str, kind: Any = vector) -> None:
    operation = _lanewise(lambda builder, a, b: getattr(builder, instruction)(a, b), kind)

    @overload(symbol, jit_options={"forceinline": True})
    def _(a, b):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202 (Numba compares annotations)
        return (lambda a, b: operation(a, b)) if a == kind and b == kind else None


overload_operator(operator.add, "fadd")
overload_operator(operator.sub, "fsub")
overload_operator(operator.mul, "fmul")
overload_operator(operator.truediv, "fdiv")

# These two keep their first argument where the second is NaN.
maximum = _lanewise(_larger)
minimum = _lanewise(_smaller)
total = _across_lanes(_add)
highest = _across_lanes(_larger)
lowest = _across_lanes(_smaller)


@intrinsic
def lanes_above(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which ``a > b``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(vector, vector), emit


@intrinsic
def where_above(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])

    return vector(vector, vector, vector, vector), emit


@intrinsic
def where_bits(_: Any, bits: Any, then: Any, otherwise: Any) -> Any:
    """Choose each lane by one of a word's lowest 16 bits."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        flags = builder.bitcast(builder.trunc(args[0], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        return builder.select(flags, *args[1:])

    return vector(types.int64, vector, vector), emit


@intrinsic
def root(_: Any, value: Any) -> Any:
    return vector(vector), lambda _c, builder, _s, args: call(builder, "llvm.sqrt.v16f32", _VECTOR, *args)


@intrinsic
def transpose_tile(_: Any, source: Any, source_at: Any, target: Any, target_at: Any) -> Any:
    """Copy 16 by 16 floats between two matrices, transposed in registers by four rounds of interleaving."""
    half = LANES // 2
    weaves = [[first + lane // 2 + LANES * (lane % 2) for lane in range(LANES)] for first in (0, half)]

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def rows_of(array_type: Any, array: Any, at: Any) -> list[Any]:
            width = builder.extract_value(context.make_array(array_type)(context, builder, array).shape, 1)
            starts = (builder.add(at, builder.mul(width, width.type(row))) for row in range(LANES))
            return [address(context, builder, array_type, array, start) for start in starts]

        rows = [builder.load(place, align=4) for place in rows_of(source, *args[:2])]
        for _round in range(4):
            rows = [_shuffle(builder, rows[row], rows[row + half], weave) for row in range(half) for weave in weaves]
        for row, place in zip(rows, rows_of(target, *args[2:]), strict=True):
            builder.store(row, place, align=4)

    return types.void(source, types.int64, target, types.int64), emit


@intrinsic
def pair_sums(_: Any, a: Any, b: Any) -> Any:
    """The sums of neighbouring lanes, of ``a`` and then of ``b``. Four rounds give the totals of 16 vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.fadd(*(_shuffle(builder, args[0], args[1], [*range(first, 2 * LANES, 2)]) for first in (0, 1)))

    return vector(vector, vector), emit
