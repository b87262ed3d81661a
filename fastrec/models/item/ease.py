"""The linear item-item model with a closed form."""

from typing import Any

import numpy as np

from fastrec._checks import Positive
from fastrec._runtime import require_memory
from fastrec.core.explanation import Terms
from fastrec.core.model import Model
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec_kernels.ranking.linear import is_worth_packing, through_matrix
from fastrec_kernels.ranking.scores import Scores, only_positive
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import padded
from fastrec_kernels.similarity.cooccurrence import gram
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import mirror_upper

MAX_ITEMS = 45_000  # LAPACK's 32-bit builds cannot index a larger square
_WAY_OUT = "ItemKNN, ALS and LFM take a catalogue of any size."


class EASE(Model):
    """score(u) = x(u) B, with B = argmin |X - XB|² + λ|B|² and a zero diagonal (Steck, 2019).

    Every rating counts as 1. With P = (XᵀX + λI)⁻¹, B(j, i) = -P(j, i) / P(i, i). Left at None,
    ``regularization`` follows from the data's size. Time is O(items³) and memory 4 × items² bytes, so more
    than 45,000 items are refused.

    >>> import fastrec as fr
    >>> len(fr.EASE().fit(fr.datasets.synthetic((200, 100, 5000))).recommend(1))
    10
    """

    regularization: Positive | None = None

    weights_: Array = fitted("float32", "items", "items")

    def _fit(self, ratings: Ratings) -> None:
        lapack = imported("scipy.linalg.lapack")

        n, size = ratings.n_items, padded(ratings.n_items)
        if n > MAX_ITEMS:
            raise MemoryError(f"EASE takes up to {MAX_ITEMS:,} items; {n:,} need {4e-9 * n * n:,.0f} GB. {_WAY_OUT}")
        require_memory(4.2 * size**2, f"EASE on {n:,} items", _WAY_OUT)
        by_user = self.catalog_.likes.with_ones()
        matrix = gram(by_user.transposed())
        matrix[np.diag_indices(size)] += self.regularization or 25 * typical_degree(self.catalog_.popularity) ** 0.5
        # LAPACK reads the transpose, so our upper triangle is its lower one. Both steps work in place.
        with threads.blas_limit(threads.available()):
            _, failure = lapack.spotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
            if failure or lapack.spotri(matrix.T, lower=True, overwrite_c=True)[1]:
                raise ValueError("The item matrix is singular in float32; raise regularization")
        mirror_upper(matrix)
        matrix /= -matrix.diagonal().copy()
        np.fill_diagonal(matrix, 0)
        self.weights_ = matrix[:n, :n].copy()

    def _block_size(self, n_users: int) -> int:
        n_entries = n_users * len(self.catalog_.likes.indices) // len(self.user_ids_)
        return n_users if is_worth_packing(n_entries, self.weights_) else 64

    def _score_users(self, users: Array) -> Scores:
        return self._score_history(self.catalog_.likes.take_rows(users), None)

    def _score_history(self, history: Csr, attributes: Any) -> Scores:
        return self.catalog_.signed(through_matrix(history.with_ones(), self.weights_))

    def _score_similar(self, items: Array) -> Scores:
        return only_positive(self.weights_[items])

    def _explain(self, user: int, item: int) -> list[Terms]:
        items = self.catalog_.likes.row(user)[0]
        return [Terms("rated item", self.weights_[items, item], self.item_ids_.values[items].tolist())]
