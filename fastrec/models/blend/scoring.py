"""From signals and their weights to the scores of a block of users."""

from typing import Self

import numpy as np

from fastrec.core.explanation import Terms
from fastrec.core.state import Part, fitted, layouts_of
from fastrec.mining.similarity import as_graph
from fastrec.models.blend.attributes import Content, Peers
from fastrec.models.blend.counts import Again, Popularity, Trend
from fastrec.models.blend.factors import Factors
from fastrec.models.blend.histories import Evidence, Histories, Traits
from fastrec.models.blend.signal import Request, Signal
from fastrec.models.blend.together import Next, Ridge, Taste, Walk
from fastrec_kernels.ranking.candidates import united
from fastrec_kernels.ranking.mixing import N_CURVES, Design, weigh, write_curves
from fastrec_kernels.ranking.scores import Filters, Ranking
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import aligned_empty
from fastrec_kernels.sparse.csr import Csr

# Each kind of pair has its own weights.
CASES = ("unseen item", "seen item", "new user", "new item")
UNSEEN, SEEN, NEW_USER, NEW_ITEM = range(len(CASES))
_USUAL_LENGTH = 32  # the longest list that the usual candidates serve
N_SAMPLED = 128
_WIDEST = 2048  # candidates at a time, since each takes hundreds of bytes for each user


class Signals(Part):
    """Each is None where the data lacks what it needs."""

    walk: Walk = fitted(Walk)
    taste: Taste = fitted(Taste)
    factors: Factors = fitted(Factors)
    ridge: Ridge = fitted(Ridge)
    next: Next | None = fitted(Next)
    popularity: Popularity = fitted(Popularity)
    trend: Trend | None = fitted(Trend)
    again: Again | None = fitted(Again)
    content: Content | None = fitted(Content)
    peers: Peers | None = fitted(Peers)

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator, **kept: Signal | None) -> Self:
        kinds = {name: layout.kind for name, layout in layouts_of(cls).items() if name not in kept}
        return cls(
            **{n: kind.learn(evidence, rng) if kind.applies_to(evidence) else None for n, kind in kinds.items()}, **kept
        )

    @derived
    def present(self) -> dict[str, Signal]:
        return {name: signal for name in layouts_of(type(self)) if (signal := getattr(self, name)) is not None}

    def features(self, traits: Traits) -> dict[tuple[str, str], float]:
        return {
            (name, feature): weight
            for name, signal in self.present.items()
            for feature, weight in signal.features(traits).items()
        }


def log_total(scores: Array, is_counted: Array) -> Array:
    """Each row's log Σ exp, or 0 if nothing counts."""
    top = scores.max(axis=1, where=is_counted, initial=-1e30)
    sums = np.exp(np.where(is_counted, scores - top[:, None], -np.inf)).sum(axis=1, dtype=float)
    return np.where(sums > 0, top + np.log(np.maximum(sums, 1)), 0).astype(np.float32)


