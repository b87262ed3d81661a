"""The engine's dense routes. A panel lays a block of query rows out by column, one lane for each query.

Another row's products with all of them are then a sum of its columns' lines. Columns that no query has share
one line of zeros, so a panel stays small however many columns there are. Every route is exact for the values
that it takes, and floats are added in the order of their columns, so a pair's product never depends on its route.
"""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.integer_simd import (
    LINE_BYTES,
    SHORT_LANES,
    as_floats,
    load_counts,
    load_shorts,
    load_words,
    splat_short,
    splat_word,
    store_words,
)
from ..runtime.jit import Array, kernel, method
from ..runtime.simd import LANES, aligned_zeros, fma, load, splat, store
from ..sparse.csr import Csr, entries
from ..sparse.products import PANEL, fma4, load4, store4

_MOST_IN_A_BYTE = 248  # entries, in whole groups of eight
_BYTE_BIAS = 128
_LARGEST_HALVES = 40  # so that 16 bits hold the products of 20 entries

put, multiply = method("put"), method("multiply")


@kernel(inline=True)
def _line(panel: Any, others: Csr, entry: int) -> np.int64:
    """Where the line of an entry's column starts."""
    return np.int64(panel.slots[np.uint32(others.indices[np.uint64(entry)])])


@kernel(inline=True)
def _add_three(a: Any, b: Any, c: Any) -> tuple:
    """A carry-save adder: the carries and the sums of three planes."""
    either = a ^ b
    return (a & b) | (either & c), either ^ c


@kernel(inline=True)
def _add_eight(planes: tuple, lines: tuple) -> tuple:
    """Harley and Seal's tree of adders, and a ripple through the higher planes."""
    a, ones = _add_three(planes[0], lines[0], lines[1])
    b, ones = _add_three(ones, lines[2], lines[3])
    c, twos = _add_three(planes[1], a, b)
    a, ones = _add_three(ones, lines[4], lines[5])
    b, ones = _add_three(ones, lines[6], lines[7])
    d, twos = _add_three(twos, a, b)
    carry3, fours = _add_three(planes[2], c, d)
    carry4 = planes[3] & carry3
    carry5 = planes[4] & carry4
    carry6 = planes[5] & carry5
    upper = planes[3] ^ carry3, planes[4] ^ carry4, planes[5] ^ carry5, planes[6] ^ carry6
    return ones, twos, fours, upper[0], upper[1], upper[2], upper[3], planes[7] ^ (planes[6] & carry6)


@kernel(inline=True)
def _swap(low: Any, high: Any, distance: int, mask: int) -> tuple:
    differ = ((low >> splat_word(distance)) ^ high) & splat_word(mask)
    return low ^ (differ << splat_word(distance)), high ^ differ


@kernel(inline=True)
def _store_as_bytes(planes: tuple, out: Array) -> None:
    """Transpose each byte's 8 by 8 bits across the planes: byte k of vector j becomes the count of its bit j."""
    a, b = _swap(planes[0], planes[1], 1, 0x5555555555555555)
    c, d = _swap(planes[2], planes[3], 1, 0x5555555555555555)
    e, f = _swap(planes[4], planes[5], 1, 0x5555555555555555)
    g, h = _swap(planes[6], planes[7], 1, 0x5555555555555555)
    (a, c), (b, d) = _swap(a, c, 2, 0x3333333333333333), _swap(b, d, 2, 0x3333333333333333)
    (e, g), (f, h) = _swap(e, g, 2, 0x3333333333333333), _swap(f, h, 2, 0x3333333333333333)
    for place, (low, high) in enumerate(((a, e), (b, f), (c, g), (d, h))):
        low, high = _swap(low, high, 4, 0x0F0F0F0F0F0F0F0F)
        store_words(out, place * LINE_BYTES, low)
        store_words(out, (place + 4) * LINE_BYTES, high)


@kernel(inline=True)
def _bits(panel: Any, others: Csr, entry: int, last: int) -> Any:
    """An entry's line, or zeros past the last."""
    return load_words(panel.lines, _line(panel, others, min(entry, last)) * (entry <= last))


@kernel(inline=True)
def _eight_lines(panel: Any, others: Csr, at: int, last: int) -> tuple:
    return (
        _bits(panel, others, at, last),
        _bits(panel, others, at + 1, last),
        _bits(panel, others, at + 2, last),
        _bits(panel, others, at + 3, last),
        _bits(panel, others, at + 4, last),
        _bits(panel, others, at + 5, last),
        _bits(panel, others, at + 6, last),
        _bits(panel, others, at + 7, last),
    )


class Bits(NamedTuple):
    """For rows of ones: a bit for each of 512 queries, added up in planes."""

    slots: Array
    lines: Array
    counts: Array

    @kernel(inline=True)
    def put(self, at: int, lane: int, value: float) -> None:
        self.lines[at + lane % LINE_BYTES] |= 1 << lane // LINE_BYTES

    @kernel(inline=True)
    def multiply(self, others: Csr, row: int, out: Array, at: int, n_lanes: int) -> None:
        first, end, zero = others.indptr[row], others.indptr[row + 1], splat_word(0)
        for start in range(first, max(end, first + 1), _MOST_IN_A_BYTE):
            planes, entry, stop = (
                (zero, zero, zero, zero, zero, zero, zero, zero),
                start,
                min(end, start + _MOST_IN_A_BYTE),
            )
            while entry + 8 <= stop:
                planes = _add_eight(planes, _eight_lines(self, others, entry & 0xFFFFFFFF, 1 << 62))
                entry += 8
            if entry < stop:
                planes = _add_eight(planes, _eight_lines(self, others, entry, stop - 1))
            _store_as_bytes(planes, self.counts)
            for lane in range(0, n_lanes, LANES):
                counts = load_counts(self.counts, lane)
                store(out, at + lane, counts if start == first else counts + load(out, at + lane))


