"""Euclidean distances between sparse rows, streamed from the co-occurrence engine, and max-min clustering."""

import itertools
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.bits import count_bits
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    aligned_zeros,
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
_SAMPLED_ROWS, _STANDARD_ERRORS = 128, 3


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


class _Survey(NamedTuple):
    """Sums distances, keeps their maximum, and counts those below a radius for both rows of each pair.

    A pair with a row from ``last`` on stands for its mirror image too.
    """

    last: int
    radius: float
    results: Array
    own_counts: Array
    counts: Array

    @kernel(inline=True)
    def take(self, tile: Array, first: int, n_lanes: int) -> None:
        radius, whole, tops, is_mirrored = splat(self.radius), 0.0, splat(0), first >= self.last
        for place in range(LANES):
            sums, count = splat(0), 0
            for lane in range(0, n_lanes, LANES):
                values = load(tile, place * tile.shape[1] + lane)
                count += count_bits(lanes_above(radius, values))
                closer = load(self.own_counts, lane)
                store(self.own_counts, lane, where_above(radius, values, closer + splat(1), closer))
                values = maximum(splat(0), values)
                sums, tops = sums + values, maximum(tops, values)
            whole += total(sums)
            self.counts[first + place] += count * is_mirrored
        self.results[0] += whole * (1 + is_mirrored)
        self.results[1] = max(self.results[1], highest(tops))


class MaxMin(NamedTuple):
    labels: Array
    centers: Array
    alpha: float


def _survey(distances: Distances, radius: float, advance: Advance) -> tuple[float, float, Array]:
    """The mean and the largest distance, and for each row how many are closer than ``radius``."""
    n, size, product = distances.rows.n_rows, distances.product.panel_size, distances.product
    results, tallies = np.zeros((-(-n // size), 8)), dict[int, Array]()  # a cache line for each panel

    def work(first: int, last: int) -> None:
        if (thread := threading.get_ident()) not in tallies:
            tallies[thread] = np.zeros(padded(n), np.int32)
        queries, own_counts = distances.rows.slice_rows(first, last), aligned_zeros(size)
        survey = _Survey(last, radius, results[first // size], own_counts, tallies[thread])
        product.sweep(queries, distances.measure(queries), lambda *_: survey, first)
        survey.counts[first:last] += own_counts[: last - first].astype(np.int32)

    spread(work, n, size, advance)
    return results[:, 0].sum() / max(1, n * (n - 1)), results[:, 1].max(), np.sum(list(tallies.values()), axis=0)[:n]


def _by_blocks(distances: Distances, rows: Array, reduce: Callable[[Array], Any]) -> list:
    size = distances.product.block_size
    return spread(lambda start, stop: reduce(distances(distances.rows.take_rows(rows[start:stop]))), len(rows), size)


def _mean_max_and_densest(distances: Distances, advance: Advance) -> tuple[float, float, int]:
    """The densest row has the most others closer than the mean distance.

    Counting needs the mean first. So that one pass will do, it counts up to a little above an estimate of the mean,
    which bounds each row's true count, and then only the rows that could still win are counted again.
    """
    n = distances.rows.n_rows
    sample = np.argsort(distances.squares[:n])[np.linspace(0, n, 2 * _SAMPLED_ROWS, False).astype(int)[1::2]]
    means = np.concatenate(_by_blocks(distances, sample, lambda block: block.sum(axis=1))) / max(1, n - 1)
    error = np.sqrt(np.square(np.diff(means)).mean() / 2 / len(means))  # of a sample that is stratified by norm
    radius = float(np.float32(means.mean() + _STANDARD_ERRORS * error))
    mean, largest, bounds = _survey(distances, radius, advance)
    bounds, counts = bounds if mean <= radius else np.full(n, n), np.full(n, -1)
    limit = np.float32(mean)  # a float32 is below the mean exactly if it is below the next float32 up from it
    limit = limit if limit >= np.float64(mean) else np.nextafter(limit, np.float32(np.inf))
    order, size = np.argsort(-bounds, kind="stable"), LANES
    while len(
        order := order[(bounds[order] > counts.max()) | ((bounds[order] == counts.max()) & (order < counts.argmax()))]
    ):
        rows, order, size = order[:size], order[size:], 4 * size
        counts[rows] = np.concatenate(
            _by_blocks(distances, rows, lambda block: [np.count_nonzero(row < limit) for row in block])
        )
    return mean, largest, int(counts.argmax())


@kernel
def _add_center(row: Array, label: int, nearest: Array, labels: Array) -> None:
    for other in range(len(nearest)):
        labels[other] = np.int32(label) if row[other] < nearest[other] else labels[other]
        nearest[other] = min(row[other], nearest[other])


def max_min(distances: Distances, alpha: float | None, advance: Advance = None) -> MaxMin:
    """Seed at the densest row; then the farthest row becomes a centre while it is beyond α × the first gap."""
    rows, n = distances.rows, distances.rows.n_rows
    mean, largest, densest = _mean_max_and_densest(distances, advance)
    alpha = mean / (largest or 1) if alpha is None else alpha
    centers, labels = [densest], np.zeros(n, np.int32)
    nearest = distances(rows.take_rows(np.array(centers)))[0]
    limit, ready, n_used = alpha * float(nearest.max()), dict[int, Array](), 8
    while (gap := float(nearest[farthest := int(nearest.argmax())])) > limit or (gap > 0 and len(centers) == 1):
        if farthest not in ready:
            # Far rows tend to stay far, so fetch the likely next centres together, as many as were of use.
            size = min(2 * n_used, distances.product.block_size * available() - 1, n)
            likely = np.union1d(np.argpartition(-nearest, size - 1)[:size], [farthest])
            likely, n_used = likely[nearest[likely] >= min(limit, gap)], 0
            ready = dict(zip(likely.tolist(), itertools.chain(*_by_blocks(distances, likely, list)), strict=True))
        _add_center(ready[farthest], len(centers), nearest, labels)
        centers.append(farthest)
        n_used += 1
    return MaxMin(labels, np.array(centers, np.int32), float(alpha))
