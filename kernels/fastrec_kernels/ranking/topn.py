"""The one top-N, over any form of scores, which arrive a cache-sized tile at a time."""

import functools
import threading
from typing import NamedTuple

import numpy as np

from ..runtime.bits import lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    aligned_zeros,
    lanes_above,
    load,
    splat,
    store,
)
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries, part_bounds
from ..sparse.products import PANEL, load4, multiply_panel, row_times_panel, store4
from .scores import (
    BARRED,
    NUDGE,
    Factors,
    Filters,
    Panels,
    Ranking,
    Scores,
    Shortlist,
    Signed,
    Stretches,
    Votes,
    joined,
)
from .selection import first_floor, gather_best, in_order, keep_best, key_of, push, ranking_of, room_for_maxima

_TILE = 4096
_BATCH = 16
_NONE = np.empty((0, 0), np.float32)
_NO_FACTORS = Factors(_NONE, np.empty(0, np.float32), _NONE[None], np.empty(0, np.float32))
_latest = threading.local()
_NEGLIGIBLE = 1e-26  # more than any count of nudges


class _Pool(NamedTuple):
    """The candidates of a batch of rows."""

    keys: Array
    counts: Array
    floors: Array
    seen_cursors: Array
    tile: Array
    maxima: Array


@kernel(inline=True)
def _open(pool: _Pool, slot: int, filters: Filters, row: int, floor: float) -> None:
    pool.counts[slot] = 0
    pool.floors[slot] = floor
    pool.seen_cursors[slot] = filters.seen.indptr[filters.rows[row]]


@kernel(inline=True)
def _offer(pool: _Pool, slot: int, filters: Filters, row: int, first: int, length: int, n: int) -> None:
    """Take in the tile's scores for the columns from ``first`` on."""
    scores, keys, seen = pool.tile[slot], pool.keys[slot], filters.seen
    cursor, end = pool.seen_cursors[slot], seen.indptr[filters.rows[row] + 1]
    while cursor < end and seen.indices[np.uint64(cursor)] < first + length:
        scores[np.uint64(seen.indices[np.uint64(cursor)] - first)] = BARRED
        cursor += 1
    pool.seen_cursors[slot] = cursor

    pool.counts[slot], pool.floors[slot] = gather_best(
        scores, first, length, n, keys, pool.counts[slot], pool.floors[slot], pool.maxima
    )


@kernel
def _select(scores: tuple, dense: Array, floor: float, barred: tuple, room: tuple, n: int, out: Array) -> None:
    """Write the keys of at least the ``n`` best of ``dense`` if it has rows, and otherwise of the factors.

    Named tuples come as plain ones, since Numba takes half as long to recognise them as to rank a row.
    """
    factors, filters, pool = Factors(*scores), Filters(Csr(*barred[0]), barred[1], barred[2]), _Pool(*room)
    penalty, biases = filters.penalty, pool.tile[len(pool.keys)]
    for batch in range(0, len(out), len(pool.keys)):
        size = min(len(pool.keys), len(out) - batch)
        for slot in range(size):
            _open(pool, slot, filters, batch + slot, floor)
        for first in range(0, len(penalty), _TILE):
            length = min(_TILE, len(penalty) - first)
            if not len(dense):
                _copy_penalised(factors.column_bias[first:], penalty[first : first + length], biases)
                for column in range(0, length, PANEL):
                    start, panel = load4(biases, column), (first + column) // PANEL
                    multiply_panel(factors.rows[batch : batch + size], factors.panels, panel, start, pool.tile, column)
            for slot in range(size):
                if len(dense):
                    _copy_penalised(dense[batch + slot, first:], penalty[first : first + length], pool.tile[slot])
                _offer(pool, slot, filters, batch + slot, first, length, n)
        for slot in range(size):
            keep_best(pool.keys[slot], pool.counts[slot], out[batch + slot])


@kernel(inline=True)
def _copy_penalised(scores: Array, penalty: Array, out: Array) -> None:
    length = min(len(scores), len(penalty))
    for column in range(length):
        out[column] = scores[column] + penalty[column]
    for column in range(length, len(penalty)):
        out[column] = BARRED


