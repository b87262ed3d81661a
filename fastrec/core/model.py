"""The base of the models that learn from ratings or clicks and recommend items."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from fastrec._checks import Count, checked
from fastrec.core.estimator import fitted
from fastrec.core.ranker import Part, Ranker, quick_frame
from fastrec.data.columns import pick_columns
from fastrec.data.ids import Ids
from fastrec.data.ratings import Ratings, as_ratings
from fastrec.data.tags import Tags
from fastrec_kernels.factor.biases import Biases, fit_biases, residuals
from fastrec_kernels.ranking.topn import Scores, only_themselves
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, take

USER_SHRINKAGE, ITEM_SHRINKAGE = 10.0, 5.0


class Model(Ranker):
    """The base for item recommenders, yours included. Ids, filters, fallbacks and saving come from here.

    Annotated class attributes become the constructor's keywords, and those set to ``fitted(...)`` are
    saved. Define ``_fit`` and ``_score_users``, and ``_score_pairs`` if the model predicts ratings.
    All three work on positions: a user's place in ``ratings.users``, an item's in ``ratings.items``.

    >>> import fastrec as fr
    >>> class ItemMean(fr.Model):
    ...     prior: float = 5.0
    ...     means_: np.ndarray = fr.fitted("float64", "items")
    ...
    ...     def _fit(self, ratings):
    ...         matrix = ratings.to_csr()
    ...         self.means_ = matrix.sum(axis=0).A1 / (matrix.getnnz(axis=0) + self.prior)
    ...
    ...     def _score_users(self, users):
    ...         return np.tile(self.means_, (len(users), 1))
    >>> len(ItemMean(prior=2).fit(fr.datasets.synthetic((50, 40, 500))).recommend(n=3))
    150
    """

    ratings_: Csr = fitted("csr", "users", "items")
    is_implicit_: bool = fitted("bool")

    # Whether users, or items, that have attributes but no ratings get a place in the model.
    _keeps_unrated_users: ClassVar[bool] = False
    _keeps_unrated_items: ClassVar[bool] = False

    def _fit(self, ratings: Ratings) -> None:
        """Learn from ratings in which every user and item has at least one."""

    def _score_pairs(self, users: Array, items: Array) -> Array:
        """Predicted ratings for known positions. NaN asks for the bias estimate."""
        raise self._cannot("predict ratings", "_score_pairs")

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        """Every item's score for a new user, whose ratings are the one row of ``history``."""
        raise self._cannot("recommend for a new user", "_score_history")

    def _score_similar(self, items: Array) -> Scores:
        raise self._cannot("find similar items", "_score_similar")

    def _check_attributes(self, attributes: Mapping[str, Any]) -> None:
        raise self._cannot("use attributes", "_check_attributes")

    @property
    def rates(self) -> bool:
        return type(self)._score_pairs is not Model._score_pairs and not getattr(self, "is_implicit_", False)

    @property
    def _targets(self) -> Ids:
        return self.item_ids_

    @property
    def _seen(self) -> Csr:
        return self.ratings_

    @staticmethod
    def _as_data(data: Any) -> Ratings:
        if isinstance(data, Tags):
            raise TypeError("Tags need a tag model, such as ATRecom; an item model takes Ratings")
        return data if isinstance(data, Ratings) else Ratings(data)

    def _relevant(self, test: Ratings, threshold: float | None, exclude_seen: bool) -> Csr:
        matrix = test.matrix if threshold is None else test.matrix.keep(test.matrix.values >= np.float32(threshold))
        items = take(self.item_ids_.positions(test.item_ids), matrix.indices)
        return matrix._replace(indices=items, n_columns=len(self.item_ids_))

    def _learn(self, ratings: Ratings) -> None:
        counts = ratings.matrix.column_degrees
        if not (counts.all() and ratings.matrix.degrees.all()):
            ratings, counts = ratings.select(np.ones(len(ratings), bool)), counts[counts > 0]
        ratings = ratings.with_unrated(self._keeps_unrated_users, self._keeps_unrated_items)
        self.user_ids_, self.item_ids_ = ratings.user_ids, ratings.item_ids
        self.ratings_, self.is_implicit_ = ratings.matrix, ratings.is_implicit
        if len(counts) == ratings.n_items:
            self._popularity = counts
        self._fit(ratings)

    def _require_ratings(self) -> None:
        if self.is_implicit_:
            raise ValueError(f"{type(self).__name__} needs ratings, and this data has none; try LFM, ALS or EASE")

    @cached_property
    def _scale(self) -> tuple[float, float]:
        return float(self.ratings_.values.min()), float(self.ratings_.values.max())

    @cached_property
    def _biases(self) -> Biases:
        """The bias estimate b(u, i): what a prediction falls back on, and what residuals are taken from."""
        return fit_biases(self.ratings_, self._popularity, USER_SHRINKAGE, ITEM_SHRINKAGE)

    @cached_property
    def _residuals(self) -> Csr:
        return residuals(self.ratings_, self._biases)

    @cached_property
    def _by_item(self) -> Csr:
        return self.ratings_.transposed()

    def _baseline(self, users: Array, items: Array) -> Array:
        """The bias estimate of pairs, in which -1 is someone or something unknown."""
        mean, user_biases, item_biases = self._biases
        return mean + user_biases[users] * (users >= 0).astype(float) + item_biases[items] * (items >= 0)

    def _bias_parts(self, user: int, item: int) -> list[Part]:
        mean, user_biases, item_biases = self._biases
        return [Part("global mean", mean), Part("user bias", user_biases[user]), Part("item bias", item_biases[item])]

    def _biases_with(self, rows: Csr) -> Biases:
        """The bias estimate for users, known or new, who have these ratings."""
        mean, _, item_biases = self._biases
        left = residuals(rows, Biases(mean, np.zeros(rows.n_rows, np.float32), item_biases)).row_sums()
        return Biases(mean, (left / (rows.degrees + USER_SHRINKAGE)).astype(np.float32), item_biases)

    def predict(self, users: Any, items: Any) -> Array:
        """Ratings, within the scale, for pairs of ids. One user goes with many items, and the reverse.

        An unknown user or item gets the bias estimate.
        """
        self._require_fit()
        with threads.limit(self.n_threads):
            rows, columns = self.user_ids_.positions(users), self.item_ids_.positions(items)
        if len(rows) != len(columns):
            if 1 not in (len(rows), len(columns)):
                raise ValueError(f"Got {len(rows):,} users and {len(columns):,} items; predict takes pairs")
            rows, columns = (side.copy() for side in np.broadcast_arrays(rows, columns))
        return self._predict(rows, columns)

    def _predict(self, users: Array, items: Array) -> Array:
        if not self.rates:
            if type(self)._score_pairs is Model._score_pairs:
                raise self._cannot("predict ratings", "_score_pairs")
            raise NotImplementedError(f"{self!r} learnt from implicit feedback, so it has no ratings to predict")
        known = (users >= 0) & (items >= 0)
        pairs: Any = slice(None) if known.all() else known
        predictions = np.full(len(users), np.nan)
        with threads.limit(self.n_threads):
            if known.any():
                predictions[pairs] = self._score_pairs(users[pairs], items[pairs])
            if (missing := np.isnan(predictions)).any():
                predictions[missing] = self._baseline(users[missing], items[missing])
        return np.clip(predictions, *self._scale, out=predictions)

    @checked
    def recommend_for(
        self,
        history: Any = None,
        attributes: Any = None,
        n: Count = 10,
        *,
        exclude_seen: bool = True,
        items: Any = None,
        exclude: Any = None,
    ) -> pd.DataFrame:
        """The best ``n`` for a new user, as a frame ``item, score, rank``. The model does not change.

        ``history`` maps items to ratings, lists items that the user liked, or is a frame of either. Unknown
        items are passed over. ``attributes`` maps attribute names to values.
        With neither, the list is the most popular.
        """
        self._require_fit()
        row = self._history_row(history)
        if attributes is not None and not isinstance(attributes, Mapping | pd.Series):
            raise TypeError(f"attributes must map names to values, not be a {type(attributes).__name__}")
        attributes = dict(attributes) if attributes is not None and len(attributes) else None
        if attributes:
            self._check_attributes(attributes)
        with threads.limit(self.n_threads):
            has_evidence = len(row.indices) or attributes
            scores = self._score_history(row, attributes) if has_evidence else self._score_by_popularity(row.degrees)
        seen = row if exclude_seen else row._replace(indptr=np.zeros(2, np.int64))
        return self._rank_newcomer(scores, seen, n, self._penalty(items, exclude))

    def _history_row(self, history: Any) -> Csr:
        ratings: Any = None
        if isinstance(history, pd.DataFrame):
            columns = pick_columns(history, {"item": None, "rating": None}) if len(history) else {"item": []}
            history, ratings = columns["item"], columns.get("rating")
        elif isinstance(history, pd.Series) and history.index.name is None and history.index.dtype.kind == "i":
            raise TypeError("This Series could hold items or ratings; pass history with .tolist() or .to_dict()")
        elif isinstance(history, Mapping | pd.Series):
            history, ratings = list(history.keys()), pd.Series([value for _, value in history.items()], dtype=object)
        positions = self.item_ids_.positions([] if history is None else history)
        values = np.full(len(positions), self._liked, np.float32) if ratings is None else as_ratings(ratings)
        if self.is_implicit_:
            values[:] = 1
        positions, first = np.unique(positions, return_index=True)
        known = positions >= 0
        return Csr(np.array([0, known.sum()]), positions[known], values[first][known], len(self.item_ids_))

    @cached_property
    def _liked(self) -> float:
        """The rating that stands for a listed item: the typical one among those above the median."""
        values = self.ratings_.values[:: 1 + len(self.ratings_.values) // 100_000]
        above = values[values > np.median(values)]
        return float(np.median(above)) if len(above) else float(values.max())

    @checked
    def similar_items(self, items: Any, n: Count = 10) -> pd.DataFrame:
        """The ``n`` items most like each of ``items``, as a frame ``item, similar, score, rank``."""
        self._require_fit()
        positions = self.item_ids_.require(items)
        filters = only_themselves(positions, self._default_penalty)
        lengths, columns = self._listing(self._rank(self._score_similar, positions, n, filters), "similar")
        return quick_frame({"item": self.item_ids_.take(positions).repeat(lengths), **columns})
