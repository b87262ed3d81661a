"""Similarities between rows, as NumPy functions of the co-occurrence engine's statistics."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from fastrec_kernels.ranking.topn import Filters, Ranking, no_penalty, only_positive, top_n
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block, Product
from fastrec_kernels.similarity.distances import Distances
from fastrec_kernels.sparse.csr import Csr, as_rows, empty_csr, offsets

_TINY = np.float32(1e-30)
_ROWS_FOR_A_SQUARE = range(128, 8193)


def cells(block: Block) -> Array:
    return block.values if isinstance(block, Csr) else block


def for_rows(block: Block, values: Array) -> Array:
    """A value for each of a block's rows, shaped to broadcast against its cells."""
    return np.repeat(values, block.degrees) if isinstance(block, Csr) else values[:, None]


def for_columns(block: Block, values: Array) -> Array:
    """A value for each of a block's columns, shaped to broadcast against its cells."""
    if isinstance(block, Csr):
        return values[block.indices]
    return (
        values
        if len(values) == block.shape[1]
        else np.append(values, np.ones(block.shape[1] - len(values), values.dtype))
    )


class PairStats:
    """Statistics of a block of pairs (a row, another row), as float32 arrays that broadcast together.

    ``dot`` and ``overlap`` are computed when first read. ``degree`` counts a row's entries, and ``norm`` is
    its Euclidean length. A similarity function combines them cell by cell.
    """

    def __init__(self, similarity: "Similarity", queries: Csr, selves: Array) -> None:
        self._similarity, self._queries, self._selves = similarity, queries, selves
        self._block: Block | None = None

    def _product(self, own_power: int, other_power: int) -> Array:
        """Σ x^a y^b over the columns that both rows have."""
        square = self._similarity.squares.get((own_power, other_power))
        if square is None:
            self._block = self._similarity.product(other_power)(_raised(self._queries, own_power))
        else:
            self._block = square[self._selves]
        return cells(self._block)

    def _any_block(self) -> Block:
        if self._block is None:
            _ = self.overlap
        return self._block  # type: ignore[return-value]

    @derived
    def dot(self) -> Array:
        return self._product(1, 1)

    @derived
    def overlap(self) -> Array:
        return self._product(0, 0)

    @property
    def degree(self) -> Array:
        return for_rows(self._any_block(), self._queries.degrees.astype(np.float32))

    @property
    def other_degree(self) -> Array:
        return for_columns(self._any_block(), self._similarity.degrees)

    @property
    def norm(self) -> Array:
        return for_rows(self._any_block(), np.sqrt(self._queries.row_squares()).astype(np.float32))

    @property
    def other_norm(self) -> Array:
        return for_columns(self._any_block(), self._similarity.norms)


def _raised(matrix: Csr, power: int) -> Csr:
    return matrix if power == 1 else matrix.with_values(matrix.values**2) if power else matrix.with_ones()


def cosine(pairs: PairStats) -> Array:
    result = pairs.dot
    result /= np.maximum(pairs.other_norm, _TINY)
    result /= np.maximum(pairs.norm, _TINY)
    return result


def jaccard(pairs: PairStats) -> Array:
    result = pairs.overlap
    union = np.maximum(pairs.degree, 1) + pairs.other_degree
    union -= result
    result /= union
    return result


def pearson(pairs: PairStats) -> Array:
    """The cosine over shared columns alone. ``Similarity`` has centred the rows on their means."""
    own, other = pairs._product(2, 0), pairs._product(0, 2)
    lengths = np.multiply(np.sqrt(own, out=own), np.sqrt(other, out=other), out=own)
    result = pairs.dot
    result /= np.maximum(lengths, _TINY, out=lengths)
    return result


def walk(pairs: PairStats) -> Array:
    """The dot product, shared out over the other row's entries."""
    result = pairs.dot
    result /= np.maximum(pairs.other_degree, 1)
    return result


MeasureName = Literal["cosine", "pearson", "jaccard", "euclidean"]
Measure = MeasureName | Callable[[PairStats], Any]
_BUILT_IN = {"cosine": cosine, "pearson": pearson, "jaccard": jaccard, "walk": walk, "dot": lambda pairs: pairs.dot}


class Groups(NamedTuple):
    """Each query's group and each other row's, and for each query what a similarity across groups is multiplied by."""

    own: Array
    others: Array
    outsider_weights: Array


