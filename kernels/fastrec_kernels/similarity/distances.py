"""Euclidean distances between sparse rows, streamed from the co-occurrence engine, and max-min clustering."""

import itertools
import threading
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.bits import lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    fma,
    highest,
    lanes_above,
    load,
    maximum,
    padded,
    root,
    splat,
    store,
    total,
    transpose_tile,
)
from ..runtime.threads import available, spread
from ..sparse.csr import Csr
from .cooccurrence import Product

# |x|² + |y|² - 2 x·y loses its digits when it is below this share of |x|² + |y|².
_CANCELLATION = 1e-3
Advance = Callable[[int], object] | None


@kernel(inline=True)
def _exact_distance(left: Csr, left_row: int, right: Csr, right_row: int) -> float:
    a, a_stop = left.indptr[left_row], left.indptr[left_row + 1]
    b, b_stop = right.indptr[right_row], right.indptr[right_row + 1]
    squares = 0.0
    while a < a_stop or b < b_stop:
        from_left = b == b_stop or (a < a_stop and left.indices[a] <= right.indices[b])
        from_right = a == a_stop or (b < b_stop and right.indices[b] <= left.indices[a])
        gap = np.float64(left.values[a] if from_left else 0) - np.float64(right.values[b] if from_right else 0)
        squares += gap * gap
        a, b = a + from_left, b + from_right
    return np.sqrt(squares)


@kernel
def _finish(queries: Csr, own: Array, rows: Csr, norms: Array, first: int, doubt: float, block: Array) -> None:
    """Turn dot products into distances in place, redoing exactly those that cancellation may have spoilt."""
    width = block.shape[1]
    for row in range(len(block)):
        for other in range(first, width, LANES):
            both = splat(own[row]) + load(norms, other)
            squares = maximum(fma(splat(-2), load(block, row * width + other), both), splat(0))
            store(block, row * width + other, root(squares))
            doubtful = lanes_above(splat(doubt) * both, squares)
            while doubtful:
                column = other + lowest_bit(doubtful)
                if column < len(rows.indptr) - 1:
                    block[row, column] = _exact_distance(queries, row, rows, column)
                doubtful &= doubtful - 1


def _adds_exactly(rows: Csr, norms: Array) -> bool:
    """Whether all values are half-integers, small enough that float32 never rounds a sum of their products."""
    return bool(norms.max() < 2**21 and (np.rint(2 * rows.values) == 2 * rows.values).all())


