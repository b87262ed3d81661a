"""Stochastic gradient descent for matrix factorisation, threaded without races.

The matrix is cut into a grid of tiles, visited diagonal by diagonal. A tile starts once the earlier tiles
of its rows and of its columns have finished, so any number of threads computes what one thread would.
"""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..runtime.bits import atomic_advance, atomic_read, bits_to_float, float_to_bits, prefetch_to_write
from ..runtime.draws import draw_below, scramble
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_zeros, fma, load, padded, splat, store
from ..runtime.threads import available, spread
from ..sparse.csr import Csr, balanced_bounds, entries, offsets
from ..sparse.products import dot

_STRETCHES = 8
_TILE_ENTRIES = 12_000
_MAX_BLOCKS = 64
_CACHED_FLOATS = 1 << 20  # with fewer factors than this, prefetching costs more than it saves
_LINE = 8  # int64 counters this far apart never share a cache line
_PATIENCE = 100_000  # polls before a waiting thread gives up its core
_FLOATS_PER_CALL = 2e9  # about 0.2 s of work between checks for Ctrl-C


class Side(NamedTuple):
    """The users' or the items' parameters, and each row's regularisation for one update."""

    factors: Array
    biases: Array
    regularization: Array


class Schedule(NamedTuple):
    """Each epoch's learning rate, the users' and items' bias rates relative to it, and each entry's negatives."""

    rates: Array
    bias_rates: tuple[float, float] = (0.2, 0.2)
    n_negatives: int = 0
    seed: int = 0


class Scaling(NamedTuple):
    """Training sees ``(value - center) / unit``, clipped to ±``limit``."""

    center: float = 0.0
    unit: float = 1.0
    limit: float = math.inf


class _Grid(NamedTuple):
    """Entries as rows of (user, item slot, value's bits), tile after tile, in user order inside a tile."""

    entries: Array
    tile_starts: Array
    block_slots: Array  # the first item slot of each block of columns
    block_sizes: Array


class _Rows(NamedTuple):
    """A side as the kernel holds it: padded factors, and (bias, regularisation) side by side."""

    factors: Array
    scalars: Array


@kernel
def _lay_out(
    matrix: Csr, scaling: Scaling, band: Array, blocks: Array, slots: Array, cursors: Array, out: Array
) -> None:
    center, factor, limit = np.float32(scaling.center), np.float32(1 / scaling.unit), np.float32(scaling.limit)
    for user in range(band[0], band[1]):
        for entry in entries(matrix.indptr, user):
            item = np.uint32(matrix.indices[entry])
            block = np.uint32(blocks[item])
            place = np.uint64(cursors[block])
            cursors[block] += 1
            out[3 * np.int64(place)] = user
            out[3 * np.int64(place) + 1] = slots[item]
            out[3 * np.int64(place) + 2] = float_to_bits(
                min(max((matrix.values[entry] - center) * factor, -limit), limit)
            )


@kernel
def _count_blocks(items: Array, blocks: Array, counts: Array) -> None:
    for item in items:
        counts[np.uint32(blocks[np.uint32(item)])] += 1


