"""The two models that every other should beat."""

import numpy as np

from fastrec.core.explanation import Terms
from fastrec.core.model import Model, require_ratings
from fastrec.data.ratings import Ratings
from fastrec_kernels.ranking.scores import Factors, Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import pack_panels


class Popular(Model):
    """Ranks items by how many users have them, with any rating but a dislike. Time and memory are O(ratings).

    >>> import fastrec as fr
    >>> fr.Popular().fit({"user": [1, 2, 2], "item": ["tea", "tea", "jam"]}).recommend(1)["item"].tolist()
    ['jam']
    """

    def _score_users(self, users: Array) -> Scores:
        return self.catalog_.popular(users)

    def _score_history(self, history: Csr, attributes: object) -> Scores:
        return self.catalog_.popular(history.degrees)

    def _explain(self, user: int, item: int) -> list[Terms]:
        return [Terms("popularity", self.catalog_.popularity[item])]


class Bias(Model):
    """Predicts b(u, i) = global mean + user bias + item bias. Time and memory are O(ratings).

    The biases come from ridge regression: a user's is shrunk as if by 10 more ratings at the mean, and an
    item's by 5 (Koren, 2010).

    >>> import fastrec as fr
    >>> fr.Bias().fit({"user": [1, 2, 2], "item": [7, 7, 9], "rating": [5, 4, 1]}).predict(1, 9).round(1)
    array([3.1])
    """

    def _fit(self, ratings: Ratings) -> None:
        require_ratings(self)

    def _score_pairs(self, users: Array, items: Array) -> Array:
        return self.baseline_.of_pairs(users, items)

    def _score_levels(self, user_biases: Array) -> Scores:
        no_factors = np.empty((len(user_biases), 0), np.float32)
        levels = (self.baseline_.mean + user_biases).astype(np.float32)
        return Factors(no_factors, levels, pack_panels(no_factors), self.baseline_.items)

    def _score_users(self, users: Array) -> Scores:
        return self._score_levels(self.baseline_.users[users])

    def _score_history(self, history: Csr, attributes: object) -> Scores:
        return self._score_levels(self.baseline_.user_biases(history))

    def _explain(self, user: int, item: int) -> list[Terms]:
        return self.baseline_.terms(user, item)
