"""User-based collaborative filtering, and two variants that compare users in other ways."""

from functools import cached_property
from typing import Literal

import numpy as np

from fastrec._checks import Count, NonNegative
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import as_sparse
from fastrec.models.estimator import fitted
from fastrec.models.neighborhood import NeighborBase, NeighborModel
from fastrec_kernels.csr import Csr
from fastrec_kernels.jit import Array
from fastrec_kernels.products import sparse_times_dense
from fastrec_kernels.simd import pad_rows


class UserKNN(NeighborModel):
    """Predicts level + Σ s(u,v) (r(v,i) - level) / (Σ s(u,v) + shrinkage), over similar users v who rated i.

    ``center`` names the level: the bias estimate, the user's mean, or none. The neighbours are the best
    ``n_neighbors`` among the item's ``"raters"``, or a ``"fixed"`` set for each user; None takes everyone.
    ``similarity`` is a name or a function of ``PairStats``. It is raised to ``power``, and only positive
    values count. Lists rank by ``"vote"``, the weighted share of a user's neighbours who have the item
    (times their ratings, with ``vote="rating"``), because ranking by ``"rating"`` favours items with one fan.

    Fitting is O(ratings). Scoring a user takes O(the ratings of the user's items), and memory is O(ratings).

    >>> import fastrec as fr
    >>> dice = lambda pairs: 2 * pairs.overlap / (pairs.degree + pairs.other_degree)
    >>> len(fr.UserKNN(similarity=dice).fit(fr.datasets.synthetic()).recommend(1, n=3))
    3
    """


class CategoryCF(NeighborModel):
    """``UserKNN`` on profiles over item categories, such as genres: the baseline ICP (Wang and Liu, 2017).

    The categories are the leaves of the item attributes. With ``profile="mean"`` a user's profile holds the
    mean rating in each category, as published; ``"sum"`` also counts how often. Scoring a user takes
    O(users × categories).

    >>> import fastrec as fr
    >>> fr.CategoryCF().fit(fr.datasets.synthetic()).predict(1, 2).shape
    (1,)
    """

    n_neighbors: Count | None = 100
    profile: Literal["sum", "mean"] = "sum"

    categories_: Array = fitted("float32", "items", "categories")

    def _fit(self, ratings: Ratings) -> None:
        frame = ratings.item_attributes
        self.categories_ = attributes.encode(attributes.learn_tree(frame), frame, ratings.items)
        if not self.categories_.size:
            raise ValueError("CategoryCF needs item categories, such as genres; pass item_attributes= to Ratings")

    @cached_property
    def _padded_categories(self) -> Array:
        return pad_rows(self.categories_)

    def _features(self, values: Csr) -> Csr:
        profiles = sparse_times_dense(values, self._padded_categories)
        if self.profile == "mean":
            profiles /= np.maximum(sparse_times_dense(values.with_ones(), self._padded_categories), 1)
        return as_sparse(profiles, profiles.shape[1])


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
