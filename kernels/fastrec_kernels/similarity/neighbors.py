"""The one neighbour predictor: weighted sums over whoever rated an item."""

from collections.abc import Callable

import numpy as np

from ..ranking.topn import key_of, score_of, select_smallest
from ..runtime.jit import Array, kernel
from ..sparse.csr import Csr, entries
from .cooccurrence import Block
from .row_blocks import RowBlock, by_blocks, close_row, open_row


@kernel(inline=True)
def _term(weights: Array, raters: Csr, entry: int, sums: tuple) -> tuple:
    weight = np.float64(weights[np.uint32(raters.indices[np.uint64(entry)])])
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


@kernel(inline=True)
def _sum_best(weights: Array, raters: Csr, item: int, n_best: int, keys: Array) -> tuple:
    count, floor = 0, np.float32(0)
    for entry in entries(raters.indptr, item):
        weight = weights[np.uint32(raters.indices[entry])]
        keys[np.uint64(count)] = key_of(weight, entry)
        count += weight > floor
        if count == len(keys):
            select_smallest(keys, count, n_best)
            count, floor = n_best, score_of(keys[n_best - 1])
    if count > n_best:
        select_smallest(keys, count, n_best)
    sums = (0.0, 0.0)
    for place in range(min(count, n_best)):
        sums = _term(weights, raters, keys[place] & 0xFFFFFFFF, sums)
    return sums


@kernel
def _weigh(block: RowBlock, items: Array, raters: Csr, keys: Array, out: Array) -> None:
    n_best = len(keys) // 3
    for row in range(len(block.indptr) - 1):
        weights = block.dense[open_row(block, row)]
        for place in entries(block.indptr, row):
            pair = block.order[place]
            item = items[pair]
            if 0 < n_best < raters.indptr[item + 1] - raters.indptr[item]:
                out[0, pair], out[1, pair] = _sum_best(weights, raters, item, n_best, keys)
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

    ``weights`` gives the non-negative w for a block of u.
    """
    (users, items), out = pairs, np.empty((2, len(pairs[0])))
    n_keys = 3 * n_best if n_best and n_best < raters.n_columns else 0

    def weigh(block: RowBlock, _: Array) -> None:
        _weigh(block, items, raters, np.empty(n_keys, np.int64), out)
        advance(block.indptr[-1] - block.indptr[0])

    by_blocks(weights, block_size, users, weigh)
    return out
