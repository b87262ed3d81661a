"""The bias estimate: what a prediction falls back on, and what residuals are taken from."""

from typing import Self

import numpy as np

from fastrec.core.explanation import Terms
from fastrec.core.state import Part, fitted
from fastrec_kernels.factor.biases import Biases, fit_biases, residuals
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

USER_SHRINKAGE, ITEM_SHRINKAGE = 10.0, 5.0


def spread_out(rows: Array, places: Array, size: int) -> Array:
    """A copy among more rows, of which the others are 0."""
    wider = np.zeros((size, *rows.shape[1:]), rows.dtype)
    wider[places] = rows
    return wider


class Baseline(Part):
    """b(u, i) = ``mean`` + a user's bias + an item's, on the scale from ``low`` to ``high``."""

    mean: float = fitted("float64")
    users: Array = fitted("float32", "users")
    items: Array = fitted("float32", "items")
    low: float = fitted("float64")
    high: float = fitted("float64")

    @classmethod
    def fit(cls, ratings: Csr, item_counts: Array) -> Self:
        biases = fit_biases(ratings, item_counts, USER_SHRINKAGE, ITEM_SHRINKAGE)
        return cls(**biases._asdict(), low=float(ratings.values.min()), high=float(ratings.values.max()))

    def updated(self, ratings: Csr, users: Array, items: Array, touched: Array) -> Self:
        """For more ratings, in which the old rows are at these places. Only the ``touched`` users' biases change."""
        rows = ratings.take_rows(touched)
        scale = {"low": min(self.low, float(rows.values.min())), "high": max(self.high, float(rows.values.max()))}
        biases = {
            "users": spread_out(self.users, users, ratings.n_rows),
            "items": spread_out(self.items, items, ratings.n_columns),
        }
        wider = type(self)(mean=self.mean, **biases, **scale)
        wider.users[touched] = wider.user_biases(rows)
        return wider

    def of_pairs(self, users: Array, items: Array) -> Array:
        """-1 is someone or something unknown."""
        return self.mean + self.users[users] * (users >= 0).astype(float) + self.items[items] * (items >= 0)

    def user_biases(self, rows: Csr) -> Array:
        """Of users, known or new, who have these ratings."""
        left = residuals(rows, Biases(self.mean, np.zeros(rows.n_rows, np.float32), self.items)).row_sums()
        return (left / (rows.degrees + USER_SHRINKAGE)).astype(np.float32)

    def residuals(self, rows: Csr, user_biases: Array) -> Csr:
        return residuals(rows, Biases(self.mean, user_biases, self.items))

    def terms(self, user: int, item: int) -> list[Terms]:
        return [
            Terms("global mean", self.mean),
            Terms("user bias", self.users[user]),
            Terms("item bias", self.items[item]),
        ]
