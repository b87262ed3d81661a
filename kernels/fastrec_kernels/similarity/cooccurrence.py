"""The one co-occurrence engine: dot products between the rows of sparse matrices, a block at a time.

Popular columns (the head) go through a dense panel of 64 query rows, so one instruction serves 16 pairs.
The long tail is scattered entry by entry. Where few pairs meet at all, a block stays sparse. Every route
adds the same terms in the same order, head first, so a pair's value never depends on its block.
"""

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.forks import derived
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, aligned_zeros, fma, padded, splat, store, transpose_tile
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries, search
from ..sparse.products import PANEL, mirror_upper, row_times_panel, store4

Block = Array | Csr

_HEAD_DENSITY = 0.035  # from this share of rows on, a column costs less in the panel than scattered
_SCATTERS_PER_PANEL_ENTRY, _SCATTERS_PER_PANEL = 3, 20_000
_FETCHED_ENTRIES = 128
_SPARSE_BELOW = 1 / 12  # terms for each pair of rows
_SPARSE_BLOCK_ENTRIES = 1 << 21
_DENSE_BLOCK_CELLS = 1 << 25


@kernel
def _add_work(queries: Csr, column_work: Array, out: Array) -> None:
    for row in range(len(out)):
        work = 0
        for entry in entries(queries.indptr, row):
            work += column_work[np.uint32(queries.indices[entry])]
        out[row] = work


@kernel
def _multiply_head(queries: Csr, slots: Array, head: Csr, first: int, panel: Array, tile: Array, out: Array) -> None:
    for at in range(0, panel.size, LANES):  # here, and not by np.zeros, which would hold the GIL
        store(panel, at, splat(0))
    for row in range(len(queries.indptr) - 1):
        for entry in entries(queries.indptr, row):
            slot = slots[queries.indices[entry]]
            if slot >= 0:
                panel[slot, row] = queries.values[entry]
    for start in range(first, out.shape[1], LANES):
        for other in range(LANES):
            store4(tile, other * PANEL, row_times_panel(head, start + other, panel, 0))
        for lane in range(0, len(out), LANES):
            transpose_tile(tile, lane, out, lane * out.shape[1] + start)


@kernel(inline=True)
def _fetch_column(by_column: Csr, column: int) -> None:
    """A short column is over before the processor's own prefetcher has noticed it."""
    start = by_column.indptr[column]
    for term in range(start, min(by_column.indptr[column + 1], start + _FETCHED_ENTRIES), LANES):
        prefetch(by_column.indices, term)
        prefetch(by_column.values, term)


@kernel
def _scatter(queries: Csr, slots: Array, by_column: Csr, first: int, head_is_done: bool, out: Array) -> None:
    for row in range(len(queries.indptr) - 1):
        sums = out[row]
        if not head_is_done:
            for other in range(max(first, 0), len(sums)):
                sums[other] = 0
        for is_tail in range(int(head_is_done), 2):
            for entry in entries(queries.indptr, row):
                column, value = queries.indices[entry], queries.values[entry]
                ahead = np.uint32(queries.indices[min(entry + 2, len(queries.indices) - 1)])
                if (slots[ahead] < 0) == is_tail:
                    _fetch_column(by_column, ahead)
                if (slots[column] < 0) == is_tail:
                    start, stop = by_column.indptr[column], by_column.indptr[column + 1]
                    start = search(by_column.indices, start, stop, first) if first else start
                    for term in range(max(start, 0), stop):
                        at = np.uint32(by_column.indices[term])
                        sums[at] = fma(value, by_column.values[term], sums[at])


@kernel
def _gather(queries: Csr, slots: Array, by_column: Csr, places: Array, out: Csr) -> None:
    """``places`` holds, plus one, where in the output each other row was last put."""
    filled = 0
    for row in range(len(queries.indptr) - 1):
        row_start = filled
        for is_tail in range(2):
            for entry in entries(queries.indptr, row):
                column, value = queries.indices[entry], queries.values[entry]
                if (slots[column] < 0) == is_tail:
                    for term in entries(by_column.indptr, column):
                        other = np.uint32(by_column.indices[term])
                        is_new = places[other] <= row_start
                        at = np.uint64(filled if is_new else places[other] - 1)
                        out.values[filled] = 0
                        out.indices[at] = other
                        out.values[at] = fma(value, by_column.values[term], out.values[at])
                        places[other] = np.int64(at) + 1
                        filled += is_new
        out.indptr[row + 1] = filled


