"""Neighbours by a random walk through shared items."""

from fastrec._checks import Count, NonNegative
from fastrec.models.neighbor.neighborhood import NeighborBase
from fastrec_kernels.sparse.csr import Csr


class RandomWalkCF(NeighborBase):
    """Ranks by a directed random walk: the baseline NCF (Liu, Shi and Guo, as reconstructed).

    s(u,v) = (1 / |N(v)|) Σ 1 / |N(j)| over shared items j, raised to ``power`` (the paper's β). An item
    scores Σ s over its raters, as a share of all Σ s. It is meant for ranking. The costs are ``UserKNN``'s.

    >>> import fastrec as fr
    >>> len(fr.RandomWalkCF().fit(fr.datasets.synthetic()).recommend(1))
    10
    """

    n_neighbors: Count | None = 150
    shrinkage: NonNegative = 0.003

    def _measure(self) -> str:
        return "walk"

    def _features(self, values: Csr) -> Csr:
        return values.with_values(self._popularity[values.indices] ** -0.5)
