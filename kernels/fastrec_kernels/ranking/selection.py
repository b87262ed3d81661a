"""Choosing the highest of many scores.

Scores are compared, 16 at once, with a floor under the n-th best. The few that pass become int64 keys, which
sort by falling score and then by rising position.
"""

import numpy as np

from ..runtime.bits import bits_to_float, count_bits, float_to_bits, lowest_bit
from ..runtime.jit import Array, kernel
from ..runtime.simd import (
    LANES,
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
from ..sparse.products import PANEL, load4
from .scores import BARRED, Ranking

NOTHING = np.iinfo(np.int64).max
_BISECTIONS = 8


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
def first_floor(tile: Array, length: int, n: int, maxima: Array) -> np.float32:
    """A value that at least ``n`` scores exceed, found among the maxima of a few times ``n`` groups."""
    n_groups = min(len(maxima), length)
    top, bottom = splat(BARRED), splat(-BARRED)
    for group in range(0, n_groups, LANES):
        best = splat(BARRED)
        for column in range(group, length, n_groups):
            best = maximum(best, load(tile, column))
        store(maxima, group, best)
        top, bottom = maximum(top, best), minimum(bottom, where_above(best, splat(BARRED), best, bottom))
    floor, low, high = BARRED, lowest(bottom), highest(top)
    for _ in range(_BISECTIONS):
        middle = np.float32(0.5) * (low + high)
        above = 0
        for group in range(0, n_groups, LANES):
            above += count_bits(lanes_above(load(maxima, group), splat(middle)))
        floor = middle if above >= n else floor
        low = middle if above >= n else low
        high = high if above >= n else middle
    return floor


def room_for_maxima(n: int) -> Array:
    return np.empty(-(-4 * n // PANEL) * PANEL, np.float32)


@kernel(inline=True)
def gather_best(
    scores: Array, first: int, length: int, n: int, keys: Array, count: int, floor: float, maxima: Array
) -> tuple:
    """Add to ``count`` keys those of the scores that may be among the best. Returns the new count and floor."""
    if count < n < length:
        floor = max(floor, first_floor(scores, length, n, maxima))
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
    return count, floor


@kernel(inline=True)
def keep_best(keys: Array, count: int, out: Array) -> None:
    if count > len(out):
        select_smallest(keys, count, len(out))
    for place in range(len(out)):
        out[place] = keys[place] if place < count else NOTHING


@kernel(inline=True)
def push(keys: Array, count: int, floor: float, n: int, score: float, column: int) -> tuple:
    """Add one score to ``count`` keys. Returns the new count and floor."""
    keys[np.uint64(count)] = key_of(score + np.float32(0), column)
    if count + 1 < len(keys):
        return count + 1, floor
    select_smallest(keys, count + 1, n)
    return n, score_of(keys[n - 1])


@kernel
def _unpack(keys: Array, row_bias: Array, columns: Array, scores: Array) -> None:
    for row in range(len(keys)):
        for place in range(columns.shape[1]):
            key = keys[row, place]
            columns[row, place] = -1 if key == NOTHING else key & 0xFFFFFFFF
            scores[row, place] = 0 if key == NOTHING else score_of(key) + row_bias[row]


def in_order(keys: Array, n: int, row_bias: Array) -> Ranking:
    keys.sort()
    columns, scores = np.empty((len(keys), n), np.int32), np.empty((len(keys), n), np.float32)
    _unpack(keys, row_bias, columns, scores)
    return Ranking(columns, scores)


@kernel
def _close_all(keys: Array, counts: Array, out: Array) -> None:
    for row in range(len(out)):
        keep_best(keys[row], counts[row], out[row])


def ranking_of(keys: Array, counts: Array, n: int) -> Ranking:
    """The best ``n`` of the keys that each row has gathered."""
    _close_all(keys, counts, best := np.empty((len(keys), n), np.int64))
    return in_order(best, n, np.zeros(len(keys), np.float32))


@kernel
def close_gaps(columns: Array, scores: Array, lengths: Array) -> int:
    """Move lists that may end in -1 end to end, shortening their ``lengths``. Returns how many entries are left."""
    start = filled = 0
    for row in range(len(lengths)):
        length = 0
        while length < lengths[row] and columns[np.uint64(start + length)] >= 0:
            source, target = np.uint64(start + length), np.uint64(filled + length)
            columns[target], scores[target] = columns[source], scores[source]
            length += 1
        start, filled, lengths[row] = start + lengths[row], filled + length, length
    return filled


@kernel
def _count_up(lengths: Array, out: Array) -> None:
    for length in lengths:
        for place in range(length):
            out[place] = place + 1
        out = out[length:]


def ranks(lengths: Array) -> Array:
    """From 1 up, for each of lists that lie end to end."""
    _count_up(lengths, out := np.empty(lengths.sum(), np.int64))
    return out