class Distances:
    """Distances from blocks of query rows to the rows of a matrix, in which missing means 0."""

    def __init__(self, rows: Csr, by_column: Csr) -> None:
        self.rows, self.product = rows, Product(by_column)
        self.norms = np.zeros(padded(rows.n_rows), np.float32)
        self.norms[: rows.n_rows] = rows.row_squares()
        self.is_exact = _adds_exactly(rows, self.norms)
        self.block_size = max(LANES, self.product.block_size // LANES * LANES)

    def __call__(self, queries: Csr) -> Array:
        """A dense block with padded rows."""
        own = queries.row_squares().astype(np.float32)
        return self._block(queries, own, 0, self.is_exact and _adds_exactly(queries, own))

    def _block(self, queries: Csr, own: Array, first: int, is_exact: bool) -> Array:
        block = self.product(queries, first)
        assert not isinstance(block, Csr)
        _finish(queries, own, self.rows, self.norms, first, 0.0 if is_exact else _CANCELLATION, block)
        return block

    def upper_blocks(self, reduce: Callable[[Array, int], object], advance: Advance = None) -> list:
        """Call ``reduce(block, start)`` for each block of the rows, from its own first row's column on."""

        def work(start: int, stop: int) -> object:
            rows = self.rows.slice_rows(start, stop)
            return reduce(self._block(rows, self.norms[start:stop], start, self.is_exact), start)

        return spread(work, self.rows.n_rows, self.block_size, advance)


@kernel
def _mirror(block: Array, start: int, out: Array) -> None:
    """Write a block's upper part to the matrix, and its transpose below the diagonal."""
    n, size = len(out), len(block)
    for row in range(size):
        source, target = block[row, start:n], out[start + row, start:]
        for other in range(len(target)):
            target[other] = source[other]
    tiled = n - n % LANES
    for other in range(start + size, tiled, LANES):
        for row in range(0, size, LANES):
            transpose_tile(block, row * block.shape[1] + other, out, other * n + start + row)
    for other in range(max(tiled, start + size), n):
        for row in range(size):
            out[other, start + row] = block[row, other]


def full_matrix(distances: Distances, advance: Advance = None) -> Array:
    out = np.empty((distances.rows.n_rows,) * 2, np.float32)
    distances.upper_blocks(lambda block, start: _mirror(block, start, out), advance)
    return out


@kernel
def _sum_and_max(block: Array, start: int, n: int) -> tuple[float, float]:
    """Over the pairs above the diagonal."""
    whole, top = 0.0, np.float32(0)
    for row in range(len(block)):
        values = block[row, start + row + 1 : n]
        tiled, tops = len(values) - len(values) % LANES, splat(0)
        for other in range(0, tiled, LANES):
            whole += total(load(values, other))
            tops = maximum(tops, load(values, other))
        top = max(top, highest(tops))
        for other in range(tiled, len(values)):
            whole += values[other]
            top = max(top, values[other])
    return whole, top  # type: ignore[return-value]


@kernel
def _count_closer(block: Array, start: int, radius: float, counts: Array) -> None:
    for row in range(len(block)):
        values, others = block[row, start + row + 1 : len(counts)], counts[start + row + 1 :]
        n_close = np.int32(0)
        for other in range(len(others)):
            is_close = np.int32(values[other] < radius)
            others[other] += is_close
            n_close = np.int32(n_close + is_close)
        counts[start + row] += n_close


class MaxMin(NamedTuple):
    labels: Array
    centers: Array
    alpha: float


def _densest(distances: Distances, radius: float, advance: Advance) -> int:
    """The row with the most others closer than ``radius``."""
    n = distances.rows.n_rows
    tallies: dict[int, Array] = {}
    bound = np.float32(radius)
    bound = bound if float(bound) >= radius else np.nextafter(bound, np.float32(np.inf))

    def count(block: Array, start: int) -> None:
        _count_closer(block, start, bound, tallies.setdefault(threading.get_ident(), np.zeros(n, np.int32)))

    distances.upper_blocks(count, advance)
    return int(np.sum(list(tallies.values()), axis=0).argmax())


def _distances_by_row(distances: Distances, chosen: Array) -> dict[int, Array]:
    blocks = spread(lambda a, b: distances(distances.rows.take_rows(chosen[a:b])), len(chosen), distances.block_size)
    return dict(zip(chosen.tolist(), itertools.chain(*blocks), strict=True))


def max_min(distances: Distances, alpha: float | None, advance: Advance = None) -> MaxMin:
    """Seed at the densest row; then the farthest row becomes a centre while it is beyond α × the first gap."""
    rows, n = distances.rows, distances.rows.n_rows
    sums, tops = zip(*distances.upper_blocks(lambda block, start: _sum_and_max(block, start, n), advance), strict=True)
    mean = sum(sums) / max(1, n * (n - 1) // 2)
    alpha = mean / (max(tops) or 1) if alpha is None else alpha
    centers, labels = [_densest(distances, mean, advance)], np.zeros(n, np.int32)
    nearest = distances(rows.take_rows(np.array(centers)))[0, :n].copy()
    limit, ready, n_used = alpha * float(nearest.max()), dict[int, Array](), 8
    while (gap := float(nearest[farthest := int(nearest.argmax())])) > limit or (gap > 0 and len(centers) == 1):
        if farthest not in ready:
            # Far rows tend to stay far, so fetch the likely next centres together, as many as were of use.
            size = min(2 * n_used, distances.block_size * available(), n)
            likely = np.union1d(np.argpartition(-nearest, size - 1)[:size], [farthest])
            ready, n_used = _distances_by_row(distances, likely[nearest[likely] >= min(limit, gap)]), 0
        row = ready[farthest][:n]
        labels[row < nearest] = len(centers)
        np.minimum(nearest, row, out=nearest)
        centers.append(farthest)
        n_used += 1
    return MaxMin(labels, np.array(centers, np.int32), float(alpha))
