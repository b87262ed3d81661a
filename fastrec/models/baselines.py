"""The two models that every other should beat."""

import numpy as np
import pandas as pd

from fastrec._checks import Duration
from fastrec._messages import Message, Option
from fastrec.core.explanation import Terms
from fastrec.core.model import Model, require_ratings
from fastrec.core.state import Part, fitted
from fastrec.data.ratings import Ratings
from fastrec.data.times import to_seconds
from fastrec_kernels.ranking.scores import Factors, Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import pack_panels


class Trend(Part):
    order: Array = fitted("int32", "items", indexes="items")
    counts: Array = fitted("float32", "items")


class Popular(Model):
    """Ranks items by how many users have them, with any rating but a dislike. Time and memory are O(ratings).

    With a ``half_life`` such as ``"7D"`` it ranks what is trending: a user counts half for each such stretch
    between their latest event with the item and the latest of all.

    >>> import fastrec as fr
    >>> fr.Popular().fit({"user": [1, 2, 2], "item": ["tea", "tea", "jam"]}).recommend(1)["item"].tolist()
    ['jam']
    """

    half_life: Duration | None = None

    trend_: Trend | None = fitted(Trend, since=2)

    def _fit(self, ratings: Ratings) -> None:
        self.trend_ = None
        if self.half_life is None:
            return
        if (times := ratings.times) is None:
            raise ValueError(Message(Option("half_life"), " needs times, and the data has none"))
        is_like = ratings.matrix.values >= self.catalog_.feedback.lowest_like
        items, seconds = ratings.matrix.indices[is_like], to_seconds(times)[is_like]
        halvings = (seconds.max() - seconds) / pd.Timedelta(self.half_life).total_seconds()
        # Logarithms keep the order of items whose counts are too small for a float.
        np.minimum.at(fewest := np.full(ratings.n_items, halvings.max() + 1), items, halvings)
        sums = np.bincount(items, np.exp2(fewest[items] - halvings), ratings.n_items)
        order = np.argsort(fewest - np.log2(np.maximum(sums, 1e-30)), kind="stable").astype(np.int32)
        self.trend_ = Trend(order=order, counts=(sums * np.exp2(-fewest)).astype(np.float32))

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.trend_ = None

    def _score_strangers(self, rows: Array) -> Scores:
        scores = self.catalog_.popular(rows)
        return scores._replace(reserve=self.trend_.order, reserve_scores=self.trend_.counts) if self.trend_ else scores

    def _score_users(self, users: Array) -> Scores:
        return self._score_strangers(users)

    def _score_history(self, history: Csr, attributes: object) -> Scores:
        return self._score_strangers(history.degrees)

    def _explain(self, user: int, item: int) -> list[Terms]:
        return [Terms("popularity", (self.trend_.counts if self.trend_ else self.catalog_.popularity)[item])]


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
