"""The one neighbour predictor: weighted sums over whoever rated an item."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..ranking.selection import gather_best, room_for_maxima, score_of, select_smallest
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, splat, store
from ..sparse.csr import Csr, entries
from ..sparse.products import PANEL
from .cooccurrence import Block
from .row_blocks import RowBlock, by_blocks, close_row, open_row

_STRETCH = 8192


@kernel(inline=True)
def _term(weights: Array, raters: Csr, entry: int, sums: tuple) -> tuple:
    weight = np.float64(max(weights[np.uint32(raters.indices[np.uint64(entry)])], np.float32(0)))
    return sums[0] + weight * raters.values[np.uint64(entry)], sums[1] + weight


@kernel(inline=True)
def _sum_all(weights: Array, raters: Csr, item: int) -> tuple:
    even = odd = (0.0, 0.0)
    start, stop = raters.indptr[item], raters.indptr[item + 1]
    for entry in range(start, stop - 1, 2):
        even, odd = _term(weights, raters, entry, even), _term(weights, raters, entry + 1, odd)
    if (stop - start) & 1:
        even = _term(weights, raters, stop - 1, even)
    return even[0] + odd[0], even[1] + odd[1]


class _Room(NamedTuple):
    weights: Array
    keys: Array
    maxima: Array


@kernel(inline=True)
def _sum_best(weights: Array, raters: Csr, item: int, n_best: int, room: _Room) -> tuple:
    """The raters' weights are first laid side by side, so that choosing among them takes 16 at a time."""
    span, count, floor = entries(raters.indptr, item), 0, np.float32(0)
    for first in range(span.start, span.stop, _STRETCH):
        who = raters.indices[first : min(span.stop, first + _STRETCH)]
        for lane in range(0, PANEL, LANES):
            store(room.weights, len(who) + lane, splat(0))
        for place in range(len(who)):
            room.weights[place] = weights[np.uint32(who[place])]
        length = (len(who) + PANEL - 1) // PANEL * PANEL
        count, floor = gather_best(room.weights, first, length, n_best, room.keys, count, floor, room.maxima)
    if count > n_best:
        select_smallest(room.keys, count, n_best)
    weighted = total = 0.0
    for key in room.keys[: min(count, n_best)]:
        weighted, total = weighted + np.float64(score_of(key)) * raters.values[np.uint32(key)], total + score_of(key)
    return weighted, total


@kernel
def _weigh(block: RowBlock, items: Array, raters: Csr, n_best: int, room: _Room, out: Array) -> None:
    for row in range(len(block.indptr) - 1):
        weights = block.dense[open_row(block, row)]
        for place in entries(block.indptr, row):
            pair = block.order[place]
            item = items[pair]
            if 0 < n_best < raters.indptr[item + 1] - raters.indptr[item]:
                out[0, pair], out[1, pair] = _sum_best(weights, raters, item, n_best, room)
            else:
                out[0, pair], out[1, pair] = _sum_all(weights, raters, item)
        close_row(block, row)


def weighted_sums(
    weights: Callable[[Array], Block],
    block_size: int,
    pairs: tuple[Array, Array],
    raters: Csr,
    n_best: int | None = None,
    advance: Callable[[float], object] = lambda _: None,
) -> Array:
    """Σ w(u, v) r(v, i) and Σ w(u, v) for pairs (u, i), over the v in row i of ``raters``, or the best of them.

    ``weights`` gives w for a block of u. A negative one counts as 0.
    """
    (users, items), out = pairs, np.empty((2, len(pairs[0])))
    n = int(n_best) if n_best and n_best < raters.n_columns else 0

    def weigh(block: RowBlock, _: Array) -> None:
        room = _Room(aligned_empty(_STRETCH + PANEL), np.empty(2 * n + 2 * PANEL, np.int64), room_for_maxima(n))
        _weigh(block, items, raters, n, room, out)
        advance(block.indptr[-1] - block.indptr[0])

    by_blocks(weights, block_size, users, weigh)
    return out