class Similarity:
    """Similarities of blocks of query rows to the rows of a matrix. ``"euclidean"`` is 1 / (1 + distance)."""

    def __init__(self, rows: Csr, measure: Any, by_column: Csr | None = None) -> None:
        self.measure, self.given = measure, rows
        self.rows = self._prepare(rows)
        self.by_column = by_column if by_column is not None and self.rows is rows else self.rows.transposed()
        self._products: dict[int, Product] = {}
        self.squares: dict[tuple[int, int], Array] = {}
        self._distances = Distances(self.rows, self.by_column) if measure == "euclidean" else None
        self.block_size = (self._distances or self.product(0 if measure == "jaccard" else 1)).block_size

    def _prepare(self, rows: Csr) -> Csr:
        return rows.less_by_row(rows.row_means()) if self.measure == "pearson" else rows

    def product(self, power: int) -> Product:
        if power not in self._products:
            self._products[power] = Product(_raised(self.by_column, power), self.rows)
        return self._products[power]

    def expect_all_rows(self) -> None:
        """Promise that only ``of_rows`` will be asked. Where all products fit in 256 MB, symmetry then halves them."""
        power = int(self.measure != "jaccard")
        if self.rows.n_rows in _ROWS_FOR_A_SQUARE and not self._distances and not self.product(power).is_sparse:
            self.squares[power, power] = self.product(power).square(_raised(self.rows, power))

    @derived
    def degrees(self) -> Array:
        return self.rows.degrees.astype(np.float32)

    @derived
    def norms(self) -> Array:
        return np.sqrt(self.rows.row_squares()).astype(np.float32)

    def __call__(self, queries: Csr, selves: Array) -> Block:
        """A fresh block, with 0 for each query's own row in ``selves``; a new row has -1 there."""
        if self._distances:
            distances = self._distances(queries)
            block: Block = np.reciprocal(np.add(distances, 1, out=distances), out=distances)
        else:
            pairs = PairStats(self, self._prepare(queries), selves)
            values = _BUILT_IN[self.measure](pairs) if isinstance(self.measure, str) else self._call_measure(pairs)
            block = pairs._any_block()
            block = block.with_values(values) if isinstance(block, Csr) else values
        if isinstance(block, Csr):
            block.values[block.indices == for_rows(block, selves)] = 0
        else:
            block[selves >= 0, selves[selves >= 0]] = 0
            block[:, self.rows.n_rows :] = 0
        return block

    def positive(self, queries: Csr, selves: Array, groups: Groups | None = None) -> Block:
        block = self(queries, selves)
        values = np.maximum(cells(block), 0, out=cells(block))
        if groups:
            is_outsider = for_rows(block, groups.own) != for_columns(block, groups.others)
            values *= np.where(is_outsider, for_rows(block, groups.outsider_weights), np.float32(1))
        return block

    def strongest(self, queries: Csr, selves: Array, groups: Groups | None, n: int) -> Csr:
        return strongest(self.positive(queries, selves, groups), n, self.rows.n_rows)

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
    """In place. Small whole powers are products, which cost a fraction of ``np.power``."""
    values = cells(block)
    if power in (2, 3):
        values *= values if power == 2 else np.square(values)
    elif power != 1:
        np.power(values, np.float32(power), out=values)


def as_graph(ranking: Ranking, n_columns: int) -> Csr:
    """Ranked lists as sparse rows, each in the order of its list."""
    listed = ranking.columns >= 0
    return Csr(offsets(listed.sum(axis=1)), ranking.columns[listed], ranking.scores[listed], n_columns)


def strongest(block: Block, n: int, n_columns: int) -> Csr:
    """Each row's ``n`` highest positive cells. Ties go to the lower column."""
    n_rows = block.n_rows if isinstance(block, Csr) else len(block)
    filters = Filters(empty_csr(1, n_columns), np.zeros(n_rows, np.int32), no_penalty(n_columns))
    return as_graph(top_n(only_positive(block), filters, int(min(n, n_columns))), n_columns)


def as_dense(block: Block, n_columns: int) -> Array:
    return block.to_dense() if isinstance(block, Csr) else np.ascontiguousarray(block[:, :n_columns])


def as_sparse(block: Block, n_columns: int) -> Csr:
    if isinstance(block, Csr):
        return block
    rows = as_rows(np.ascontiguousarray(block[:, :n_columns]))
    return rows.keep(rows.values != 0)
