"""Matrix factorisation for implicit feedback, by alternating least squares."""

from typing import Literal

import numpy as np

from fastrec._checks import Epochs, FactorCount, NonNegative, Positive
from fastrec._runtime import progress
from fastrec.core.model import Update
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.mining.weighting import typical_degree
from fastrec.models.factor import updates
from fastrec.models.factor.factors import FactorModel, ItemSpace, UserSystem
from fastrec_kernels.factor import als
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, take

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
    data's size. ``popularity`` × an item's share of users is added to its scores, and decides where a short history
    says little. Each round takes a few conjugate-gradient steps, in
    time O(ratings × factors + (users + items) × factors²).

    >>> import fastrec as fr
    >>> fr.ALS(n_factors=8).fit(fr.datasets.synthetic()).item_factors_.shape
    (1682, 8)
    """

    n_factors: FactorCount = 64
    n_epochs: Epochs = 15
    regularization: Positive | None = None
    alpha: NonNegative | None = None
    confidence: Literal["binary", "log", "linear"] = "binary"
    popularity: NonNegative = 0.5

    regularization_: float = fitted("float64")

    def _fit(self, ratings: Ratings) -> None:
        self._require_memory()
        likes = self.catalog_.likes
        by_user = likes.with_values(self._confidences(likes.indices, likes.values))
        self.regularization_ = self.regularization or automatic_regularization(by_user, self.catalog_.popularity)
        start = random_starts(likes, self.n_factors, np.random.default_rng(self.random_state))
        with progress("Fitting ALS", self.n_epochs, "rounds") as advance:
            try:
                self.user_factors_, self.item_factors_ = als.train(
                    by_user, start, self.regularization_, self.n_epochs, advance
                )
            except FloatingPointError:
                raise ValueError("Training diverged; lower alpha, or pass confidence='log'") from None
        self.mean_, self.user_biases_, self.item_biases_ = 0.0, np.zeros(likes.n_rows, np.float32), self._prior

    @property
    def _prior(self) -> Array:
        return (self.popularity * self.catalog_.popularity / len(self.user_ids_)).astype(np.float32)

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

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.popularity = 0.0

    def _resume(self, ratings: Ratings, update: Update) -> None:
        self.regularization_, catalog = update.earlier.regularization_, self.catalog_
        systems: tuple[updates.System, updates.System] = (
            lambda space, _, items, values, __: self._system(space, items, self._confidences(items, values)),
            lambda space, item, users, values, _: self._system(
                space, users, self._confidences(np.full_like(users, item), values)
            ),
        )
        updates.solve_touched(self, update, catalog.likes, catalog.popularity, systems)
        self.item_biases_ = self._prior

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        return self._system(self.item_space_, items, self._confidences(items, values))

    def _system(self, space: ItemSpace, ones: Array, confidences: Array) -> UserSystem:
        features, ridge = space.features_of(ones), self.regularization_ * np.eye(self.n_factors + 1)
        return UserSystem(space.gram + (features.T * (confidences - 1)) @ features + ridge, confidences)
