"""Euclidean distances between sparse rows, streamed from the co-occurrence engine, and max-min clustering."""

import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.bits import count_bits
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    highest,
    lanes_above,
    load,
    maximum,
    padded,
    splat,
    store,
    total,
    transpose_tile,
    where_above,
)
from ..runtime.threads import available, spread
from ..sparse.csr import Csr
from .cooccurrence import Product
from .measures import DISTANCE, Measure, with_padding
from .panels import largest_in_halves

Advance = Callable[[int], object] | None


def _adds_exactly(largest_halves: int, squares: Array) -> bool:
    """Whether all values are half-integers, small enough that float32 never rounds a sum of their products."""
    return bool(largest_halves >= 0 and squares.max(initial=0) < 2**21)


class Distances:
    """Distances from blocks of query rows to the rows of a matrix, in which missing means 0."""

    def __init__(self, rows: Csr) -> None:
        self.rows, self.product, squares = rows, Product(rows), rows.row_squares()
        self.squares, self.is_exact = with_padding(squares), _adds_exactly(self.product.largest_in_halves, squares)

    def measure(self, queries: Csr, kind: int = DISTANCE) -> Measure:
        own = queries.row_squares()
        is_exact = self.is_exact and _adds_exactly(largest_in_halves(queries.values), own)
        return Measure(kind, with_padding(own), self.squares, is_exact)

    def __call__(self, queries: Csr, first: int = 0) -> Array:
        return self.product(queries, self.measure(queries), first)  # type: ignore[return-value]

    def over_pairs(self, reducer_for: Callable[[int, int], Any], advance: Advance) -> None:
        """Sweep each panel of the rows, from its own first row on. A reducer is told where the panel ends."""

        def work(first: int, last: int) -> None:
            queries = self.rows.slice_rows(first, last)
            self.product.sweep(queries, self.measure(queries), lambda *_: reducer_for(first, last), first)

        spread(work, self.rows.n_rows, self.product.panel_size, advance)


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

    def work(start: int, stop: int) -> None:
        _mirror(distances(distances.rows.slice_rows(start, stop), start), start, out)

    spread(work, len(out), min(128, distances.product.block_size), advance)
    return out


class _SumAndMax(NamedTuple):
    """Over ordered pairs: one with a row past ``last`` stands for its mirror image too."""

    last: int
    results: Array

    @kernel(inline=True)
    def take(self, tile: Array, first: int, n_lanes: int) -> None:
        whole, tops = 0.0, splat(0)
        for place in range(LANES):
            sums = splat(0)
            for lane in range(0, n_lanes, LANES):
                values = maximum(splat(0), load(tile, place * tile.shape[1] + lane))
                sums, tops = sums + values, maximum(tops, values)
            whole += total(sums)
        self.results[0] += whole if first < self.last else 2 * whole
        self.results[1] = max(self.results[1], highest(tops))


class _CountCloser(NamedTuple):
    last: int
    radius: float
    own_counts: Array
    counts: Array

    @kernel(inline=True)
    def take(self, tile: Array, first: int, n_lanes: int) -> None:
        radius, own = splat(self.radius), self.counts[self.last - len(self.own_counts) :]
        for place in range(LANES if first >= self.last else 0):
            count = 0
            for lane in range(0, n_lanes, LANES):
                count += count_bits(lanes_above(radius, load(tile, place * tile.shape[1] + lane)))
            self.counts[first + place] += count
        for lane in range(0, n_lanes, LANES):
            closer = splat(0)
            for place in range(LANES):
                closer = where_above(radius, load(tile, place * tile.shape[1] + lane), closer + splat(1), closer)
            store(self.own_counts, lane, closer)
        for lane in range(n_lanes):
            own[lane] += np.int32(self.own_counts[lane])


class MaxMin(NamedTuple):
    labels: Array
    centers: Array
    alpha: float


def _mean_and_max(distances: Distances, advance: Advance) -> tuple[float, float]:
    n, size = distances.rows.n_rows, distances.product.panel_size
    results = np.zeros((-(-n // size), 8))  # a cache line for each panel
    distances.over_pairs(lambda first, last: _SumAndMax(last, results[first // size]), advance)
    return results[:, 0].sum() / max(1, n * (n - 1)), results[:, 1].max()


def _densest(distances: Distances, radius: float, advance: Advance) -> int:
    """The row with the most others closer than ``radius``."""
    tallies: dict[int, Array] = {}
    # A float32 is below the radius exactly if it is below the next float32 up from it.
    bound = np.float32(radius)
    bound = bound if bound >= np.float64(radius) else np.nextafter(bound, np.float32(np.inf))

    def reducer(first: int, last: int) -> _CountCloser:
        if (thread := threading.get_ident()) not in tallies:
            tallies[thread] = np.zeros(padded(distances.rows.n_rows), np.int32)
        return _CountCloser(padded(last), float(bound), np.empty(padded(last - first), np.float32), tallies[thread])

    distances.over_pairs(reducer, advance)
    return int(np.sum(list(tallies.values()), axis=0).argmax())


@kernel
def _add_center(row: Array, label: int, nearest: Array, labels: Array) -> None:
    for other in range(len(nearest)):
        labels[other] = np.int32(label) if row[other] < nearest[other] else labels[other]
        nearest[other] = min(row[other], nearest[other])


def _distances_by_row(distances: Distances, chosen: Array) -> dict[int, Array]:
    size = distances.product.block_size
    blocks = spread(lambda start, stop: distances(distances.rows.take_rows(chosen[start:stop])), len(chosen), size)
    return dict(zip(chosen.tolist(), (row for block in blocks for row in block), strict=True))


def max_min(distances: Distances, alpha: float | None, advance: Advance = None) -> MaxMin:
    """Seed at the densest row; then the farthest row becomes a centre while it is beyond α × the first gap."""
    rows, n = distances.rows, distances.rows.n_rows
    mean, largest = _mean_and_max(distances, advance)
    alpha = mean / (largest or 1) if alpha is None else alpha
    centers, labels = [_densest(distances, mean, advance)], np.zeros(n, np.int32)
    nearest = distances(rows.take_rows(np.array(centers)))[0]
    limit, ready, n_used = alpha * float(nearest.max()), dict[int, Array](), 8
    while (gap := float(nearest[farthest := int(nearest.argmax())])) > limit or (gap > 0 and len(centers) == 1):
        if farthest not in ready:
            # Far rows tend to stay far, so fetch the likely next centres together, as many as were of use.
            size = min(2 * n_used, distances.product.block_size * available(), n)
            likely = np.union1d(np.argpartition(-nearest, size - 1)[: size - 1], [farthest])
            ready, n_used = _distances_by_row(distances, likely[nearest[likely] >= min(limit, gap)]), 0
        _add_center(ready[farthest], len(centers), nearest, labels)
        centers.append(farthest)
        n_used += 1
    return MaxMin(labels, np.array(centers, np.int32), float(alpha))
