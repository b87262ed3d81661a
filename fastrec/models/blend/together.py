"""Signals from the items that the same users have: walks, tastes, a ridge regression, and what comes next."""

from typing import Self

import numpy as np

from fastrec.core.state import fitted
from fastrec.mining.pairwise import neighbor_graph
from fastrec.mining.similarity import as_graph
from fastrec.models.blend.histories import Evidence, Histories, Traits
from fastrec.models.blend.signal import Request, Signal, strongest_edges
from fastrec.models.item.ease import ridge_weights
from fastrec_kernels.factor.svd import right_vectors
from fastrec_kernels.ranking.candidates import best_of_product, dots_at, graph_at
from fastrec_kernels.ranking.scores import Filters, Ranking, no_penalty, only_positive
from fastrec_kernels.ranking.topn import top_n
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import LANES, aligned_empty, pad_rows, padded
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.sparse.csr import Csr, places_of, stack
from fastrec_kernels.sparse.events import near_events
from fastrec_kernels.sparse.products import sparse_times_dense

N_NEIGHBORS, N_FOLLOWERS, MAX_GAP = 300, 200, 8
N_STEPPING_STONES = 32
RANK, N_ROUNDS = 256, 4
MAX_RIDGE_ITEMS = 4096
WALK_QUOTA = 160

Channels = dict[str, tuple[str, float]]  # a feature's view, and the power of the edges


def _two_steps(graph: Csr, users: Histories, channels: Channels, candidates: Array, stones: Array) -> Array:
    """The channels, and a second step from the ``stones``, each of which weighs its value in the first channel."""
    views, powers = map(list, zip(*channels.values(), strict=True))
    first = graph_at(users.seen, users.weights(views), powers, graph, np.hstack([candidates, stones]))
    reached = as_graph(Ranking(stones, first[:, 0, candidates.shape[1] :]), graph.n_columns)
    second = graph_at(reached, reached.values[:, None], [1], graph, candidates)
    return np.concatenate([first[:, :, : candidates.shape[1]], second], axis=1)


class Walk(Signal):
    """x P, for P = RᵀR cut to each item's best."""

    graph: Csr = fitted("csr", "items", "items")

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        by_user, by_item = evidence.normalized
        return cls(graph=neighbor_graph(by_item, "dot", N_NEIGHBORS, by_user))

    @staticmethod
    def _channels(traits: Traits) -> Channels:
        plain: Channels = {view: (view, 1) for view in traits.views}
        return plain | {"broad": ("rare", 0.5), "sharp": ("all", 2)}

    def features(self, traits: Traits) -> dict[str, float]:
        return dict.fromkeys([*self._channels(traits), "two steps"], 0.0) | {"all": 1.0}

    def propose(self, request: Request) -> list[Ranking]:
        quotas = {"all": 96, "latest few": 48} if request.evidence.traits.has_order else {"all": WALK_QUOTA}
        return [
            best_of_product(request.users.rows(view), self.graph, request.filters, quota * request.depth)
            for view, quota in quotas.items()
        ]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        stones = favourites[0].columns[:, :N_STEPPING_STONES]
        return _two_steps(self.graph, users, self._channels(evidence.traits), candidates, stones)


