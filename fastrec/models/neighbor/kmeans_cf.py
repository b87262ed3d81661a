"""Neighbours within k-means clusters."""

import functools
from typing import Any

import numpy as np

from fastrec._checks import Count, Seed, Share
from fastrec._runtime import require_memory
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import Measure
from fastrec.models.neighbor.base import NeighborModel
from fastrec.models.neighbor.neighborhood import Clusters
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity import kmeans
from fastrec_kernels.sparse.csr import Csr


class KMeansCF(NeighborModel):
    """``UserKNN`` inside k-means clusters of the rating rows: the baseline Ck-CF (Wang et al., 2016).

    A user in a cluster smaller than ``min_cluster_size`` may have anyone as a neighbour. For the others, a
    neighbour from another cluster counts ``outsider_weight`` times. Inspect ``labels_`` and ``centers_``.
    Fitting is O(ratings × clusters) a round; scoring costs what it does in ``UserKNN``.

    >>> import fastrec as fr
    >>> fr.KMeansCF(n_clusters=4).fit(fr.datasets.synthetic()).centers_.shape
    (4, 1682)
    """

    similarity: Measure = "cosine"
    min_cluster_size: Count = 100
    outsider_weight: Share = 0.5
    n_clusters: Count = 10
    random_state: Seed = 0

    labels_: Array = fitted("int32", "users", indexes="clusters")
    centers_: Array = fitted("float32", "clusters", "items")

    def _learn_structure(self, ratings: Ratings) -> None:
        n_clusters = min(self.n_clusters, ratings.n_users)
        require_memory(44 * n_clusters * ratings.n_items, f"Holding {n_clusters:,} centres", "Lower n_clusters.")
        start = kmeans.plus_plus(ratings.matrix, n_clusters, np.random.default_rng(self.random_state))
        clusters = kmeans.lloyd(ratings.matrix, start, 100, 1e-4)
        self.labels_, self.centers_ = clusters.labels, clusters.centers.astype(np.float32)

    def _likeness(self) -> dict[str, Any]:
        nearest = functools.partial(_nearest_center, self.centers_)
        clusters = Clusters(self.labels_, nearest, self.min_cluster_size, self.outsider_weight)
        return {"similarity": self.similarity, "clusters": clusters}


def _nearest_center(centers: Array, newcomer: Csr) -> int:
    return int((centers[:, newcomer.indices] @ newcomer.values - np.square(centers).sum(axis=1) / 2).argmax())
