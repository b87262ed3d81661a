"""The base of the neighbourhood models that look for neighbours inside a user's cluster."""

import numpy as np

from fastrec._checks import Count, Share
from fastrec.core.estimator import fitted
from fastrec.mining.similarity import cells, for_columns, for_rows
from fastrec.models.neighbor.neighborhood import NeighborModel, Queries
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block
from fastrec_kernels.sparse.csr import Csr


class ClusteredModel(NeighborModel):
    min_cluster_size: Count = 100
    outsider_weight: Share = 0.5

    labels_: Array = fitted("int32", "users", indexes="clusters")

    def _nearest_cluster(self, newcomer: Csr) -> int:
        raise NotImplementedError

    def _restrict(self, weights: Block, queries: Queries) -> None:
        labels = self.labels_[queries.selves]
        if queries.selves[0] < 0:
            labels[0] = self._nearest_cluster(queries.ratings)
        is_confined = np.bincount(self.labels_, minlength=labels.max() + 1)[labels] >= self.min_cluster_size
        is_outsider = for_rows(weights, labels) != for_columns(weights, self.labels_)
        is_outsider &= for_rows(weights, is_confined)
        values = cells(weights)
        values *= 1 - np.float32(1 - self.outsider_weight) * is_outsider
