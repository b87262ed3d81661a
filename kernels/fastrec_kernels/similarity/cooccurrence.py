"""The one co-occurrence engine: products between the rows of sparse matrices, a block of queries at a time.

The values choose a dense route (panels.py), and the cost chooses between it and the scatter (scatter.py).
On a dense route, each tile goes through a measure (measures.py) and a reducer (reducers.py) before the next.
"""

from typing import Any

import numpy as np

from ..ranking.scores import Ranking, Stretches, no_penalty, only_positive, only_themselves
from ..ranking.selection import ranking_of
from ..ranking.topn import top_n
from ..runtime.forks import derived
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, aligned_zeros, padded
from ..runtime.threads import spread
from ..sparse.csr import Csr
from .measures import DISTANCE, MINUS_DISTANCE, PRODUCT, Measure, finish_dense, finish_lanes, finish_sparse
from .panels import BYTES, Route, largest_in_halves, multiply, panel_of, route_for
from .reducers import Best, Rows, take
from .scatter import count_terms, scatter_dense, scatter_sparse

Block = Array | Csr
PRODUCTS = Measure()

_SPARSE_BELOW = 1 / 12  # terms for each pair of rows
_SPARSE_BLOCK_ENTRIES = 1 << 21
_DENSE_BLOCK_CELLS, _CACHED_CELLS = 1 << 25, 1 << 19
_CACHED_ENTRIES = 1 << 17
# In cycles: for a term of a product, for a pair that shares a column, and for any pair of rows (a cell).
_DENSE_TERM, _SPARSE_TERM, _SPARSE_PAIR, _DENSE_CELL, _TILE_CELL = 2.5, 3.3, 5.0, 0.3, 0.3
_CHOOSING_IN_BLOCK, _CHOOSING_IN_TILE = 1.0, 0.35  # for each cell
_TILE_ROW, _PANEL_SETUP = 30.0, 100_000.0


@kernel
def _sweep(
    panel: Any, queries: Csr, rows: Csr, first: int, last: int, measure: Measure, reducer: Any, tile: Array
) -> None:
    n_lanes, width = (len(queries.indptr) - 2 + LANES) // LANES * LANES, tile.shape[1]
    for start in range(first, last, LANES):
        for place in range(LANES):
            multiply(panel, rows, start + place, tile, place * width, n_lanes)
            finish_lanes(measure, queries, rows, start + place, tile, place * width, n_lanes)
        take(reducer, tile, start, n_lanes)


