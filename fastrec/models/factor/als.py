"""Matrix factorisation for implicit feedback, by alternating least squares."""

from typing import Literal

import numpy as np

from fastrec._checks import Epochs, FactorCount, NonNegative, Positive
from fastrec._runtime import progress
from fastrec.core.model import Update
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec.models.factor.factors import FactorModel, UserSystem
from fastrec_kernels.factor import als
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, take

_POPULARITY_PRIOR = 0.5  # times an item's share of users; it decides where a short history says little
_RARITY = 0.8


def automatic_alphas(popularity: Array, n_users: int) -> Array:
    """The rarer an item, the more zeros each of its ones has to outweigh."""
    return (_RARITY * np.sqrt((n_users + 5) / (popularity + 5))).astype(np.float32)


def automatic_regularization(confidences: Csr, popularity: Array) -> float:
    """λ is where weak directions are cut off. Those of pure noise grow as the root of a typical degree."""
    items, users = (max(1, typical_degree(degrees)) for degrees in (popularity, confidences.degrees))
    sample = confidences.values[:: 1 + len(confidences.values) // 100_000]
    return float((1.5 * items**0.5 + 0.4 * users**0.5) * (1 + (np.median(sample) if len(sample) else 1)) / 4)


def random_starts(matrix: Csr, n_factors: int, rng: np.random.Generator) -> tuple[Array, Array]:
    items = rng.random((matrix.n_columns, n_factors), np.float32)
    return np.zeros((matrix.n_rows, n_factors), np.float32), (items - 0.5) * 0.05


class ALS(FactorModel):
    """Minimises Σ c(u,i) (p(u,i) - x(u) · y(i))² + λ(|x|² + |y|²) over all pairs (Hu, Koren and Volinsky, 2008).

    p is 1 where the user has the item, and 0 elsewhere. The confidence c is 1 elsewhere, and where the user
    has the item it is 1 + ``alpha`` × (1, the ``"log"`` of 1 + the value, or the ``"linear"`` value). Left
    at None, ``alpha`` is larger for an item that few users have, and ``regularization`` follows from the
    data's size. Each round takes a few conjugate-gradient
    steps, in time O(ratings × factors + (users + items) × factors²).

    >>> import fastrec as fr
    >>> fr.ALS(n_factors=8).fit(fr.datasets.synthetic()).item_factors_.shape
    (1682, 8)
    """

    n_factors: FactorCount = 64
    n_epochs: Epochs = 15
    regularization: Positive | None = None
    alpha: NonNegative | None = None
    confidence: Literal["binary", "log", "linear"] = "binary"

    regularization_: float = fitted("float64")

    def _fit(self, ratings: Ratings) -> None:
        self.regularization_ = self.regularization or automatic_regularization(
            self._weighted_likes(), self.catalog_.popularity
        )
        self._train(*self._starts(), self.n_epochs)

    def _starts(self) -> tuple[Array, Array]:
        self._require_memory()
        return random_starts(self.ratings_, self.n_factors, np.random.default_rng(self.random_state))

    @derived
    def _alphas(self) -> Array:
        if self.alpha is not None:
            return np.full(len(self.item_ids_), self.alpha, np.float32)
        return automatic_alphas(self.catalog_.popularity, len(self.user_ids_))

    def _confidences(self, items: Array, values: Array) -> Array:
        alphas = take(self._alphas, items)
        if self.confidence == "binary":
            return 1 + alphas
        if values.min(initial=0) < 0:
            raise ValueError(f"confidence={self.confidence!r} needs values of 0 or more, and one is {values.min():g}")
        return 1 + alphas * (np.log1p(values) if self.confidence == "log" else values)

    def _weighted_likes(self) -> Csr:
        likes = self.catalog_.likes
        return likes.with_values(self._confidences(likes.indices, likes.values))

    def _train(self, users: Array, items: Array, n_epochs: int) -> None:
        by_user = self._weighted_likes()
        with progress("Fitting ALS", n_epochs, "rounds") as advance:
            users, items = als.train(by_user, (users, items), self.regularization_, n_epochs, advance)
        if not (np.isfinite(users).all() and np.isfinite(items).all()):
            raise ValueError("Training diverged; lower alpha, or pass confidence='log'")
        self.user_factors_, self.item_factors_, self.mean_ = users, items, 0.0
        self.user_biases_, popularity = np.zeros(len(users), np.float32), self.catalog_.popularity
        self.item_biases_ = (_POPULARITY_PRIOR * popularity / len(users)).astype(np.float32)

    def _resume(self, ratings: Ratings, update: Update) -> None:
        earlier, (users, items) = update.earlier, self._starts()
        self.regularization_ = earlier.regularization_
        users[update.users], items[update.items] = earlier.user_factors_, earlier.item_factors_
        self._train(users, items, max(2, self.n_epochs // 5))

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        confidences, features = self._confidences(items, values), self._space.features[items]
        ridge = self.regularization_ * np.eye(self.n_factors + 1)
        return UserSystem(self._space.gram + (features.T * (confidences - 1)) @ features + ridge, confidences)
