"""What the engine does with each tile of values, while it is in the first-level cache.

A tile has a row for each of 16 other rows, from ``first`` on, and a lane for each query.
"""

from typing import NamedTuple

import numpy as np

from ..ranking.selection import push
from ..runtime.bits import lowest_bit, prefetch_to_write
from ..runtime.jit import Array, kernel, method
from ..runtime.simd import LANES, lanes_above, load, store_part, transpose_tile
from ..sparse.products import PANEL, load4

take = method("take")


class Rows(NamedTuple):
    """Writes the values out, a row for each query. ``turned`` is room for 16 by 16."""

    out: Array
    turned: Array

    @kernel(inline=True)
    def take(self, tile: Array, first: int, n_lanes: int) -> None:
        n_queries, n_others = self.out.shape
        for lane in range(0, n_lanes, LANES):
            if lane + LANES <= n_queries and first + LANES <= n_others:
                transpose_tile(tile, lane, self.out, lane * n_others + first)
                for row in range(lane, lane + LANES):  # too many rows are being written for the processor to follow
                    prefetch_to_write(self.out, row * n_others + first + 2 * LANES)
                continue
            transpose_tile(tile, lane, self.turned, 0)
            for row in range(min(LANES, n_queries - lane)):
                store_part(self.out, (lane + row) * n_others + first, n_others - first, load(self.turned, row * LANES))


@kernel(inline=True)
def above_floors(tile: Array, at: int, floors: Array, lane: int) -> int:
    """A bit for each of 64 lanes."""
    (a, b, c, d), bars = load4(tile, at + lane), load4(floors, lane)
    return (
        lanes_above(a, bars[0])
        | lanes_above(b, bars[1]) << 16
        | lanes_above(c, bars[2]) << 32
        | lanes_above(d, bars[3]) << 48
    )


class Best(NamedTuple):
    """Keeps each query's ``n`` highest others, and maybe more, as top-N's keys. A spare lane's floor is infinite."""

    keys: Array
    counts: Array
    floors: Array
    selves: Array
    n: int
    hits: Array

    @kernel(inline=True)
    def take(self, tile: Array, first: int, n_lanes: int) -> None:
        # Listing the words that have a hit takes no branch, and leaves one loop to mispredict where there were many.
        n_words, width = 0, tile.shape[1]
        for place in range(LANES):
            for lane in range(0, n_lanes, PANEL):
                word = above_floors(tile, place * width, self.floors, lane)
                self.hits[np.uint64(2 * n_words)], self.hits[np.uint64(2 * n_words + 1)] = word, place << 16 | lane
                n_words += word != 0
        at = 0
        while at < 2 * n_words:
            word, where = self.hits[np.uint64(at)], self.hits[np.uint64(at + 1)]
            row, query = np.uint32(where >> 16), np.uint32((where & 0xFFFF) + lowest_bit(word))
            self.hits[np.uint64(at)] = word = word & word - 1
            at += 2 * (word == 0)
            other = first + np.int64(row)
            if other != self.selves[query]:
                self.counts[query], self.floors[query] = push(
                    self.keys[query], self.counts[query], self.floors[query], self.n, tile[row, query], other
                )
