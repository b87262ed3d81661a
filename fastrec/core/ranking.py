"""Ranking, as a function of scores and filters, and from a ranking to a frame."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._runtime import progress, require_memory
from fastrec.data.ids import Ids, picked
from fastrec.data.ratings import is_sparse
from fastrec_kernels.ranking.pairs import scores_at
from fastrec_kernels.ranking.rules import Rules, top_by_rules
from fastrec_kernels.ranking.scores import Factors, Ranking, Scores, take_rows
from fastrec_kernels.ranking.selection import close_gaps, ranks
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, sort_pairs, writable

ONLY_ROW = np.zeros(1, np.int32)
_CACHED_PLACES = 1 << 16  # factors lose nothing in small blocks, so their long lists are sorted within the cache


class Scorer(NamedTuple):
    """Gives the scores of ``n_targets`` for rows, best ``block_size`` at a time. Several threads may call it."""

    score: Callable[[Array], Any]
    n_targets: int
    block_size: int = 256

    def __call__(self, rows: Array) -> Scores:
        scores = self.score(rows)
        if isinstance(scores, tuple) and type(scores) is not Csr:
            return scores  # type: ignore[return-value]
        scores = scores.toarray() if is_sparse(scores) else scores.to_dense() if isinstance(scores, Csr) else scores
        scores, expected = writable(np.asarray(scores, np.float32)), (len(rows), self.n_targets)
        if scores.shape != expected and not (len(rows) == 1 and scores.shape == expected[1:]):
            raise ValueError(f"The model gave scores of shape {scores.shape}, not {expected}")
        return scores.reshape(expected)


def rank(scorer: Scorer, rows: Array, n: int, rules: Rules) -> Ranking:
    """The best ``n`` targets that the rules allow, for each row."""
    n = int(min(n, scorer.n_targets or 1))
    if len(rows) == 1:
        return top_by_rules(scorer(rows), rules, n)
    require_memory(48 * n * len(rows), f"Listing {n:,} for each of {len(rows):,}", "Ask for a part at a time.")
    ranking = Ranking(np.empty((len(rows), n), np.int32), np.empty((len(rows), n), np.float32))

    def rank_block(start: int, stop: int) -> None:
        scores = scorer(rows[start:stop])
        step = 16 * max(1, _CACHED_PLACES // 16 // n) if isinstance(scores, Factors) else stop - start
        for first in range(start, stop, step):
            part = slice(first, min(stop, first + step))
            own = scores if step >= stop - start else take_rows(scores, slice(first - start, part.stop - start))
            ranking.columns[part], ranking.scores[part] = top_by_rules(own, rules.take(part), n)

    with progress("Ranking", len(rows), "lists") as advance:
        threads.spread(rank_block, len(rows), scorer.block_size, advance)
    return ranking


def score_pairs(scorer: Scorer, rows: Array, columns: Array) -> Array:
    """The score that each pair has in its row's list."""
    distinct, places = Ids.encode(rows, "row")
    indptr, columns, order = sort_pairs(places, columns, len(distinct), scorer.n_targets)
    wanted, rows = Csr(indptr, columns, columns.view(np.float32), scorer.n_targets), distinct.values.astype(np.int32)
    parts = threads.spread(
        lambda a, b: scores_at(scorer(rows[a:b]), wanted.slice_rows(a, b)), len(rows), scorer.block_size
    )
    scores = np.empty(len(columns), np.float32)
    scores[slice(None) if order is None else order] = np.concatenate(parts)
    return scores


@cache
def _header(names: tuple[str, ...]) -> pd.Index:
    return pd.Index(names)


def _close_up(ranking: Ranking) -> tuple[Array, Array, Array]:
    """The lists' lengths, and their targets and scores end to end. This uses the ranking up."""
    lengths, columns, scores = np.full(len(ranking.columns), ranking.columns.shape[1]), *map(np.ravel, ranking)
    size = len(columns) if ranking.columns[:, -1].min(initial=0) >= 0 else close_gaps(columns, scores, lengths)
    return lengths, columns[:size], scores[:size]


def _repeated(ids: Any, lengths: Array) -> Any:
    if isinstance(ids, np.ndarray):
        return ids.repeat(lengths)
    return picked(ids, np.arange(len(ids), dtype=np.int32).repeat(lengths))


def as_frame(
    ranking: Ranking, targets: Ids, name: str, owners: dict[str, Any] | None = None, titles: Any = None
) -> pd.DataFrame:
    """A row for each listed target: its list's ``owners``, its id under ``name``, its score and its rank."""
    lengths, positions, scores = _close_up(ranking)
    makers: dict[str, Callable[[], Any]] = {
        label: partial(_repeated, ids, lengths) for label, ids in (owners or {}).items()
    }
    makers |= {name: partial(targets.take, positions), "score": lambda: scores, "rank": partial(ranks, lengths)}
    if titles is not None:
        makers["title"] = partial(picked, titles, positions)
    frame = pd.DataFrame(dict(enumerate(threads.side_by_side(list(makers.values()), len(positions)))), copy=False)
    frame.columns = _header(tuple(makers)).view()  # building this index is half the time of a call for one user
    return frame


def one_list(scores: Any, targets: Ids, n: int, rules: Rules, titles: Any = None) -> pd.DataFrame:
    """One row of scores as a frame ``target, score, rank``."""
    ranking = rank(Scorer(lambda _: scores, len(targets)), ONLY_ROW, n, rules)
    return as_frame(ranking, targets, targets.noun, titles=titles)
