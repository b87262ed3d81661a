"""BCF: collaborative filtering inside link communities, with cold start from attributes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

from fastrec._checks import Count, NonNegative, Share
from fastrec.core.estimator import fitted
from fastrec.core.ranker import Part
from fastrec.data import attributes
from fastrec.data.ids import Ids
from fastrec.data.ratings import Ratings
from fastrec.mining import profiles
from fastrec.mining.communities import link_communities
from fastrec.mining.similarity import as_dense
from fastrec.models.neighbor.cold_start import AttributeEffects, CommunityMatch
from fastrec.models.neighbor.neighborhood import NeighborModel, Queries
from fastrec.models.neighbor.user_knn import UserKNN
from fastrec_kernels.ranking.topn import Scores, Votes
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, places_of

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

    _keeps_unrated_users = True

    def _fit(self, ratings: Ratings) -> None:
        found = link_communities(ratings)
        found = found if self.threshold is None else found.cut(self.threshold)
        self.threshold_, self.density_ = found.threshold, found.density
        users, items = found.members
        chosen = np.flatnonzero(np.minimum(users.degrees, items.degrees) > 1)
        chosen = chosen[np.argsort((users.degrees * items.degrees)[chosen], kind="stable")]
        self.community_users_, self.community_items_ = (side.take_rows(chosen).with_ones() for side in (users, items))
        self.attribute_tree_, leaves = profiles.user_leaves(ratings)
        self.user_leaves_ = leaves > 0

    def _check_state(self) -> None:
        if attributes.encode_one(self.attribute_tree_, None).shape[1] != self.user_leaves_.shape[1]:
            raise ValueError("the attribute tree does not match the users' leaves")

    @property
    def communities_(self) -> pd.DataFrame:
        """The communities with two users and two items or more, the smallest first, and their features."""
        members = {"users": (self.user_ids_, self.community_users_), "items": (self.item_ids_, self.community_items_)}
        listed = {
            name: [ids.values[side.row(row)[0]].tolist() for row in range(side.n_rows)]
            for name, (ids, side) in members.items()
        }
        return pd.DataFrame({**listed, "features": profiles.feature_names(self._p_values, self.attribute_tree_)})

    # Communities.

    @cached_property
    def _memberships(self) -> Csr:
        return self.community_users_.transposed()

    @cached_property
    def _inner_models(self) -> dict[tuple[int, bool], UserKNN]:
        return {}

    def _inner_model(self, community: int, for_votes: bool) -> UserKNN:
        """Plain CF on the ratings, or deviations, that a community's users gave its items."""
        key = community, for_votes and self.center != "none"
        if key not in self._inner_models:
            users, items = self.community_users_.row(community)[0], self.community_items_.row(community)[0]
            rows = self.ratings_.take_rows(users)
            inner = UserKNN(**{**{name: getattr(self, name) for name in UserKNN._defaults()}, "center": "none"})
            inner.ratings_ = (rows if for_votes else self._deviations(rows)).take_columns(items)
            inner.user_ids_, inner.item_ids_ = Ids(users, "user"), Ids(items, "item")
            self._inner_models[key] = inner
        return self._inner_models[key]

    def _communities_of(self, queries: Queries) -> Iterator[tuple[int, Array, Array]]:
        """Each community with some of these users, the smallest first: their rows, and their places in it."""
        if queries.selves[0] >= 0:
            rows_by_community = self._memberships.take_rows(queries.selves).transposed()
            for community in np.flatnonzero(rows_by_community.degrees).tolist():
                rows = rows_by_community.row(community)[0]
                places = self.community_users_.row(community)[0].searchsorted(queries.selves[rows])
                yield community, rows, places.astype(np.int32)

    def _community_sums(self, queries: Queries, rows: Array, items: Array) -> Array:
        asked = places_of(rows, len(queries.selves))
        sums = np.zeros((2, len(rows)))
        for community, members, places in self._communities_of(queries):
            pairs, own_items = asked.take_rows(members), self.community_items_.row(community)[0]
            columns = np.minimum(own_items.searchsorted(items[pairs.indices]), len(own_items) - 1).astype(np.int32)
            is_open = (own_items[columns] == items[pairs.indices]) & (sums[1, pairs.indices] == 0)
            if is_open.any():
                inner = self._inner_model(community, for_votes=False)
                inner_pairs = pairs.row_of_entries[is_open], columns[is_open]
                sums[:, pairs.indices[is_open]] = inner._neighbor_sums(inner._known(places), *inner_pairs)
        return sums

    def _community_votes(self, queries: Queries) -> Array:
        """Users by items: the vote of the smallest shared community with a rater, or 0."""
        votes = np.zeros((len(queries.selves), len(self.item_ids_)), np.float32)
        for community, members, places in self._communities_of(queries):
            inner = self._inner_model(community, for_votes=True)
            shared = np.ix_(members, inner.item_ids_.values)
            inner_votes = as_dense(inner._ballots(inner._voters(inner._known(places))), len(inner.item_ids_))
            votes[shared] = np.where(votes[shared] == 0, inner_votes, votes[shared])
        return votes

    # Attributes.

    @cached_property
    def _p_values(self) -> Array:
        return profiles.feature_p_values(self.community_users_, self.user_leaves_, self.ratings_.degrees > 0)

    @cached_property
    def _match(self) -> CommunityMatch:
        features = profiles.is_feature(self._p_values)
        kept = np.flatnonzero(features.sum(axis=1) >= self.min_features)
        users, items = self.community_users_.take_rows(kept), self.community_items_.take_rows(kept)
        return CommunityMatch(features[kept], users, items, self.ratings_)

    @cached_property
    def _effects(self) -> AttributeEffects | None:
        """Liked categories come from ratings, which a new user lacks, so the regression leaves them out."""
        branches = attributes.leaf_branches(self.attribute_tree_[:-1])
        if self.cold_start != "regression" or not len(branches):
            return None
        leaves = self.user_leaves_[:, : len(branches)]
        return AttributeEffects(leaves, branches, self._by_item, self._residuals, self._biases.users)

    def _check_attributes(self, given: Mapping[str, Any]) -> None:
        if self.cold_start == "none":
            raise ValueError("With cold_start='none' this model uses no attributes; use BCF() or published('BCF-attr')")
        attributes.check_names(self.attribute_tree_[: None if self.cold_start == "communities" else -1], given)

    def _leaves(self, queries: Queries) -> Array:
        if queries.selves[0] >= 0:
            return self.user_leaves_[queries.selves].astype(np.float32)
        return attributes.encode_one(self.attribute_tree_, queries.attributes)

    def _with_match(self, queries: Queries, rows: Array, items: Array, scores: Array, as_votes: bool) -> Array:
        matched = self._match.estimates(self._leaves(queries), rows, items, as_votes)
        weight = 1 / (1 + queries.ratings.degrees[rows])
        return np.where(np.isnan(matched), scores, weight * matched + (1 - weight) * scores)

    # Scores.

    def _estimate(self, queries: Queries, rows: Array, items: Array) -> Array:
        sums = self._neighbor_sums(queries, rows, items)
        is_used = self.communities == "first" or self.community_weight
        inner = self._community_sums(queries, rows, items) if is_used else np.zeros_like(sums)
        sums = (
            np.where(inner[1] > 0, inner, sums) if self.communities == "first" else sums + self.community_weight * inner
        )
        estimates = self._combine(queries, rows, items, sums)
        if self.cold_start == "communities":
            return np.where(inner[1] > 0, estimates, self._with_match(queries, rows, items, estimates, as_votes=False))
        if self._effects:
            weight = _RATING_PRIOR / (_RATING_PRIOR + queries.ratings.degrees[rows])
            estimates += weight * self._effects.rating_shifts(self._leaves(queries), rows, items)
        return estimates

    def _attribute_weights(self, queries: Queries) -> Array:
        return (_LIST_PRIOR / (_LIST_PRIOR + queries.ratings.degrees[:, None])).astype(np.float32)

    def _score_queries(self, queries: Queries) -> Scores:
        scores = super()._score_queries(queries)
        if not isinstance(scores, Votes) or (
            self.communities == "pooled" and self.cold_start != "communities" and not self._effects
        ):
            return scores
        votes = as_dense(scores.scores, len(self.item_ids_))
        if self.cold_start == "communities":
            rows, items = np.indices(votes.shape, np.int32).reshape(2, -1)
            votes = self._with_match(queries, rows, items, votes.ravel(), as_votes=True).reshape(votes.shape)
        if self.communities == "first":
            inner = self._community_votes(queries)
            votes = np.where(inner != 0, inner, votes)
        if self._effects:
            votes = votes + self._attribute_weights(queries) * (self._effects.choices(self._leaves(queries)) - votes)
        return self._votes(np.ascontiguousarray(votes, np.float32))

    def _explain(self, user: int, item: int) -> list[Part]:
        queries = self._known(np.array([user], np.int32))
        scores = self._score_queries(queries)
        values = scores.scores if isinstance(scores, Votes) else scores
        score = max(as_dense(values, len(self.item_ids_))[0, item], 0 if isinstance(scores, Votes) else -np.inf)  # type: ignore[arg-type]
        shared = np.intersect1d(
            self._memberships.row(user)[0],
            np.flatnonzero(self.community_items_.keep(self.community_items_.indices == item).degrees),
        )
        if self.communities == "first" and len(shared):
            return [Part("community", score, shared[:1].tolist())]
        parts = super()._explain(user, item)
        if self._effects and self.rank_by == "vote":
            weight, effects = float(self._attribute_weights(queries)[0, 0]), self._effects
            terms = effects.features(self._leaves(queries))[0] * effects.choice_slopes[:, item]
            parts = [part._replace(contributions=(1 - weight) * part.contributions) for part in parts]
            parts.append(Part("popularity", weight * effects.shares[item]))
            parts.append(Part("attribute", weight * terms, attributes.leaf_names(self.attribute_tree_)))
        left = score - sum(np.sum(part.contributions) for part in parts)
        return [*parts, Part("remainder", left)] if abs(left) > 1e-6 * abs(score) + 1e-9 else parts
