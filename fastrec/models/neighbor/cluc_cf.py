"""CluC-CF: neighbours within max-min clusters, and similar items."""

from functools import cached_property

import numpy as np

from fastrec._checks import NonNegative, Positive, Share
from fastrec._runtime import progress
from fastrec.core.estimator import fitted
from fastrec.core.ranker import Part
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import Similarity, raise_to
from fastrec.models.neighbor.clustered import ClusteredModel
from fastrec.models.neighbor.neighborhood import Queries
from fastrec_kernels.ranking.topn import Scores, only_positive
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block
from fastrec_kernels.similarity.distances import Distances, max_min
from fastrec_kernels.similarity.neighbors import weighted_sums
from fastrec_kernels.sparse.csr import Csr


class CluCCF(ClusteredModel):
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

    alpha: Share | None = None
    item_weight: Share = 0.8
    item_power: Positive = 3.0
    item_shrinkage: NonNegative = 0.01
    user_weight: Share = 0.7

    center_positions_: Array = fitted("int32", "clusters", indexes="users")
    alpha_: float = fitted("float64")

    @property
    def centers_(self) -> Array:
        """The id of each cluster's centre, in the order in which they were chosen."""
        return self.user_ids_.values[self.center_positions_]

    def _fit(self, ratings: Ratings) -> None:
        with progress("Clustering", 2 * ratings.n_users, "rows") as advance:
            clusters = max_min(Distances(ratings.matrix, self._by_item), self.alpha, advance)
        self.labels_, self.center_positions_, self.alpha_ = clusters

    @cached_property
    def _to_centers(self) -> Distances:
        centers = self.ratings_.take_rows(self.center_positions_)
        return Distances(centers, centers.transposed())

    def _nearest_cluster(self, newcomer: Csr) -> int:
        return int(self._to_centers(newcomer)[0, : len(self.center_positions_)].argmin())

    @cached_property
    def _tanimoto(self) -> Similarity:
        return Similarity(self._by_item, "jaccard", self.ratings_)

    def _item_weights(self, items: Array) -> Block:
        weights = self._tanimoto.of_rows(items)
        raise_to(weights, self.item_power)
        return weights

    def _item_term(self, queries: Queries, rows: Array, items: Array) -> Array:
        ratings = queries.ratings
        own = ratings.less_by_row(ratings.row_means()) if self.center == "none" else self._deviations(ratings)
        numerators, weights = weighted_sums(self._item_weights, self._tanimoto.block_size, (items, rows), own)
        weights += self.item_shrinkage
        means = np.divide(numerators, weights, out=np.zeros(len(rows)), where=weights > 0)
        return self._trust * self.item_weight * means

    def _estimate(self, queries: Queries, rows: Array, items: Array) -> Array:
        sums = self._neighbor_sums(queries, rows, items)
        sums[0] *= self.user_weight
        return self._combine(queries, rows, items, sums) + self._item_term(queries, rows, items)

    def _score_similar(self, items: Array) -> Scores:
        return only_positive(self._tanimoto.of_rows(items))

    def _explain(self, user: int, item: int) -> list[Part]:
        parts = super()._explain(user, item)
        if self.rank_by == "vote":
            return parts
        (level, neighbors), one = parts, np.zeros(1, np.int32)
        items = self._item_term(self._known(one + user), one, one + item)[0]
        unused = (1 - self.user_weight) * neighbors.contributions.sum()
        return [
            level._replace(contributions=level.contributions + unused - items),
            neighbors._replace(contributions=self.user_weight * neighbors.contributions),
            Part("similar items", items),
        ]
