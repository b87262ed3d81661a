"""The conditional draws of Bayesian matrix factorisation.

A table's row holds the factors, then the bias, and is padded with at least one 0. Noise comes from the caller, so
a draw is a pure function, and with zeros it is the conditional mean.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_zeros, fma, load, maximum, root, splat, store, transpose_tile
from ..runtime.threads import spread
from ..sparse.csr import Csr, cut_by_work, entries, part_bounds
from ..sparse.products import dot, row_times_lanes

_CHUNK, _STRIP = 96, 8
_CYCLES_PER_PART = 1e7


class Prior(NamedTuple):
    """Each row is normal around its row of ``means``, with a precision for each factor and for the bias."""

    means: Array
    precisions: Array


class Table(NamedTuple):
    """A side's rows. An entry's noise has a precision in proportion to the squares of its two rows' ``scales``."""

    rows: Array
    scales: Array


@kernel(inline=True)
def _add_strip(rows: Array, count: int, first: int, lane: int, sums: Array, at: int, is_first: bool) -> None:
    """Eight rows by 16 columns of ``rows.T @ rows``, in registers."""
    width = rows.shape[1]
    a = b = c = d = e = f = g = h = splat(0)
    for place in range(count):
        vector, own = load(rows, place * width + lane), rows[np.uint64(place), first:]
        a, b = fma(splat(own[0]), vector, a), fma(splat(own[1]), vector, b)
        c, d = fma(splat(own[2]), vector, c), fma(splat(own[3]), vector, d)
        e, f = fma(splat(own[4]), vector, e), fma(splat(own[5]), vector, f)
        g, h = fma(splat(own[6]), vector, g), fma(splat(own[7]), vector, h)
    strip = a, b, c, d, e, f, g, h
    for row in range(_STRIP):
        to = at + (first + row) * width + lane
        store(sums, to, strip[row] if is_first else strip[row] + load(sums, to))


@kernel(inline=True)
def _sum_products(
    matrix: Csr, start: int, stop: int, table: Table, size: int, rows: Array, sums: Array, at: int
) -> None:
    """The lower triangle of Σ y yᵀ, for y = (the other side's factors, 1, the value less that side's bias), scaled."""
    others, width = table.rows, table.rows.shape[1]
    for chunk in range(start, max(stop, start + 1), _CHUNK):
        count = min(_CHUNK, stop - chunk)
        for place in range(count):
            entry = np.uint64(chunk + place)
            other, ahead = np.uint32(matrix.indices[entry]), matrix.indices[min(chunk + place + 12, stop - 1)]
            scale = table.scales[other]
            for lane in range(0, width, LANES):
                prefetch(others, np.int64(ahead) * width + lane)
                store(rows, place * width + lane, splat(scale) * load(others, np.int64(other) * width + lane))
            rows[place, size - 1], rows[place, size] = scale, scale * (matrix.values[entry] - others[other, size - 1])
        for first in range(0, size + 1, _STRIP):
            for lane in range(0, min(first + 1, size), LANES):
                _add_strip(rows, count, first, lane, sums, at, chunk == start)


@kernel(inline=True)
def _factorise(lower: Array, size: int, width: int) -> None:
    """Cholesky factors, a system to a lane, with reciprocals on the diagonal. Row ``size`` is solved along."""
    for row in range(size + 1):
        own = row * width * LANES
        for column in range(min(row + 1, size)):
            other, even, odd = column * width * LANES, splat(0), splat(0)
            for at in range(0, (column - 1) * LANES, 2 * LANES):
                even = fma(load(lower, own + at), load(lower, other + at), even)
                odd = fma(load(lower, own + at + LANES), load(lower, other + at + LANES), odd)
            if column % 2:
                at = (column - 1) * LANES
                even = fma(load(lower, own + at), load(lower, other + at), even)
            cell = own + column * LANES
            rest = load(lower, cell) - (even + odd)
            if column == row:  # rounding may have eaten a pivot's digits
                store(lower, cell, splat(1) / root(maximum(splat(1e-6) * load(lower, cell), rest)))
            else:
                store(lower, cell, rest * load(lower, other + column * LANES))