class Candidates:
    """The ``usual`` candidates of some users, which no filter changes, and the features of those and of others.

    Features are scaled by the usual candidates alone, so a pair has one score, whatever else is asked for.
    """

    def __init__(self, signals: Signals, evidence: Evidence, users: Histories) -> None:
        self.signals, self.evidence, self.users, self.n_items = signals, evidence, users, len(evidence.popularity)
        request = Request(evidence, users, users.unseen(evidence.penalty))
        self.favourites = {name: signal.propose(request) for name, signal in signals.present.items()}
        self.usual = united([each.columns for lists in self.favourites.values() for each in lists], self.n_items)

    def proposed(self, filters: Filters, n: int) -> Array:
        """The usual candidates, followed by those that other filters or a longer list call for."""
        seen = self.users.seen
        bars_the_usual = np.array_equal(filters.penalty, self.evidence.penalty)
        if n <= _USUAL_LENGTH and bars_the_usual and _are_equal(filters.seen.take_rows(filters.rows), seen):
            return self.usual
        request = Request(self.evidence, self.users, filters, -(-min(n, self.n_items) // _USUAL_LENGTH))
        return self.beside(
            [each.columns for signal in self.signals.present.values() for each in signal.propose(request)]
        )

    def beside(self, lists: list[Array]) -> Array:
        return np.hstack([self.usual, united(lists, self.n_items, self.usual)])

    def design(self, candidates: Array) -> Design:
        """For candidates that begin with the usual ones."""
        evidence, users, first = self.evidence, self.users, 0
        n_features, counts = len(self.signals.features(evidence.traits)), (self.usual >= 0).sum(axis=1)
        curves = aligned_empty(len(users), N_CURVES * n_features, candidates.shape[1])
        for name, signal in self.signals.present.items():
            values = signal.values(evidence, users, candidates, self.favourites[name])
            write_curves(values, self.usual.shape[1] * signal.is_relative, counts, curves, first)
            first += values.shape[1]
        return Design(curves, evidence.user_contexts(users), evidence.item_contexts[candidates])

    def sample(self) -> Array:
        """The same few items for every user, to stand for the catalogue."""
        return np.tile(self.evidence.sample(N_SAMPLED), (len(self.users), 1))


def _are_equal(one: Csr, other: Csr) -> bool:
    return np.array_equal(one.indptr, other.indptr) and np.array_equal(one.indices, other.indices)


def as_new_items(design: Design) -> Design:
    return design._replace(contexts=np.zeros_like(design.contexts))


class Scored:
    """The scores of ``candidates``, the case of each, and the ``levels`` that put new items among the others."""

    def __init__(self, block: Candidates, weights: Array, candidates: Array) -> None:
        self.block, self.weights, users, width = block, weights, block.users, candidates.shape[1]
        is_new = (block.evidence.popularity[candidates] == 0) & (candidates >= 0)
        self.candidates = np.hstack([candidates, block.sample()]) if is_new.any() else candidates
        self.design, row_cases = block.design(self.candidates), np.where(users.n_likes > 0, UNSEEN, NEW_USER)
        self.scores = weigh(self.design, weights, row_cases)[:, :width]
        self.cases, self.levels = np.broadcast_to(row_cases[:, None], candidates.shape), np.zeros(len(users))
        if block.signals.again and width > block.usual.shape[1]:
            is_seen = np.append(users.views["all"], 0)[users.places(candidates)] > 0
            self._use(SEEN, is_seen, weigh(self.design, weights, SEEN))
        if is_new.any():
            scores, usual = weigh(as_new_items(self.design), weights, NEW_ITEM), block.usual
            sampled = self.candidates[:, width:] >= 0
            share = max(1, int(sampled[0].sum())) / max(1, int(np.count_nonzero(block.evidence.popularity)))
            everything = log_total(scores[:, width:], sampled) - np.float32(np.log(share))
            self.levels = log_total(self.scores[:, : usual.shape[1]], usual >= 0) - everything
            self._use(NEW_ITEM, is_new, scores + self.levels[:, None])

    def _use(self, case: int, where: Array, scores: Array) -> None:
        self.scores = np.where(where, scores[:, : where.shape[1]], self.scores)
        self.cases = np.where(where, case, self.cases)

    def terms(self, item: int, item_ids: Array) -> list[Terms]:
        """The first user's score by signal. A feature's part goes to the user's items by their shares of it."""
        block, place = self.block, int(np.flatnonzero(self.candidates[0] == item)[0])
        case, (curves, row_contexts, contexts) = self.cases[0, place], self.design
        weights = self.weights[case] @ [1, row_contexts[0], contexts[0, place] * (case != NEW_ITEM)]
        parts = (weights * curves[0, :, place].reshape(weights.shape)).sum(axis=1)
        singles, terms = block.users.item_by_item(), [Terms("new item", self.levels[0])] * int(case == NEW_ITEM)
        target = united([np.full((len(singles), 1), item, np.int32)], block.n_items)
        for name, signal in block.signals.present.items():
            own, parts = np.split(parts, [len(signal.features(block.evidence.traits))])
            if signal.is_by_item and len(singles):
                favourites = [Ranking(*(a.repeat(len(singles), 0) for a in each)) for each in block.favourites[name]]
                shares = signal.values(block.evidence, singles, target, favourites)[:, :, 0].astype(float)
                is_shared = (sums := shares.sum(axis=0)) != 0
                by_item = shares[:, is_shared] @ (own[is_shared] / sums[is_shared])
                terms.append(Terms(name, by_item, item_ids[singles.seen.indices].tolist(), are_items=True))
                own = own[~is_shared]
            terms += [Terms(name, own.sum())] * bool(own.any())
        return terms


def scores_of(block: Candidates, weights: Array, candidates: Array) -> Csr:
    """The scores of candidates that begin with the usual ones."""
    parts = [Scored(block, weights, np.ascontiguousarray(candidates[:, : block.usual.shape[1] + _WIDEST])).scores]
    for start in range(parts[0].shape[1], candidates.shape[1], _WIDEST):
        more = np.hstack([block.usual, candidates[:, start : start + _WIDEST]])
        parts.append(Scored(block, weights, more).scores[:, block.usual.shape[1] :])
    return as_graph(Ranking(candidates, np.hstack(parts)), block.n_items)
