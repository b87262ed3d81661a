"""Lists under a shop's rules: candidates for each row, caps, and diversity."""

from typing import NamedTuple

import numpy as np

from ..runtime.jit import Array, kernel
from ..sparse.csr import Csr, empty_csr
from ..sparse.products import dot
from .caps import Caps, caps_of, count, fits, top_of_factors
from .pairs import top_among
from .scores import Factors, Filters, Ranking, Scores, Shortlist, Stretches, joined, take_rows
from .topn import top_n, top_of_block

_LEAST_POOL, _POOL_PER_PLACE = 30, 3
_DEEPENING = 6
_CELLS_AT_ONCE = 1 << 22


class Variety(NamedTuple):
    """How much unlikeness counts against score. Two columns are as alike as the product of their ``directions``."""

    weight: float
    directions: Array


class Rules(NamedTuple):
    filters: Filters
    candidates: Csr | None = None
    caps: Caps | None = None
    variety: Variety | None = None

    def take(self, rows: Array | slice) -> "Rules":
        candidates = self.candidates and (
            self.candidates.slice_rows(rows.start, rows.stop)
            if isinstance(rows, slice)
            else self.candidates.take_rows(rows)
        )
        return Rules(Filters(self.filters.seen, self.filters.rows[rows], self.filters.penalty), candidates, *self[2:])


@kernel(inline=True)
def _most_relevant(scores: Array, n_pooled: int, likeness: Array, weight: float) -> int:
    """The pool's place of the highest marginal relevance, or -1. A likeness of inf marks one that is used up."""
    low, best, chosen = np.float64(scores[n_pooled - 1]), -np.inf, -1
    unit = (1 - weight) / (scores[0] - low) if low < scores[0] < np.inf else 0.0
    for place in range(n_pooled):
        relevance = ((scores[place] - low) * unit if unit else 0.0) - weight * likeness[place]
        if relevance > best:
            best, chosen = relevance, place
    return chosen


@kernel
def _arrange(deep: Ranking, caps: Caps, variety: Variety, used: Array, likeness: Array, out: Ranking) -> None:
    """Fill each list from its pool by marginal relevance, and after that in order, with whatever fits the caps."""
    directions, width, has_caps = variety.directions, variety.directions.shape[1], len(caps.limits) > 0
    for row in range(len(out.columns)):
        columns, n_pooled, n_listed = deep.columns[row], 0, 0
        while n_pooled < len(likeness) and columns[n_pooled] >= 0:
            likeness[n_pooled] = 0
            n_pooled += 1
        following = n_pooled
        while n_listed < out.columns.shape[1]:
            place = _most_relevant(deep.scores[row], n_pooled, likeness, variety.weight) if n_pooled else -1
            if place >= 0:
                likeness[place] = np.inf
            elif following < len(columns) and columns[following] >= 0:
                place, following, n_pooled = following, following + 1, 0
            else:
                break
            column = columns[place]
            if has_caps and not fits(caps, used, column):
                continue
            if has_caps:
                count(caps, used, column, 1)
            out.columns[row, n_listed], out.scores[row, n_listed] = column, deep.scores[row, place]
            n_listed += 1
            for other in range(n_pooled):
                alike = dot(directions, np.int64(column) * width, directions, np.int64(columns[other]) * width, width)
                likeness[other] = max(likeness[other], alike)
        for place in range(n_listed * has_caps):
            count(caps, used, out.columns[row, place], -1)


_NO_VARIETY = Variety(0.0, np.empty((0, 0), np.float32))


def _best(scores: Scores, rules: Rules, n: int) -> Ranking:
    if rules.candidates:
        return top_among(scores, rules.candidates, rules.filters, n)
    return top_n(scores, rules.filters, n)


def _arranged(scores: Scores, rules: Rules, n: int, pool: int, depth: int) -> Ranking:
    """Choose from lists of this depth, and go deeper for the rows that the caps leave short."""
    caps = rules.caps or caps_of(empty_csr(0, 0), np.empty(0), n)
    if rules.caps and isinstance(scores, Shortlist) and not rules.candidates:  # choose from all that was scored
        proposed = scores.propose(scores.rows, rules.filters, depth)
        deep = top_of_block(proposed, -np.inf, rules.filters, max(depth, int(proposed.degrees.max())))
    else:
        deep = _best(scores, rules, depth)
    room = np.zeros(len(caps.limits), np.int32), np.empty(min(depth, pool * bool(rules.variety)), np.float32)
    _arrange(deep, caps, rules.variety or _NO_VARIETY, *room, out := Ranking.empty(len(deep.columns), n))
    short = np.flatnonzero((out.columns[:, min(n, caps.most) - 1] < 0) & (deep.columns[:, depth - 1] >= 0))
    deeper = min(_DEEPENING * depth, len(rules.filters.penalty))
    step = max(1, _CELLS_AT_ONCE // deeper)
    for start in range(0, len(short) * (deeper > depth), step):
        rows = short[start : start + step]
        out.columns[rows], out.scores[rows] = _arranged(take_rows(scores, rows), rules.take(rows), n, pool, deeper)
    return out


def top_by_rules(scores: Scores, rules: Rules, n: int) -> Ranking:
    """Each row's list of up to ``n``, which is full while any column is left that the rules allow."""
    if isinstance(scores, Stretches):
        spans = scores.spans(len(rules.filters.rows))
        return joined([top_by_rules(scores.score(*span), rules.take(slice(*span)), n) for span in spans])
    if not (rules.caps or rules.variety):
        return _best(scores, rules, n)
    if rules.caps and isinstance(scores, Factors) and not (rules.variety or rules.candidates):
        return top_of_factors(scores, rules.filters, rules.caps, n)
    pool = max(_LEAST_POOL, _POOL_PER_PLACE * n)
    depth = pool
    if rules.caps and not isinstance(scores, Shortlist):  # columns with several values use up the room sooner
        depth *= 5 if len(rules.caps.values.indices) > rules.caps.values.n_rows else 2
    return _arranged(scores, rules, n, pool, min(depth, len(rules.filters.penalty)))