@kernel(inline=True)
def _mark_seen(filters: Filters, row: int, marks: Array, value: bool) -> None:
    for entry in entries(filters.seen.indptr, filters.rows[row]):
        marks[np.uint32(filters.seen.indices[entry])] = value


@kernel
def _select_sparse(scores: Csr, floor: float, filters: Filters, penalty: Array, room: tuple, out: Array) -> None:
    """A row's scores are laid side by side, so that a floor under the best can be found and applied 16 at a time."""
    keys, tile, maxima = room
    for row in range(len(out)):
        span, seen = entries(scores.indptr, row), entries(filters.seen.indptr, filters.rows[row])
        columns, values = scores.indices[span.start : span.stop], scores.values[span.start : span.stop]
        for entry in seen:
            penalty[np.uint32(filters.seen.indices[entry])] = BARRED
        for place in range(len(columns)):
            tile[place] = values[place] + penalty[np.uint32(columns[place])]
        for entry in seen:
            column = np.uint32(filters.seen.indices[entry])
            penalty[column] = filters.penalty[column]
        store(tile, len(columns), splat(BARRED))
        length, count, bar = (len(columns) + LANES - 1) // LANES * LANES, 0, np.float32(floor)
        if length > 2 * out.shape[1]:
            bar = max(bar, first_floor(tile, length, out.shape[1], maxima))
        for first in range(0, length, LANES):
            hits = lanes_above(load(tile, first), splat(bar))
            while hits:
                hit, hits = np.uint64(first + lowest_bit(hits)), hits & hits - 1
                keys[np.uint64(count)] = key_of(values[hit], np.int64(columns[hit]))
                count += 1
        keep_best(keys, count, out[row])


@kernel
def _top_up(reserve: Array, reserve_scores: Array, filters: Filters, marks: Array, out: Ranking) -> None:
    n = out.columns.shape[1]
    for row in range(len(out.columns)):
        columns = out.columns[row]
        if columns[n - 1] >= 0:
            continue
        _mark_seen(filters, row, marks, np.True_)
        count = 0
        while columns[count] >= 0:
            marks[columns[count]] = True
            count += 1
        listed = count
        for column in reserve:
            if count == n:
                break
            if not marks[column] and filters.penalty[column] == 0:
                columns[count], out.scores[row, count] = column, reserve_scores[column]
                count += 1
        for place in range(listed):
            marks[columns[place]] = False
        _mark_seen(filters, row, marks, np.False_)


def _pool(n_rows: int, n: int, n_columns: int) -> tuple:
    """A thread keeps its latest small one, since making it takes as long as ranking one row."""
    if getattr(_latest, "shape", None) == (n_rows, n, n_columns):
        return _latest.pool
    pool = _new_pool(n_rows, n, n_columns)[:]
    if n <= _TILE:
        _latest.shape, _latest.pool = (n_rows, n, n_columns), pool
    return pool


def _new_pool(n_rows: int, n: int, n_columns: int) -> _Pool:
    return _Pool(
        keys=np.empty((n_rows, 2 * n + 2 * PANEL), np.int64),
        counts=np.empty(n_rows, np.int64),
        floors=np.empty(n_rows, np.float32),
        seen_cursors=np.empty(n_rows, np.int64),
        # The odd stride keeps the rows of a batch from competing for the same cache sets.
        tile=aligned_zeros(n_rows + 1, min(_TILE, n_columns) + LANES),
        maxima=room_for_maxima(n),
    )


def _top_signed(signed: Signed, filters: Filters, n: int) -> Ranking:
    penalty = filters.penalty.copy()
    penalty[: len(signed.popularity)] += NUDGE * signed.popularity
    dense = signed.scores.to_dense() if isinstance(signed.scores, Csr) else signed.scores
    ranking = top_n(dense, filters._replace(penalty=penalty), n)
    ranking.scores[np.abs(ranking.scores) < _NEGLIGIBLE] = 0
    return ranking


