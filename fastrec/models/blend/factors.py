"""The signal from ALS, which also places an item by its words."""

from typing import Self

import numpy as np

from fastrec.core.state import fitted
from fastrec.models.blend.attributes import suggested_by_words
from fastrec.models.blend.histories import Evidence, Histories, Traits
from fastrec.models.blend.signal import Signal
from fastrec.models.factor.als import automatic_alphas, automatic_regularization, random_starts
from fastrec_kernels.factor import als
from fastrec_kernels.factor.dense import column_products, eigenpairs, tall_times
from fastrec_kernels.factor.gibbs import Prior, Table, draw_rows
from fastrec_kernels.ranking.candidates import dots_at
from fastrec_kernels.ranking.scores import Ranking
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import aligned_zeros, pad_rows

_N_FACTORS, _N_ROUNDS = 62, 8  # the solver adds two columns, which makes whole vectors
_NO_BIAS = 1e12


class Factors(Signal):
    """x · y, for the least-squares x of a history. The items' y are turned so that YᵀY is diagonal.

    ``scaled`` by the ``roots`` of their alphas, they make a user's weighted problem a plain one.
    """

    scaled: Array = fitted("float32", "items", _N_FACTORS)
    roots: Array = fitted("float32", "items")
    precisions: Array = fitted("float32", _N_FACTORS)
    by_words: Array = fitted("float32", "items", "factors by words")

    @classmethod
    def learn(cls, evidence: Evidence, rng: np.random.Generator) -> Self:
        likes, alphas = evidence.likes, automatic_alphas(evidence.popularity, evidence.likes.n_rows)
        confidences = likes.with_values(1 + alphas[likes.indices])
        ridge, start = automatic_regularization(confidences, evidence.popularity), random_starts(likes, _N_FACTORS, rng)
        vectors = als.train(confidences, start, ridge, _N_ROUNDS, lambda _: None)[1]
        strengths, rotation = eigenpairs(column_products(vectors))
        vectors, roots, words = tall_times(vectors, rotation), np.sqrt(alphas), evidence.item_words
        by_words = (
            suggested_by_words(words.vectors, vectors, evidence.popularity > 0) if words else vectors[:, :0].copy()
        )
        precisions = (strengths.clip(0) + ridge).astype(np.float32)
        return cls(scaled=vectors * roots[:, None], roots=roots, precisions=precisions, by_words=by_words)

    def features(self, traits: Traits) -> dict[str, float]:
        return dict.fromkeys(["all", "by words"][: len(self._tables)], 0.0)

    @derived
    def _tables(self) -> list[Array]:
        return [pad_rows(table) for table in (self.scaled, self.by_words) if table.shape[1]]

    @derived
    def _ones(self) -> Array:
        return np.ones(len(self.scaled), np.float32)

    def _solve(self, users: Histories) -> Array:
        rows, vectors = users.rows("all"), aligned_zeros(len(users), self._tables[0].shape[1])
        targets = self.roots[rows.indices] + 1 / self.roots[rows.indices]
        if users.whole is None:
            prior = Prior(np.zeros_like(vectors), np.append(self.precisions, _NO_BIAS))
            draw_rows(
                rows.with_values(targets),
                Table(self._tables[0], self._ones),
                prior,
                np.ones(len(users)),
                None,
                (vectors, vectors),
            )
        else:  # each item's term of the whole history's solution
            own = self.scaled[rows.indices].astype(float)
            terms = np.linalg.solve(own.T @ own + np.diag(self.precisions), own.T * targets)
            vectors[rows.degrees > 0, :_N_FACTORS] = terms.T
        return vectors

    def values(self, evidence: Evidence, users: Histories, candidates: Array, favourites: list[Ranking]) -> Array:
        vectors = self._solve(users)[:, None]
        values = np.concatenate([dots_at(vectors, table, candidates) for table in self._tables], axis=1)
        values[:, 0] /= self.roots[candidates]
        return values

    def check(self) -> None:
        if self.by_words.shape[1] not in (0, _N_FACTORS) or min(self.roots.min(), self.precisions.min()) <= 0:
            raise ValueError("the factors are unsound")
