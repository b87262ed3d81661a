"""Who a user's neighbours are, and what they add up to: the one predictor, and the one vote."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple

import numpy as np

from fastrec._runtime import progress
from fastrec.core.baseline import ITEM_SHRINKAGE, Baseline
from fastrec.mining.similarity import Groups, Similarity, raise_to
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block, Product
from fastrec_kernels.similarity.neighbors import weighted_sums
from fastrec_kernels.sparse.csr import Csr, as_rows

Center = Literal["bias", "mean", "none"]
_TRIAL_RATINGS, _TRIAL_FOLD = 15_000, 4


class Queries(NamedTuple):
    """Users to score: their ratings, and their positions in the model. A new user comes alone, at -1."""

    ratings: Csr
    selves: Array
    attributes: Mapping[str, Any] | None = None

    @property
    def is_newcomer(self) -> bool:
        return bool(self.selves[0] < 0)

    def take(self, rows: Array) -> "Queries":
        return Queries(self.ratings.take_rows(rows), self.selves[rows], self.attributes)


class Clusters(NamedTuple):
    """Each user's cluster, and a newcomer's. In one of ``min_size`` or more, an outsider has less weight."""

    labels: Array
    nearest: Callable[[Csr], int]
    min_size: int
    outsider_weight: float

    def groups(self, queries: Queries) -> Groups:
        own = (
            np.array([self.nearest(queries.ratings)], np.int32) if queries.is_newcomer else self.labels[queries.selves]
        )
        is_confined = np.bincount(self.labels, minlength=own.max() + 1)[own] >= self.min_size
        return Groups(own, self.labels, np.where(is_confined, np.float32(self.outsider_weight), np.float32(1)))


class Rules(NamedTuple):
    """``features`` gives what similarity is measured on, from users' ratings, residuals or ones."""

    similarity: Any
    n_neighbors: int | None
    neighbors: str
    center: Center
    power: float
    vote: str
    likes: Callable[[Csr], Csr]
    features: Callable[[Csr], Csr] = lambda values: values
    clusters: Clusters | None = None


class Contributors(NamedTuple):
    """The neighbours behind one score, with their weights and their values."""

    users: Array
    weights: Array
    values: Array


