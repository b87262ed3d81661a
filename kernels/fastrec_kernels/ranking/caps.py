"""Caps on how many listed columns may share a value, such as a category."""

from typing import NamedTuple

import numpy as np

from ..runtime.bits import lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, highest, lanes_above, load, maximum, padded, splat, where_bits
from ..sparse.csr import Csr, entries
from ..sparse.products import PANEL, load4, multiply_panel
from .scores import BARRED, Factors, Filters, Ranking

_MAX_MASKS = 256
_CACHED_CELLS = 1 << 16


class Caps(NamedTuple):
    """Each column's ``values``, and each value's limit. No list can be longer than ``most``.

    The commonest values have a row of ``masks``, with a bit for each column; the others' ``mask_rows`` are -1.
    """

    values: Csr
    limits: Array
    masks: Array
    mask_rows: Array
    most: int


def caps_of(values: Csr, limits: Array, most: int) -> Caps:
    counts = values.column_degrees
    common = np.argsort(-counts, kind="stable")[: min(_MAX_MASKS, np.count_nonzero(counts > PANEL))]
    mask_rows, masks = np.full(len(limits), -1, np.int32), np.zeros((len(common), -(-values.n_rows // PANEL)), np.int64)
    mask_rows[common] = np.arange(len(common))
    rows, columns = mask_rows[values.indices], values.row_of_entries.astype(np.int64)
    rows, columns = rows[rows >= 0], columns[rows >= 0]
    np.bitwise_or.at(masks, (rows, columns // PANEL), 1 << columns % PANEL)
    return Caps(values, limits.astype(np.int32), masks, mask_rows, most)


@kernel(inline=True)
def fits(caps: Caps, used: Array, column: int) -> bool:
    has_room = True
    for entry in entries(caps.values.indptr, column):
        has_room &= used[caps.values.indices[entry]] < caps.limits[caps.values.indices[entry]]
    return has_room


@kernel(inline=True)
def count(caps: Caps, used: Array, column: int, change: int) -> None:
    for entry in entries(caps.values.indptr, column):
        used[caps.values.indices[entry]] += change


@kernel(inline=True)
def _lanes_of(scores: Array, first: int, barred: int) -> tuple:
    """A panel's scores, with -inf for NaN and where ``barred`` has a bit; and the highest."""
    (a, b, c, d), none = load4(scores, first), splat(BARRED)
    a, b = maximum(none, where_bits(barred, none, a)), maximum(none, where_bits(barred >> 16, none, b))
    c, d = maximum(none, where_bits(barred >> 32, none, c)), maximum(none, where_bits(barred >> 48, none, d))
    return (a, b, c, d), highest(maximum(maximum(a, b), maximum(c, d)))


@kernel(inline=True)
def _first_highest(bounds: Array) -> int:
    best, at = splat(BARRED), 0
    for lane in range(0, len(bounds), LANES):
        best = maximum(best, load(bounds, lane))
    best = splat(highest(best))
    while lanes_above(best, load(bounds, at)) == 0xFFFF:
        at += LANES
    return at + lowest_bit(~lanes_above(best, load(bounds, at)))


@kernel(inline=True)
def _pick(scores: Array, caps: Caps, barred: Array, bounds: Array, used: Array, columns: Array) -> int:
    """Take the best that fits, again and again. ``bounds`` are at least each panel's best, and are mended on use."""
    n_listed = 0
    for panel in range(len(barred)):
        bounds[panel] = _lanes_of(scores, panel * PANEL, barred[panel])[1]
    while n_listed < min(len(columns), caps.most):
        panel = _first_highest(bounds)
        if bounds[panel] == BARRED:
            break
        (a, b, c, d), best = _lanes_of(scores, panel * PANEL, barred[panel])
        if best < bounds[panel]:
            bounds[panel] = best
            continue
        bar = splat(best)
        below = lanes_above(bar, a) | lanes_above(bar, b) << 16 | lanes_above(bar, c) << 32 | lanes_above(bar, d) << 48
        column = panel * PANEL + lowest_bit(~below)
        barred[panel] |= 1 << lowest_bit(~below)
        bounds[panel] = _lanes_of(scores, panel * PANEL, barred[panel])[1]
        if fits(caps, used, column):
            columns[n_listed] = column
            n_listed += 1
            count(caps, used, column, 1)
            for entry in entries(caps.values.indptr, column):
                value = caps.values.indices[entry]
                if used[value] == caps.limits[value] and caps.mask_rows[value] >= 0:
                    mask = caps.masks[caps.mask_rows[value]]
                    for word in range(len(barred)):
                        barred[word] |= mask[word]
    return n_listed


@kernel
def _select(factors: Factors, filters: Filters, caps: Caps, room: tuple, out: Ranking) -> None:
    (tile, barred, bounds, used), seen = room, filters.seen
    for batch in range(0, len(out.columns), len(tile)):
        rows = factors.rows[batch : batch + len(tile)]
        for panel in range(len(barred)):
            multiply_panel(rows, factors.panels, panel, load4(factors.column_bias, panel * PANEL), tile, panel * PANEL)
        for slot in range(len(rows)):
            row = batch + slot
            for word in range(len(barred)):
                barred[word] = 0
            for entry in entries(seen.indptr, filters.rows[row]):
                tile[slot, np.uint32(seen.indices[entry])] = BARRED
            for place in range(_pick(tile[slot], caps, barred, bounds, used, out.columns[row])):
                out.scores[row, place] = tile[slot, out.columns[row, place]] + factors.row_bias[row]
                count(caps, used, out.columns[row, place], -1)


def top_of_factors(factors: Factors, filters: Filters, caps: Caps, n: int) -> Ranking:
    """Factors score so quickly that a long list to choose from would cost more than they do."""
    n_rows, width = len(filters.rows), len(filters.penalty)
    room = (
        aligned_empty(min(n_rows, 16 if 16 * width <= _CACHED_CELLS else 8), width + LANES),
        np.empty(width // PANEL, np.int64),
        np.full(padded(width // PANEL), BARRED),
        np.zeros(len(caps.limits), np.int32),
    )
    bias = filters.penalty.copy()
    bias[: len(factors.column_bias)] += factors.column_bias
    _select(factors._replace(column_bias=bias), filters, caps, room, out := Ranking.empty(n_rows, n))
    return out
