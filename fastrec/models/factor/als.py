"""Matrix factorisation for implicit feedback, by alternating least squares."""

from typing import Any, Literal, Self

import numpy as np

from fastrec._checks import Epochs, FactorCount, NonNegative, Positive
from fastrec._runtime import progress
from fastrec.core.estimator import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec.models.factor.factors import FactorModel, UserSystem
from fastrec_kernels.factor.als import half_step
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import pad_rows

_CG_STEPS, _FINAL_CG_STEPS = 3, 6


class ALS(FactorModel):
    """Minimises Σ c(u,i) (p(u,i) - x(u) · y(i))² + λ(|x|² + |y|²) over all pairs (Hu, Koren and Volinsky, 2008).

    p is 1 where the user has the item, and 0 elsewhere. The confidence c is 1 elsewhere, and where the user
    has the item it is 1 + ``alpha`` × (1, the ``"log"`` of 1 + the value, or the ``"linear"`` value). Left
    at None, ``regularization`` follows from the data's size. Each round takes a few conjugate-gradient
    steps, in time O(ratings × factors + (users + items) × factors²).

    >>> import fastrec as fr
    >>> fr.ALS(n_factors=8).fit(fr.datasets.synthetic()).item_factors_.shape
    (1682, 8)
    """

    n_factors: FactorCount = 64
    n_epochs: Epochs = 15
    regularization: Positive | None = None
    alpha: NonNegative = 2.0
    confidence: Literal["binary", "log", "linear"] = "binary"

    regularization_: float = fitted("float64")

    def _fit(self, ratings: Ratings) -> None:
        self.regularization_ = self.regularization or self._automatic_regularization()
        self._train(*self._starts(), self.n_epochs)

    def _automatic_regularization(self) -> float:
        """λ is where weak directions are cut off. Those of pure noise grow as the root of a typical degree."""
        items, users = (typical_degree(degrees) for degrees in (self._popularity, self.ratings_.degrees))
        confidence = float(self._confidences(self.ratings_.values).mean())
        return (1.5 * items**0.5 + 0.4 * users**0.5) * (1 + confidence) / 4

    def _starts(self) -> tuple[Array, Array]:
        self._require_factor_memory()
        items = np.random.default_rng(self.random_state).random((len(self.item_ids_), self.n_factors), np.float32)
        return np.zeros((len(self.user_ids_), self.n_factors), np.float32), (items - 0.5) * 0.05

    def _confidences(self, values: Array) -> Array:
        if self.confidence == "binary":
            return np.full(len(values), 1 + self.alpha, np.float32)
        if values.min() < 0:
            raise ValueError(f"confidence={self.confidence!r} needs values of 0 or more, and one is {values.min():g}")
        return 1 + np.float32(self.alpha) * (np.log1p(values) if self.confidence == "log" else values)

    def _train(self, users: Array, items: Array, n_epochs: int) -> None:
        by_user = self.ratings_.with_values(self._confidences(self.ratings_.values))
        by_item, users, items = by_user.transposed(), pad_rows(users), pad_rows(items)
        with progress("Fitting ALS", n_epochs, "rounds") as advance:
            for _ in range(n_epochs):
                half_step(by_user, items, self.regularization_, _CG_STEPS, users)
                half_step(by_item, users, self.regularization_, _CG_STEPS, items)
                advance(1)
        # Ending on well-solved users makes a known user's factors those that their history would give.
        half_step(by_user, items, self.regularization_, _FINAL_CG_STEPS, users)
        if not (np.isfinite(users).all() and np.isfinite(items).all()):
            raise ValueError("Training diverged; lower alpha, or pass confidence='log'")
        self.user_factors_, self.item_factors_ = (side[:, : self.n_factors].copy() for side in (users, items))
        self.user_biases_, self.item_biases_ = (np.zeros(len(side), np.float32) for side in (users, items))
        self.mean_ = 0.0

    def partial_fit(self, data: Any) -> Self:
        """Take in new interactions, users and items. A repeated pair gets its new value.

        Training goes on from the present factors, over old and new data, for a fifth of ``n_epochs``.
        """
        return self._partial_fit(data)

    def _resume(self, earlier: Self, users: Array, items: Array) -> None:
        self.regularization_ = earlier.regularization_
        user_factors, item_factors = self._starts()
        user_factors[users], item_factors[items] = earlier.user_factors_, earlier.item_factors_
        self._train(user_factors, item_factors, max(2, self.n_epochs // 5))

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        confidences, features = self._confidences(values), self._features[items]
        ridge = self.regularization_ * np.eye(self.n_factors + 1)
        return UserSystem(self._gram + (features.T * (confidences - 1)) @ features + ridge, confidences)
