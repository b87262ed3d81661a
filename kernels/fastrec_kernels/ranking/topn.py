"""The one top-N, over factors, dense scores or sparse scores.

Scores arrive a cache-sized tile at a time and are compared, 16 at once, with a floor under the row's
n-th best. The few that pass become int64 keys, which sort by falling score and then by rising position.
"""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import bits_to_float, count_bits, float_to_bits, lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
    aligned_zeros,
    highest,
    lanes_above,
    load,
    lowest,
    maximum,
    minimum,
    splat,
    store,
    where_above,
)
from ..sparse.csr import Csr, entries
from ..sparse.products import PANEL, load4, multiply_panel

_TILE = 4096
_BATCH = 16
_NOTHING = np.iinfo(np.int64).max
_BARRED = np.float32(-np.inf)
_BISECTIONS = 8
_NUDGE, _NEGLIGIBLE = np.float32(1e-36), 1e-26  # rounding takes any count of nudges off a real score


class Factors(NamedTuple):
    """Scores ``row_bias + column_bias + rows @ columns.T``, with the columns from ``pack_panels``."""

    rows: Array
    row_bias: Array
    panels: Array
    column_bias: Array


class Votes(NamedTuple):
    """Scores that count only where positive. Short lists go on down ``reserve``, at ``reserve_scores``."""

    scores: Array | Csr
    reserve: Array
    reserve_scores: Array


class Signed(NamedTuple):
    """Scores of either sign, in which a missing one is 0. Among zeros, the higher ``popularity`` wins."""

    scores: Array | Csr
    popularity: Array


Scores = Array | Factors | Votes | Signed


def only_positive(scores: Array | Csr) -> Votes:
    """Scores for lists that end where the positive ones do."""
    return Votes(scores, np.empty(0, np.int32), np.empty(0, np.float32))


class Filters(NamedTuple):
    """What may not be listed: for each of ``rows`` its columns in ``seen``, and any with a -inf ``penalty``."""

    seen: Csr
    rows: Array
    penalty: Array


class Ranking(NamedTuple):
    """A row's best columns, padded with -1, and their scores."""

    columns: Array
    scores: Array


class _Pool(NamedTuple):
    """The candidates of a batch of rows."""

    keys: Array
    counts: Array
    floors: Array
    seen_cursors: Array
    tile: Array
    maxima: Array


