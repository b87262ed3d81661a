"""Signals that count: what everyone has, what is trending, and what the user has had before."""

from typing import Self

import numpy as np

from fastrec.core.state import fitted
from fastrec.models.blend.histories import HALF_LIVES, STEP_RATES, Evidence, Histories, Traits
from fastrec.models.blend.signal import Request, Signal
from fastrec_kernels.ranking.scores import Ranking, Votes, only_positive
from fastrec_kernels.ranking.topn import top_n
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import empty_csr


class ItemCounts(Signal):
    """Features that are the same for every user. The first also proposes."""

    is_by_item = False

    table: Array = fitted("float32", "counts", "items")

    @derived
    def _order(self) -> Array:
        return np.argsort(-self.table[0], kind="stable").astype(np.int32)

    @derived
    def _with_padding(self) -> Array:
        return np.pad(self.table, ((0, 0), (0, 1)))

    def propose(self, request: Request) -> list[Ranking]:
        everything = Votes(empty_csr(len(request.users), len(self._order)), self._order, self.table[0])
        return [top_n(everything, request.filters, 32 * request.depth)]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        return np.stack([row[candidates] for row in self._with_padding], axis=1)


class Popularity(ItemCounts):
    """It proposes any item, so lists are full while there are items."""

    table: Array = fitted("float32", 2, "items")

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        return cls(table=np.array([evidence.popularity, np.ones_like(evidence.popularity)], np.float32))

    def features(self, traits: Traits) -> dict[str, float]:
        return {"users": 0.5, "constant": 0.0}


class Trend(ItemCounts):
    table: Array = fitted("float32", len(HALF_LIVES), "items")

    @staticmethod
    def applies_to(evidence: Evidence) -> bool:
        return evidence.traits.period > 0

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        items, ages = evidence.events.items, evidence.ages(evidence.events).astype(np.float32)
        counts = [np.bincount(items, np.exp2(-ages / life), len(evidence.popularity)) for life in HALF_LIVES.values()]
        return cls(table=np.array(counts, np.float32))

    def features(self, traits: Traits) -> dict[str, float]:
        return dict.fromkeys(HALF_LIVES, 0.0)


class Again(Signal):
    """The user's own events with an item, and how often the item's users, and this user, come back."""

    is_relative = False

    repeats: Array = fitted("float32", "items")

    @staticmethod
    def applies_to(evidence: Evidence) -> bool:
        return evidence.traits.has_repeats

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        returns = np.bincount(evidence.events.items, minlength=len(evidence.popularity)) - evidence.popularity
        return cls(repeats=(returns / (evidence.popularity + 5)).astype(np.float32))

    @staticmethod
    def _views(traits: Traits) -> list[str]:
        return ["all", "count", *(STEP_RATES if traits.has_order else ()), *(HALF_LIVES if traits.period else ())]

    def features(self, traits: Traits) -> dict[str, float]:
        return dict.fromkeys([*self._views(traits), "item's repeats", "user's repeats"], 0.0) | {"count": 1.0}

    def propose(self, request: Request) -> list[Ranking]:
        if request.filters.seen is request.users.seen:
            return []
        rows = request.users.rows("long" if request.evidence.traits.period else "count")
        return [top_n(only_positive(rows), request.filters, 192 * request.depth)]

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        seen, liked = users.seen, users.views["all"]
        own = [users.views[view] for view in self._views(evidence.traits)]
        table = np.array([*own, liked * self.repeats[seen.indices], liked * users.views["returns"]])
        return np.ascontiguousarray(np.pad(table, ((0, 0), (0, 1)))[:, users.places(candidates)].transpose(1, 0, 2))
