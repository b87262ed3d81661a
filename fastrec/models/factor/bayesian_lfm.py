"""The latent factor model, with its factors sampled."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any

import numpy as np

from fastrec._checks import Between, Epochs
from fastrec._runtime import progress, require_memory
from fastrec.core.baseline import Baseline
from fastrec.core.model import Update, require_ratings
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.data.times import to_seconds
from fastrec.models.descriptions import ItemDescriptions, UserDescriptions, carried_over, require_known
from fastrec.models.factor import updates
from fastrec.models.factor.descent import MAX_DEVIATIONS, units_of
from fastrec.models.factor.factors import MAX_DRIFT, FactorModel, ItemSpace, UserSystem, drift_after
from fastrec.models.factor.moods import Moods, periods_of
from fastrec.models.factor.prior import Prior
from fastrec.models.factor.sampler import Posterior, Side, implicit_features, sample
from fastrec_kernels.ranking.scores import Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr
from fastrec_kernels.sparse.events import order_by_time

_RANK_PER_FACTOR = 3


class BayesianLFM(FactorModel):
    """Matrix factorisation by Gibbs sampling (Salakhutdinov and Mnih, 2008; Rendle, Zhang and Koren, 2019).

    A user's factors and bias are normal around a regression on the items that they rated and on their attributes,
    and an item's likewise. Every precision is learnt, each user's and item's noise too, so there is nothing to tune.
    With times, each user also has a bias for each day, ten minutes and second, which ``predict(users, items, times)``
    adds.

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
    item_words_: ItemDescriptions | None = fitted(ItemDescriptions)
    prior_: Prior = fitted(Prior)

    _keeps_unrated_users = _keeps_unrated_items = True

    @property
    def _rank(self) -> int:
        return _RANK_PER_FACTOR * self.n_factors

    def _fit(self, ratings: Ratings) -> None:
        self.user_words_ = UserDescriptions.of(ratings.user_attributes, self.user_ids_)
        self.item_words_ = ItemDescriptions.of(ratings.item_attributes, self.item_ids_)
        self._sample(None if (times := ratings.times) is None else to_seconds(times))

    def _sample(self, seconds: Array | None) -> None:
        require_ratings(self)
        matrix, n_rows = self.ratings_, len(self.user_ids_) + len(self.item_ids_)
        n_bytes = 80 * len(matrix.values) + 200 * (self.n_factors + 8) * n_rows
        require_memory(n_bytes, f"Fitting {self!r}", "LFM needs less.")
        self.mean_, unit = units_of(matrix.values, self.baseline_, standardize=True)
        by_user = matrix.with_values(((matrix.values - self.mean_) / unit).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS))
        words = self.user_words_, self.item_words_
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
        if seconds is not None:
            order = order_by_time(matrix.indptr, seconds, None)
            by_user = by_user._replace(indices=by_user.indices[order], values=by_user.values[order])
            periods = periods_of(matrix.row_of_entries, seconds[order])
        with progress("Sampling", self.n_epochs, "sweeps") as advance:
            self._keep(sample(by_user, (users, items), periods, self.n_epochs, self._rank, advance), unit)
        self.moods_ = None if seconds is None else Moods.of(seconds, order, periods, unit)

    def _keep(self, posterior: Posterior, unit: float) -> None:
        units = np.append(np.full(self._rank, unit**0.5), unit).astype(np.float32)
        (users, slopes), items = np.split(posterior.users * units, [len(self.user_ids_)]), posterior.items * units
        words = self.user_words_.vectors if self.user_words_ else None
        deviations = self.ratings_.with_values(self.ratings_.values - self.mean_)
        self.prior_ = Prior.of((users, items), slopes, deviations, words, posterior.noise * unit**2)
        self.user_factors_, self.user_biases_ = users[:, :-1].copy(), users[:, -1].copy()
        self.item_factors_, self.item_biases_ = items[:, :-1].copy(), items[:, -1].copy()
        self._place_unrated_users()

    def _words_of(self, users: Array) -> Csr | None:
        return self.user_words_.weighed(self.user_words_.rows.take_rows(users)) if self.user_words_ else None

    def _place_unrated_users(self) -> None:
        if len(users := np.flatnonzero(self.ratings_.degrees == 0)):
            vectors = self.prior_.without_ratings(self._words_of(users), len(users))
            self.user_factors_[users], self.user_biases_[users] = vectors[:, :-1], vectors[:, -1]

    def _is_outgrown(self, update: Update) -> bool:
        return False  # ``_resume`` decides, once it has the earlier times and words

    def _resume(self, ratings: Ratings, update: Update) -> None:
        earlier, self.drift_ = update.earlier, 0.0
        self.user_words_, self.item_words_ = carried_over(update)
        old = earlier.ratings_.placed(update.users, ratings.n_users, update.items, ratings.n_items)
        self.moods_ = earlier.moods_ and earlier.moods_.updated(old, update, self.ratings_)
        now, then = (words and words.vocabulary.values.tolist() for words in (self.user_words_, earlier.user_words_))
        if drift_after(update) > MAX_DRIFT or now != then:
            self.baseline_ = Baseline.fit(self.ratings_, self.catalog_.counts)
            self._sample(self.moods_.seconds if self.moods_ else None)
            return
        self.mean_, self.prior_ = earlier.mean_, earlier.prior_.among(update.items, ratings.n_items)
        systems = partial(self._revised_user, update, old), partial(self._revised_item, update)
        updates.solve_touched(self, update, self.ratings_, self.catalog_.counts, systems)
        self._place_unrated_users()

    def _revised(self, before: Array, ridges: Array, is_new: Array, features: Array, targets: Array) -> UserSystem:
        """The vector so far sums up its earlier ratings, which therefore count at the values that it gives them."""
        targets = np.where(is_new, targets - self.mean_, features @ before)
        return UserSystem(features.T @ features + np.diag(ridges), targets, ridges * before, "users with such items")

    def _revised_user(
        self, update: Update, old: Csr, space: ItemSpace, user: int, items: Array, values: Array, biases: Array
    ) -> UserSystem:
        earlier, place = update.earlier, update.users.searchsorted(user)
        if len(old.row(user)[0]):
            before = np.append(earlier.user_factors_[place], earlier.user_biases_[place])
        else:
            before = self.prior_.of_items(items) + self.prior_.of_words(self._words_of(np.array([user])))
        is_new = np.isin(items, update.new.matrix.row(user)[0])
        return self._revised(before, self.prior_.user_ridges, is_new, space.features_of(items), values - biases[items])

    def _revised_item(
        self, update: Update, space: ItemSpace, item: int, users: Array, values: Array, biases: Array
    ) -> UserSystem:
        earlier, like = update.earlier, update.items == item
        like = like if like.any() else earlier.catalog_.counts <= np.median(earlier.catalog_.counts)
        before = np.append(earlier.item_factors_[like].mean(axis=0), earlier.item_biases_[like].mean())
        is_new = update.new.matrix.places(users, np.full_like(users, item)) >= 0
        return self._revised(before, self.prior_.item_ridges, is_new, space.features_of(users), values - biases[users])

    def _check_state(self) -> None:
        super()._check_state()
        n_words = len(self.user_words_.vocabulary) if self.user_words_ else 0
        shapes = (1 + len(self.item_ids_) + n_words, self._rank + 1), 1 + n_words
        if (self.prior_.slopes.shape, len(self.prior_.cold_slopes)) != shapes:
            raise ValueError("the prior does not match the factors")
        if self.moods_:
            self.moods_.check()

    def _score_pairs(self, users: Array, items: Array) -> Array:
        is_cold = self.ratings_.indptr[users] == self.ratings_.indptr[users + 1]
        return self._predict_by_factors(users, items) + is_cold * self.prior_.cold_shifts[items]

    def _shift_in_time(self, users: Array, seconds: Array) -> Array | float:
        return self.moods_.at(users, seconds) if self.moods_ else 0.0

    def _user_system(self, items: Array, values: Array) -> UserSystem:
        features, targets = self.item_space_.features_of(items), values - self.item_biases_[items]
        return self._revised(
            self.prior_.of_items(items), self.prior_.user_ridges, np.ones(len(items), bool), features, targets
        )

    def _check_attributes(self, attributes: Mapping[str, Any]) -> None:
        require_known(self.user_words_, attributes)

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        words = self.user_words_.of_one(attributes) if self.user_words_ else None
        if len(history.indices):
            return self._fold_in(history, self.prior_.of_words(words))
        vector = self.prior_.without_ratings(words, 1)
        return self._score_vectors(vector[:, :-1].copy(), vector[:, -1].copy())
