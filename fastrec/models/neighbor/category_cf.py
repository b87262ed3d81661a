"""Neighbours by their profiles over item categories."""

from functools import cached_property
from typing import Literal

import numpy as np

from fastrec._checks import Count
from fastrec.core.estimator import fitted
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import as_sparse
from fastrec.models.neighbor.neighborhood import NeighborModel
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import pad_rows
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import sparse_times_dense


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