def no_penalty(n_columns: int) -> Array:
    """A penalty vector that bars only the padding after the last column."""
    penalty = np.zeros(-(-n_columns // PANEL) * PANEL, np.float32)
    penalty[n_columns:] = _BARRED
    return penalty


def only_themselves(rows: Array, penalty: Array) -> Filters:
    """Filters that keep each row out of its own list."""
    themselves = Csr(np.arange(len(rows) + 1), rows, np.empty(0, np.float32), len(penalty))
    return Filters(themselves, np.arange(len(rows), dtype=np.int32), penalty)


@kernel(inline=True)
def _flip(bits: int) -> int:
    """Turn a float's bits into an integer that falls as the float rises, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@kernel(inline=True)
def key_of(score: float, column: int) -> int:
    return (~_flip(np.int64(float_to_bits(score))) << 32) | column  # type: ignore[operator]


@kernel(inline=True)
def score_of(key: int) -> float:
    return bits_to_float(_flip(~(key >> 32)))


@kernel(inline=True)
def select_smallest(keys: Array, count: int, n: int) -> None:
    """Move the ``n`` smallest of distinct keys to the front, the n-th last. Partitioning has no branch."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) >> 1
        pivot = keys[middle]
        keys[middle] = keys[high]
        split = low
        for index in range(low, high):
            key = keys[np.uint64(index)]
            keys[np.uint64(index)] = keys[np.uint64(split)]
            keys[np.uint64(split)] = key
            split += key < pivot
        keys[high] = keys[split]
        keys[split] = pivot
        if split < n:
            low = split + 1
        if split >= n - 1:
            high = split - 1


@kernel(inline=True)
def _first_floor(tile: Array, length: int, n: int, maxima: Array) -> np.float32:
    """A value that at least ``n`` scores exceed, found among the maxima of a few times ``n`` groups."""
    n_groups = min(len(maxima), length)
    top, bottom = splat(_BARRED), splat(-_BARRED)
    for group in range(0, n_groups, LANES):
        best = splat(_BARRED)
        for column in range(group, length, n_groups):
            best = maximum(best, load(tile, column))
        store(maxima, group, best)
        top, bottom = maximum(top, best), minimum(bottom, where_above(best, splat(_BARRED), best, bottom))
    floor, low, high = _BARRED, lowest(bottom), highest(top)
    for _ in range(_BISECTIONS):
        middle = np.float32(0.5) * (low + high)
        above = 0
        for group in range(0, n_groups, LANES):
            above += count_bits(lanes_above(load(maxima, group), splat(middle)))
        floor = middle if above >= n else floor
        low = middle if above >= n else low
        high = high if above >= n else middle
    return floor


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
        scores[np.uint64(seen.indices[np.uint64(cursor)] - first)] = _BARRED
        cursor += 1
    pool.seen_cursors[slot] = cursor

    count, floor = pool.counts[slot], pool.floors[slot]
    if count < n < length:
        floor = max(floor, _first_floor(scores, length, n, pool.maxima))
    for column in range(0, length, PANEL):
        a, b, c, d = load4(scores, column)
        bar = splat(floor)
        hits = lanes_above(a, bar) | lanes_above(b, bar) << 16 | lanes_above(c, bar) << 32
        hits |= lanes_above(d, bar) << 48
        while hits:
            hit = column + lowest_bit(hits)
            keys[np.uint64(count)] = key_of(scores[np.uint64(hit)] + np.float32(0), first + hit)  # -0 is 0
            count += 1
            hits &= hits - 1
        if count > len(keys) - PANEL:
            select_smallest(keys, count, n)
            count, floor = n, score_of(keys[n - 1])
    pool.counts[slot], pool.floors[slot] = count, floor


@kernel(inline=True)
def _close(keys: Array, count: int, out: Array) -> None:
    if count > len(out):
        select_smallest(keys, count, len(out))
    for place in range(len(out)):
        out[place] = keys[place] if place < count else _NOTHING


@kernel
def _select(factors: Factors, dense: Array, floor: float, filters: Filters, pool: _Pool, out: Array) -> None:
    """Rank ``dense`` if it has rows, and otherwise ``factors``, whose column bias holds the penalty."""
    n_rows, n = out.shape
    penalty = factors.column_bias
    for batch in range(0, n_rows, len(pool.keys)):
        size = min(len(pool.keys), n_rows - batch)
        for slot in range(size):
            _open(pool, slot, filters, batch + slot, floor)
        for first in range(0, len(penalty), _TILE):
            length = min(_TILE, len(penalty) - first)
            if not len(dense):
                for column in range(0, length, PANEL):
                    start, panel = load4(penalty, first + column), (first + column) // PANEL
                    multiply_panel(factors.rows[batch : batch + size], factors.panels, panel, start, pool.tile, column)
            for slot in range(size):
                if len(dense):
                    _copy_penalised(dense[batch + slot, first:], penalty[first : first + length], pool.tile[slot])
                _offer(pool, slot, filters, batch + slot, first, length, n)
        for slot in range(size):
            _close(pool.keys[slot], pool.counts[slot], out[batch + slot])


@kernel(inline=True)
def _copy_penalised(scores: Array, penalty: Array, out: Array) -> None:
    length = min(len(scores), len(penalty))
    for column in range(length):
        out[column] = scores[column] + penalty[column]
    for column in range(length, len(penalty)):
        out[column] = _BARRED


@kernel(inline=True)
def _mark_seen(filters: Filters, row: int, marks: Array, value: bool) -> None:
    for entry in entries(filters.seen.indptr, filters.rows[row]):
        marks[np.uint32(filters.seen.indices[entry])] = value


@kernel
def _select_sparse(scores: Csr, filters: Filters, marks: Array, keys: Array, out: Array) -> None:
    for row in range(len(out)):
        _mark_seen(filters, row, marks, np.True_)
        count = 0
        for entry in entries(scores.indptr, row):
            column, score = np.uint32(scores.indices[entry]), scores.values[entry]
            keys[count] = key_of(score, np.int64(column))
            count += (score + filters.penalty[column] > 0) & ~marks[column]
        _close(keys, count, out[row])
        _mark_seen(filters, row, marks, np.False_)


@kernel
def _unpack(keys: Array, row_bias: Array, out: Ranking) -> None:
    for row in range(len(keys)):
        for place in range(keys.shape[1]):
            key = keys[row, place]
            out.columns[row, place] = -1 if key == _NOTHING else key & 0xFFFFFFFF
            out.scores[row, place] = 0 if key == _NOTHING else score_of(key) + row_bias[row]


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


def _pool(n_rows: int, n: int, n_columns: int) -> _Pool:
    return _Pool(
        keys=np.empty((n_rows, 2 * n + 2 * PANEL), np.int64),
        counts=np.empty(n_rows, np.int64),
        floors=np.empty(n_rows, np.float32),
        seen_cursors=np.empty(n_rows, np.int64),
        # The odd stride keeps the rows of a batch from competing for the same cache sets.
        tile=aligned_zeros(n_rows, min(_TILE, n_columns) + LANES),
        maxima=np.empty(-(-4 * n // PANEL) * PANEL, np.float32),
    )


def _top_signed(signed: Signed, filters: Filters, n: int) -> Ranking:
    penalty = filters.penalty.copy()
    penalty[: len(signed.popularity)] += _NUDGE * signed.popularity
    dense = signed.scores.to_dense() if isinstance(signed.scores, Csr) else signed.scores
    ranking = top_n(dense, filters._replace(penalty=penalty), n)
    ranking.scores[np.abs(ranking.scores) < _NEGLIGIBLE] = 0
    return ranking


def top_n(scores: Scores, filters: Filters, n: int) -> Ranking:
    """The ``n`` best columns for each row of ``filters``. Ties go to the lower column; NaN is never listed."""
    if isinstance(scores, Signed):
        return _top_signed(scores, filters, n)
    n_rows, n_columns = len(filters.rows), len(filters.penalty)
    keys = np.empty((n_rows, n), np.int64)
    row_bias = np.zeros(n_rows, np.float32)
    values, floor = (scores.scores, 0.0) if isinstance(scores, Votes) else (scores, -np.inf)
    if isinstance(values, Csr):
        room = np.empty(max(n, values.degrees.max()) + 1, np.int64)
        _select_sparse(values, filters, np.zeros(n_columns, np.bool_), room, keys)
    else:
        none = np.empty((0, 0), np.float32)
        if isinstance(values, Factors):
            row_bias, bias = values.row_bias, filters.penalty.copy()
            bias[: len(values.column_bias)] += values.column_bias
            factors, dense, batch = values._replace(column_bias=bias), none, min(_BATCH, n_rows)
        else:
            factors, dense, batch = Factors(none, row_bias, none[None], filters.penalty), values, 1
        _select(factors, dense, floor, filters, _pool(batch, n, n_columns), keys)
    keys.sort(axis=1)
    ranking = Ranking(np.empty((n_rows, n), np.int32), np.empty((n_rows, n), np.float32))
    _unpack(keys, row_bias, ranking)
    if isinstance(scores, Votes) and len(scores.reserve):
        _top_up(scores.reserve, scores.reserve_scores, filters, np.zeros(n_columns, np.bool_), ranking)
    return ranking
