"""Single machine instructions that Numba does not expose: bit counts, bit casts, prefetching and atomics."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

BLOCK_WORDS = 8


@intrinsic
def count_bits(_: Any, word: Any) -> Any:
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.ctpop(args[0])


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not 0."""
    return types.int64(types.int64), lambda _c, builder, _s, args: builder.cttz(args[0], ir.IntType(1)(1))


@intrinsic
def float_to_bits(_: Any, value: Any) -> Any:
    return types.int32(types.float32), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(32))


@intrinsic
def double_to_bits(_: Any, value: Any) -> Any:
    return types.int64(types.float64), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.IntType(64))


@intrinsic
def bits_to_float(_: Any, bits: Any) -> Any:
    return types.float32(types.int32), lambda _c, builder, _s, args: builder.bitcast(args[0], ir.FloatType())


def _element(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]])


def _prefetcher(to_write: bool) -> Any:
    """An instruction that starts to bring an element's cache line in. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address, word = builder.bitcast(_element(context, builder, signature, args), cgutils.voidptr_t), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, word(int(to_write)), word(3), word(1)])  # keep it near; it is data

    return intrinsic(lambda _, array, at: (types.void(array, types.int64), emit))


prefetch, prefetch_to_write = _prefetcher(False), _prefetcher(True)


@intrinsic
def atomic_read(_: Any, counters: Any, index: Any) -> Any:
    """Read an int64, and see everything that its writer did before."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_element(context, builder, signature, args), "acquire", 8)

    return types.int64(counters, types.int64), emit


@intrinsic
def atomic_advance(_: Any, counters: Any, index: Any, expected: Any) -> Any:
    """Add 1 to an int64 if it still has the expected value, and say whether it had."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = _element(context, builder, signature, args)
        outcome = builder.cmpxchg(address, args[2], builder.add(args[2], args[2].type(1)), "seq_cst")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.int64, types.int64), emit


@intrinsic
def intersect_block(_: Any, words: Any, left: Any, right: Any, out: Any) -> Any:
    """Write the AND of two stretches of 8 words to a third, and return its number of bits."""
    block = ir.VectorType(ir.IntType(64), BLOCK_WORDS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        a, b, target = (
            builder.bitcast(_element(context, builder, signature, (args[0], at)), block.as_pointer()) for at in args[1:]
        )
        both = builder.and_(builder.load(a, align=8), builder.load(b, align=8))
        builder.store(both, target, align=8)
        for name, returns in (("ctpop", block), ("vector.reduce.add", block.element)):
            kind = ir.FunctionType(returns, [block])
            both = builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v8i64"), [both])
        return both

    return types.int64(words, types.int64, types.int64, types.int64), emit
