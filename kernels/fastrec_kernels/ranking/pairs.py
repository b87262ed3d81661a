"""The scores of chosen pairs, from any form of scores. They are the very numbers that ``top_n`` lists."""

from typing import Any

import numpy as np

from ..runtime.jit import Array, kernel
from ..runtime.simd import fma
from ..sparse.csr import Csr, entries, group
from ..sparse.products import PANEL, sparse_times_dense
from .scores import NUDGE, Factors, Filters, Panels, Ranking, Scores, Shortlist, Signed, Stretches, Votes
from .topn import top_of_block


@kernel
def _products_at(factors: Factors, wanted: Csr, out: Array) -> None:
    """Four pairs at a time, each added up in the order of ``multiply_panel``."""
    panels, bias = factors.panels, factors.column_bias
    for row in range(len(factors.rows)):
        span, own = entries(wanted.indptr, row), factors.rows[row]
        for first in range(span.start, span.stop, 4):
            at = first, min(first + 1, span.stop - 1), min(first + 2, span.stop - 1), min(first + 3, span.stop - 1)
            i, j = np.uint32(wanted.indices[at[0]]), np.uint32(wanted.indices[at[1]])
            k, m = np.uint32(wanted.indices[at[2]]), np.uint32(wanted.indices[at[3]])
            a, b, c, d = bias[i], bias[j], bias[k], bias[m]
            for factor in range(len(own)):
                a = fma(own[factor], panels[i // PANEL, factor, i % PANEL], a)
                b = fma(own[factor], panels[j // PANEL, factor, j % PANEL], b)
                c = fma(own[factor], panels[k // PANEL, factor, k % PANEL], c)
                d = fma(own[factor], panels[m // PANEL, factor, m % PANEL], d)
            out[at[0]], out[at[1]], out[at[2]], out[at[3]] = a, b, c, d


@kernel
def _stored_at(scores: Csr, wanted: Csr, row_room: Array, out: Array) -> None:
    for row in range(len(wanted.indptr) - 1):
        for entry in entries(scores.indptr, row):
            row_room[np.uint32(scores.indices[entry])] = scores.values[entry]
        for entry in entries(wanted.indptr, row):
            out[entry] = row_room[np.uint32(wanted.indices[entry])]
        for entry in entries(scores.indptr, row):
            row_room[np.uint32(scores.indices[entry])] = 0


def _plain_at(scores: Array | Csr | Panels, wanted: Csr) -> Array:
    out, rows = np.empty(len(wanted.indices), np.float32), wanted.row_of_entries
    if isinstance(scores, Csr):
        _stored_at(scores, wanted, np.zeros(wanted.n_columns, np.float32), out)
    elif isinstance(scores, Panels):
        bounds, order = group(wanted.indices // PANEL, -(-wanted.n_columns // PANEL))
        for panel in np.flatnonzero(np.diff(bounds)).tolist():
            own = order[bounds[panel] : bounds[panel + 1]]
            distinct, places = np.unique(rows[own], return_inverse=True)
            products = sparse_times_dense(scores.rows.take_rows(distinct), scores.panel(panel * PANEL))
            out[own] = products[places, wanted.indices[own] % PANEL]
    else:
        out = scores[rows, wanted.indices]
    return out


def _order_and_scores(scores: Scores, wanted: Csr) -> tuple[Array, Array]:
    """For each entry a number that sorts as lists do, or is NaN for what they never hold; and its score."""
    if isinstance(scores, Factors):
        _products_at(scores, wanted, order := np.empty(len(wanted.indices), np.float32))
        return order, order + np.repeat(scores.row_bias, wanted.degrees)
    if isinstance(scores, Signed):
        values = _plain_at(scores.scores, wanted)
        return values + NUDGE * scores.popularity[wanted.indices], values
    if isinstance(scores, Votes):
        values, places = _plain_at(scores.scores, wanted), np.full(wanted.n_columns, np.nan, np.float32)
        places[scores.reserve] = -np.arange(len(scores.reserve))
        otherwise = scores.reserve_scores[wanted.indices] if len(scores.reserve) else np.float32(0)
        return np.where(values > 0, values, places[wanted.indices]), np.where(values > 0, values, otherwise)
    plain: Any = scores.score(scores.rows, wanted) if isinstance(scores, Shortlist) else scores
    return (values := _plain_at(plain, wanted)), values


def scores_at(scores: Scores, wanted: Csr) -> Array:
    """The score of each entry of ``wanted``, which has a row for each row of scores."""
    if isinstance(scores, Stretches):
        spans = scores.spans(wanted.n_rows)
        return np.concatenate([scores_at(scores.score(*span), wanted.slice_rows(*span)) for span in spans])
    return _order_and_scores(scores, wanted)[1]


def top_among(scores: Scores, candidates: Csr, filters: Filters, n: int) -> Ranking:
    """``top_n``, with each row's choice limited to its own rising ``candidates``."""
    order, values = _order_and_scores(scores, candidates)
    columns = top_of_block(candidates.with_values(order), -np.inf, filters, n).columns
    places = candidates.places(np.repeat(np.arange(len(columns), dtype=np.int32), n), columns.ravel())
    return Ranking(columns, np.append(values, np.float32(0))[places].reshape(columns.shape))