class Product:
    """Multiplies blocks of query rows by the rows of a fixed matrix, which is given by column.

    ``typical`` are rows like those that will be asked. They decide whether blocks are dense arrays, with
    padded rows, or sparse with their columns in no order; without them blocks are dense.
    """

    def __init__(self, by_column: Csr, typical: Csr | None = None, dense_queries: bool = False) -> None:
        self.by_column, self.n_others = by_column, by_column.n_columns
        self.degrees = by_column.degrees
        is_head = self.degrees >= (0 if dense_queries else max(4, _HEAD_DENSITY * self.n_others))
        self.slots = np.where(is_head, np.cumsum(is_head) - 1, -1).astype(np.int32)
        self.head_degrees = self.degrees * is_head
        self.head_entries = self.head_degrees.sum()
        self.is_sparse = False
        self.block_size = max(1, min(PANEL, _DENSE_BLOCK_CELLS // self.n_others))
        if typical is not None:
            work = self.work(typical, self.degrees)
            self.is_sparse = bool(work.mean() < _SPARSE_BELOW * self.n_others)
        if self.is_sparse:
            worst_blocks = np.cumsum(np.sort(np.minimum(work, self.n_others))[::-1])
            self.block_size = int(np.clip(worst_blocks.searchsorted(_SPARSE_BLOCK_ENTRIES), 16, 4096))

    @staticmethod
    def work(queries: Csr, column_work: Array) -> Array:
        work = np.empty(queries.n_rows, np.int64)
        _add_work(queries, column_work, work)
        return work

    @derived
    def _head(self) -> Csr:
        """The head's entries by row, with empty rows up to a whole vector."""
        head = self.by_column.take_rows(np.flatnonzero(self.slots >= 0))
        return head._replace(n_columns=padded(self.n_others)).transposed()

    def square(self, rows: Csr) -> Array:
        """All products among the fixed matrix's own ``rows``, padded, for half the work. Blocks must be dense."""
        matrix = aligned_zeros(padded(self.n_others), padded(self.n_others))

        def fill_upper(start: int, stop: int) -> None:
            matrix[start:stop, start:] = self(rows.slice_rows(start, stop), start)[:, start:]  # type: ignore[call-overload]

        spread(fill_upper, self.n_others, self.block_size)
        mirror_upper(matrix)
        return matrix

    def __call__(self, queries: Csr, first: int = 0) -> Block:
        """The products of the queries with every row. A dense block skips those before ``first``."""
        if self.is_sparse:
            size = int(np.minimum(self.work(queries, self.degrees), self.n_others).sum()) + 1
            room = Csr(
                np.zeros_like(queries.indptr), np.empty(size, np.int32), np.empty(size, np.float32), self.n_others
            )
            _gather(queries, self.slots, self.by_column, np.zeros(self.n_others, np.int32), room)
            return room.slice_rows(0, room.n_rows)
        first, width = first - first % LANES, padded(self.n_others)
        block = aligned_empty(queries.n_rows if queries.n_rows < 4 else padded(queries.n_rows), width)
        for start in range(0, queries.n_rows, PANEL):
            part = queries._replace(indptr=queries.indptr[start : start + PANEL + 1])
            out = block[start : start + PANEL]
            scattered = self.work(part, self.head_degrees).sum()
            panel_cost = _SCATTERS_PER_PANEL_ENTRY * (self.head_entries + width) + _SCATTERS_PER_PANEL
            use_panel = len(out) >= LANES and bool(scattered > panel_cost)
            if use_panel:
                panel = aligned_empty(self._head.n_columns, PANEL)
                _multiply_head(part, self.slots, self._head, first, panel, aligned_empty(LANES, PANEL), out)
            _scatter(part, self.slots, self.by_column, first, use_panel, out)
        return block[: queries.n_rows]
