"""From products to similarities and distances, 16 pairs at a time, for every route of the engine alike."""

from typing import Any, NamedTuple

import numpy as np

from ..runtime.bits import lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    fma,
    lanes_above,
    load,
    load_part,
    maximum,
    padded,
    root,
    splat,
    store,
    store_part,
    where_above,
)
from ..sparse.csr import Csr, entries

# What ``own`` and ``others`` hold: nothing; two divisors; degrees; and for the last three, sums of squares.
PRODUCT, SCALED, JACCARD, DISTANCE, MINUS_DISTANCE, CLOSENESS = range(6)
_NOTHING = np.empty(0, np.float32)
# |x|² + |y|² - 2 x·y loses its digits when it is below this share of |x|² + |y|².
_CANCELLATION = 1e-3


def with_padding(values: Array) -> Array:
    """Floats up to a whole vector. What is computed from the padding is NaN, which nothing counts or lists."""
    result = np.full(padded(len(values)), np.nan, np.float32)
    result[: len(values)] = values
    return result


class Measure(NamedTuple):
    """A formula, with a number for each query and for each other row, from ``with_padding``.

    Where there are groups, a pair from two groups is multiplied by its query's ``outsider_weights``.
    A distance that cancellation may have spoilt is redone, unless products are known to be exact.
    """

    kind: int = PRODUCT
    own: Array = _NOTHING
    others: Array = _NOTHING
    is_exact: bool = True
    own_groups: Array = _NOTHING
    other_groups: Array = _NOTHING
    outsider_weights: Array = _NOTHING

    def from_query(self, first: int) -> "Measure":
        """For the queries from a multiple of 16 on."""
        return self._replace(
            own=self.own[first:], own_groups=self.own_groups[first:], outsider_weights=self.outsider_weights[first:]
        )


@kernel(inline=True)
def _from_distances(kind: int, distances: Any) -> Any:
    if kind == CLOSENESS:
        return splat(1) / (distances + splat(1))
    return distances if kind == DISTANCE else splat(0) - distances


@kernel(inline=True)
def _apply(measure: Measure, products: Any, own: Any, others: Any) -> tuple:
    """The values, and a bit for each that is in doubt."""
    if measure.kind == SCALED:
        return products / others / own, 0
    if measure.kind == JACCARD:
        return products / (own + others - products), 0
    squares = maximum(fma(splat(-2), products, own + others), splat(0))
    doubtful = 0 if measure.is_exact else lanes_above(splat(_CANCELLATION) * (own + others), squares)
    return _from_distances(measure.kind, root(squares)), doubtful


@kernel(inline=True)
def _across_groups(values: Any, own_groups: Any, other_groups: Any, weights: Any) -> Any:
    gaps = own_groups - other_groups
    return where_above(gaps * gaps, splat(0), values * weights, values)


@kernel(inline=True)
def _redo(kind: int, left: Csr, left_row: int, right: Csr, right_row: int, out: Array, at: int) -> None:
    a, a_stop = left.indptr[left_row], left.indptr[left_row + 1]
    b, b_stop = right.indptr[right_row], right.indptr[right_row + 1]
    squares = 0.0
    while a < a_stop or b < b_stop:
        from_left = b == b_stop or (a < a_stop and left.indices[a] <= right.indices[b])
        from_right = a == a_stop or (b < b_stop and right.indices[b] <= left.indices[a])
        gap = np.float64(left.values[a] if from_left else 0) - np.float64(right.values[b] if from_right else 0)
        squares += gap * gap
        a, b = a + from_left, b + from_right
    store_part(out, at, 1, _from_distances(kind, splat(np.sqrt(squares))))


@kernel(inline=True)
def finish_lanes(measure: Measure, queries: Csr, rows: Csr, other: int, tile: Array, at: int, n_lanes: int) -> None:
    """One other row's products with a panel's queries, in place."""
    if measure.kind == PRODUCT:
        return
    others = splat(measure.others[other])
    for lane in range(0, n_lanes, LANES):
        values, doubtful = _apply(measure, load(tile, at + lane), load(measure.own, lane), others)
        store(tile, at + lane, values)
        while doubtful:
            query, doubtful = lane + lowest_bit(doubtful), doubtful & doubtful - 1
            _redo(measure.kind, queries, query, rows, other, tile, at + query)
    for lane in range(0, n_lanes if len(measure.other_groups) else 0, LANES):
        groups = load(measure.own_groups, lane), splat(measure.other_groups[other])
        store(
            tile,
            at + lane,
            _across_groups(load(tile, at + lane), groups[0], groups[1], load(measure.outsider_weights, lane)),
        )


@kernel(inline=True)
def _weigh_groups(measure: Measure, query: int, other_groups: Array, out: Array) -> None:
    own, weights = splat(measure.own_groups[query]), splat(measure.outsider_weights[query])
    for at in range(0, len(out), LANES):
        values, groups = load_part(out, at, len(out) - at), load_part(other_groups, at, len(out) - at)
        store_part(out, at, len(out) - at, _across_groups(values, own, groups, weights))


@kernel
def finish_dense(measure: Measure, queries: Csr, rows: Csr, block: Array) -> None:
    for query in range(len(block)):
        out = block[query]
        for at in range(0, len(out), LANES):
            products = load_part(out, at, len(out) - at)
            values, doubtful = _apply(measure, products, splat(measure.own[query]), load(measure.others, at))
            store_part(out, at, len(out) - at, values)
            while doubtful:
                other, doubtful = at + lowest_bit(doubtful), doubtful & doubtful - 1
                _redo(measure.kind, queries, query, rows, other, out, other)
        if len(measure.other_groups):
            _weigh_groups(measure, query, measure.other_groups, out)


@kernel
def finish_sparse(measure: Measure, block: Csr, room: Array) -> None:
    """Only for measures that are 0 where rows share nothing. ``room`` is as long as the longest row."""
    for query in range(len(block.indptr) - 1):
        span = entries(block.indptr, query)
        out = block.values[span.start : span.stop]
        for entry in span:
            room[np.uint64(entry - span.start)] = measure.others[np.uint32(block.indices[entry])]
        for at in range(0, len(out), LANES):
            products, others = load_part(out, at, len(out) - at), load_part(room, at, len(out) - at)
            store_part(out, at, len(out) - at, _apply(measure, products, splat(measure.own[query]), others)[0])
        if len(measure.other_groups):
            for entry in span:
                room[np.uint64(entry - span.start)] = measure.other_groups[np.uint32(block.indices[entry])]
            _weigh_groups(measure, query, room, out)


@kernel
def divide_by_lengths(products: Array, own_squares: Array, other_squares: Array) -> None:
    """Pearson's last step, cell by cell and in place."""
    for at in range(len(products)):
        products[at] /= max(np.sqrt(own_squares[at]) * np.sqrt(other_squares[at]), np.float32(1e-30))
