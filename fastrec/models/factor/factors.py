"""What the factor models share once trained: scoring, new users, similar items and explanations."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastrec._checks import FactorCount, Seed
from fastrec._runtime import require_memory
from fastrec.core.baseline import spread_out
from fastrec.core.explanation import Terms, sum_of
from fastrec.core.model import Model, Update
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec_kernels.factor.dense import column_products, unit_rows
from fastrec_kernels.ranking.scores import Factors, Scores
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.products import pack_panels, pair_dots

MAX_DRIFT = 0.03  # the share of the data that may have come since the last full fit
_RATINGS_PER_ROW = 300  # that a full fit gets through while one row is solved


def drift_after(update: Update) -> float:
    return float(update.earlier.drift_ + len(update.new) / len(update.earlier.ratings_.values))


class UserSystem(NamedTuple):
    """The best user vector x for fixed items solves ``matrix @ x = weights @ features[history] + constant``."""

    matrix: Array
    weights: Array
    constant: Array | float = 0.0
    source: str = "unchosen items"  # of the constant

    def solve(self, right_side: Array) -> Array:
        jitter = 1e-9 * (self.matrix.trace() or 1) * np.eye(len(right_side))  # for a regularisation of 0
        return np.linalg.solve(self.matrix + jitter, right_side)


class ItemSpace:
    """The items' factors, laid out for each job on first use."""

    def __init__(self, factors: Array, has_user_bias: bool) -> None:
        self.factors, self.has_user_bias = factors, has_user_bias
        self.shared: dict[str, Array] = {}  # what an update computes once for all its rows

    @derived
    def panels(self) -> Array:
        return pack_panels(self.factors)

    @derived
    def features(self) -> Array:
        """What a user's vector multiplies: an item's factors, and a 1 for the user's bias."""
        return self.features_of(slice(None))

    def features_of(self, rows: Array | slice) -> Array:
        factors = self.factors[rows]
        features = np.empty((len(factors), factors.shape[1] + 1))
        features[:, :-1], features[:, -1] = factors, self.has_user_bias
        return features

    @derived
    def gram(self) -> Array:
        return column_products(self.features)

    def placed(self, rows: Array, n_rows: int) -> "ItemSpace":
        """A copy at these rows among more, whose factors are 0."""
        wider = ItemSpace(spread_out(self.factors, rows, n_rows), self.has_user_bias)
        if "gram" in vars(self):
            wider.gram = self.gram.copy()
            wider.gram[-1, -1] = n_rows * self.has_user_bias
        return wider

    def overwritten(self, rows: Array, factors: Array) -> "ItemSpace":
        """With other factors in some rows, which spoils this space. A known Gram matrix is mended, not redone."""
        before, changed = self.features_of(rows), ItemSpace(self.factors, self.has_user_bias)
        self.factors[rows] = factors
        if "gram" in vars(self):
            changed.gram = self.gram + column_products(self.features_of(rows)) - column_products(before)
        return changed

    @derived
    def directions(self) -> "ItemSpace":
        return ItemSpace(unit_rows(self.factors), False)

    def products(self, rows: Array) -> Factors:
        """Of some rows with every row."""
        zeros = np.zeros(max(len(rows), len(self.factors)), np.float32)
        return Factors(self.factors[rows], zeros[: len(rows)], self.panels, zeros[: len(self.factors)])


