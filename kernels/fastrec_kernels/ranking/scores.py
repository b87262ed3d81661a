"""The forms that scores may take, what filters them, and the lists that come of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..runtime.jit import Array
from ..sparse.csr import Csr, empty_csr, offsets
from ..sparse.products import PANEL

BARRED = np.float32(-np.inf)
NUDGE = np.float32(1e-36)  # rounding takes any count of these off a real score


class Factors(NamedTuple):
    """Scores ``row_bias + column_bias + rows @ columns.T``, with the columns from ``pack_panels``."""

    rows: Array
    row_bias: Array
    panels: Array
    column_bias: Array


class Panels(NamedTuple):
    """Scores ``rows @ dense``, where ``panel(first)`` gives the 64 columns of ``dense`` from ``first`` on."""

    rows: Csr
    panel: Callable[[int], Array]


class Votes(NamedTuple):
    """Scores that count only where positive. Short lists go on down ``reserve``, at ``reserve_scores``."""

    scores: Array | Csr | Panels
    reserve: Array
    reserve_scores: Array


class Signed(NamedTuple):
    """Scores of either sign, in which a missing one is 0. Among zeros, the higher ``popularity`` wins."""

    scores: Array | Csr | Panels
    popularity: Array


class Stretches(NamedTuple):
    """Scores that ``score(start, stop)`` gives for ``size`` rows at a time, so that they stay in the cache."""

    score: Callable[[int, int], "Scores"]
    size: int

    def spans(self, n_rows: int) -> list[tuple[int, int]]:
        return [(start, min(n_rows, start + self.size)) for start in range(0, n_rows, self.size)]


class Shortlist(NamedTuple):
    """Scores for the columns that ``propose(rows, filters, n)`` deems worth it: at least ``n`` that pass, if there are.

    ``score(rows, wanted)`` has at least the entries of ``wanted``.
    """

    rows: Array
    propose: Callable[[Array, "Filters", int], Csr]
    score: Callable[[Array, Csr], Csr]


Scores = Array | Factors | Votes | Signed | Stretches | Shortlist


def take_rows(scores: Any, rows: Any) -> Any:
    """Some rows of any form of scores but stretches."""
    if isinstance(scores, Factors):
        return scores._replace(rows=scores.rows[rows], row_bias=scores.row_bias[rows])
    if isinstance(scores, Votes | Signed | Panels | Shortlist):
        return type(scores)(take_rows(scores[0], rows), *scores[1:])  # type: ignore[arg-type]
    return scores.take_rows(rows) if isinstance(scores, Csr) else scores[rows]


def only_positive(scores: Array | Csr) -> Votes:
    """Scores for lists that end where the positive ones do."""
    return Votes(scores, np.empty(0, np.int32), np.empty(0, np.float32))


class Filters(NamedTuple):
    """What may not be listed: for each of ``rows`` its columns in ``seen``, and any with a -inf ``penalty``."""

    seen: Csr
    rows: Array
    penalty: Array


class Ranking(NamedTuple):
    """A row's best columns, padded with -1, and their scores."""

    columns: Array
    scores: Array

    @classmethod
    def empty(cls, n_rows: int, n: int) -> "Ranking":
        return cls(np.full((n_rows, n), -1, np.int32), np.zeros((n_rows, n), np.float32))


def joined(parts: list[Ranking]) -> Ranking:
    return parts[0] if len(parts) == 1 else Ranking(*map(np.concatenate, zip(*parts, strict=True)))


def no_penalty(n_columns: int) -> Array:
    """A penalty vector that bars only the padding after the last column."""
    penalty = np.zeros(-(-n_columns // PANEL) * PANEL, np.float32)
    penalty[n_columns:] = BARRED
    return penalty


def no_filters(n_rows: int, n_columns: int) -> Filters:
    return Filters(empty_csr(1, n_columns), np.zeros(n_rows, np.int32), no_penalty(n_columns))


def only_themselves(rows: Array, penalty: Array) -> Filters:
    """Filters that keep each row out of its own list. A row of -1 has nothing to keep out."""
    themselves = Csr(offsets(rows >= 0), rows[rows >= 0], np.empty(0, np.float32), len(penalty))
    return Filters(themselves, np.arange(len(rows), dtype=np.int32), penalty)