@kernel(inline=True)
def _solve_back(lower: Array, size: int, width: int, noise: Array, at: int, found: Array) -> None:
    """The means into ``found[0]``, and with the noise the draws into ``found[1]``."""
    for row in range(size - 1, -1, -1):
        mean = load(lower, (size * width + row) * LANES)
        draw = mean + load(noise, at + row * LANES)
        for later in range(row + 1, size):
            factor = load(lower, (later * width + row) * LANES)
            mean = mean - factor * load(found, later * LANES)
            draw = draw - factor * load(found, (size + later) * LANES)
        pivot = load(lower, (row * width + row) * LANES)
        store(found, row * LANES, mean * pivot)
        store(found, (size + row) * LANES, draw * pivot)


@kernel
def _draw_rows(matrix: Csr, others: Table, prior: Prior, spreads: Array, noise: Array, room: tuple, out: tuple) -> None:
    (rows, sums, lower, found), (means, draws) = room, out
    n_rows, size, width = len(means), len(prior.precisions), others.rows.shape[1]
    for batch in range(0, n_rows, LANES):
        count = min(LANES, n_rows - batch)
        for slot in range(count):
            start, stop = matrix.indptr[batch + slot], matrix.indptr[batch + slot + 1]
            _sum_products(matrix, start, stop, others, size, rows, sums, slot * sums.shape[1])
        for row in range(size + 1):
            for lane in range(0, min(row + 1, size), LANES):
                transpose_tile(sums, row * width + lane, lower, (row * width + lane) * LANES)
        spread_of_noise = load(spreads, batch)
        for factor in range(size):
            at, cell = batch * size + factor * LANES, (factor * width + factor) * LANES
            store(noise, at, load(noise, at) * spread_of_noise)
            store(
                lower, cell, fma(splat(prior.precisions[factor]), spread_of_noise * spread_of_noise, load(lower, cell))
            )
            for slot in range(count):
                precision = prior.precisions[factor] * spreads[batch + slot] * spreads[batch + slot]
                lower[size * width + factor, slot] += precision * prior.means[batch + slot, factor]
        _factorise(lower, size, width)
        _solve_back(lower, size, width, noise, batch * size, found)
        for slot in range(count):
            for factor in range(size):
                means[batch + slot, factor], draws[batch + slot, factor] = (
                    found[0, factor, slot],
                    found[1, factor, slot],
                )


