"""The base of the models that recommend tags."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, checked
from fastrec.core.catalog import Catalog
from fastrec.core.estimator import lacking, serving
from fastrec.core.ranking import ONLY_ROW, Scorer, one_list, rank
from fastrec.core.recommender import Recommender
from fastrec.core.state import fitted
from fastrec.data.ids import Ids
from fastrec.data.ratings import Ratings
from fastrec.data.tags import Tags
from fastrec_kernels.ranking.rules import Rules
from fastrec_kernels.ranking.scores import Filters, Ranking, Scores
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, empty_csr


class Posts(NamedTuple):
    """Posts being written: the tags so far, and the positions of their users and items, or -1."""

    tags: Csr
    users: Array
    items: Array


class TagModel(Recommender):
    """The base for tag recommenders, yours included. Define ``_fit``, ``_score_users`` and ``_score_posts``."""

    tag_ids_: Ids = fitted("ids", "tags")
    user_tags_: Csr = fitted("csr", "users", "tags")
    item_tags_: Csr = fitted("csr", "items", "tags")
    user_items_: Csr = fitted("csr", "users", "items")

    def _fit(self, tags: Tags) -> None:
        """Learn whatever the model needs beyond the three matrices of counts."""

    def _score_posts(self, posts: Posts) -> Scores:
        raise lacking(self, "suggest tags for a post", "_score_posts")

    @property
    def tags_(self) -> pd.Index:
        return self.tag_ids_.index

    @derived
    def catalog_(self) -> Catalog:
        return Catalog(self.user_ids_, self.tag_ids_, self.user_tags_)

    def as_data(self, data: Any) -> Tags:
        if isinstance(data, Ratings):
            raise TypeError("A tag model learns from Tags, not Ratings; see read_tags and datasets.load_tags")
        return data if isinstance(data, Tags) else Tags(data)

    def _learn(self, tags: Tags) -> None:
        self.user_ids_, self.item_ids_, self.tag_ids_ = tags.user_ids, tags.item_ids, tags.tag_ids
        self.user_tags_, self.item_tags_ = tags.user_tag_counts(), tags.item_tag_counts()
        self.user_items_ = tags.matrix.with_values(tags.post_tags.degrees)
        self._fit(tags)

    @checked
    def suggest(self, tags: Any = (), n: Count = 10, *, user: Any = None, item: Any = None) -> pd.DataFrame:
        """More tags for a post that has ``tags`` so far, as a frame ``tag, score, rank``.

        The user's earlier tags may be among them. An unknown tag, user or item is passed over.
        """
        with serving(self) as state:
            known = np.setdiff1d(state.tag_ids_.positions(tags), [-1]).astype(np.int32)
            written = Csr(np.array([0, len(known)]), known, np.ones(len(known), np.float32), len(state.tag_ids_))
            users, items = (
                np.full(1, -1, np.int32) if value is None else ids.positions(value)
                for value, ids in ((user, state.user_ids_), (item, state.item_ids_))
            )
            if len(users) != 1 or len(items) != 1:
                raise ValueError("A post has one user and one item")
            scores = state._score_posts(Posts(written, users, items))
            return one_list(scores, state.tag_ids_, n, Rules(Filters(written, ONLY_ROW, state.catalog_.penalty())))


def earlier_tags(state: TagModel, posts: Posts) -> tuple[Csr, Csr]:
    """The counts of the tags that each post's user has used, and of those that its item has."""
    return state.user_tags_.take_rows_or_empty(posts.users), state.item_tags_.take_rows_or_empty(posts.items)


def rank_posts(state: TagModel, users: Array, items: Array, n: int) -> Ranking:
    """A list for each post, given only its user and item."""

    def score(rows: Array) -> Scores:
        return state._score_posts(Posts(empty_csr(len(rows), len(state.tag_ids_)), users[rows], items[rows]))

    filters = state.catalog_.filters(users, exclude_seen=False)
    return rank(Scorer(score, len(state.tag_ids_), 64), np.arange(len(users)), n, Rules(filters))
