"""What ``BayesianLFM`` expects of a user's or an item's vector, which is its factors and then its bias."""

from typing import Self

import numpy as np

from fastrec.core.baseline import ITEM_SHRINKAGE, spread_out
from fastrec.core.state import Part, fitted
from fastrec_kernels.factor.biases import fit_biases
from fastrec_kernels.factor.gibbs import draw_slopes
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import pad_rows
from fastrec_kernels.sparse.csr import Csr, as_rows, stack
from fastrec_kernels.sparse.products import pair_dots, sparse_times_dense

_RIDGE_OF_WORDS, _RIDGE_ROUNDS = 10.0, 20


class Prior(Part):
    """A user's vector has ``slopes`` on a constant, the rated items and the words; without any rating, ``cold_slopes``
    on a constant and the words. The ridges are each side's precisions, relative to a rating's.

    People rate what suits them, so an item's ratings lie above the taste of a stranger by its ``cold_shifts``.
    """

    slopes: Array = fitted("float32", "user features", "factors and bias")
    cold_slopes: Array = fitted("float32", "cold features", "factors and bias")
    cold_shifts: Array = fitted("float32", "items")
    user_ridges: Array = fitted("float32", "factors and bias")
    item_ridges: Array = fitted("float32", "factors and bias")

    @classmethod
    def of(cls, vectors: tuple[Array, Array], slopes: Array, ratings: Csr, words: Csr | None, noise: float) -> Self:
        """``ratings`` are less their mean."""
        (users, items), counts = vectors, ratings.degrees
        rated = ratings.with_unit_ones()
        features = _beside([_with_constant(rated, len(counts)), *([] if words is None else [words])])
        known = _with_constant(words, len(counts))
        cold_slopes = _regression(known.keep(np.repeat(counts > 0, known.degrees)).transposed(), users)
        shifts = np.zeros(len(items), np.float32)
        if words is not None:
            shifts += _shifts(sparse_times_dense(known, cold_slopes), items, ratings)
        return cls(
            cold_shifts=shifts,
            slopes=slopes,
            cold_slopes=cold_slopes,
            user_ridges=_ridges(users - sparse_times_dense(features, slopes), counts, noise),
            item_ridges=_ridges(items - items.mean(axis=0), ratings.column_degrees, noise),
        )

    def among(self, places: Array, n_items: int) -> Self:
        """For more items, among which the old ones are at these places."""
        new = np.setdiff1d(np.arange(n_items), places, assume_unique=True)
        slopes = np.insert(self.slopes, 1 + new - np.arange(len(new)), 0, axis=0)
        return type(self)(
            **vars(self) | {"slopes": slopes, "cold_shifts": spread_out(self.cold_shifts, places, n_items)}
        )

    def of_items(self, items: Array) -> Array:
        return self.slopes[0] + self.slopes[1 + items].sum(axis=0) / max(1, len(items)) ** 0.5

    def of_words(self, words: Csr | None) -> Array:
        """What one row of words adds to ``of_items``."""
        return sparse_times_dense(words, self.slopes[-words.n_columns :])[0] if words else np.zeros_like(self.slopes[0])

    def without_ratings(self, words: Csr | None, n_rows: int) -> Array:
        return sparse_times_dense(_with_constant(words, n_rows), self.cold_slopes)


def _shifts(users: Array, items: Array, deviations: Csr) -> Array:
    rows, columns = deviations.row_of_entries, deviations.indices
    expected = pair_dots(users[:, :-1], items[:, :-1], rows, columns) + users[rows, -1] + items[columns, -1]
    found = fit_biases(
        deviations.with_values(deviations.values - expected), deviations.column_degrees, np.inf, ITEM_SHRINKAGE
    )
    return found.mean + found.items


def _ridges(deviations: Array, counts: Array, noise: float) -> Array:
    """Only those with many ratings show how far rows lie from their prior."""
    variances = np.average(np.square(deviations), axis=0, weights=np.square(counts, dtype=float))
    return (noise / np.maximum(variances, 1e-6 * variances.max() + 1e-12 * noise)).astype(np.float32)


def _beside(parts: list[Csr]) -> Csr:
    return stack([part.transposed() for part in parts]).transposed() if len(parts) > 1 else parts[0]


def _with_constant(rows: Csr | None, n_rows: int) -> Csr:
    return _beside([as_rows(np.ones((n_rows, 1), np.float32)), *([] if rows is None else [rows])])


def _regression(by_feature: Csr, targets: Array) -> Array:
    """Ridge slopes, one feature at a time. The first feature, a constant, is hardly shrunk."""
    errors = pad_rows(targets)
    slopes, squares = (
        np.zeros((by_feature.n_rows, errors.shape[1]), np.float32),
        by_feature.row_squares().astype(np.float32),
    )
    no_noise = np.zeros_like(slopes)
    for _ in range(_RIDGE_ROUNDS if by_feature.n_rows > 1 else 1):
        for start, stop, ridge in ((0, 1, 1e-6), (1, len(slopes), _RIDGE_OF_WORDS)):
            precisions = np.repeat(np.array([[1], [ridge]], np.float32), errors.shape[1], axis=1)
            draw_slopes(
                by_feature.slice_rows(start, stop),
                squares[start:stop],
                precisions,
                no_noise,
                slopes[start:stop],
                errors,
            )
    return slopes[:, : targets.shape[1]].copy()
