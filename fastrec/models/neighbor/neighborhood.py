"""The base of the user-neighbourhood models: one predictor, and one vote ranker."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from fastrec._checks import Count, NonNegative, Positive
from fastrec._runtime import progress
from fastrec.core.model import ITEM_SHRINKAGE, Model
from fastrec.core.ranker import Part
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import Measure, Similarity, as_sparse, cells, raise_to, strongest
from fastrec_kernels.factor.biases import residuals
from fastrec_kernels.ranking.topn import Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block, Product
from fastrec_kernels.similarity.neighbors import weighted_sums
from fastrec_kernels.sparse.csr import Csr

_ALL_PAIRS_PER_BLOCK = 1 << 21
_TRIAL_RATINGS, _TRIAL_FOLD = 15_000, 4


class Queries(NamedTuple):
    """Users to score: their ratings, and their positions in the model, with -1 for a new user."""

    ratings: Csr
    selves: Array
    attributes: Mapping[str, Any] | None = None

    def take(self, rows: Array) -> "Queries":
        return Queries(self.ratings.take_rows(rows), self.selves[rows], self.attributes)


class NeighborBase(Model):
    """Similarities are computed when they are needed and never stored, so memory is O(ratings)."""

    n_neighbors: Count | None = 60
    neighbors: Literal["raters", "fixed"] = "raters"
    center: Literal["bias", "mean", "none"] = "bias"
    shrinkage: NonNegative = 0.3
    power: Positive = 1.0
    rank_by: Literal["vote", "rating"] = "vote"
    vote: Literal["count", "rating"] = "count"
    adaptive: bool = True

    # What a subclass may change.

    def _features(self, values: Csr) -> Csr:
        """What similarity is measured on, given users' ratings, residuals or ones."""
        return values

    def _measure(self) -> Any:
        """The name of a similarity, or a function of pair statistics."""
        raise NotImplementedError

    def _restrict(self, weights: Block, queries: Queries) -> None:
        """Set the weights of those who may not be neighbours to 0."""

    def _estimate(self, queries: Queries, rows: Array, items: Array) -> Array:
        return self._combine(queries, rows, items, self._neighbor_sums(queries, rows, items))

    def _learn(self, ratings: Ratings) -> None:
        if ratings.is_implicit and self.rank_by == "rating":
            raise ValueError("rank_by='rating' needs ratings, and this data has none; pass rank_by='vote'")
        super()._learn(ratings)

    # Weights.

    def _deviations(self, ratings: Csr) -> Csr:
        """What neighbours contribute: their ratings, less the level that ``center`` names."""
        if self.center == "bias":
            return residuals(ratings, self._biases_with(ratings))
        return ratings.less_by_row(ratings.row_means()) if self.center == "mean" else ratings

    def _compared(self, ratings: Csr, for_votes: bool) -> Csr:
        """Agreement on residuals finds who rates alike. Votes need who chooses alike, which is another thing."""
        if self.center != "bias" or (for_votes and self._measure() == "pearson"):
            return ratings
        return ratings.with_ones() if for_votes else self._deviations(ratings)

    @cached_property
    def _similarities(self) -> dict[bool, Similarity]:
        return {}

    def _similarity(self, for_votes: bool) -> Similarity:
        for_votes &= self.center == "bias"
        if for_votes not in self._similarities:
            features = self._features(self._compared(self.ratings_, for_votes))
            self._similarities[for_votes] = Similarity(features, self._measure())
        return self._similarities[for_votes]

    def _weights(self, queries: Queries, for_votes: bool) -> Block:
        features = self._features(self._compared(queries.ratings, for_votes))
        weights = self._similarity(for_votes)(features, queries.selves)
        self._restrict(weights, queries)
        if self.n_neighbors and (for_votes or self.neighbors == "fixed"):
            weights = strongest(weights, self.n_neighbors, len(self.user_ids_))
        else:
            np.maximum(cells(weights), 0, out=cells(weights))
        raise_to(weights, self.power)
        return weights

    # Ratings.

    @cached_property
    def _raters(self) -> Csr:
        return self._deviations(self.ratings_).transposed()

    def _neighbor_sums(self, queries: Queries, rows: Array, items: Array) -> Array:
        n_best = self.n_neighbors if self.neighbors == "raters" else None
        block_size = self._similarity(for_votes=False).block_size
        with progress("Predicting", len(rows), "ratings") as advance:
            return weighted_sums(
                lambda block: self._weights(queries.take(block), for_votes=False),
                *(block_size, (rows, items), self._raters, n_best, advance),
            )

    @cached_property
    def _trust(self) -> float:
        """How much of the neighbours' correction, from 0 to 1, comes true on a sample of hidden ratings.

        Where ratings hold no shared taste, as in a sparse shop, the correction is nothing but noise.
        """
        if not self.adaptive or self.center != "bias":
            return 1.0
        users = np.arange(0, len(self.user_ids_), 1 + len(self.ratings_.values) // _TRIAL_RATINGS, dtype=np.int32)
        ratings = self.ratings_.take_rows(users)
        is_hidden = np.arange(len(ratings.values)) % _TRIAL_FOLD == 0
        if not is_hidden.any():
            return 1.0
        hidden, queries = ratings.keep(is_hidden), Queries(ratings.keep(~is_hidden), users)
        numerators, weights = self._neighbor_sums(queries, hidden.row_of_entries, hidden.indices)
        errors = residuals(hidden, self._biases_with(queries.ratings)).values
        own_pull = errors / (self._popularity[hidden.indices] + ITEM_SHRINKAGE - 1)  # on the item's bias; undone here
        corrections = (numerators + weights * own_pull) / np.maximum(weights + self.shrinkage, 1e-30)
        slope = corrections @ (errors + own_pull) / (corrections @ corrections or 1)
        return float(np.clip(slope, 0, 1))

    def _combine(self, queries: Queries, rows: Array, items: Array, sums: Array) -> Array:
        """Level + Σ w × deviation / (Σ w + shrinkage). Raw ratings have no level, so they shrink to b(u, i)."""
        numerators, denominators = self._trust * sums[0], sums[1] + self.shrinkage
        has_weight = denominators > 0
        estimates = np.divide(numerators, denominators, out=np.zeros(len(rows)), where=has_weight)
        mean, user_biases, item_biases = self._biases_with(queries.ratings)
        baseline = mean + user_biases[rows].astype(float) + item_biases[items]
        if self.center == "mean":
            baseline = np.where(queries.ratings.degrees[rows] > 0, queries.ratings.row_means()[rows], baseline)
        if self.center == "none":
            baseline *= np.divide(self.shrinkage, denominators, out=np.ones(len(rows)), where=has_weight)
        return baseline + estimates

    def _known(self, users: Array) -> Queries:
        return Queries(self.ratings_.take_rows(users), users)

    def _score_pairs(self, users: Array, items: Array) -> Array:
        is_asked = np.zeros(len(self.user_ids_), bool)
        is_asked[users] = True
        rows = (np.cumsum(is_asked, dtype=np.int32) - 1)[users]
        return self._estimate(self._known(np.flatnonzero(is_asked).astype(np.int32)), rows, items)

    # Lists.

    @property
    def _ballot_rows(self) -> Csr:
        return self.ratings_ if self.vote == "rating" else self.ratings_.with_ones()

    @cached_property
    def _ballots(self) -> Product:
        """Multiplies voters' weights by what each has."""
        ballots = self._ballot_rows
        if self.n_neighbors is None:
            return Product(ballots, dense_queries=True)
        n_voters = min(self.n_neighbors, ballots.n_rows)
        voters = np.linspace(0, ballots.n_rows - 1, n_voters).astype(np.int32)
        return Product(ballots, Csr(np.array([0, n_voters]), voters, np.ones(n_voters, np.float32), ballots.n_rows))

    def _voters(self, queries: Queries) -> Csr:
        """Each query's voters, with weights that add up to 1."""
        return as_sparse(self._weights(queries, for_votes=True), len(self.user_ids_)).normalized()

    @cached_property
    def _everyones_vote(self) -> Array:
        ballots = self._ballot_rows
        return (np.bincount(ballots.indices, ballots.values, ballots.n_columns) / ballots.n_rows).astype(np.float32)

    def _everyones_say(self, queries: Queries) -> Array:
        """A user who has much of the catalogue gets neighbours who lack the same items, and so vote against them."""
        shares = queries.ratings.degrees / len(self.item_ids_)
        return np.clip(2 * shares - 0.5, 0, 0.75 * self.adaptive).astype(np.float32)

    def _tally(self, queries: Queries) -> Block:
        votes, say = self._ballots(self._voters(queries)), self._everyones_say(queries)
        if len(heavy := np.flatnonzero(say)):
            votes = votes.to_dense() if isinstance(votes, Csr) else votes
            listed = votes[:, : len(self.item_ids_)]
            listed[heavy] += say[heavy, None] * (self._everyones_vote - listed[heavy])
        return votes

    @property
    def _block_size(self) -> int:
        if self.rank_by == "rating":
            return max(1, _ALL_PAIRS_PER_BLOCK // len(self.item_ids_))
        return min(self._similarity(for_votes=True).block_size, self._ballots.block_size)

    def _score_queries(self, queries: Queries) -> Scores:
        if self.rank_by == "vote":
            return self._votes(self._tally(queries))
        shape = len(queries.selves), len(self.item_ids_)
        return self._estimate(queries, *np.indices(shape, np.int32).reshape(2, -1)).reshape(shape)

    def _score_users(self, users: Array) -> Scores:
        return self._score_queries(self._known(users))

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        return self._score_queries(Queries(history, np.full(1, -1, np.int32), attributes))

    def _neighbor_part(self, weights: Csr, raters: Csr, item: int) -> tuple[Array, Array, Array]:
        """The neighbours who have an item, with their weights and values."""
        who, values = raters.row(item)
        who, in_weights, in_raters = np.intersect1d(weights.indices, who, return_indices=True)
        return who, weights.values[in_weights].astype(float), values[in_raters]

    def _explain(self, user: int, item: int) -> list[Part]:
        queries = self._known(np.array([user], np.int32))
        if self.rank_by == "vote":
            who, weights, values = self._neighbor_part(self._voters(queries), self._by_item, item)
            say = float(self._everyones_say(queries)[0])
            terms = (1 - say) * (weights * values if self.vote == "rating" else weights)
            popularity = [Part("popularity", say * self._everyones_vote[item])] if say else []
            return [Part("neighbour", terms, self.user_ids_.values[who].tolist()), *popularity]
        all_weights = as_sparse(self._weights(queries, for_votes=False), len(self.user_ids_))
        who, weights, values = self._neighbor_part(all_weights, self._raters, item)
        best = np.argsort(-weights, kind="stable")[: self.n_neighbors]
        terms = self._trust * weights[best] * values[best] / (weights[best].sum() + self.shrinkage or 1)
        score = self._estimate(queries, np.zeros(1, np.int32), np.array([item], np.int32))[0]
        return [
            Part("base level", score - terms.sum()),
            Part("neighbour", terms, self.user_ids_.values[who[best]].tolist()),
        ]


class NeighborModel(NeighborBase):
    """A neighbourhood model whose similarity is the user's choice."""

    similarity: Measure = "cosine"

    def _measure(self) -> Measure:
        return self.similarity