@kernel(inline=True)
def _flush(sums: Any, out: Array, at: int, is_first: bool) -> None:
    for place, half in enumerate(as_floats(sums)):
        store(out, at + place * LANES, fma(half, splat(0.25), splat(0) if is_first else load(out, at + place * LANES)))


class Bytes(NamedTuple):
    """For stars and half stars: a byte of halves for each of 128 queries, multiplied in 16 bits.

    Two queries share a lane, as 256 × one + the other + 128. The lane's sums and its upper byte's give both, with no
    widening. ``halves`` are the other rows' values, and ``run`` is how many products 16 bits can hold.
    """

    slots: Array
    lines: Array
    halves: Array
    run: int

    @kernel(inline=True)
    def put(self, at: int, lane: int, value: float) -> None:
        self.lines[at + lane % (2 * SHORT_LANES)] += np.int16(2 * value) << 8 * (lane >= 2 * SHORT_LANES)

    @kernel(inline=True)
    def multiply(self, others: Csr, row: int, out: Array, at: int, n_lanes: int) -> None:
        first, end, eight = others.indptr[row], others.indptr[row + 1], splat_short(8)
        start = first
        while True:
            a = b = upper_a = upper_b = bias = splat_short(0)
            for entry in range(start, min(end, start + self.run)):
                line, value = _line(self, others, entry), splat_short(self.halves[np.uint64(entry)])
                x, y = load_shorts(self.lines, line), load_shorts(self.lines, line + SHORT_LANES)
                a, b, bias = a + value * x, b + value * y, bias + value
                upper_a, upper_b = upper_a + value * (x >> eight), upper_b + value * (y >> eight)
            bias = bias * splat_short(_BYTE_BIAS)
            a, b = a - upper_a * splat_short(256) - bias, b - upper_b * splat_short(256) - bias
            for place, sums in enumerate((a, b, upper_a, upper_b)):
                _flush(sums, out, at + place * SHORT_LANES, start == first)
            start += self.run
            if start >= end:
                return


class Floats(NamedTuple):
    """For any values: a float for each of 64 queries."""

    slots: Array
    lines: Array

    @kernel(inline=True)
    def put(self, at: int, lane: int, value: float) -> None:
        self.lines[at + lane] = value

    @kernel(inline=True)
    def multiply(self, others: Csr, row: int, out: Array, at: int, n_lanes: int) -> None:
        sums = splat(0), splat(0), splat(0), splat(0)
        for entry in entries(others.indptr, row):
            sums = fma4(others.values[entry], load4(self.lines, _line(self, others, entry)), sums)
        store4(out, at, sums)


class Route(NamedTuple):
    """A kind of panel: its queries, the type and length of a line, and the cycles that an entry takes."""

    n_lanes: int
    dtype: Any
    line_size: int
    cycles: float


BITS, BYTES, FLOATS = Route(512, np.uint8, 64, 2.5), Route(128, np.int16, 64, 4.0), Route(PANEL, np.float32, PANEL, 6.0)


@kernel
def largest_in_halves(values: Array) -> Any:
    """The largest size of the values in halves: 0 if all are ones, and -1 if bytes cannot take them."""
    largest, are_ones, are_halves = np.int32(0), True, True
    for place in range(len(values)):
        size = min(abs(values[place] + values[place]), np.float32(_LARGEST_HALVES + 0.5))
        largest = max(largest, np.int32(size))
        are_halves &= np.floor(size) == size
        are_ones &= values[place] == 1
    return 0 if are_ones else max(largest, 1) if are_halves else -1


def route_for(own_halves: int, other_halves: int) -> Route:
    return FLOATS if min(own_halves, other_halves) < 0 else BYTES if own_halves or other_halves else BITS


@kernel
def _number_lines(columns: Array, line_size: int, slots: Array) -> int:
    size = line_size
    for column in columns:
        if not slots[np.uint32(column)]:
            slots[np.uint32(column)] = size
            size += line_size
    return size


@kernel
def _lay_out(panel: Any, queries: Csr) -> None:
    for lane in range(len(queries.indptr) - 1):
        for entry in entries(queries.indptr, lane):
            put(panel, _line(panel, queries, entry), lane, queries.values[entry])


def panel_of(route: Route, queries: Csr, halves: Array, largest_product: int) -> Any:
    slots = np.zeros(queries.n_columns, np.uint32)
    size = _number_lines(queries.indices, route.line_size, slots)
    if size >= 2**32:
        raise MemoryError(f"A block of rows has {size // route.line_size:,} distinct columns, which is too many")
    lines = aligned_zeros(size * np.dtype(route.dtype).itemsize // 4).view(route.dtype)
    panel: Any = Floats(slots, lines)
    if route is BITS:
        panel = Bits(slots, lines, aligned_zeros(route.n_lanes // 4).view(np.uint8))
    elif route is BYTES:
        lines[:] = _BYTE_BIAS
        panel = Bytes(slots, lines, halves, (2**15 - 1) // largest_product)
    _lay_out(panel, queries)
    return panel
