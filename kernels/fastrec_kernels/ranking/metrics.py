"""Scores ranked lists against held-out data."""

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.threads import spread
from ..sparse.csr import Csr, entries


@kernel
def _tally(lists: Array, rows: Array, relevant: Csr, discounts: Array, owners: Array, out: Array) -> None:
    for index in range(len(lists)):
        for entry in entries(relevant.indptr, rows[index]):
            if relevant.indices[entry] >= 0:
                owners[np.uint32(relevant.indices[entry])] = index
        hits, gain, precisions, reciprocal_rank = 0, 0.0, 0.0, 0.0
        for place in range(lists.shape[1]):
            if lists[index, place] >= 0 and owners[np.uint32(lists[index, place])] == index:
                owners[np.uint32(lists[index, place])] = -1  # another tool's list may repeat it
                hits += 1
                gain += discounts[place]
                precisions += hits / (place + 1)
                reciprocal_rank = max(reciprocal_rank, 1 / (place + 1))
        out[index, 0], out[index, 1], out[index, 2], out[index, 3] = hits, gain, precisions, reciprocal_rank


def tally_hits(lists: Array, rows: Array, relevant: Csr, discounts: Array) -> Array:
    """For each list: its hits in ``relevant``, their discounted gain, their summed precisions, and 1 / its first rank.

    Both ``lists`` and ``relevant`` may hold -1, which never hits.
    """
    out = np.empty((len(lists), 4))

    def tally(start: int, stop: int) -> None:
        owners = np.full(relevant.n_columns, -1, np.int32)
        _tally(lists[start:stop], rows[start:stop], relevant, discounts, owners, out[start:stop])

    spread(tally, len(lists), 16_384)
    return out.T


@kernel
def _find_new(wanted: Csr, rows: Array, seen: Csr, owners: Array, out: Array) -> None:
    for index in range(len(rows)):
        if rows[index] >= 0 and len(entries(wanted.indptr, index)):
            for entry in entries(seen.indptr, rows[index]):
                owners[np.uint32(seen.indices[entry])] = index
            for entry in entries(wanted.indptr, index):
                out[entry] = owners[wanted.indices[entry]] != index


def are_new(wanted: Csr, rows: Array, seen: Csr) -> Array:
    """Whether each entry is missing from its row's row of ``seen``. A row or a column of -1 is in none."""
    out = np.ones(len(wanted.indices), np.bool_)
    _find_new(wanted, rows, seen, np.full(seen.n_columns + 1, -1, np.int32), out)
    return out
