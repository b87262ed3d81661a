"""CluC-CF: neighbours within max-min clusters, and similar items."""

from typing import Any

import numpy as np

from fastrec._checks import Count, NonNegative, Positive, Share
from fastrec._runtime import progress
from fastrec.core.estimator import state_of
from fastrec.core.explanation import Terms
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import Measure, Similarity, raise_to
from fastrec.models.neighbor.base import ONLY_ROW, NeighborModel
from fastrec.models.neighbor.neighborhood import Clusters, Queries
from fastrec_kernels.ranking.scores import Scores, only_positive
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block
from fastrec_kernels.similarity.distances import Distances, max_min
from fastrec_kernels.similarity.neighbors import weighted_sums
from fastrec_kernels.sparse.csr import Csr


class CluCCF(NeighborModel):
    """Max-min clustering of users, plus Tanimoto similarity of items (Wang, Zhang, Wu and Pan, 2016).

    The first centre is the user with most others within the mean distance. The farthest user then becomes a
    centre while it is beyond ``alpha`` × the distance between the first two; None takes mean / maximum
    distance. Inspect ``labels_``, ``centers_`` (user ids) and ``alpha_``.

    prediction = ``UserKNN``'s inside the cluster + ``item_weight`` × Σ T^p dev(u,j) / (Σ T^p + shrinkage),
    with T(i,j) the Tanimoto similarity to the user's items j, and p the ``item_power``. Fitting takes time
    O(co-rating pairs + users²), and streams the distances, so memory is O(ratings).

    >>> import fastrec as fr
    >>> 0 < fr.CluCCF().fit(fr.datasets.synthetic()).alpha_ < 1
    True
    """

    similarity: Measure = "cosine"
    min_cluster_size: Count = 100
    outsider_weight: Share = 0.5
    alpha: Share | None = None
    item_weight: Share = 0.8
    item_power: Positive = 3.0
    item_shrinkage: NonNegative = 0.01
    user_weight: Share = 0.7

    labels_: Array = fitted("int32", "users", indexes="clusters")
    center_positions_: Array = fitted("int32", "clusters", indexes="users")
    alpha_: float = fitted("float64")

    @property
    def centers_(self) -> Array:
        """The id of each cluster's centre, in the order in which they were chosen."""
        state = state_of(self)
        return state.user_ids_.values[state.center_positions_]

    def _learn_structure(self, ratings: Ratings) -> None:
        with progress("Clustering", ratings.n_users, "rows") as advance:
            clusters = max_min(Distances(ratings.matrix), self.alpha, advance)
        self.labels_, self.center_positions_, self.alpha_ = clusters

    def _likeness(self) -> dict[str, Any]:
        nearest = _Centers(self.ratings_, self.center_positions_).nearest
        clusters = Clusters(self.labels_, nearest, self.min_cluster_size, self.outsider_weight)
        return {"similarity": self.similarity, "clusters": clusters}

    @derived
    def _tanimoto(self) -> Similarity:
        return Similarity(self.ratings_.transposed(), "jaccard")

    def _item_weights(self, items: Array) -> Block:
        weights = self._tanimoto.of_rows(items)
        raise_to(weights, self.item_power)
        return weights

    def _item_term(self, queries: Queries, rows: Array, items: Array) -> Array:
        ratings = queries.ratings
        own = (
            ratings.less_by_row(ratings.row_means())
            if self.center == "none"
            else self._neighborhood.deviations(ratings)
        )
        numerators, weights = weighted_sums(self._item_weights, self._tanimoto.block_size, (items, rows), own)
        weights += self.item_shrinkage
        means = np.divide(numerators, weights, out=np.zeros(len(rows)), where=weights > 0)
        return self.trust_ * self.item_weight * means

    def _estimate(self, queries: Queries, rows: Array, items: Array) -> Array:
        sums = self._neighborhood.sums(queries, rows, items)
        sums[0] *= self.user_weight
        return self._combine(queries, rows, items, sums) + self._item_term(queries, rows, items)

    @derived
    def _liked_alike(self) -> Similarity:
        likes = self.catalog_.likes
        return self._tanimoto if likes is self.ratings_ else Similarity(likes.transposed(), "jaccard")

    def _score_similar(self, items: Array) -> Scores:
        return only_positive(self._liked_alike.of_rows(items))

    def _rating_terms(self, query: Queries, item: int) -> list[Terms]:
        level, neighbors = super()._rating_terms(query, item)
        items = Terms("similar items", self._item_term(query, ONLY_ROW, ONLY_ROW + item)[0])
        return [level, neighbors.times(self.user_weight), items]


class _Centers:
    def __init__(self, ratings: Csr, positions: Array) -> None:
        self.ratings, self.positions = ratings, positions

    @derived
    def distances(self) -> Distances:
        return Distances(self.ratings.take_rows(self.positions))

    def nearest(self, newcomer: Csr) -> int:
        return int(self.distances(newcomer).argmin())