def draw_rows(
    matrix: Csr, others: Table, prior: Prior, precisions: Array, seed: int | None, out: tuple[Array, Array]
) -> None:
    """Write each row's conditional mean, and a draw, given its values' ``precisions``. No seed means no noise."""
    size, width = len(prior.precisions), others.rows.shape[1]
    work = matrix.indptr * (size * width // 24) + np.arange(matrix.n_rows + 1) * (size**3 // 40 + 30 * size)
    bounds = cut_by_work(work, work[-1] / _CYCLES_PER_PART)
    spreads = np.append(precisions**-0.5, np.ones(LANES)).astype(np.float32)

    def draw(part: int, _: int) -> None:
        start, stop = bounds[part : part + 2]
        noise = np.zeros((stop - start + LANES) * size, np.float32)
        if seed is not None:
            np.random.default_rng([seed, part]).standard_normal(dtype=np.float32, out=noise)
        shapes = (_CHUNK, width), (LANES, width * width + LANES), (width * width, LANES), (2, size, LANES)
        own, room = (
            Prior(prior.means[start:stop], prior.precisions.astype(np.float32)),
            tuple(aligned_zeros(*shape) for shape in shapes),
        )
        _draw_rows(
            matrix.slice_rows(start, stop),
            others,
            own,
            spreads[start:],
            noise,
            room,
            (out[0][start:stop], out[1][start:stop]),
        )

    spread(draw, len(bounds) - 1)


@kernel
def draw_slopes(features: Csr, squares: Array, precisions: Array, noise: Array, slopes: Array, errors: Array) -> None:
    """Draw each feature's row of a regression in turn, and keep its ``errors`` up to date.

    ``features`` has a row for each, whose values have these sums of ``squares``. ``precisions`` has a row for the
    errors and a row for the slopes.
    """
    width = slopes.shape[1]
    for feature in range(len(slopes)):
        for lane in range(0, width, LANES):
            at, own = feature * width + lane, load(precisions, lane)
            evidence, old = own * splat(squares[feature]), load(slopes, at)
            precision = evidence + load(precisions, width + lane)
            mean = fma(own, row_times_lanes(features, feature, errors, lane), evidence * old) / precision
            new = mean + load(noise, at) / root(precision)
            store(slopes, at, new)
            for entry in entries(features.indptr, feature):
                to = np.int64(np.uint32(features.indices[entry])) * width + lane
                store(errors, to, fma(splat(features.values[entry]), old - new, load(errors, to)))


@kernel
def _errors(matrix: Csr, users: Table, items: Table, bias: int, out: Array, squares: tuple) -> None:
    width, (of_users, of_items) = users.rows.shape[1], squares
    for user in range(len(of_users)):
        own, weight, total = users.rows[user, bias], users.scales[user] * users.scales[user], np.float32(0)
        for entry in entries(matrix.indptr, user):
            item = np.uint32(matrix.indices[entry])
            product, other = (
                dot(users.rows, user * width, items.rows, np.int64(item) * width, width),
                items.rows[item, bias],
            )
            out[entry] = error = matrix.values[entry] - (product - own * other + own + other)
            total += error * error * (items.scales[item] * items.scales[item])
            of_items[item] += error * error * weight
        of_users[user] = total


def find_errors(matrix: Csr, users: Table, items: Table, n_factors: int, out: Array) -> tuple[Array, Array]:
    """Write each value less its prediction. Returns each user's and item's sum of squares, scaled by the other side."""
    bounds, of_users = part_bounds(matrix.indptr, matrix.n_columns), np.empty(matrix.n_rows, np.float32)

    def find(part: int, _: int) -> Array:
        rows, of_items = slice(*bounds[part : part + 2]), np.zeros(matrix.n_columns, np.float32)
        own, errors = Table(users.rows[rows], users.scales[rows]), out[matrix.indptr[rows.start] :]
        _errors(matrix.slice_rows(rows.start, rows.stop), own, items, n_factors, errors, (of_users[rows], of_items))
        return of_items

    return of_users, np.sum(spread(find, len(bounds) - 1), axis=0)


@kernel
def _draw_levels(runs: Csr, precisions: tuple, noise: Array, levels: tuple, errors: Array) -> None:
    (of_runs, of_items, own), (draws, means) = precisions, levels
    for run in range(len(draws)):
        rest = weight = np.float32(0)
        for entry in entries(runs.indptr, run):
            share = of_items[np.uint32(runs.indices[entry])]
            rest, weight = rest + share * (errors[entry] + draws[run]), weight + share
        both = of_runs[run] * weight + own
        means[run] = of_runs[run] * rest / both
        change = means[run] + noise[run] / np.sqrt(both) - draws[run]
        draws[run] += change
        for entry in entries(runs.indptr, run):
            errors[entry] -= change
            runs.values[entry] -= change


def draw_levels(
    runs: Csr, precisions: tuple[Array, Array, float], seed: int, levels: tuple[Array, Array], errors: Array
) -> None:
    """Draw a level for each row of ``runs``, and take its change off that row's values and ``errors``.

    An error's precision is its run's times its item's; the last of ``precisions`` is the levels' own.
    ``levels`` holds the draws, and gets the conditional means too.
    """

    def draw(start: int, stop: int) -> None:
        noise = np.random.default_rng([seed, start]).standard_normal(stop - start, np.float32)
        own = precisions[0][start:stop], precisions[1], np.float32(precisions[2])
        part = runs._replace(indptr=runs.indptr[start : stop + 1])
        _draw_levels(part, own, noise, (levels[0][start:stop], levels[1][start:stop]), errors)

    spread(draw, runs.n_rows, 1 << 16)
