"""The latent factor model."""

from typing import Annotated, Literal

import numpy as np

from fastrec._checks import Between, Epochs, NonNegative, Positive
from fastrec.core.model import Update
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec.models.factor import updates
from fastrec.models.factor.descent import Descent, RateSchedule, Sides, Start, bias_rates, units_of
from fastrec.models.factor.factors import FactorModel, ItemSpace, UserSystem
from fastrec_kernels.factor import sgd
from fastrec_kernels.factor.dense import column_products
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr


class LFM(FactorModel):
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

    n_epochs: Epochs = 20
    learning_rate: Positive | None = None
    regularization: NonNegative | None = None
    biases: bool = True
    standardize: bool = True
    schedule: RateSchedule = "decay"
    init: Start = "small"
    feedback: Literal["auto", "explicit", "implicit"] = "auto"
    n_negatives: Annotated[int, Between(1, 100)] | None = None

    unit_: float = fitted("float64")

    @property
    def rates(self) -> bool:
        return self.feedback != "implicit" and super().rates

    def _fit(self, ratings: Ratings) -> None:
        if self.feedback == "explicit" and ratings.is_implicit:
            raise ValueError("feedback='explicit' needs ratings, and this data has none")
        self._require_memory()
        self.is_implicit_ |= self.feedback == "implicit"
        self.mean_, self.unit_ = units_of(self.ratings_.values, self.baseline_, self.standardize and self.rates)
        rng = np.random.default_rng(self.random_state)
        self._train(rng, self._starts(rng), self._learning_rates())

    def _resume(self, ratings: Ratings, update: Update) -> None:
        self.mean_, self.unit_, self.is_implicit_ = update.earlier.mean_, update.earlier.unit_, not self.rates
        updates.solve_touched(self, update, *self._evidence, (self._system_of_user, self._system_of_item))

    @derived
    def _descent(self) -> Descent:
        if self.rates:
            return Descent.of(self)
        # The denser the data, the more often a drawn 0 is an item that the user would like.
        density = typical_degree(self.catalog_.popularity) / len(self.user_ids_)
        return Descent.of(
            self, automatic_penalties=lambda counts: 0.008 + 0.6 * density / np.sqrt(np.maximum(counts, 1))
        )

    @derived
    def _n_negatives(self) -> int:
        """By default five, or in dense data so few that an item which a user lacks is drawn about once an epoch."""
        return int(self.n_negatives or np.clip(len(self.item_ids_) / typical_degree(self.catalog_.likes.degrees), 1, 5))

    @property
    def _evidence(self) -> tuple[Csr, Array]:
        """What training sees, and how much of it each item has."""
        return (self.ratings_, self.catalog_.counts) if self.rates else (self.catalog_.likes, self.catalog_.popularity)

    def _starts(self, rng: np.random.Generator) -> Sides:
        return self._descent.start(rng, self._evidence[0].degrees), self._descent.start(rng, self._evidence[1])

    def _learning_rates(self) -> Array:
        # Zeros and ones vary less than standardised ratings, so they bear larger steps.
        return self._descent.rates(self.n_epochs, min(0.12, (0.25 if self.rates else 0.45) / self.n_epochs**0.5))

    def _train(self, rng: np.random.Generator, sides: Sides, rates: Array) -> None:
        (matrix, item_counts), schedule = self._evidence, sgd.Schedule(rates)
        if not self.rates:
            seed = int(rng.integers(2**62))
            matrix, schedule = matrix.with_ones(), schedule._replace(n_negatives=self._n_negatives, seed=seed)
        elif self.biases:
            schedule = schedule._replace(bias_rates=bias_rates(matrix))
        self._descent.run(matrix, item_counts, sides, schedule)
        self.user_factors_, self.user_biases_ = self._descent.in_own_units(sides[0])
        self.item_factors_, self.item_biases_ = self._descent.in_own_units(sides[1])

    def _score_pairs(self, users: Array, items: Array) -> Array:
        return self._predict_by_factors(users, items)

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        return self._system_of_user(self.item_space_, -1, items, values, self.item_biases_)

    def _system_of_user(self, space: ItemSpace, _: int, items: Array, values: Array, biases: Array) -> UserSystem:
        if self.rates:
            return self._descent.user_system(space.features_of(items), values - self.mean_ - biases[items])
        weight = self._n_negatives * len(items) / len(self.item_ids_)
        return self._with_zeros(space, items, biases, np.full(len(biases), weight), weight * space.gram)

    def _system_of_item(self, space: ItemSpace, item: int, users: Array, values: Array, biases: Array) -> UserSystem:
        if self.rates:
            return self._system_of_user(space, item, users, values, biases)
        weights = self._n_negatives * self.catalog_.likes.degrees / len(self.item_ids_)
        if "weighted" not in space.shared:
            space.shared["weighted"] = column_products(space.features * np.sqrt(weights)[:, None])
        return self._with_zeros(space, users, biases, weights, space.shared["weighted"])

    def _with_zeros(self, space: ItemSpace, ones: Array, biases: Array, weights: Array, gram: Array) -> UserSystem:
        """In expectation, every other pair is a 0 of its weight. ``gram`` covers all pairs, with those weights."""
        features, own = space.features[ones], weights[ones]
        ridge = (len(ones) + weights.sum() - own.sum()) * self._descent.penalties(np.array([len(ones)]))[0]
        matrix = gram + (features.T * (1 - own)) @ features + ridge * np.eye(self.n_factors + 1)
        return UserSystem(
            matrix, 1 - biases[ones], (own * biases[ones]) @ features - (weights * biases) @ space.features
        )
