"""Similarities between rows: the engine's own measures, and NumPy functions of its statistics."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastrec_kernels.ranking.scores import Ranking, no_penalty, only_positive, only_themselves
from fastrec_kernels.ranking.topn import top_n
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity import measures
from fastrec_kernels.similarity.cooccurrence import Block, Product
from fastrec_kernels.similarity.distances import Distances
from fastrec_kernels.sparse.csr import Csr, as_rows, offsets

_TINY = np.float32(1e-30)


def cells(block: Block) -> Array:
    return block.values if isinstance(block, Csr) else block


def _for_rows(block: Block, values: Array) -> Array:
    """A value for each of a block's rows, shaped to broadcast against its cells."""
    return np.repeat(values, block.degrees) if isinstance(block, Csr) else values[:, None]


def _for_columns(block: Block, values: Array) -> Array:
    return values[block.indices] if isinstance(block, Csr) else values


def _raised(matrix: Csr, power: int) -> Csr:
    return matrix if power == 1 else matrix.with_values(matrix.values**2) if power else matrix.with_ones()


def _degrees(rows: Csr) -> Array:
    return rows.degrees.astype(np.float32)


def _norms(rows: Csr) -> Array:
    return np.sqrt(rows.row_squares()).astype(np.float32)


def _ones(rows: Csr) -> Array:
    return np.ones(rows.n_rows, np.float32)


class PairStats:
    """Statistics of a block of pairs (a row, another row), as float32 arrays that broadcast together.

    ``dot`` and ``overlap`` are computed when first read. ``degree`` counts a row's entries, and ``norm`` is
    its Euclidean length. A similarity function combines them cell by cell.
    """

    def __init__(self, similarity: "Similarity", queries: Csr) -> None:
        self._similarity, self._queries = similarity, queries
        self._latest: Block | None = None

    def product(self, own_power: int, other_power: int) -> Array:
        """Σ x^a y^b over the columns that both rows have."""
        self._latest = self._similarity.product(other_power)(_raised(self._queries, own_power))
        return cells(self._latest)

    @property
    def block(self) -> Block:
        """A block with a cell for each of these pairs."""
        if self._latest is None:
            _ = self.overlap
        return self._latest  # type: ignore[return-value]

    @derived
    def dot(self) -> Array:
        return self.product(1, 1)

    @derived
    def overlap(self) -> Array:
        return self.product(0, 0)

    @property
    def degree(self) -> Array:
        return _for_rows(self.block, _degrees(self._queries))

    @property
    def other_degree(self) -> Array:
        return _for_columns(self.block, self._similarity.degrees)

    @property
    def norm(self) -> Array:
        return _for_rows(self.block, _norms(self._queries))

    @property
    def other_norm(self) -> Array:
        return _for_columns(self.block, self._similarity.norms)


def _pearson(pairs: PairStats) -> Array:
    """The cosine over shared columns alone. ``Similarity`` has centred the rows on their means."""
    measures.divide_by_lengths(*(part.reshape(-1) for part in (pairs.dot, pairs.product(2, 0), pairs.product(0, 2))))
    return pairs.dot


MeasureName = Literal["cosine", "pearson", "jaccard", "euclidean"]
Measure = MeasureName | Callable[[PairStats], Any]
# The engine's formula, and its number for a query and for another row. A walk is shared over the other's entries.
_FUSED = {
    "cosine": (measures.SCALED, _norms, _norms),
    "walk": (measures.SCALED, _ones, _degrees),
    "dot": (measures.SCALED, _ones, _ones),
    "jaccard": (measures.JACCARD, _degrees, _degrees),
}


class Groups(NamedTuple):
    """Each query's group and each other row's, and for each query what a similarity across groups is multiplied by."""

    own: Array
    others: Array
    outsider_weights: Array