class Taste(Signal):
    """x Di^-½ V Vᵀ Di^½, for R's leading right singular vectors V, and for leading parts of them."""

    vectors: Array = fitted("float32", "items", "tastes")
    strengths: Array = fitted("float32", "tastes")

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        by_user, by_item = evidence.normalized
        rank = min(RANK, padded(max(1, min(by_user.n_rows, by_item.n_rows) // 2)))
        strengths, vectors = right_vectors(by_user, by_item, rank, N_ROUNDS, rng)
        return cls(vectors=vectors, strengths=strengths.astype(np.float32))

    @derived
    def _table(self) -> Array:
        return self.vectors if self.vectors.ctypes.data % 64 == 0 else pad_rows(self.vectors)

    @derived
    def _filters(self) -> dict[str, Array]:
        places, rank = np.arange(len(self.strengths)), len(self.strengths)
        bands = {"broad": places < rank // 16, "medium": places < rank // 4, "fine": places < rank}
        return {name: band.astype(np.float32) for name, band in bands.items()} | {"weighted": self.strengths}

    def _channels(self, traits: Traits) -> dict[str, tuple[str, str]]:
        return {name: ("all", name) for name in self._filters} | {view: (view, "weighted") for view in traits.views[2:]}

    def features(self, traits: Traits) -> dict[str, float]:
        return dict.fromkeys(self._channels(traits), 0.0)

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        channels, tastes = self._channels(evidence.traits), {}
        vectors = aligned_empty(len(users), len(channels), len(self.strengths))
        for place, (view, name) in enumerate(channels.values()):
            if view not in tastes:
                rows = users.rows(view)
                tastes[view] = sparse_times_dense(
                    rows.with_values(rows.values * evidence.rarity[rows.indices]), self._table
                )
            np.multiply(tastes[view], self._filters[name], out=vectors[:, place])
        values = dots_at(vectors, self._table, candidates)
        return np.divide(values, evidence.rarity[candidates][:, None], out=values)

    def check(self) -> None:
        if not len(self.strengths) or len(self.strengths) % LANES:
            raise ValueError("the tastes are not whole vectors")


class Ridge(Signal):
    """EASE among the most popular items."""

    items: Array = fitted("int32", "ridge items", indexes="items")
    weights: Array = fitted("float32", "ridge items", "ridge items")

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        items = np.sort(np.argsort(-evidence.popularity, kind="stable")[:MAX_RIDGE_ITEMS]).astype(np.int32)
        return cls(items=items, weights=ridge_weights(evidence.likes.take_columns(items), None))

    def features(self, traits: Traits) -> dict[str, float]:
        return {"all": 0.5}

    def _scores(self, users: Histories) -> Array:
        if self not in users.shared:
            users.shared[self] = sparse_times_dense(users.rows("all").take_columns(self.items), self.weights)
        return users.shared[self]

    def propose(self, request: Request) -> list[Ranking]:
        seen, rows, penalty = request.filters
        own = no_penalty(len(self.items))
        own[: len(self.items)] = penalty[self.items]
        filters = Filters(seen.take_rows(rows).take_columns(self.items), np.arange(len(rows), dtype=np.int32), own)
        found = top_n(only_positive(self._scores(request.users)), filters, 64 * request.depth)
        return [found._replace(columns=np.where(found.columns >= 0, self.items[found.columns], np.int32(-1)))]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        places = np.full(len(evidence.popularity) + 1, -1, np.int32)
        places[self.items] = np.arange(len(self.items))
        places = places[candidates]
        return (np.take_along_axis(self._scores(users), places, axis=1) * (places >= 0))[:, None]

    def check(self) -> None:
        if not len(self.items) or (np.diff(self.items) <= 0).any():
            raise ValueError("the ridge's items are out of order")


class Next(Signal):
    """y M and y Mᵀ, where M counts an item before another at a gap g as 1 / g, scaled by Di^-½ on both sides."""

    after: Csr = fitted("csr", "items", "items")
    before: Csr = fitted("csr", "items", "items")

    @staticmethod
    def applies_to(evidence: Evidence) -> bool:
        return evidence.traits.has_order

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        events, rarity, n_items = evidence.events, evidence.rarity, len(evidence.rarity)
        log, users = Csr(events.indptr, events.items, np.empty(0, np.float32), n_items), events.users
        places = places_of(events.items, n_items)
        scaling = Csr(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), rarity, n_items)

        def graph(gaps: Array) -> Csr:
            def block(start: int, stop: int) -> Csr:
                near = near_events(log, users, places.slice_rows(start, stop), gaps)
                best = strongest_edges(near, scaling, N_FOLLOWERS)
                return best.with_values(best.values * np.repeat(rarity[start:stop], best.degrees))

            return stack(spread(block, n_items, 256))

        return cls(after=graph(np.arange(1, MAX_GAP + 1)), before=graph(-np.arange(1, MAX_GAP + 1)))

    @staticmethod
    def _channels(side: str) -> Channels:
        return {f"{side} {view}": (view, 1) for view in ("latest few", "last", "recent", "all")}

    def features(self, traits: Traits) -> dict[str, float]:
        names = [name for side in ("after", "before") for name in (*self._channels(side), f"two steps {side}")]
        return dict.fromkeys(names, 0.0)

    def propose(self, request: Request) -> list[Ranking]:
        rows = request.users.rows("latest few")
        return [
            best_of_product(rows, graph, request.filters, quota * request.depth)
            for graph, quota in ((self.after, 96), (self.before, 32))
        ]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        sides = [
            _two_steps(
                getattr(self, side), users, self._channels(side), candidates, best.columns[:, :N_STEPPING_STONES]
            )
            for side, best in zip(("after", "before"), favourites, strict=True)
        ]
        return np.concatenate(sides, axis=1)
