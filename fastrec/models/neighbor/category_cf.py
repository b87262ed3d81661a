"""Neighbours by their profiles over item categories."""

import functools
from typing import Any, Literal

import numpy as np

from fastrec._checks import Count
from fastrec._messages import Message, Option
from fastrec.core.state import fitted
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec.mining.similarity import Measure, as_sparse
from fastrec.models.neighbor.base import NeighborModel
from fastrec_kernels.runtime.jit import Array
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
    similarity: Measure = "cosine"
    profile: Literal["sum", "mean"] = "sum"

    categories_: Array = fitted("float32", "items", "categories")

    def _learn_structure(self, ratings: Ratings) -> None:
        frame = ratings.item_attributes
        self.categories_ = attributes.encode(attributes.learn_tree(frame), frame, ratings.items)
        if not self.categories_.size:
            raise ValueError(
                Message("CategoryCF needs item categories, such as genres; pass ", Option("item_attributes"))
            )

    def _likeness(self) -> dict[str, Any]:
        return {"similarity": self.similarity, "features": functools.partial(_profiles, self.categories_, self.profile)}


def _profiles(categories: Array, kind: str, values: Csr) -> Csr:
    profiles = sparse_times_dense(values, categories)
    if kind == "mean":
        profiles /= np.maximum(sparse_times_dense(values.with_ones(), categories), 1)
    return as_sparse(profiles)
