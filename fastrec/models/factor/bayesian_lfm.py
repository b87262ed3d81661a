"""The latent factor model, with its factors sampled."""

from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np

from fastrec._checks import Between, Epochs
from fastrec._runtime import progress, require_memory
from fastrec.core.model import require_ratings
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.data.times import to_seconds
from fastrec.models.descriptions import ItemDescriptions, UserDescriptions, require_known
from fastrec.models.factor.descent import MAX_DEVIATIONS, units_of
from fastrec.models.factor.factors import FactorModel, UserSystem
from fastrec.models.factor.moods import Moods, periods_of
from fastrec.models.factor.sampler import Posterior, Side, implicit_features, sample
from fastrec_kernels.factor.gibbs import draw_slopes
from fastrec_kernels.ranking.scores import Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.runtime.simd import pad_rows
from fastrec_kernels.sparse.csr import Csr, as_rows, stack
from fastrec_kernels.sparse.events import order_by_time
from fastrec_kernels.sparse.products import sparse_times_dense

_RANK_PER_FACTOR = 3
_RIDGE_OF_WORDS, _RIDGE_ROUNDS = 50.0, 20


class BayesianLFM(FactorModel):
    """Matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih, 2008; Rendle, Zhang and Koren, 2019).

    A user's factors and bias are normal around a regression on the items that they rated and on their attributes,
    and an item's likewise. Every precision is learnt, so there is nothing to tune. With times, each user also has a
    bias for each day, ten minutes and second, which ``predict(users, items, times)`` adds.

    The mean over ``n_epochs`` sweeps is kept as an ordinary factor model of 3 × ``n_factors``. A sweep takes
    O(ratings × factors² + (users + items) × factors³) time.

    >>> import fastrec as fr
    >>> train, test = fr.split.random(fr.datasets.synthetic())
    >>> fr.evaluate(fr.BayesianLFM().fit(train), test)["rmse"] < fr.evaluate(fr.LFM().fit(train), test)["rmse"]
    True
    """

    n_factors: Annotated[int, Between(1, 256)] = 32
    n_epochs: Epochs = 100

    moods_: Moods | None = fitted(Moods)
    user_words_: UserDescriptions | None = fitted(UserDescriptions)
    # The prior of a user's factors and bias: its slopes on a constant, the items and the words; and its precisions,
    # relative to a rating's. Without any rating, a regression on a constant and the words alone takes its place.
    slopes_: Array = fitted("float32", "user features", "factors and bias")
    ridges_: Array = fitted("float32", "factors and bias")
    cold_slopes_: Array = fitted("float32", "cold features", "factors and bias")

    _keeps_unrated_users = _keeps_unrated_items = True

    @property
    def _rank(self) -> int:
        return _RANK_PER_FACTOR * self.n_factors

    def _fit(self, ratings: Ratings) -> None:
        require_ratings(self)
        matrix, n_rows = self.ratings_, len(self.user_ids_) + len(self.item_ids_)
        require_memory(
            80 * len(matrix.values) + 200 * (self.n_factors + 8) * n_rows, f"Fitting {self!r}", "LFM needs less."
        )
        self.mean_, unit = units_of(matrix.values, self.baseline_, standardize=True)
        by_user = matrix.with_values(((matrix.values - self.mean_) / unit).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))
        self.user_words_ = UserDescriptions.of(ratings.user_attributes, self.user_ids_)
        words = self.user_words_, ItemDescriptions.of(ratings.item_attributes, self.item_ids_)
        features = (
            implicit_features(matrix.transposed(), matrix.degrees),
            implicit_features(matrix, self.catalog_.counts),
        )
        users, items = (
            Side([rated, *([described.vectors.transposed()] if described else [])], self.n_factors + 1, rng)
            for rated, described, rng in zip(
                features, words, np.random.default_rng(self.random_state).spawn(2), strict=True
            )
        )
        periods = []
        if (times := ratings.times) is not None:
            seconds = to_seconds(times)
            order = order_by_time(matrix.indptr, seconds, None)
            by_user, seconds = (
                by_user._replace(indices=by_user.indices[order], values=by_user.values[order]),
                seconds[order],
            )
            periods = periods_of(matrix.row_of_entries, seconds)
        with progress("Sampling", self.n_epochs, "sweeps") as advance:
            self._keep(sample(by_user, (users, items), periods, self.n_epochs, self._rank, advance), unit)
        self.moods_ = Moods.of(matrix.row_of_entries, seconds, periods, unit) if periods else None

    def _keep(self, posterior: Posterior, unit: float) -> None:
        units, counts = np.append(np.full(self._rank, unit**0.5), unit).astype(np.float32), self.ratings_.degrees
        (users, self.slopes_), items = np.split(posterior.users * units, [len(counts)]), posterior.items * units
        words = self.user_words_.vectors if self.user_words_ else None
        expected = sparse_times_dense(self._features(self.ratings_, words), self.slopes_)
        # Only those with many ratings show how far users lie from their prior.
        variances = np.average(np.square(users - expected), axis=0, weights=np.square(counts, dtype=float))
        self.ridges_ = (posterior.noise * unit**2 / np.maximum(variances, 1e-6 * units**2)).astype(np.float32)
        known = _with_constant(words, len(counts))
        self.cold_slopes_ = _regression(known.keep(np.repeat(counts > 0, known.degrees)).transposed(), users)
        users[counts == 0] = sparse_times_dense(known, self.cold_slopes_)[counts == 0]
        self.user_factors_, self.user_biases_ = users[:, :-1].copy(), users[:, -1].copy()
        self.item_factors_, self.item_biases_ = items[:, :-1].copy(), items[:, -1].copy()

    def _features(self, rows: Csr, words: Csr | None) -> Csr:
        rated = rows.with_values(np.repeat(np.maximum(rows.degrees, 1) ** -0.5, rows.degrees))
        return _beside([_with_constant(rated, rows.n_rows), *([] if words is None else [words])])

    def _check_state(self) -> None:
        super()._check_state()
        n_words = len(self.user_words_.vocabulary) if self.user_words_ else 0
        shapes = (1 + len(self.item_ids_) + n_words, self._rank + 1), 1 + n_words
        if (self.slopes_.shape, len(self.cold_slopes_)) != shapes:
            raise ValueError("the prior does not match the factors")
        if self.moods_ and (self.moods_.counts.min() < 1 or self.moods_.counts.sum() != len(self.moods_.biases)):
            raise ValueError("the periods do not match their counts")

    def _score_pairs(self, users: Array, items: Array) -> Array:
        return self._predict_by_factors(users, items)

    def _shift_in_time(self, users: Array, seconds: Array) -> Array | float:
        return self.moods_.at(users, seconds) if self.moods_ else 0.0

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        features = self._space.features[items]
        prior = self.slopes_[0] + self.slopes_[1 + items].sum(axis=0) / max(1, len(items)) ** 0.5
        matrix, targets = features.T @ features + np.diag(self.ridges_), values - self.mean_ - self.item_biases_[items]
        return UserSystem(matrix, targets, self.ridges_ * prior, "users with such items")

    def _check_attributes(self, attributes: Mapping[str, Any]) -> None:
        require_known(self.user_words_, attributes)

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        words = self.user_words_.of_one(attributes) if self.user_words_ else None
        if len(history.indices):
            shift = sparse_times_dense(words, self.slopes_[-words.n_columns :])[0] if words else 0
            return self._fold_in(history, np.zeros(self._rank + 1) + shift)
        vector = sparse_times_dense(_with_constant(words, 1), self.cold_slopes_)
        return self._score_vectors(vector[:, :-1].copy(), vector[:, -1].copy())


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
