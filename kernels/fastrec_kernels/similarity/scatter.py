"""The engine's sparse route: a query's columns are scattered over the rows that have them, one term at a time."""

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, fma
from ..sparse.csr import Csr, entries

_FETCHED_ENTRIES = 128


@kernel
def _add_terms(queries: Csr, offsets: Array, out: Array) -> None:
    for row in range(len(out)):
        count = 0
        for entry in entries(queries.indptr, row):
            count += offsets[np.uint32(queries.indices[entry])]
        out[row] = count


def count_terms(queries: Csr, column_degrees: Array) -> Array:
    """For each query, the terms of all its products together."""
    terms = np.empty(queries.n_rows, np.int64)
    _add_terms(queries, column_degrees, terms)
    return terms


@kernel(inline=True)
def fetch_ahead(queries: Csr, entry: int, by_column: Csr) -> None:
    """A short column is over before the processor's own prefetcher has noticed it."""
    column = np.uint32(queries.indices[min(entry + 2, len(queries.indices) - 1)])
    start = by_column.indptr[column]
    for term in range(start, min(by_column.indptr[column + 1], start + _FETCHED_ENTRIES), LANES):
        prefetch(by_column.indices, term)
        prefetch(by_column.values, term)


@kernel
def scatter_dense(queries: Csr, by_column: Csr, out: Array) -> None:
    for row in range(len(out)):
        sums = out[row]
        for other in range(len(sums)):
            sums[other] = 0
        for entry in entries(queries.indptr, row):
            fetch_ahead(queries, entry, by_column)
            value = queries.values[entry]
            for term in entries(by_column.indptr, queries.indices[entry]):
                at = np.uint32(by_column.indices[term])
                sums[at] = fma(value, by_column.values[term], sums[at])


@kernel
def _gather(queries: Csr, by_column: Csr, places: Array, out: Csr) -> None:
    """``places`` holds, plus one, where in the output each other row was last put."""
    filled = 0
    for row in range(len(queries.indptr) - 1):
        row_start = filled
        for entry in entries(queries.indptr, row):
            fetch_ahead(queries, entry, by_column)
            value = queries.values[entry]
            for term in entries(by_column.indptr, queries.indices[entry]):
                other = np.uint32(by_column.indices[term])
                is_new = places[other] <= row_start
                at = np.uint64(filled if is_new else places[other] - 1)
                out.values[filled] = 0
                out.indices[at] = other
                out.values[at] = fma(value, by_column.values[term], out.values[at])
                places[other] = np.int64(at) + 1
                filled += is_new
        out.indptr[row + 1] = filled


def scatter_sparse(queries: Csr, by_column: Csr, terms: Array) -> Csr:
    """Only the pairs that share a column, with each row's in no order."""
    n_others = by_column.n_columns
    size = int(np.minimum(terms, n_others).sum()) + 1
    room = Csr(np.zeros_like(queries.indptr), np.empty(size, np.int32), np.empty(size, np.float32), n_others)
    _gather(queries, by_column, np.zeros(n_others, np.int32), room)
    return room.slice_rows(0, room.n_rows)


def sparse_product(left: Csr, right: Csr) -> Csr:
    return scatter_sparse(left, right, count_terms(left, right.degrees))


@kernel
def _add_row(block: Csr, weights: Array, columns: Array, values: Array, room: Array, out: Csr) -> None:
    filled = 0
    for row in range(len(weights)):
        for place in range(len(columns)):
            room[columns[place]] = weights[row] * values[place]
        for entry in entries(block.indptr, row):
            column = np.uint32(block.indices[entry])
            out.indices[filled], out.values[filled], room[column] = column, block.values[entry] + room[column], 0
            filled += 1
        for column in columns:
            out.indices[filled], out.values[filled] = column, room[column]
            filled += room[column] != 0
        out.indptr[row + 1] = filled


def plus_row(block: Array | Csr, weights: Array, columns: Array, values: Array) -> Array | Csr:
    """With one sparse row added to each of a block's, at its weight. A dense block is changed in place."""
    if not isinstance(block, Csr):
        block[:, columns] += weights[:, None] * values
        return block
    size = len(block.indices) + len(weights) * len(columns) + 1
    out = Csr(np.zeros_like(block.indptr), np.empty(size, np.int32), np.empty(size, np.float32), block.n_columns)
    _add_row(block, weights, columns, values, np.zeros(block.n_columns, np.float32), out)
    return out.slice_rows(0, out.n_rows)