class Similarity:
    """Similarities of blocks of query rows to the rows of a matrix. ``"euclidean"`` is 1 / (1 + distance).

    ``selves`` has each query's own row, with which it has no similarity, or -1 for a new one.
    """

    def __init__(self, rows: Csr, measure: Any, by_column: Csr | None = None) -> None:
        self.measure, self.given, self._by_column = measure, rows, by_column
        self.rows = self._prepare(rows)
        self._products: dict[int, Product] = {}
        self._distances = Distances(rows) if measure == "euclidean" else None
        self._fused = _FUSED.get(measure) if isinstance(measure, str) else None
        self._engine = self._distances.product if self._distances else self.product(1)
        self.block_size = self._engine.block_size
        # The engine keeps only the strongest of its own measures, so it can take a whole panel at any size.
        self.search_size = (
            max(self.block_size, self._engine.panel_size) if self._fused or self._distances else self.block_size
        )

    def _prepare(self, rows: Csr) -> Csr:
        if self.measure == "pearson":
            return rows.less_by_row(rows.row_means())
        return rows.with_ones() if self.measure == "jaccard" else rows

    def product(self, power: int) -> Product:
        if power not in self._products:
            by_column = self._by_column and _raised(self._by_column, power) if self.rows is self.given else None
            self._products[power] = Product(_raised(self.rows, power), by_column, typical=self.rows)
        return self._products[power]

    @derived
    def degrees(self) -> Array:
        return _degrees(self.rows)

    @derived
    def norms(self) -> Array:
        return _norms(self.rows)

    @derived
    def _for_others(self) -> Array:
        return measures.with_padding(np.maximum(self._fused[2](self.rows), _TINY))  # type: ignore[index]

    def _formula(self, queries: Csr, groups: Groups | None) -> measures.Measure | None:
        if self._distances:
            formula = self._distances.measure(queries, measures.CLOSENESS)
        elif self._fused:
            own = measures.with_padding(np.maximum(self._fused[1](queries), _TINY))
            formula = measures.Measure(self._fused[0], own, self._for_others)
        else:
            return None
        return formula if groups is None else measures.Measure(*formula[:4], *map(measures.with_padding, groups))

    def __call__(self, queries: Csr, selves: Array, groups: Groups | None = None) -> Block:
        """A fresh block."""
        queries = self._prepare(queries)
        if formula := self._formula(queries, groups):
            block = self._engine(queries, formula)
        else:
            pairs = PairStats(self, queries)
            values = _pearson(pairs) if self.measure == "pearson" else self._call_measure(pairs)
            block = pairs.block.with_values(values) if isinstance(pairs.block, Csr) else values
            if groups:
                is_outsider = _for_rows(block, groups.own) != _for_columns(block, groups.others)
                np.multiply(
                    cells(block), _for_rows(block, groups.outsider_weights), out=cells(block), where=is_outsider
                )
        if isinstance(block, Csr):
            block.values[block.indices == _for_rows(block, selves)] = 0
        else:
            block[selves >= 0, selves[selves >= 0]] = 0
        return block

    def strongest(self, queries: Csr, selves: Array, groups: Groups | None, n: int) -> Csr:
        """Each query's ``n`` highest positive similarities. Ties go to the lower row."""
        n, n_others, prepared = int(min(n, self.rows.n_rows)), self.rows.n_rows, self._prepare(queries)
        if formula := self._formula(prepared, groups):
            return as_graph(self._engine.best(prepared, selves, formula, n), n_others)
        filters = only_themselves(selves, no_penalty(n_others))
        return as_graph(top_n(only_positive(self(queries, selves, groups)), filters, n), n_others)

    def _call_measure(self, pairs: PairStats) -> Array:
        """A user's function. Pairs that share nothing get 0, so dense and sparse blocks agree."""
        meets = pairs.overlap > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            values = np.asarray(self.measure(pairs), np.float32)
        if values.ndim not in (0, meets.ndim) or np.broadcast_shapes(values.shape, meets.shape) != meets.shape:
            raise ValueError(f"The similarity function must return a value for each pair, not shape {values.shape}")
        values = np.where(meets & ~np.isnan(values), values, np.float32(0))
        if np.isinf(values).any():
            raise ValueError("The similarity function returned infinity")
        return values

    def of_rows(self, rows: Array) -> Block:
        """For rows of the matrix itself."""
        return self(self.given.take_rows(rows), rows)


def raise_to(block: Block, power: float) -> None:
    """In place, with what is negative left at or below 0. Small whole powers are products, which are quicker."""
    values = cells(block)
    if power not in (1, 3):
        np.maximum(values, 0, out=values)
    if power in (2, 3):
        values *= values if power == 2 else np.square(values)
    elif power != 1:
        np.power(values, np.float32(power), out=values)


def as_graph(ranking: Ranking, n_columns: int) -> Csr:
    """Ranked lists as sparse rows, each in the order of its list."""
    listed = ranking.columns >= 0
    return Csr(offsets(listed.sum(axis=1)), ranking.columns[listed], ranking.scores[listed], n_columns)


def as_dense(block: Block) -> Array:
    return block.to_dense() if isinstance(block, Csr) else block


def as_sparse(block: Block) -> Csr:
    return block if isinstance(block, Csr) else as_rows(block).keep(block.ravel() != 0)
