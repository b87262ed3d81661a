"""Neighbours by a random walk through shared items."""

from typing import Any

import numpy as np

from fastrec._checks import Count, NonNegative
from fastrec.models.neighbor.base import NeighborModel


class RandomWalkCF(NeighborModel):
    """Ranks by a directed random walk: the baseline NCF (Liu, Shi and Guo, as reconstructed).

    s(u,v) = (1 / |N(v)|) Σ 1 / |N(j)| over shared items j, raised to ``power`` (the paper's β). An item
    scores Σ s over its raters, as a share of all Σ s. It is meant for ranking. The costs are ``UserKNN``'s.

    >>> import fastrec as fr
    >>> len(fr.RandomWalkCF().fit(fr.datasets.synthetic()).recommend(1))
    10
    """

    n_neighbors: Count | None = 150
    shrinkage: NonNegative = 0.003

    def _likeness(self) -> dict[str, Any]:
        weights = (np.maximum(self.catalog_.counts, 1) ** -0.5).astype(np.float32)
        return {"similarity": "walk", "features": lambda values: values.with_values(weights[values.indices])}
