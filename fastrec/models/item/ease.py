"""The linear item-item model with a closed form."""

from typing import Any

import numpy as np

from fastrec._checks import Positive
from fastrec._runtime import progress, require_memory
from fastrec.core.explanation import Terms
from fastrec.core.model import Model
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec_kernels.factor.dense import negate_and_invert
from fastrec_kernels.ranking.linear import is_worth_packing, through_matrix
from fastrec_kernels.ranking.scores import Scores, only_positive
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.threads import spread
from fastrec_kernels.similarity.cooccurrence import upper_gram
from fastrec_kernels.sparse.csr import Csr

MAX_ITEMS = 45_000
_WAY_OUT = "ItemKNN, ALS and LFM take a catalogue of any size."


def ridge_weights(likes: Csr, regularization: float | None) -> Array:
    by_item = likes.with_ones().transposed()
    matrix, n = upper_gram(by_item), by_item.n_rows
    matrix[np.diag_indices(n)] += regularization or 25 * max(1, typical_degree(by_item.degrees)) ** 0.5
    try:
        with progress("Inverting", n, "items") as advance:
            negate_and_invert(matrix, advance)
    except np.linalg.LinAlgError:
        raise ValueError("The item matrix is singular in float32; raise regularization") from None
    scales = -1 / matrix.diagonal()
    spread(lambda start, stop: np.multiply(matrix[start:stop], scales, out=matrix[start:stop]), n, 1 + 2**21 // n)
    np.fill_diagonal(matrix, 0)
    return matrix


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
        n = ratings.n_items
        if n > MAX_ITEMS:
            raise MemoryError(f"EASE takes up to {MAX_ITEMS:,} items; {n:,} need {4e-9 * n * n:,.0f} GB. {_WAY_OUT}")
        require_memory(4.1 * n**2, f"EASE on {n:,} items", _WAY_OUT)
        self.weights_ = ridge_weights(self.catalog_.likes, self.regularization)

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
        return [Terms("rated item", self.weights_[items, item], self.item_ids_.values[items].tolist(), True)]
