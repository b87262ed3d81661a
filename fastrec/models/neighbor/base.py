"""The base of the user-neighbourhood models, which turns a neighbourhood's sums and votes into scores."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from fastrec._checks import Count, NonNegative, Positive
from fastrec.core.explanation import Terms, sum_of
from fastrec.core.model import Model
from fastrec.core.ranking import ONLY_ROW
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import as_dense
from fastrec.models.neighbor.neighborhood import Center, Contributors, Neighborhood, Queries, Rules
from fastrec_kernels.ranking.scores import Scores, Stretches
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block
from fastrec_kernels.sparse.csr import Csr

_ALL_PAIRS_PER_BLOCK = 1 << 21
_FEW_VOTERS = 30.0


class NeighborModel(Model):
    n_neighbors: Count | None = 60
    neighbors: Literal["raters", "fixed"] = "raters"
    center: Center = "bias"
    shrinkage: NonNegative = 0.3
    power: Positive = 1.0
    rank_by: Literal["vote", "rating"] = "vote"
    vote: Literal["count", "rating"] = "count"
    adaptive: bool = True
    popularity: NonNegative = 3.0

    trust_: float = fitted("float64", since=2)

    def _likeness(self) -> dict[str, Any]:
        """The ``similarity`` of the neighbourhood's rules, and their ``features`` and ``clusters`` if it has any."""
        raise NotImplementedError

    @derived
    def _neighborhood(self) -> Neighborhood:
        shared = {name: getattr(self, name) for name in ("n_neighbors", "neighbors", "center", "power", "vote")}
        return Neighborhood(
            self.ratings_, Rules(**shared, likes=self.catalog_.feedback.likes, **self._likeness()), self.baseline_
        )

    @property
    def _ranks_by_likes(self) -> bool:
        return self.rank_by == "vote"

    def _learn_structure(self, ratings: Ratings) -> None:
        """Clusters, communities or whatever else the neighbourhood depends on."""

    def _fit(self, ratings: Ratings) -> None:
        if ratings.is_implicit and self.rank_by == "rating":
            raise ValueError("rank_by='rating' needs ratings, and this data has none; pass rank_by='vote'")
        self._learn_structure(ratings)
        self._calibrate()

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.popularity = 0.0
        self._calibrate()

    def _calibrate(self) -> None:
        is_guarded = self.adaptive and self.center == "bias" and self.rates
        self.trust_ = self._neighborhood.trust(self.catalog_.counts, self.shrinkage) if is_guarded else 1.0

    # Ratings.

    def _levels(self, queries: Queries, rows: Array, items: Array, weights: Array) -> Array:
        """What the neighbours' term is added to. Raw ratings have no level, so they shrink to b(u, i)."""
        ratings, baseline = queries.ratings, self.baseline_
        levels = baseline.mean + baseline.user_biases(ratings)[rows].astype(float) + baseline.items[items]
        if self.center == "mean":
            return np.where(ratings.degrees[rows] > 0, ratings.row_means()[rows], levels)
        if self.center == "none":
            levels *= np.divide(self.shrinkage, weights + self.shrinkage, out=np.ones(len(rows)), where=weights > 0)
        return levels

    def _combine(self, queries: Queries, rows: Array, items: Array, sums: Array) -> Array:
        """Level + trust × Σ w × deviation / (Σ w + shrinkage)."""
        shifts = np.divide(sums[0], sums[1] + self.shrinkage, out=np.zeros(len(rows)), where=sums[1] > 0)
        return self._levels(queries, rows, items, sums[1]) + self.trust_ * shifts

    def _estimate(self, queries: Queries, rows: Array, items: Array) -> Array:
        return self._combine(queries, rows, items, self._neighborhood.sums(queries, rows, items))

    def _score_pairs(self, users: Array, items: Array) -> Array:
        is_asked = np.zeros(len(self.user_ids_), bool)
        is_asked[users] = True
        rows = (np.cumsum(is_asked, dtype=np.int32) - 1)[users]
        return self._estimate(self._neighborhood.known(np.flatnonzero(is_asked).astype(np.int32)), rows, items)

    # Lists.

    @derived
    def _everyones_vote(self) -> Array:
        ballots = self._neighborhood.ballots
        return (np.bincount(ballots.indices, ballots.values, ballots.n_columns) / ballots.n_rows).astype(np.float32)

    def _everyones_say(self, queries: Queries) -> Array:
        """A user who has much of the catalogue gets neighbours who lack the same items, and so vote against them."""
        shares = self.catalog_.feedback.likes(queries.ratings).degrees / len(self.item_ids_)
        return np.clip(2 * shares - 0.5, 0, 0.75 * self.adaptive).astype(np.float32)

    def _priors_say(self, queries: Queries, voters: Csr) -> Array:
        """Votes are noisy where a short history chose the voters, and where a few of them have all the weight."""
        n_likes = np.maximum(self.catalog_.feedback.likes(queries.ratings).degrees, 1)
        weights = self.popularity * self.adaptive * (1 + _FEW_VOTERS * voters.row_squares()) / n_likes
        return weights / (1 + weights)

    def _tally(self, queries: Queries, voters: Csr) -> Block:
        priors, say = self._priors_say(queries, voters), self._everyones_say(queries)
        votes = self._neighborhood.votes(voters.with_values(voters.values * np.repeat(1 - priors, voters.degrees)))
        if len(heavy := np.flatnonzero(say)):
            votes = as_dense(votes)
            votes[heavy] += say[heavy, None] * (self._everyones_vote - votes[heavy])
        return self.catalog_.with_prior(votes, priors * (1 - say))

    def _block_size(self, n_users: int) -> int:
        if self.rank_by == "rating":
            return max(1, _ALL_PAIRS_PER_BLOCK // len(self.item_ids_))
        return self._neighborhood.vote_block_size

    def _score_queries(self, queries: Queries) -> Scores:
        if self.rank_by == "vote":
            voters = self._neighborhood.voters_of(queries)

            def count(start: int, stop: int) -> Scores:
                return self.catalog_.votes(
                    self._tally(queries.take(np.arange(start, stop)), voters.slice_rows(start, stop))
                )

            return Stretches(count, self._neighborhood.count_size)
        shape = len(queries.selves), len(self.item_ids_)
        return self._estimate(queries, *np.indices(shape, np.int32).reshape(2, -1)).reshape(shape)

    def _score_users(self, users: Array) -> Scores:
        return self._score_queries(self._neighborhood.known(users))

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        return self._score_queries(Queries(history, np.full(1, -1, np.int32), attributes))

    # Explanations.

    def _terms_of(self, source: str, found: Contributors, factor: float) -> Terms:
        return Terms(source, factor * found.weights * found.values, self.user_ids_.values[found.users].tolist())

    def _combined_terms(self, query: Queries, item: int, sources: dict[str, Contributors]) -> list[Terms]:
        """The terms of ``_combine``."""
        weight = sum(found.weights.sum() for found in sources.values())
        level = Terms("base level", self._levels(query, ONLY_ROW, ONLY_ROW + item, np.array([weight]))[0])
        factor = self.trust_ / (weight + self.shrinkage or 1)
        return [level, *(self._terms_of(source, found, factor) for source, found in sources.items())]

    def _rating_terms(self, query: Queries, item: int) -> list[Terms]:
        return self._combined_terms(query, item, {"neighbour": self._neighborhood.raters(query, item)})

    def _vote_terms(self, query: Queries, item: int) -> list[Terms]:
        say = float(self._everyones_say(query)[0])
        prior = self._priors_say(query, self._neighborhood.voters_of(query))[0]
        popularity = say * self._everyones_vote[item] + (1 - say) * prior * self.catalog_.prior_of(item)
        neighbours = self._terms_of("neighbour", self._neighborhood.voters(query, item), (1 - say) * (1 - prior))
        return [neighbours, *[Terms("popularity", popularity)] * bool(popularity)]

    def _explain(self, user: int, item: int) -> list[Terms]:
        query = self._neighborhood.known(ONLY_ROW + user)
        if self.rank_by == "rating":
            return self._rating_terms(query, item)
        terms = self._vote_terms(query, item)
        return terms if sum_of(terms) >= 0 else [*terms, Terms("floor at 0", -sum_of(terms))]
