"""BCF: collaborative filtering inside link communities, with cold start from attributes."""

from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastrec._checks import Count, NonNegative, Share
from fastrec.core.estimator import state_of
from fastrec.core.explanation import Terms
from fastrec.core.state import fitted
from fastrec.data import attributes
from fastrec.data.ratings import Ratings
from fastrec.mining import profiles
from fastrec.mining.communities import link_communities
from fastrec.mining.similarity import Measure, as_dense
from fastrec.models.neighbor.base import ONLY_ROW, NeighborModel
from fastrec.models.neighbor.cold_start import AttributeEffects, CommunityMatch
from fastrec.models.neighbor.communities import Communities
from fastrec.models.neighbor.neighborhood import Queries
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Block
from fastrec_kernels.sparse.csr import Csr

# Attributes count as much as this many ratings, in a list and in a predicted rating.
_LIST_PRIOR, _RATING_PRIOR = 1.0, 10.0


class BCF(NeighborModel):
    """Neighbours within link communities (Wang and Liu, 2017).

    The user-item graph is cut into link communities, at the best density or at ``threshold``. Where a user
    and an item share communities, the smallest with a rater of the item gives ``UserKNN``'s sums over its
    own users and items. ``communities="pooled"`` adds them, times ``community_weight``, to the sums over
    everyone, and lists come from everyone's votes. ``"first"``, as published, lets them decide alone.

    ``cold_start="regression"`` moves popularity and the bias estimate by ridge regressions on the user's
    attributes, and fades as ratings arrive. ``"communities"`` is the published rule, which matches
    attributes to the communities that have ``min_features`` or more. Inspect ``communities_``,
    ``threshold_`` and ``density_``. Fitting takes time O(co-rating pairs) and memory O(ratings).

    >>> import fastrec as fr
    >>> len(fr.BCF().fit(fr.datasets.synthetic()).recommend_for(attributes={"age": 25, "sex": "F"}))
    10
    """

    similarity: Measure = "cosine"
    threshold: Share | None = None
    communities: Literal["pooled", "first"] = "pooled"
    community_weight: NonNegative = 0.5
    cold_start: Literal["regression", "communities", "none"] = "regression"
    min_features: Count = 5

    threshold_: float = fitted("float64")
    density_: float = fitted("float64")
    community_users_: Csr = fitted("csr", "communities", "users")
    community_items_: Csr = fitted("csr", "communities", "items")
    attribute_tree_: list[attributes.Branch] = fitted("json")
    user_leaves_: Array = fitted("bool", "users", "leaves")
    effects_: AttributeEffects | None = fitted(AttributeEffects, since=2)
    match_: CommunityMatch | None = fitted(CommunityMatch, since=2)

    _keeps_unrated_users = True

    def _likeness(self) -> dict[str, Any]:
        return {"similarity": self.similarity}

    def _learn_structure(self, ratings: Ratings) -> None:
        found = link_communities(ratings)
        found = found if self.threshold is None else found.cut(self.threshold)
        self.threshold_, self.density_ = found.threshold, found.density
        users, items = found.members
        chosen = np.flatnonzero(np.minimum(users.degrees, items.degrees) > 1)
        chosen = chosen[np.argsort((users.degrees * items.degrees)[chosen], kind="stable")]
        self.community_users_, self.community_items_ = (side.take_rows(chosen).with_ones() for side in (users, items))
        self.attribute_tree_, leaves = profiles.user_leaves(ratings)
        self.user_leaves_ = leaves > 0

    def _calibrate(self) -> None:
        super()._calibrate()
        self.effects_ = self.match_ = None
        # Liked categories come from ratings, which a new user lacks, so the regression leaves them out.
        if self.cold_start == "regression" and len(branches := attributes.leaf_branches(self.attribute_tree_[:-1])):
            leaves = self.user_leaves_[:, : len(branches)]
            self.effects_ = AttributeEffects.fit(leaves, branches, self.ratings_, self.catalog_.likes, self.baseline_)
        if self.cold_start == "communities":
            features = profiles.is_feature(_p_values(self))
            kept = np.flatnonzero(features.sum(axis=1) >= self.min_features)
            users, items = self.community_users_.take_rows(kept), self.community_items_.take_rows(kept)
            self.match_ = CommunityMatch.fit(features[kept], users, items, self.ratings_)

    def _check_state(self) -> None:
        n_leaves, effects = self.user_leaves_.shape[1], getattr(self, "effects_", None)
        if attributes.encode_one(self.attribute_tree_, None).shape[1] != n_leaves or (
            effects and len(effects.means) > n_leaves
        ):
            raise ValueError("the attribute tree does not match the users' leaves")

    @property
    def communities_(self) -> pd.DataFrame:
        """The communities with two users and two items or more, the smallest first, and their features."""
        state = state_of(self)
        sides = {"users": (state.user_ids_, state.community_users_), "items": (state.item_ids_, state.community_items_)}
        listed = {
            name: [ids.values[side.row(row)[0]].tolist() for row in range(side.n_rows)]
            for name, (ids, side) in sides.items()
        }
        return pd.DataFrame({**listed, "features": profiles.feature_names(_p_values(state), state.attribute_tree_)})

    @derived
    def _communities(self) -> Communities:
        return Communities(self.community_users_, self.community_items_, self._neighborhood)

    def _check_attributes(self, given: Mapping[str, Any]) -> None:
        if self.cold_start == "none":
            raise ValueError("With cold_start='none' this model uses no attributes; use BCF() or published('BCF-attr')")
        attributes.check_names(self.attribute_tree_[: None if self.cold_start == "communities" else -1], given)

    def _leaves(self, queries: Queries) -> Array:
        if not queries.is_newcomer:
            return self.user_leaves_[queries.selves].astype(np.float32)
        return attributes.encode_one(self.attribute_tree_, queries.attributes)

    def _matched(self, queries: Queries, rows: Array, items: Array, as_votes: bool) -> tuple[Array, Array]:
        """The published rule's weight for each pair, which is 0 where it does not apply, and its estimate."""
        if not self.match_:
            return np.zeros(len(rows)), np.zeros(len(rows))
        matched = self.match_.estimates(self._leaves(queries), rows, items, as_votes)
        return np.isfinite(matched) / (1 + queries.ratings.degrees[rows]), np.nan_to_num(matched)

    # Ratings.

    def _estimate(self, queries: Queries, rows: Array, items: Array) -> Array:
        sums, is_first = self._neighborhood.sums(queries, rows, items), self.communities == "first"
        inner = self._communities.sums(queries, rows, items) if is_first or self.community_weight else 0 * sums
        sums = np.where(inner[1] > 0, inner, sums) if is_first else sums + self.community_weight * inner
        estimates = self._combine(queries, rows, items, sums)
        weights, matched = self._matched(queries, rows, items, as_votes=False)
        estimates += (inner[1] == 0) * weights * (matched - estimates)
        if self.effects_:
            shifts = self.effects_.rating_shifts(self._leaves(queries), rows, items)
            estimates += _say_of_attributes(queries, _RATING_PRIOR)[rows] * shifts
        return estimates

    def _rating_terms(self, query: Queries, item: int) -> list[Terms]:
        sources, is_first = {"neighbour": self._neighborhood.raters(query, item)}, self.communities == "first"
        decided = (
            self._communities.deciding(query, item, for_votes=False) if is_first or self.community_weight else None
        )
        if decided:
            inner = decided[1]._replace(weights=decided[1].weights * (1 if is_first else self.community_weight))
            sources = {**({} if is_first else sources), "community member": inner}
        terms = self._combined_terms(query, item, sources)
        if self.effects_:
            weight = _say_of_attributes(query, _RATING_PRIOR)[0]
            terms.append(self._attribute_terms(query, self.effects_.rating_slopes[item]).times(weight))
        return terms if decided else self._with_match(terms, query, item, as_votes=False)

    # Lists.

    def _tally(self, queries: Queries, voters: Csr) -> Block:
        votes = super()._tally(queries, voters)
        if self.communities == "pooled" and not self.match_ and not self.effects_:
            return votes
        votes = as_dense(votes)
        if self.match_:
            rows, items = np.indices(votes.shape, np.int32).reshape(2, -1)
            weights, matched = self._matched(queries, rows, items, as_votes=True)
            votes = votes + (weights * (matched - votes.ravel())).reshape(votes.shape)
        if self.communities == "first":
            inner = self._communities.votes(queries)
            votes = np.where(inner != 0, inner, votes)
        if self.effects_:
            weights = _say_of_attributes(queries, _LIST_PRIOR)[:, None]
            votes = votes + weights * (self.effects_.choices(self._leaves(queries)) - votes)
        return np.ascontiguousarray(votes, np.float32)

    def _vote_terms(self, query: Queries, item: int) -> list[Terms]:
        if self.communities == "first" and (decided := self._communities.deciding(query, item, for_votes=True)):
            terms = [Terms("community", decided[1].weights @ decided[1].values, [decided[0]])]
        else:
            terms = self._with_match(super()._vote_terms(query, item), query, item, as_votes=True)
        if not self.effects_:
            return terms
        weight, effects = _say_of_attributes(query, _LIST_PRIOR)[0], self.effects_
        cold = [Terms("popularity", effects.shares[item]), self._attribute_terms(query, effects.choice_slopes[:, item])]
        return [*(each.times(1 - weight) for each in terms), *(each.times(weight) for each in cold)]

    def _attribute_terms(self, query: Queries, slopes: Array) -> Terms:
        features = self.effects_.features(self._leaves(query))[0]  # type: ignore[union-attr]
        return Terms("attribute", features * slopes, attributes.leaf_names(self.attribute_tree_))

    def _with_match(self, terms: list[Terms], query: Queries, item: int, as_votes: bool) -> list[Terms]:
        (weight,), (matched,) = self._matched(query, ONLY_ROW, ONLY_ROW + item, as_votes)
        return (
            [*(each.times(1 - weight) for each in terms), Terms("attribute match", weight * matched)]
            if weight
            else terms
        )


def _say_of_attributes(queries: Queries, prior: float) -> Array:
    return (prior / (prior + queries.ratings.degrees)).astype(np.float32)


def _p_values(state: BCF) -> Array:
    return profiles.feature_p_values(state.community_users_, state.user_leaves_, state.ratings_.degrees > 0)
