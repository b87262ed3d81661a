"""Signals from attributes: items that are described like the user's, and what users described alike have."""

from typing import Self

import numpy as np

from fastrec.core.state import fitted
from fastrec.models.blend.histories import Evidence, Histories, Traits
from fastrec.models.blend.signal import Request, Signal, strongest_edges
from fastrec_kernels.ranking.candidates import best_of_product, graph_at, words_at
from fastrec_kernels.ranking.scores import Ranking
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.similarity.scatter import sparse_product
from fastrec_kernels.sparse.csr import Csr, stack
from fastrec_kernels.sparse.products import sparse_times_dense

_ITEMS_PER_WORD, _N_ALIKE = 500, 64
_PRIOR_ITEMS, _PRIOR_USERS = 3.0, 50.0


def strongest_products(left: Csr, right: Csr, n: int) -> Csr:
    def block(start: int, stop: int) -> Csr:
        return strongest_edges(left.slice_rows(start, stop), right, n)

    return stack(spread(block, left.n_rows, 128))


class Content(Signal):
    """The cosine of an item's words to those of the user's items, and how popular other items with its words are.

    ``examples`` lists for each word the new items that have it, and the most popular of the others. ``graph`` has
    each item's closest among those.
    """

    examples: Csr = fitted("csr", "item words", "items")
    graph: Csr = fitted("csr", "items", "items")
    promise: Array = fitted("float32", "items")

    @staticmethod
    def applies_to(evidence: Evidence) -> bool:
        return evidence.item_words is not None

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        by_word, popularity = _vectors(evidence).transposed(), evidence.popularity
        order = np.lexsort((-popularity[by_word.indices], by_word.row_of_entries))
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order)) - np.repeat(by_word.indptr[:-1], by_word.degrees)
        examples = by_word.keep((ranks < _ITEMS_PER_WORD) | (popularity[by_word.indices] == 0))
        return cls(
            examples=examples,
            graph=strongest_products(_vectors(evidence), examples, _N_ALIKE),
            promise=_promise(_vectors(evidence), popularity),
        )

    def features(self, traits: Traits) -> dict[str, float]:
        return dict.fromkeys([*traits.views, "close", "promise"], 0.0) | {"all": 0.5}

    def propose(self, request: Request) -> list[Ranking]:
        evidence, users, filters, depth = request
        has_new = (filters.penalty[: len(self.promise)][evidence.popularity == 0] == 0).any()
        quotas = {"recent" if evidence.traits.has_order else "all": 32} | ({"all": 256} if has_new else {})
        return [
            best_of_product(sparse_product(users.rows(view), _vectors(evidence)), self.examples, filters, quota * depth)
            for view, quota in quotas.items()
        ]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        cosines = words_at(users.seen, users.weights(evidence.traits.views), _vectors(evidence), candidates)
        # Each of the user's items has an equal part in the promise, so that this feature too is a sum over them.
        promise = (
            self.promise[candidates] * (candidates >= 0) * np.maximum(users.n_likes, 1)[:, None].astype(np.float32)
        )
        close = graph_at(users.seen, users.weights(["all"]), [2], self._squares, candidates)
        return np.concatenate([cosines, close, promise[:, None]], axis=1)

    @derived
    def _squares(self) -> Csr:
        return self.graph.with_values(self.graph.values**2)


def _vectors(evidence: Evidence) -> Csr:
    assert evidence.item_words is not None
    return evidence.item_words.vectors


def suggested_by_words(vectors: Csr, values: Array, is_known: Array) -> Array:
    """For each item, the mean row of ``values`` among the other known items with each of its words, over its words."""
    values, words = (values * is_known[:, None]).astype(np.float32), vectors.indices
    own = np.repeat(is_known, vectors.degrees)
    shares = vectors.with_values(vectors.values**2 / (np.bincount(words, own)[words] - own + _PRIOR_ITEMS))
    sums = sparse_times_dense(vectors.with_ones().transposed(), values)
    return sparse_times_dense(shares, sums) - shares.row_sums().astype(np.float32)[:, None] * values


def _promise(vectors: Csr, popularity: Array) -> Array:
    """The popularity that an item's words suggest, as a ratio to the typical."""
    is_known, logs = popularity > 0, np.log1p(popularity)
    deviations = logs - np.average(logs, weights=is_known + 1e-9)
    return np.exp(suggested_by_words(vectors, deviations[:, None], is_known)[:, 0])


class Peers(Signal):
    """The share of the users with each of this user's words who have the item, shrunk where they are few."""

    is_by_item = False

    graph: Csr = fitted("csr", "user words", "items")

    @staticmethod
    def applies_to(evidence: Evidence) -> bool:
        return evidence.user_words is not None

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        assert evidence.user_words is not None
        rows, likes = evidence.user_words.rows, evidence.likes.with_ones()
        by_word = rows.keep(np.repeat(likes.degrees > 0, rows.degrees)).transposed()
        # A word of one user says nothing about others, and would only repeat that user's history.
        by_word = by_word.keep(np.repeat(by_word.degrees > 1, by_word.degrees)).normalized(_PRIOR_USERS)
        return cls(graph=strongest_products(by_word, likes, _ITEMS_PER_WORD))

    def features(self, traits: Traits) -> dict[str, float]:
        return {"share": 0.5}

    def propose(self, request: Request) -> list[Ranking]:
        assert request.users.words is not None
        return [best_of_product(request.users.words, self.graph, request.filters, 32 * request.depth)]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        assert users.words is not None
        return graph_at(users.words, users.words.values[:, None], [1], self.graph, candidates)
