"""The base of the models that learn from ratings or clicks and recommend items."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from fastrec._checks import Count, Share, checked
from fastrec._messages import Message, Option
from fastrec.core.baseline import Baseline
from fastrec.core.catalog import Catalog
from fastrec.core.estimator import is_fitted, lacking, refitting, serving, state_of, turn_of
from fastrec.core.feedback import Feedback
from fastrec.core.history import Newcomer, read_history
from fastrec.core.labels import Labels
from fastrec.core.listing import rules_for
from fastrec.core.ranking import ONLY_ROW, Scorer, as_frame, one_list, rank
from fastrec.core.recommender import Recommender, Titles, paired
from fastrec.core.source import Source
from fastrec.core.state import fitted
from fastrec.data.ratings import Ratings
from fastrec.data.tags import Tags
from fastrec.data.times import as_times, to_seconds
from fastrec_kernels.ranking.scores import Filters, Scores, only_themselves
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, empty_csr


class Update(NamedTuple):
    """An earlier fitted state, where its users and items now are, and the new rows among all positions."""

    earlier: Any
    users: Array
    items: Array
    new: Ratings


class Model(Recommender):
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

    dislikes: bool = True

    ratings_: Csr = fitted("csr", "users", "items")
    is_implicit_: bool = fitted("bool")
    source_: Source = fitted(Source, since=2)
    baseline_: Baseline = fitted(Baseline, since=2)  # None unless the model rates
    item_labels_: Labels | None = fitted(Labels, since=2)

    # Whether users, or items, that have attributes but no ratings get a place in the model.
    _keeps_unrated_users: ClassVar[bool] = False
    _keeps_unrated_items: ClassVar[bool] = False
    _uses_times: ClassVar[bool] = False

    # What a model provides.

    def _fit(self, ratings: Ratings) -> None:
        """Learn from ratings in which every user and item has at least one."""

    def _resume(self, ratings: Ratings, update: Update) -> None:
        """Learn on from an earlier state. ``ratings`` are the old and the new together."""
        raise NotImplementedError

    def _is_outgrown(self, update: Update) -> bool:
        """Whether to fit anew, and not to resume."""
        return False

    def _score_pairs(self, users: Array, items: Array) -> Array:
        """Predicted ratings for known positions. NaN asks for the bias estimate."""
        raise NotImplementedError

    def _shift_in_time(self, users: Array, seconds: Array) -> Array | float:
        """What known users' ratings at these moments add to the usual."""
        return 0.0

    def _score_history(self, history: Csr, attributes: Mapping[str, Any] | None) -> Scores:
        """Every item's score for a new user, whose ratings are the one row of ``history``."""
        raise lacking(self, "recommend for a new user", "_score_history")

    def _score_newcomer(self, newcomer: Newcomer, attributes: Mapping[str, Any] | None) -> Scores:
        """For a model that needs more of a history than ``_score_history`` gets."""
        evidence = newcomer.likes if self._ranks_by_likes else newcomer.rated
        if not len(evidence.indices) and not attributes:
            return self._score_strangers(evidence.degrees)
        return self._score_history(evidence.with_ones() if self.is_implicit_ else evidence, attributes)

    def _score_similar(self, items: Array) -> Scores:
        raise lacking(self, "find similar items", "_score_similar")

    def _check_attributes(self, attributes: Mapping[str, Any]) -> None:
        raise lacking(self, "use attributes", "_check_attributes")

    # Learning.

    @property
    def rates(self) -> bool:
        return type(self)._score_pairs is not Model._score_pairs and not getattr(self, "is_implicit_", False)

    @derived
    def catalog_(self) -> Catalog:
        return Catalog(self.user_ids_, self.item_ids_, self.ratings_, self.dislikes, self.item_labels_)

    def as_data(self, data: Any) -> Ratings:
        if isinstance(data, Tags):
            raise TypeError("Tags need a tag model, such as ATRecom; an item model takes Ratings")
        if is_fitted(self):
            return self.source_.read(data, self.is_implicit_)
        return data if isinstance(data, Ratings) else Ratings(data)

    @property
    def _column_names(self) -> dict[str, Any]:
        return self.source_.columns

    @property
    def _ranks_by_likes(self) -> bool:
        """Whether lists follow what users chose, so that ``_score_history`` should see nothing else."""
        return not self.rates and type(self)._score_history.__module__.startswith("fastrec.")

    def _take_data(self, ratings: Ratings) -> None:
        self.user_ids_, self.item_ids_ = ratings.user_ids, ratings.item_ids
        self.ratings_, self.is_implicit_ = ratings.matrix, ratings.is_implicit
        self.source_ = Source.of(ratings)
        vars(self).pop("catalog_", None)

    def _learn_baseline(self) -> None:
        self.baseline_ = Baseline.fit(self.ratings_, self.catalog_.counts) if self.rates else None  # type: ignore[assignment]

    def _learn(self, ratings: Ratings) -> None:
        self.item_labels_ = Labels.of(ratings.item_attributes, vars(self).get("item_labels_"))
        self._take_data(ratings)
        if not (self.catalog_.counts.all() and ratings.matrix.degrees.all()):
            ratings = ratings.select(np.ones(len(ratings), bool))
        ratings = ratings.with_unrated(self._keeps_unrated_users, self._keeps_unrated_items)
        if ratings.matrix is not self.ratings_:
            self._take_data(ratings)
        self._learn_baseline()
        self._fit(ratings)

    def _migrate(self, version: int) -> None:
        self.dislikes = Feedback(self.ratings_.values).lowest_like == -np.inf  # it was fitted with every value a like
        self.source_, self.item_labels_ = Source(columns={}, duplicates="last"), None
        self._learn_baseline()

    def _training_data(self) -> Ratings:
        ratings = Ratings.from_matrix(self.ratings_, self.user_ids_, self.item_ids_)
        ratings.is_implicit, ratings.duplicates = self.is_implicit_, self.source_.duplicates
        ratings.column_names = self.source_.columns
        return ratings

    def partial_fit(self, data: Any) -> Self:
        """Take in new ratings, users and items. Calls from several threads take turns, and lose nothing.

        A pair that is known already gets its new value, or adds it if the data had ``duplicates="sum"``.
        """
        if type(self)._resume is Model._resume:
            raise lacking(self, "take in new data without a full fit", "_resume")
        with turn_of(self):
            if not is_fitted(self):
                return self.fit(data)
            earlier = state_of(self)
            with refitting(self) as fresh:
                new = earlier.as_data(data)
                new = new.select(np.ones(len(new), bool))
                new = new.with_unrated(self._keeps_unrated_users, self._keeps_unrated_items)
                old, placed, places = earlier._training_data().aligned(new)
                merged, update = _merged(old, placed, earlier.rates), Update(earlier, *places, placed)
                fresh.item_labels_ = Labels.of(new.item_attributes, earlier.item_labels_)
                fresh._take_data(merged)
                if len(merged) == len(old) + len(new):
                    fresh.catalog_.carry_on(earlier.catalog_, update.items, placed.matrix)
                if fresh.rates != earlier.rates or fresh._is_outgrown(update):
                    fresh._learn(merged)
                else:
                    touched = np.flatnonzero(update.new.matrix.degrees)
                    fresh.baseline_ = earlier.baseline_ and earlier.baseline_.updated(merged.matrix, *places, touched)
                    fresh._resume(merged, update)
        return self

    # Serving.

    def predict(self, users: Any, items: Any, times: Any = None) -> Array:
        """Ratings, within the scale, for pairs of ids. One user goes with many items, and the reverse.

        An unknown user or item gets the bias estimate. ``times``, one for each pair, count for ``BayesianLFM``.
        """
        with serving(self) as state:
            rows, columns = paired(state.user_ids_.positions(users), state.item_ids_.positions(items))
            if times is not None and len(times := as_times(pd.Series(times))) not in (1, len(rows)):
                raise ValueError(f"Got {len(times):,} times for {len(rows):,} pairs")
            return predict_pairs(state, rows, columns, times)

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
        max_per: Any = None,
        diversity: Share = 0.0,
        titles: Titles = False,
    ) -> pd.DataFrame:
        """The best ``n`` for a new user, as a frame ``item, score, rank``. The model does not change.

        ``history`` maps items to ratings, lists items that the user liked, or is a frame of either. Unknown
        items are passed over. ``attributes`` maps attribute names to values.
        With neither, the list is the most popular. The other keywords are those of ``recommend``.
        """
        if attributes is not None and not isinstance(attributes, Mapping | pd.Series):
            raise TypeError(f"attributes must map names to values, not be a {type(attributes).__name__}")
        attributes = dict(attributes) if attributes is not None and len(attributes) else None
        with serving(self) as state:
            newcomer = read_history(history, state.catalog_, state._column_names, state._uses_times)
            if attributes:
                state._check_attributes(attributes)
            scores = state._score_newcomer(newcomer, attributes)
            seen = newcomer.seen if exclude_seen else empty_csr(1, len(state.item_ids_))
            catalog = state.catalog_
            rules = rules_for(catalog, Filters(seen, ONLY_ROW, catalog.penalty()), items, exclude, max_per, diversity)
            return one_list(scores, state.item_ids_, n, rules, catalog.titles(titles) if titles else None)

    @checked
    def similar_items(
        self,
        items: Any,
        n: Count = 10,
        *,
        among: Any = None,
        exclude: Any = None,
        max_per: Any = None,
        diversity: Share = 0.0,
        titles: Titles = False,
    ) -> pd.DataFrame:
        """The ``n`` items most like each of ``items``, as a frame ``item, similar, score, rank``.

        ``among`` limits the choice, as ``items`` does in ``recommend``. The other keywords are the same as there.
        """
        with serving(self) as state:
            ids, positions, catalog = state.item_ids_, state.item_ids_.require(items), state.catalog_
            rules = rules_for(
                catalog, only_themselves(positions, catalog.penalty()), among, exclude, max_per, diversity
            )
            ranking = rank(Scorer(state._score_similar, len(ids), 64), positions, n, rules)
            return as_frame(
                ranking, ids, "similar", {"item": ids.take(positions)}, catalog.titles(titles) if titles else None
            )


