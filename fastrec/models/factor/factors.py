"""What the factor models share once trained: scoring, new users, similar items and explanations."""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fastrec._checks import FactorCount, Seed
from fastrec._runtime import require_memory
from fastrec.core.estimator import fitted
from fastrec.core.model import Model
from fastrec.core.ranker import Part
from fastrec.data.ratings import Ratings
from fastrec_kernels.ranking.topn import Factors, Scores
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import pad_rows, padded
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import pack_panels, pair_dots


class UserSystem(NamedTuple):
    """The best user vector x for fixed items solves ``matrix @ x = weights @ features[history] + constant``."""

    matrix: Array
    weights: Array
    constant: Array | float = 0.0


class FactorModel(Model):
    """score(u, i) = mean + user bias + item bias + p(u) · q(i)."""

    n_factors: FactorCount = 32
    random_state: Seed = 0

    user_factors_: Array = fitted("float32", "users", "factors")
    item_factors_: Array = fitted("float32", "items", "factors")
    user_biases_: Array = fitted("float32", "users")
    item_biases_: Array = fitted("float32", "items")
    mean_: float = fitted("float64")

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        """The least-squares problem that training poses for a user with these ratings."""
        raise NotImplementedError

    def _resume(self, earlier: Self, users: Array, items: Array) -> None:
        """Train on from an earlier model, whose users and items are now at these positions."""
        raise NotImplementedError

    @property
    def _has_biases(self) -> bool:
        return False

    def _check_state(self) -> None:
        if self.user_factors_.shape[1] != self.n_factors:
            raise ValueError("the factors do not have n_factors columns")

    def _require_factor_memory(self) -> None:
        n_bytes = 12 * padded(self.n_factors) * (len(self.user_ids_) + len(self.item_ids_))
        require_memory(n_bytes + 12 * len(self.ratings_.values), f"Fitting {self!r}", "Lower n_factors.")

    @cached_property
    def _panels(self) -> Array:
        return pack_panels(self.item_factors_)

    @cached_property
    def _padded_factors(self) -> tuple[Array, Array]:
        return pad_rows(self.user_factors_), pad_rows(self.item_factors_)

    @cached_property
    def _directions(self) -> tuple[Array, Array]:
        lengths = np.linalg.norm(self.item_factors_, axis=1, keepdims=True)
        directions = self.item_factors_ / np.where(lengths > 0, lengths, np.float32(1))
        return directions, pack_panels(directions)

    @cached_property
    def _features(self) -> Array:
        """What a user's vector multiplies: an item's factors, and a 1 for the user's bias."""
        return np.c_[self.item_factors_, np.full(len(self.item_ids_), float(self._has_biases))]

    @cached_property
    def _gram(self) -> Array:
        return self._features.T @ self._features

    @property
    def _block_size(self) -> int:
        return int(np.clip(2**31 // (len(self.item_ids_) * (self.n_factors + 16)) // 16 * 16, 16, 512))

    def _factor_scores(self, factors: Array, biases: Array) -> Scores:
        return Factors(factors, biases + np.float32(self.mean_), self._panels, self.item_biases_)

    def _score_users(self, users: Array) -> Scores:
        return self._factor_scores(self.user_factors_[users], self.user_biases_[users])

    def _factor_predictions(self, users: Array, items: Array) -> Array:
        products = pair_dots(*self._padded_factors, users, items)
        return (products + self.user_biases_[users] + self.item_biases_[items]).astype(float) + self.mean_

    def _score_similar(self, items: Array) -> Scores:
        directions, panels = self._directions
        return Factors(directions[items], np.zeros(len(items), np.float32), panels, self._zero_scores)

    def _solve(self, system: UserSystem, right_side: Array) -> Array:
        jitter = 1e-9 * (system.matrix.trace() or 1) * np.eye(len(right_side))  # for a regularisation of 0
        return np.linalg.solve(system.matrix + jitter, right_side)

    def _score_history(self, history: Csr, attributes: Any) -> Scores:
        system = self._user_system(history.indices, history.values)
        vector = self._solve(system, system.weights @ self._features[history.indices] + system.constant)
        vector = vector.astype(np.float32)
        return self._factor_scores(vector[None, :-1], vector[-1:])

    def _explain(self, user: int, item: int) -> list[Part]:
        """The user's vector is close to a ridge solution, which is a sum with one term for each rated item."""
        items, values = self.ratings_.row(user)
        system, target = self._user_system(items, values), self._features[item]
        terms = system.weights * (self._features[items] @ self._solve(system, target))
        personal = target @ np.append(self.user_factors_[user], self.user_biases_[user])
        levels = [Part("global mean", self.mean_), Part("item bias", self.item_biases_[item])]
        rated = Part("rated item", terms, self.item_ids_.values[items].tolist())
        return [*(part for part in levels if part.contributions), rated, Part("remainder", personal - terms.sum())]

    def _partial_fit(self, data: Any) -> Self:
        if "_fitted_with" not in vars(self):
            return self.fit(data)
        self._require_fit()
        earlier = Ratings.from_matrix(self.ratings_, self.user_ids_, self.item_ids_)
        fresh, new = self.clone(), Ratings(data)
        if new.is_implicit and self.rates:
            raise ValueError("The new data has no ratings, but this model was fitted on ratings")
        with threads.limit(self.n_threads):
            merged = earlier.updated(new.select(np.ones(len(new), bool)))
            fresh.user_ids_, fresh.item_ids_ = merged.user_ids, merged.item_ids
            fresh.ratings_, fresh.is_implicit_ = merged.matrix, self.is_implicit_
            fresh._resume(self, merged.user_ids.positions(self.user_ids_), merged.item_ids.positions(self.item_ids_))
        return self._adopt(fresh)