class Product:
    """Multiplies blocks of query rows by the rows of a fixed matrix, given as ``rows``, ``by_column`` or both.

    ``typical`` are rows like those that will be asked. They decide whether blocks are dense arrays, or sparse
    with their columns in no order; without them blocks are dense.
    """

    def __init__(self, rows: Csr | None = None, by_column: Csr | None = None, typical: Csr | None = None) -> None:
        self._given: tuple[Any, Any] = rows, by_column
        given: Any = rows or by_column
        self.column_degrees = given.column_degrees if by_column is None else by_column.degrees
        self.n_others, self._values = given.n_columns if rows is None else rows.n_rows, given.values
        self._typical_terms = None if typical is None else count_terms(typical, self.column_degrees)
        self.is_sparse = self._typical_terms is not None and bool(
            self._typical_terms.mean() < _SPARSE_BELOW * self.n_others
        )

    @derived
    def by_column(self) -> Csr:
        return self._given[1] or self._given[0].transposed()

    @derived
    def rows(self) -> Csr:
        """With empty rows up to a whole tile."""
        rows = self._given[0] or self._given[1].transposed()
        return rows._replace(indptr=np.pad(rows.indptr, (0, padded(rows.n_rows) - rows.n_rows), "edge"))

    @derived
    def largest_in_halves(self) -> int:
        return largest_in_halves(self._values)

    @derived
    def _halves(self) -> Array:
        return np.multiply(self.rows.values, 2, out=np.empty(len(self._values), np.int16), casting="unsafe")

    @derived
    def panel_size(self) -> int:
        """How many queries, with values like the matrix's own, a panel takes."""
        return route_for(self.largest_in_halves, self.largest_in_halves).n_lanes

    @derived
    def block_size(self) -> int:
        """How many queries to ask at a time, if all their values are wanted."""
        if self.is_sparse:
            worst_blocks = np.cumsum(np.sort(np.minimum(self._typical_terms, self.n_others))[::-1])  # type: ignore[arg-type]
            return int(np.clip(worst_blocks.searchsorted(_SPARSE_BLOCK_ENTRIES), LANES, 4096)) // LANES * LANES
        return max(LANES, min(self.panel_size, _DENSE_BLOCK_CELLS // self.n_others // LANES * LANES))

    @derived
    def scatter_size(self) -> int:
        """The same, for queries that will be scattered, so that their block stays in the cache."""
        return self.block_size if self.is_sparse else max(4, _CACHED_CELLS // self.n_others)

    def _route(self, queries: Csr) -> tuple[Route, int]:
        own = largest_in_halves(queries.values)
        return route_for(own, self.largest_in_halves), (own or 2) * (self.largest_in_halves or 2)

    def prefers_panels(self, queries: Csr, cycles_to_beat: float) -> bool:
        if cycles_to_beat < _PANEL_SETUP + len(self._values):
            return False
        route, n_cells = self._route(queries)[0], queries.n_rows * self.n_others
        panel = route.cycles * len(self._values) + _TILE_ROW * self.n_others + queries.n_columns / 4 + _PANEL_SETUP
        return bool(-(-queries.n_rows // route.n_lanes) * panel + _TILE_CELL * n_cells < cycles_to_beat)

    def sweep(self, queries: Csr, measure: Measure, reducer_from: Any, first: int = 0) -> None:
        """Pass every tile, from other row ``first`` on, to ``reducer_from(start, stop)`` for each panel of queries."""
        route, largest_product = self._route(queries)
        halves = self._halves if route is BYTES else np.empty(0, np.int16)
        tile = aligned_zeros(LANES, route.n_lanes + LANES)  # the odd stride keeps rows off each other's cache sets
        for start in range(0, queries.n_rows, route.n_lanes):
            part = queries.slice_rows(start, stop := min(queries.n_rows, start + route.n_lanes))
            panel, reducer = panel_of(route, part, halves, largest_product), reducer_from(start, stop)
            _sweep(
                panel, part, self.rows, first // LANES * LANES, self.n_others, measure.from_query(start), reducer, tile
            )

    def __call__(self, queries: Csr, measure: Measure = PRODUCTS, first: int = 0) -> Block:
        """The queries' values with every row. A dense block may leave out those before ``first``."""
        if self.is_sparse and measure.kind < DISTANCE:
            return self._sparse_block(queries, measure)
        n_terms, n_cells = count_terms(queries, self.column_degrees).sum(), queries.n_rows * self.n_others
        if not self.prefers_panels(queries, _DENSE_TERM * n_terms + _DENSE_CELL * n_cells):
            return self._dense_block(queries, measure)
        out = aligned_empty(queries.n_rows, self.n_others)
        self.sweep(queries, measure, lambda start, stop: Rows(out[start:stop], aligned_empty(LANES, LANES)), first)
        return out

    def _sparse_block(self, queries: Csr, measure: Measure) -> Csr:
        block = scatter_sparse(queries, self.by_column, count_terms(queries, self.column_degrees))
        if measure.kind != PRODUCT:
            finish_sparse(measure, block, np.empty(block.degrees.max(initial=0), np.float32))
        return block

    def _dense_block(self, queries: Csr, measure: Measure) -> Array:
        scatter_dense(queries, self.by_column, out := aligned_empty(queries.n_rows, self.n_others))
        if measure.kind != PRODUCT:
            finish_dense(measure, queries, self.rows if measure.kind >= DISTANCE else queries, out)
        return out

    def best(self, queries: Csr, selves: Array, measure: Measure, n: int) -> Ranking:
        """Each query's ``n`` highest others but for its own row, which is -1 for a new one. Ties go to the lower row.

        Similarities count only where positive.
        """
        n, floor = min(n, self.n_others), -np.inf if measure.kind == MINUS_DISTANCE else 0.0
        terms, n_cells = count_terms(queries, self.column_degrees), queries.n_rows * self.n_others
        n_pairs = 1 - self.n_others * np.expm1(-terms / self.n_others).sum()  # as if terms fell at random
        dense = _DENSE_TERM * terms.sum() + (_DENSE_CELL + _CHOOSING_IN_BLOCK) * n_cells
        sparse = _SPARSE_TERM * terms.sum() + _SPARSE_PAIR * n_pairs if measure.kind < DISTANCE else np.inf
        if self.prefers_panels(queries, min(dense, sparse) - _CHOOSING_IN_TILE * n_cells):
            keys, counts = np.empty((queries.n_rows, 2 * n + LANES), np.int64), np.zeros(queries.n_rows, np.int64)

            def reducer(start: int, stop: int) -> Best:
                floors = np.full(512, np.inf, np.float32)
                floors[: stop - start] = floor
                return Best(
                    keys[start:stop], counts[start:stop], floors, selves[start:stop], n, np.empty(264, np.int64)
                )

            self.sweep(queries, measure, reducer)
            return ranking_of(keys, counts, n)
        block_of: Any = self._sparse_block if sparse < dense else self._dense_block
        size = _CACHED_ENTRIES * queries.n_rows / n_pairs if sparse < dense else _CACHED_CELLS / self.n_others

        def score(start: int, stop: int) -> Any:
            block = block_of(queries.slice_rows(start, stop), measure.from_query(start))
            return block if floor else only_positive(block)

        return top_n(Stretches(score, padded(1 + int(size))), only_themselves(selves, no_penalty(self.n_others)), n)


def upper_gram(rows: Csr) -> Array:
    """All products among the rows, on and above the diagonal."""
    product, n = Product(rows), rows.n_rows
    matrix = aligned_zeros(n, n)

    def fill(start: int, stop: int) -> None:
        matrix[start:stop, start:] = product(rows.slice_rows(start, stop), first=start)[:, start:]  # type: ignore[call-overload]

    spread(fill, n, product.block_size)
    return matrix