class FactorModel(Model):
    """score(u, i) = mean + user bias + item bias + p(u) · q(i)."""

    n_factors: FactorCount = 32
    random_state: Seed = 0

    user_factors_: Array = fitted("float32", "users", "factors")
    item_factors_: Array = fitted("float32", "items", "factors")
    user_biases_: Array = fitted("float32", "users")
    item_biases_: Array = fitted("float32", "items")
    mean_: float = fitted("float64")
    drift_: float = fitted("float64", since=2)

    def _learn(self, ratings: Ratings) -> None:
        super()._learn(ratings)
        self.drift_ = 0.0

    def _migrate(self, version: int) -> None:
        super()._migrate(version)
        self.drift_ = 0.0

    def _is_outgrown(self, update: Update) -> bool:
        """A full fit for every few per cent of growth costs a constant a rating, and leaves no error to pile up."""
        n_rows = np.count_nonzero(update.new.matrix.degrees) + len(update.new.item_ids) - len(update.items)
        return bool(drift_after(update) > MAX_DRIFT or n_rows * _RATINGS_PER_ROW > len(update.earlier.ratings_.values))

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        """The least-squares problem that training poses for a user with these ratings."""
        raise NotImplementedError

    @property
    def _rank(self) -> int:
        """The columns of the fitted factors."""
        return self.n_factors

    def _check_state(self) -> None:
        if self.user_factors_.shape[1] != self._rank:
            raise ValueError("the factors do not have n_factors columns")

    def _require_memory(self) -> None:
        n_bytes = 12 * (self.n_factors + 16) * (len(self.user_ids_) + len(self.item_ids_))
        require_memory(n_bytes + 12 * len(self.ratings_.values), f"Fitting {self!r}", "Lower n_factors.")

    @derived
    def item_space_(self) -> ItemSpace:
        return ItemSpace(self.item_factors_, getattr(self, "biases", self.rates))

    @derived
    def user_space_(self) -> ItemSpace:
        return ItemSpace(self.user_factors_, self.item_space_.has_user_bias)

    def _block_size(self, n_users: int) -> int:
        return int(min(512, max(16, 2**31 // (len(self.item_ids_) * (self._rank + 16)) // 16 * 16)))

    @derived
    def _level(self) -> Array:
        return np.full(1, self.mean_, np.float32)

    def _score_vectors(self, factors: Array, biases: Array) -> Scores:
        return Factors(factors, biases + self._level, self.item_space_.panels, self.item_biases_)

    def _score_users(self, users: Array) -> Scores:
        return self._score_vectors(self.user_factors_.take(users, 0), self.user_biases_[users])

    def _predict_by_factors(self, users: Array, items: Array) -> Array:
        products = pair_dots(self.user_factors_, self.item_factors_, users, items)
        return (products + self.user_biases_[users] + self.item_biases_[items]).astype(float) + self.mean_

    def _score_similar(self, items: Array) -> Scores:
        return self.item_space_.directions.products(items)

    def _score_similar_users(self, users: Array) -> Scores:
        return self.user_space_.directions.products(users)

    def _fold_in(self, history: Csr, prior: Array) -> Scores:
        """Scores for the vector that explains a history best, shrunk towards ``prior``."""
        features = self.item_space_.features_of(history.indices)
        system = self._user_system(history.indices, history.values)
        vector = prior + system.solve((system.weights - features @ prior) @ features + system.constant)
        vector = vector.astype(np.float32)
        return self._score_vectors(vector[None, :-1], vector[-1:])

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        return self._fold_in(history, np.zeros(self._rank + 1))

    def _explain(self, user: int, item: int) -> list[Terms]:
        """The user's vector is close to a ridge solution, which is a sum with one term for each rated item."""
        (items, values), features = (
            (self.ratings_ if self.rates else self.catalog_.likes).row(user),
            self.item_space_.features,
        )
        system = self._user_system(items, values)
        influence = system.solve(features[item])
        personal = [
            Terms(
                "rated item",
                system.weights * (features[items] @ influence),
                self.item_ids_.values[items].tolist(),
                True,
            ),
            Terms(system.source, np.sum(system.constant * influence)),
        ]
        actual = features[item] @ np.append(self.user_factors_[user], self.user_biases_[user])
        levels = [Terms("global mean", self.mean_), Terms("item bias", self.item_biases_[item])]
        return [
            *(each for each in levels + personal if np.any(each.contributions)),
            Terms("remainder", actual - sum_of(personal)),
        ]