@kernel
def _offer_panel(rows: Csr, span: Array, panel: Array, first: int, filters: Filters, pool: _Pool, n: int) -> None:
    seen, penalty, tile = filters.seen, load4(filters.penalty, first), pool.tile[0]
    for row in range(span[0], span[1]):
        sums, bar = row_times_panel(rows, row, panel, 0), splat(pool.floors[row])
        a, b, c, d = sums[0] + penalty[0], sums[1] + penalty[1], sums[2] + penalty[2], sums[3] + penalty[3]
        hits = lanes_above(a, bar) | lanes_above(b, bar) << 16 | lanes_above(c, bar) << 32 | lanes_above(d, bar) << 48
        if hits:
            store4(tile, 0, (a, b, c, d))
            cursor, end = pool.seen_cursors[row], seen.indptr[filters.rows[row] + 1]
            while cursor < end and seen.indices[cursor] < first + PANEL:
                hits &= ~(np.int64(seen.indices[cursor] >= first) << (seen.indices[cursor] & PANEL - 1))
                cursor += 1
            pool.seen_cursors[row], count, floor = cursor, pool.counts[row], pool.floors[row]
            while hits:
                hit, hits = lowest_bit(hits), hits & hits - 1
                count, floor = push(pool.keys[row], count, floor, n, tile[hit], first + hit)
            pool.counts[row], pool.floors[row] = count, floor


def _top_of_panels(scores: Panels, floor: float, filters: Filters, n: int) -> Ranking:
    """Every row takes its turn at a panel while that is in the cache."""
    n_rows, bounds = scores.rows.n_rows, part_bounds(scores.rows.indptr + 8 * np.arange(scores.rows.n_rows + 1))
    keys, counts = np.empty((n_rows, 2 * n), np.int64), np.zeros(n_rows, np.int64)
    state = keys, counts, np.full(n_rows, floor, np.float32), filters.seen.indptr[filters.rows]

    def offer(first: int, panel: Array, part: int, _: int) -> None:
        pool = _Pool(*state, aligned_zeros(1, PANEL), room_for_maxima(0))
        _offer_panel(scores.rows, bounds[part : part + 2], panel, first, filters, pool, n)

    for first in range(0, len(filters.penalty), PANEL):
        if filters.penalty[first : first + PANEL].max() > BARRED:
            spread(functools.partial(offer, first, scores.panel(first)), len(bounds) - 1)
    return ranking_of(keys, counts, n)


def top_of_block(scores: Array | Csr | Factors, floor: float, filters: Filters, n: int) -> Ranking:
    n_rows, n_columns = len(filters.rows), len(filters.penalty)
    keys = np.empty((n_rows, n + n // 16), np.int64)  # to sort a few too many is quicker than to weed them out
    barred = filters.seen[:], filters.rows, filters.penalty
    if isinstance(scores, Factors):
        _select(scores[:], _NONE, floor, barred, _pool(min(_BATCH, n_rows), n, n_columns), n, keys)
        return in_order(keys, n, scores.row_bias)
    if isinstance(scores, Csr):
        longest = scores.degrees.max() + LANES
        room = np.empty(longest, np.int64), np.empty(longest, np.float32), room_for_maxima(keys.shape[1])
        _select_sparse(scores, floor, filters, filters.penalty.copy(), room, keys)
    else:
        _select(_NO_FACTORS[:], scores, floor, barred, _pool(1, n, n_columns), n, keys)
    return in_order(keys, n, np.zeros(n_rows, np.float32))


def top_n(scores: Scores | Panels, filters: Filters, n: int) -> Ranking:
    """The ``n`` best columns for each row of ``filters``. Ties go to the lower column; NaN is never listed."""
    if isinstance(scores, Factors):
        return top_of_block(scores, -np.inf, filters, n)
    if isinstance(scores, Stretches):
        spans = scores.spans(len(filters.rows))
        return joined(
            [top_n(scores.score(*span), filters._replace(rows=filters.rows[slice(*span)]), n) for span in spans]
        )
    if isinstance(scores, Shortlist):
        return top_of_block(scores.propose(scores.rows, filters, n), -np.inf, filters, n)
    if isinstance(scores, Signed):
        return _top_signed(scores, filters, n)
    values, floor = (scores.scores, 0.0) if isinstance(scores, Votes) else (scores, -np.inf)
    if isinstance(values, Panels):
        ranking = _top_of_panels(values, floor, filters, n)
    else:
        ranking = top_of_block(values, floor, filters, n)
    if isinstance(scores, Votes) and len(scores.reserve):
        _top_up(scores.reserve, scores.reserve_scores, filters, np.zeros(len(filters.penalty), np.bool_), ranking)
    return ranking
