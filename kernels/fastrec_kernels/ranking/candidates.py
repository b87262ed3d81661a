"""Shortlists of columns for each row, and linear scores at those columns alone.

``candidates`` is a matrix of columns, padded with -1. Every result has the shape (rows, channels, candidates), and
is 0 at the padding. ``weights`` has a row for each entry of ``queries``, and a column for each of up to 16 channels.
"""

import numpy as np

from ..runtime.bits import prefetch
from ..runtime.jit import Array, kernel
from ..runtime.simd import LANES, aligned_empty, aligned_zeros, fma, load, load_part, padded, splat, store
from ..similarity.scatter import count_terms, fetch_ahead, scatter_dense, scatter_sparse
from ..sparse.csr import Csr, entries
from ..sparse.products import dot
from .scores import Filters, Ranking, Stretches, only_positive
from .topn import top_n

_CELLS_PER_TERM = 24  # a dense row's cells that cost as much as one term of a sparse row
_CACHED_CELLS = 1 << 19


def best_of_product(queries: Csr, graph: Csr, filters: Filters, n: int) -> Ranking:
    """The highest positive values in each row of ``queries @ graph``."""
    terms = count_terms(queries, graph.degrees)
    if terms.sum() * _CELLS_PER_TERM < queries.n_rows * graph.n_columns:
        return top_n(only_positive(scatter_sparse(queries, graph, terms)), filters, n)
    room = aligned_empty(min(queries.n_rows, max(1, _CACHED_CELLS // graph.n_columns)), graph.n_columns)

    def score(start: int, stop: int) -> tuple:
        scatter_dense(queries.slice_rows(start, stop), graph, room[: stop - start])
        return only_positive(room[: stop - start])

    return top_n(Stretches(score, len(room)), filters, n)  # type: ignore[arg-type]


def as_lists(rows: Csr) -> Array:
    lists = np.full((rows.n_rows, rows.degrees.max(initial=0)), -1, np.int32)
    lists[np.arange(lists.shape[1]) < rows.degrees[:, None]] = rows.indices
    return lists


@kernel
def _unite(lists: Array, n_known: int, marks: Array, out: Array) -> int:
    longest = 0
    for row in range(len(lists)):
        count = 0
        for place in range(lists.shape[1]):
            column = lists[row, place]
            out[row, count] = column
            count += (column >= 0) & (place >= n_known) & (marks[np.uint32(column + 1)] != row + 1)
            marks[np.uint32(column + 1)] = row + 1
        out[row, count] = -1
        longest = max(longest, count)
    return longest


def united(lists: list[Array], n_columns: int, known: Array | None = None) -> Array:
    """Each row's distinct columns that are not ``known``, padded to whole vectors."""
    joined = np.concatenate(lists if known is None else [known, *lists], axis=1)
    out = np.full((len(joined), padded(joined.shape[1] + 1)), -1, np.int32)
    longest = _unite(joined, 0 if known is None else known.shape[1], np.zeros(n_columns + 1, np.int32), out)
    return out[:, : padded(max(longest, 1))].copy()


@kernel(inline=True)
def _write_channels(sums: Array, slot: int, out: Array, row: int, place: int) -> None:
    for channel in range(out.shape[1]):
        out[row, channel, place] = sums[np.uint32(slot), channel]


@kernel
def _graph_at(
    queries: Csr, weights: Array, powers: Array, graph: Csr, candidates: Array, room: tuple, out: Array
) -> None:
    slots, hits, sums = room  # slot 0 is for all that is no candidate, and stays 0
    n_channels, roots, plain, squares = weights.shape[1], load(powers, 0), load(powers, LANES), load(powers, 2 * LANES)
    for row in range(len(candidates)):
        columns = candidates[row]
        for place in range(len(columns)):
            slots[np.uint32(columns[place] + 1)] = place + 1
            store(sums, (place + 1) * LANES, splat(0))
        slots[0] = 0
        for entry in entries(queries.indptr, row):
            fetch_ahead(queries, entry, graph)
            n_hits = 0
            for edge in entries(graph.indptr, queries.indices[entry]):
                hits[np.uint64(n_hits)] = edge
                n_hits += slots[np.uint32(graph.indices[edge] + 1)] != 0
            own = load_part(weights, entry * n_channels, n_channels)
            for hit in range(n_hits):
                edge = np.uint64(hits[hit])
                value, at = graph.values[edge], np.int64(slots[np.uint32(graph.indices[edge] + 1)]) * LANES
                raised = fma(splat(value), fma(splat(value), squares, plain), splat(np.sqrt(value)) * roots)
                store(sums, at, fma(own, raised, load(sums, at)))
        for place in range(len(columns)):
            _write_channels(sums, slots[np.uint32(columns[place] + 1)], out, row, place)
        for place in range(len(columns)):
            slots[np.uint32(columns[place] + 1)] = 0


def graph_at(queries: Csr, weights: Array, powers: list[float], graph: Csr, candidates: Array) -> Array:
    """Σ weight × edge ^ power over a row's entries. Edges are positive, and a channel's power is ½, 1 or 2."""
    chosen = np.zeros((3, LANES), np.float32)
    chosen[:, : len(powers)] = np.equal.outer([0.5, 1, 2], powers)
    (n_rows, width), n_columns = candidates.shape, graph.n_columns
    room = np.zeros(n_columns + 1, np.int32), np.empty(n_columns + 1, np.int64), aligned_zeros(width + 1, LANES)
    _graph_at(queries, weights, chosen, graph, candidates, room, out := aligned_empty(n_rows, len(powers), width))
    return out


@kernel
def _words_at(queries: Csr, weights: Array, words: Csr, candidates: Array, room: tuple, out: Array) -> None:
    profile, sums = room
    n_channels = weights.shape[1]
    for row in range(len(candidates)):
        for entry in entries(queries.indptr, row):
            own = load_part(weights, entry * n_channels, n_channels)
            for word in entries(words.indptr, queries.indices[entry]):
                at = np.int64(words.indices[word]) * LANES
                store(profile, at, fma(own, splat(words.values[word]), load(profile, at)))
        for place in range(candidates.shape[1]):
            shared = splat(0)
            if candidates[row, place] >= 0:
                for word in entries(words.indptr, candidates[row, place]):
                    shared = fma(
                        splat(words.values[word]), load(profile, np.int64(words.indices[word]) * LANES), shared
                    )
            store(sums, 0, shared)
            _write_channels(sums, 0, out, row, place)
        for entry in entries(queries.indptr, row):
            for word in entries(words.indptr, queries.indices[entry]):
                store(profile, np.int64(words.indices[word]) * LANES, splat(0))


def words_at(queries: Csr, weights: Array, words: Csr, candidates: Array) -> Array:
    """Σ weight × (the entry's row of ``words`` · the candidate's)."""
    out = aligned_empty(len(candidates), weights.shape[1], candidates.shape[1])
    _words_at(
        queries, weights, words, candidates, (aligned_zeros(words.n_columns, LANES), aligned_zeros(1, LANES)), out
    )
    return out


@kernel
def _dots_at(vectors: Array, table: Array, candidates: Array, out: Array) -> None:
    n_channels, width, n_places = vectors.shape[1], table.shape[1], candidates.shape[1]
    for row in range(len(candidates)):
        for place in range(n_places):
            ahead, column = candidates[row, min(place + 3, n_places - 1)], np.int64(candidates[row, place])
            for lane in range(0, width, LANES):
                prefetch(table, np.int64(ahead) * width + lane)
            for channel in range(n_channels):
                at = (row * n_channels + channel) * width
                out[row, channel, place] = dot(vectors, at, table, column * width, width) if column >= 0 else 0


def dots_at(vectors: Array, table: Array, candidates: Array) -> Array:
    """The products of each row's vectors with its candidates' rows of ``table``, which are whole vectors wide."""
    _dots_at(vectors, table, candidates, out := aligned_empty(*vectors.shape[:2], candidates.shape[1]))
    return out