def _cut_grid(matrix: Csr, scaling: Scaling, item_counts: Array) -> tuple[_Grid, Array]:
    """The grid, which depends on the data alone, and each item's slot in it."""
    n_entries = len(matrix.indices)
    n_blocks = min(_MAX_BLOCKS, max(1, math.isqrt(n_entries // _TILE_ENTRIES)), max(1, matrix.n_columns // 16))
    if n_blocks > 8:  # larger tiles reuse their rows more, once there are enough of them for many threads
        n_blocks = math.isqrt(8 * n_blocks)
    n_blocks += n_blocks == 2  # two blocks would make two threads wait for each other at every tile
    # Dealing items by popularity balances the tiles, and makes each block a fair sample for negatives.
    rank = np.empty(matrix.n_columns, np.int32)
    rank[np.argsort(-item_counts, kind="stable")] = np.arange(matrix.n_columns)
    blocks = rank % n_blocks
    block_sizes = np.bincount(blocks, minlength=n_blocks)
    block_slots = offsets(block_sizes + 2 * _LINE)  # the gaps keep blocks off each other's cache lines
    slots = (block_slots[blocks] + rank // n_blocks).astype(np.int32)

    bounds = balanced_bounds(matrix.indptr, n_blocks)
    out = np.empty(3 * n_entries, np.int32)

    def lay_out_band(band: int, _: int) -> Array:
        start, stop = matrix.indptr[bounds[band : band + 2]]
        counts = np.zeros(n_blocks, np.int64)
        _count_blocks(matrix.indices[start:stop], blocks, counts)
        _lay_out(matrix, scaling, bounds[band : band + 2], blocks, slots, start + offsets(counts), out)
        return counts

    tile_starts = offsets(np.concatenate(spread(lay_out_band, n_blocks)))
    return _Grid(out, tile_starts, block_slots, block_sizes), slots


@kernel(inline=True)
def _update(tile: Array, entry: int, users: _Rows, items: _Rows, width: int, rate: float, bias_rates: tuple) -> None:
    user, item = np.uint32(tile[np.uint64(3 * entry)]), np.uint32(tile[np.uint64(3 * entry + 1)])
    p, q = np.int64(user) * width, np.int64(item) * width
    user_at, item_at = 2 * np.int64(user), 2 * np.int64(item)
    user_bias, item_bias = users.scalars[user_at], items.scalars[item_at]
    error = bits_to_float(tile[np.uint64(3 * entry + 2)]) - user_bias - item_bias
    error -= dot(users.factors, p, items.factors, q, width)
    user_keeps = fma(-rate, users.scalars[user_at + 1], 1)
    item_keeps = fma(-rate, items.scalars[item_at + 1], 1)
    users.scalars[user_at] = fma(bias_rates[0], fma(-user_bias, users.scalars[user_at + 1], error), user_bias)
    items.scalars[item_at] = fma(bias_rates[1], fma(-item_bias, items.scalars[item_at + 1], error), item_bias)
    step = splat(rate * error)
    for lane in range(0, width, LANES):
        user_part, item_part = load(users.factors, p + lane), load(items.factors, q + lane)
        store(users.factors, p + lane, fma(step, item_part, user_part * splat(user_keeps)))
        store(items.factors, q + lane, fma(step, user_part, item_part * splat(item_keeps)))


@kernel(inline=True)
def _fetch(tile: Array, entry: int, users: _Rows, items: _Rows, width: int) -> None:
    for lane in range(0, width, LANES):
        prefetch_to_write(users.factors, np.int64(tile[np.uint64(3 * entry)]) * width + lane)
        prefetch_to_write(items.factors, np.int64(tile[np.uint64(3 * entry + 1)]) * width + lane)


@kernel(inline=True)
def _claim(rows: _Rows, slots: range, width: int) -> None:
    """Ask for a block in order. Rows that another core wrote last then arrive as a stream, and not one by one."""
    for at in range(slots.start * width, slots.stop * width, LANES):
        prefetch_to_write(rows.factors, at)
    for at in range(2 * slots.start, 2 * slots.stop, LANES):
        prefetch_to_write(rows.scalars, at)


@kernel(inline=True)
def _descend(tile: Array, users: _Rows, items: _Rows, width: int, rate: float, bias_rates: tuple) -> None:
    """One pass over a tile. A user's updates wait on each other, so walk distant stretches in turn."""
    n_entries = len(tile) // 3
    stretch = (n_entries + _STRETCHES - 1) // _STRETCHES
    for step in range(stretch):
        entry = step
        while entry < n_entries:
            if len(users.factors) + len(items.factors) > _CACHED_FLOATS // width:
                _fetch(tile, min(entry + 2, n_entries - 1), users, items, width)
            _update(tile, entry, users, items, width, rate, bias_rates)
            entry += stretch


@kernel(inline=True)
def _add_negatives(tile: Array, slots: range, n_negatives: int, counter: int, owners: Array, out: Array) -> int:
    """Copy a tile, with zeros after each entry at random items of the block.

    A draw that hits the user's own item is dropped. Drawing again would pile a heavy user's zeros on a few items.
    """
    filled, run_end = 0, 0
    for at in range(0, len(tile), 3):
        user = tile[at]
        while run_end < len(tile) and tile[run_end] == user:
            owners[tile[run_end + 1]] = user
            run_end += 3
        out[filled], out[filled + 1], out[filled + 2] = user, tile[at + 1], tile[at + 2]
        filled += 3
        for _ in range(n_negatives):
            counter += 1
            slot = slots.start + draw_below(counter, slots.stop - slots.start)
            out[filled], out[filled + 1], out[filled + 2] = user, slot, 0
            filled += 3 * (owners[slot] != user)
    return filled


@kernel
def _work(
    grid: _Grid, users: _Rows, items: _Rows, schedule: Schedule, last: int, turns: Array, room: tuple, vectors: tuple
) -> bool:
    """Take tiles in order until ticket ``last``; return False after waiting long for another thread.

    ``turns`` counts the tickets taken, then each band's and each block's finished tiles. The length of
    ``vectors`` is part of its type, so every row width gets a kernel with its loops unrolled.
    """
    n_blocks, width = len(grid.block_sizes), len(vectors) * LANES
    owners, with_negatives = room
    waited = 0
    while waited < _PATIENCE:
        ticket = atomic_read(turns, 0)
        if ticket >= last:
            return True
        diagonal, band = ticket // n_blocks, ticket % n_blocks
        block = (band + diagonal) % n_blocks
        band_turn, block_turn = (1 + band) * _LINE, (1 + n_blocks + block) * _LINE
        ready = atomic_read(turns, band_turn) == diagonal and atomic_read(turns, block_turn) == diagonal
        if not (ready and atomic_advance(turns, 0, ticket)):
            waited += 1
            continue
        waited, index = 0, band * n_blocks + block
        tile = grid.entries[3 * grid.tile_starts[index] : 3 * grid.tile_starts[index + 1]]
        slots = range(grid.block_slots[block], grid.block_slots[block] + grid.block_sizes[block])
        if grid.block_sizes[block] * width < _CACHED_FLOATS // 8:
            _claim(items, slots, width)
        if schedule.n_negatives:
            counter = scramble(schedule.seed + ticket)
            filled = _add_negatives(tile, slots, schedule.n_negatives, counter, owners, with_negatives)
            tile = with_negatives[:filled]
        rate = schedule.rates[diagonal // n_blocks]
        bias_rates = np.float32(rate * schedule.bias_rates[0]), np.float32(rate * schedule.bias_rates[1])
        _descend(tile, users, items, width, rate, bias_rates)
        atomic_advance(turns, band_turn, diagonal)
        atomic_advance(turns, block_turn, diagonal)
    return False


def _hold(side: Side, slots: Array | slice, n_slots: int, width: int) -> _Rows:
    rows = _Rows(aligned_zeros(n_slots, width), aligned_zeros(2 * n_slots))
    rows.factors[slots, : side.factors.shape[1]] = side.factors
    rows.scalars[0::2][slots], rows.scalars[1::2][slots] = side.biases, side.regularization
    return rows


def train(
    matrix: Csr,
    scaling: Scaling,
    item_counts: Array,
    users: Side,
    items: Side,
    schedule: Schedule,
    on_epochs: Callable[[float], object] = lambda _: None,
) -> bool:
    """Fit ``value = user bias + item bias + p · q`` in place. Return False if training diverged."""
    grid, slots = _cut_grid(matrix, scaling, item_counts)
    n_factors, n_blocks = users.factors.shape[1], len(grid.block_sizes)
    width = padded(n_factors)
    user_rows = _hold(users, slice(None), matrix.n_rows, width)
    item_rows = _hold(items, slots, grid.block_slots[-1], width)
    turns, vectors = np.zeros((1 + 2 * n_blocks) * _LINE, np.int64), (0,) * (width // LANES)
    copies = 1 + schedule.n_negatives
    tile_room = 3 * copies * int(np.diff(grid.tile_starts).max()) if schedule.n_negatives else 0

    def work(*_: int) -> None:
        room = np.full(len(item_rows.factors), -1, np.int32), np.empty(tile_room, np.int32)
        while not _work(grid, user_rows, item_rows, schedule, last, turns, room, vectors):
            time.sleep(0)

    n_tiles = n_blocks**2
    n_tickets = n_tiles * len(schedule.rates)
    step = max(n_blocks, int(_FLOATS_PER_CALL * n_tiles / (len(matrix.indices) * copies * (width + 32))))
    for first in range(0, n_tickets, step):
        last = min(first + step, n_tickets)
        spread(work, min(available(), max(1, n_blocks - 1)))
        on_epochs((last - first) / n_tiles)
        if not np.isfinite(item_rows.scalars).all():  # even at a rate of 0, a bias catches any inf or NaN
            return False

    users.factors[:], users.biases[:] = user_rows.factors[:, :n_factors], user_rows.scalars[0::2]
    items.factors[:], items.biases[:] = item_rows.factors[slots, :n_factors], item_rows.scalars[0::2][slots]
    return all(np.abs(side.factors).max() < 1e15 for side in (users, items))