def _merged(old: Ratings, new: Ratings, needs_ratings: bool) -> Ratings:
    if not new.has_rating_column and old.duplicates != "sum" and not (old.is_implicit and old.matrix.values.max() == 1):
        places = old.matrix.places(new.matrix.row_of_entries, new.matrix.indices)
        if needs_ratings or (old.matrix.values[places[places >= 0]] > 1).any():
            cause = "The new data has no ratings, but this model was fitted on some. Give it ratings, or fit with "
            raise ValueError(Message(cause, Option("duplicates", "sum"), " so that clicks add up"))
    merged = old.updated(new)
    merged.is_implicit &= new.is_implicit or "rating" not in old.column_names  # a first batch may hold only one star
    return merged


def predict_pairs(state: Model, users: Array, items: Array, times: Array | None = None) -> Array:
    """Ratings for positions, among which -1 is someone or something unknown."""
    if type(state)._score_pairs is Model._score_pairs:
        raise lacking(state, "predict ratings", "_score_pairs")
    if not state.rates:
        raise NotImplementedError(f"{state!r} learnt from implicit feedback, so it has no ratings to predict")
    known = (users >= 0) & (items >= 0)
    pairs: Any = slice(None) if known.all() else known
    predictions, baseline = np.full(len(users), np.nan), state.baseline_
    if known.any():
        predictions[pairs] = state._score_pairs(users[pairs], items[pairs])
    if (missing := np.isnan(predictions)).any():
        predictions[missing] = baseline.of_pairs(users[missing], items[missing])
    if times is not None and len(users) and type(state)._shift_in_time is not Model._shift_in_time:
        predictions += state._shift_in_time(users, np.broadcast_to(to_seconds(times), len(users)))
    return np.clip(predictions, baseline.low, baseline.high, out=predictions)


def require_ratings(model: Model) -> None:
    if model.is_implicit_:
        raise ValueError(f"{type(model).__name__} needs ratings, and this data has none; try LFM, ALS or EASE")
