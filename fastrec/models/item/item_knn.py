"""Item-based collaborative filtering for top-N lists."""

from typing import Any, Literal

import numpy as np

from fastrec._checks import Count, NonNegative
from fastrec.core.explanation import Terms
from fastrec.core.model import Model
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.pairwise import neighbor_graph
from fastrec.mining.similarity import Measure
from fastrec.mining.weighting import bm25
from fastrec_kernels.ranking.scores import Scores, only_positive
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Product
from fastrec_kernels.sparse.csr import Csr


class ItemKNN(Model):
    """score(u, i) = Σ s(i, j) over the user's items j among i's ``n_neighbors`` best (Deshpande and Karypis, 2004).

    Every rating counts as 1. ``similarity`` is a name, a function of ``PairStats``, or ``"bm25"``: the dot
    product under BM25 weights. ``neighbors_`` holds the graph. A few chance co-occurrences say less than popularity
    does, so ``popularity`` × the share of users who have the item is added. Fitting takes O(Σ user degree²) time, and
    memory is O(ratings + items × neighbours).

    >>> import fastrec as fr
    >>> baskets = {"user": [1, 1, 2, 2, 3], "item": ["tea", "jam", "tea", "jam", "gin"]}
    >>> fr.ItemKNN().fit(baskets).similar_items("tea")["similar"].tolist()
    ['jam']
    """

    n_neighbors: Count = 200
    similarity: Measure | Literal["bm25"] = "cosine"
    popularity: NonNegative = 4.0

    neighbors_: Csr = fitted("csr", "items", "items")

    def _fit(self, ratings: Ratings) -> None:
        by_user = self.catalog_.likes.with_ones()
        by_item = by_user.transposed()
        if self.similarity == "pearson":
            raise ValueError("ItemKNN counts every rating as 1, which leaves nothing for similarity='pearson'")
        if self.similarity == "bm25":
            self.neighbors_ = neighbor_graph(bm25(by_item), "dot", self.n_neighbors)
        else:
            self.neighbors_ = neighbor_graph(by_item, self.similarity, self.n_neighbors, by_user)

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.popularity = 0.0

    @derived
    def _product(self) -> Product:
        return Product(self.neighbors_, typical=self.catalog_.likes)

    def _block_size(self, n_users: int) -> int:
        return self._product.block_size

    def _score_users(self, users: Array) -> Scores:
        return self._score_history(self.catalog_.likes.take_rows(users), None)

    def _score_history(self, history: Csr, attributes: Any) -> Scores:
        return self.catalog_.votes(
            self.catalog_.with_prior(self._product(history.with_ones()), np.full(history.n_rows, self.popularity))
        )

    def _score_similar(self, items: Array) -> Scores:
        return only_positive(self.neighbors_.take_rows(items))

    def _explain(self, user: int, item: int) -> list[Terms]:
        neighbors, weights = self.neighbors_.row(item)
        has = np.isin(neighbors, self.catalog_.likes.row(user)[0])
        prior = self.popularity * self.catalog_.prior_of(item)
        return [Terms("rated item", weights[has], self.item_ids_.values[neighbors[has]].tolist(), True)] + [
            Terms("popularity", prior)
        ] * bool(prior)