class Neighborhood:
    """Similarities are computed when they are needed and never stored, so memory is O(ratings)."""

    def __init__(self, ratings: Csr, rules: Rules, baseline: Baseline) -> None:
        self.ratings, self.rules, self.baseline = ratings, rules, baseline

    def known(self, users: Array) -> Queries:
        return Queries(self.ratings.take_rows(users), users)

    def deviations(self, ratings: Csr) -> Csr:
        """What neighbours contribute: their ratings, less the level that ``center`` names."""
        if self.rules.center == "bias":
            return self.baseline.residuals(ratings, self.baseline.user_biases(ratings))
        return ratings.less_by_row(ratings.row_means()) if self.rules.center == "mean" else ratings

    def _groups(self, queries: Queries) -> Groups | None:
        return None if self.rules.clusters is None else self.rules.clusters.groups(queries)

    def _finished(self, weights: Block) -> Any:
        raise_to(weights, self.rules.power)
        return weights

    # Ratings.

    def _opinions(self, ratings: Csr) -> Csr:
        return self.rules.features(self.deviations(ratings) if self.rules.center == "bias" else ratings)

    @derived
    def _by_opinion(self) -> Similarity:
        return Similarity(self._opinions(self.ratings), self.rules.similarity)

    @derived
    def _raters(self) -> Csr:
        return self.deviations(self.ratings).transposed()

    def _rating_weights(self, queries: Queries) -> Block:
        asked = self._opinions(queries.ratings), queries.selves, self._groups(queries)
        if self.rules.n_neighbors and self.rules.neighbors == "fixed":
            return self._finished(self._by_opinion.strongest(*asked, self.rules.n_neighbors))
        return self._finished(self._by_opinion(*asked))

    def sums(self, queries: Queries, rows: Array, items: Array) -> Array:
        """Σ w × deviation and Σ w over the neighbours who rated each item, for rows of the queries."""
        n_best = self.rules.n_neighbors if self.rules.neighbors == "raters" else None
        is_fixed = self.rules.n_neighbors and self.rules.neighbors == "fixed"
        size = self._by_opinion.search_size if is_fixed else self._by_opinion.block_size
        with progress("Predicting", len(rows), "ratings") as advance:
            return weighted_sums(
                lambda block: self._rating_weights(queries.take(block)),
                *(size, (rows, items), self._raters, n_best, advance),
            )

    def raters(self, query: Queries, item: int) -> Contributors:
        found = _among(_positive(self._rating_weights(query)), *self._raters.row(item))
        best = np.argsort(-found.weights, kind="stable")[: self.rules.n_neighbors]
        return Contributors(*(column[best] for column in found))

    def trust(self, item_counts: Array, shrinkage: float) -> float:
        """How much of the neighbours' correction, from 0 to 1, comes true on a sample of hidden ratings.

        Where ratings hold no shared taste, as in a sparse shop, the correction is nothing but noise.
        """
        users = np.arange(0, self.ratings.n_rows, 1 + len(self.ratings.values) // _TRIAL_RATINGS, dtype=np.int32)
        ratings = self.ratings.take_rows(users)
        is_hidden = np.arange(len(ratings.values)) % _TRIAL_FOLD == 0
        if not is_hidden.any():
            return 1.0
        hidden, queries = ratings.keep(is_hidden), Queries(ratings.keep(~is_hidden), users)
        numerators, weights = self.sums(queries, hidden.row_of_entries, hidden.indices)
        errors = self.baseline.residuals(hidden, self.baseline.user_biases(queries.ratings)).values
        own_pull = errors / (item_counts[hidden.indices] + ITEM_SHRINKAGE - 1)  # on the item's bias; undone here
        corrections = (numerators + weights * own_pull) / np.maximum(weights + shrinkage, 1e-30)
        slope = corrections @ (errors + own_pull) / (corrections @ corrections or 1)
        return float(np.clip(slope, 0, 1))

    # Votes.

    def _choices(self, ratings: Csr) -> Csr:
        """Agreement on residuals finds who rates alike. Votes need who chooses alike, which is another thing."""
        counts_ones = self.rules.center == "bias" and self.rules.similarity != "pearson"
        return self.rules.features(self.rules.likes(ratings).with_ones() if counts_ones else ratings)

    @derived
    def _by_choice(self) -> Similarity:
        if self.rules.center != "bias":
            return self._by_opinion
        return Similarity(self._choices(self.ratings), self.rules.similarity)

    @derived
    def ballots(self) -> Csr:
        return self.ratings if self.rules.vote == "rating" else self.rules.likes(self.ratings).with_ones()

    @derived
    def _count(self) -> Product:
        """Multiplies voters' weights by their ballots."""
        n_users = self.ratings.n_rows
        if self.rules.n_neighbors is None:
            return Product(by_column=self.ballots)
        n_voters = min(self.rules.n_neighbors, n_users)
        voters = np.linspace(0, n_users - 1, n_voters).astype(np.int32)
        return Product(
            by_column=self.ballots, typical=Csr(np.array([0, n_voters]), voters, np.ones(n_voters, np.float32), n_users)
        )

    @property
    def vote_block_size(self) -> int:
        if self.rules.n_neighbors:
            return self._by_choice.search_size
        return min(64, self._by_choice.block_size, self._count.block_size)

    @property
    def count_size(self) -> int:
        """How many queries' votes to count at a time."""
        return self._count.scatter_size if self.rules.n_neighbors else self._count.block_size

    def voters_of(self, queries: Queries) -> Csr:
        """Each query's voters, with weights that add up to 1."""
        asked, n = (self._choices(queries.ratings), queries.selves, self._groups(queries)), self.rules.n_neighbors
        weights = self._by_choice.strongest(*asked, n) if n else _positive(self._by_choice(*asked))
        return self._finished(weights).normalized()

    def votes(self, voters: Csr) -> Block:
        """For each item, the weighted share of each row's voters who have it."""
        return self._count(voters)

    def voters(self, query: Queries, item: int) -> Contributors:
        voters = self.voters_of(query)
        places = self.ballots.places(voters.indices, np.full(len(voters.indices), item, np.int32))
        has = places >= 0
        return Contributors(voters.indices[has], voters.values[has].astype(float), self.ballots.values[places[has]])


def _positive(weights: Block) -> Csr:
    weights = weights if isinstance(weights, Csr) else as_rows(weights)
    return weights.keep(weights.values > 0)


def _among(weights: Csr, users: Array, values: Array) -> Contributors:
    users, in_weights, in_raters = np.intersect1d(weights.indices, users, return_indices=True)
    return Contributors(users, weights.values[in_weights].astype(float), values[in_raters])
