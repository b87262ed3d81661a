"""The latent factor model."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

import numpy as np

from fastrec._checks import Between
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec.models.factor.descent import DescentModel, Sides
from fastrec.models.factor.factors import UserSystem
from fastrec_kernels.factor import sgd
from fastrec_kernels.runtime.jit import Array


class LFM(DescentModel):
    """Matrix factorisation by stochastic gradient descent (Fan, Long and Wu, 2016, after Funk).

    It predicts mean + b(u) + b(i) + p(u) · q(i), and minimises squared error + λ(|p|² + |q|²) over the
    ratings. With ``feedback="implicit"``, which data without ratings chooses by itself, a user's items are
    1s. For each, ``n_negatives`` items are drawn anew every epoch, and those that the user lacks are 0s.

    Left at None, ``learning_rate`` follows from ``n_epochs``, ``regularization`` from each user's and item's
    number of ratings, and ``n_negatives`` from the density. ``biases``, ``standardize``, ``schedule`` and
    ``init`` are where the default departs from ``published("LFM")``. Time is O(ratings × factors × epochs),
    and memory is O(ratings + (users + items) × factors).

    >>> import fastrec as fr
    >>> train, test = fr.split.random(fr.datasets.synthetic())
    >>> fr.evaluate(fr.LFM().fit(train), test)["rmse"] < fr.evaluate(fr.Bias().fit(train), test)["rmse"]
    True
    """

    feedback: Literal["auto", "explicit", "implicit"] = "auto"
    n_negatives: Annotated[int, Between(1, 100)] | None = None

    @property
    def rates(self) -> bool:
        return self.feedback != "implicit" and super().rates

    def _fit(self, ratings: Ratings) -> None:
        if self.feedback == "explicit" and ratings.is_implicit:
            raise ValueError("feedback='explicit' needs ratings, and this data has none")
        self._require_factor_memory()
        self.is_implicit_ |= self.feedback == "implicit"
        if self.is_implicit_:
            self.mean_, self.unit_ = 0.0, 1.0
        else:
            self._choose_units()
        rng = np.random.default_rng(self.random_state)
        self._train(rng, self._starts(rng), self._rates(self.n_epochs))

    @cached_property
    def _n_negatives(self) -> int:
        """By default five, or in dense data so few that an item which a user lacks is drawn about once an epoch."""
        return int(self.n_negatives or np.clip(len(self.item_ids_) / typical_degree(self.ratings_.degrees), 1, 5))

    def _starts(self, rng: np.random.Generator) -> Sides:
        return self._start(rng, self.ratings_.degrees), self._start(rng, self._popularity)

    def _penalties(self, counts: Array) -> Array:
        if self.is_implicit_ and self.regularization is None:
            # The denser the data, the more often a drawn 0 is an item that the user would like.
            density = typical_degree(self._popularity) / len(self.user_ids_)
            return 0.008 + 0.6 * density / np.sqrt(np.maximum(counts, 1))
        return super()._penalties(counts)

    def _rates(self, n_epochs: int, automatic: float | None = None) -> Array:
        # Zeros and ones vary less than standardised ratings, so they bear larger steps.
        return super()._rates(n_epochs, min(0.12, 0.45 / n_epochs**0.5) if self.is_implicit_ else None)

    def _train(self, rng: np.random.Generator, sides: Sides, rates: Array) -> None:
        if self.is_implicit_:
            schedule = sgd.Schedule(rates, n_negatives=self._n_negatives, seed=int(rng.integers(2**62)))
            self._descend(self.ratings_.with_ones(), self._popularity, sides, schedule)
        else:
            self._descend(self.ratings_, self._popularity, sides, sgd.Schedule(rates))
        self._keep(sides)

    def partial_fit(self, data: Any) -> Self:
        """Take in new ratings, users and items. A repeated pair gets its new rating.

        Training goes on from the present factors, over old and new ratings, for a quarter of ``n_epochs``.
        """
        return self._partial_fit(data)

    def _resume(self, earlier: Self, users: Array, items: Array) -> None:
        self.mean_, self.unit_ = earlier.mean_, earlier.unit_
        rng = np.random.default_rng(self.random_state)
        sides = self._starts(rng)
        learnt = (earlier.user_factors_, earlier.user_biases_), (earlier.item_factors_, earlier.item_biases_)
        for side, places, (factors, biases) in zip(sides, (users, items), learnt, strict=True):
            side.factors[places], side.biases[places] = factors / self.unit_**0.5, biases / self.unit_
        self._train(rng, sides, self._rates(self.n_epochs)[self.n_epochs // 2 :: 2].copy())

    @cached_property
    def _pull_of_zeros(self) -> Array:
        return -self.item_biases_ @ self._features

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        if not self.is_implicit_:
            return super()._user_system(items, values)
        # In expectation, every item that the user lacks is a 0 of this weight.
        weight = self._n_negatives * len(items) / len(self.item_ids_)
        features = self._features[items]
        n_updates = len(items) + weight * (len(self.item_ids_) - len(items))
        ridge = n_updates * self._penalties(np.array([len(items)]))[0]
        matrix = weight * self._gram + (1 - weight) * features.T @ features + ridge * np.eye(self.n_factors + 1)
        return UserSystem(matrix, 1 - (1 - weight) * self.item_biases_[items], weight * self._pull_of_zeros)
