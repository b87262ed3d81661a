"""The base of the models that recommend tags."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, checked
from fastrec.core.estimator import fitted
from fastrec.core.ranker import Ranker
from fastrec.data.ids import Ids
from fastrec.data.ratings import Ratings
from fastrec.data.tags import Tags
from fastrec_kernels.ranking.topn import Ranking, Scores
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, empty_csr, take


class Posts(NamedTuple):
    """Posts being written: the tags so far, and the positions of their users and items, or -1."""

    tags: Csr
    users: Array
    items: Array


class TagModel(Ranker):
    """The base for tag recommenders, yours included. Define ``_fit``, ``_score_users`` and ``_score_posts``."""

    tag_ids_: Ids = fitted("ids", "tags")
    user_tags_: Csr = fitted("csr", "users", "tags")
    item_tags_: Csr = fitted("csr", "items", "tags")
    user_items_: Csr = fitted("csr", "users", "items")

    def _fit(self, tags: Tags) -> None:
        """Learn whatever the model needs beyond the three matrices of counts."""

    def _score_posts(self, posts: Posts) -> Scores:
        raise self._cannot("suggest tags for a post", "_score_posts")

    @property
    def tags_(self) -> pd.Index:
        return self.tag_ids_.index

    @property
    def _targets(self) -> Ids:
        return self.tag_ids_

    @property
    def _seen(self) -> Csr:
        return self.user_tags_

    @staticmethod
    def _as_data(data: Any) -> Tags:
        if isinstance(data, Ratings):
            raise TypeError("A tag model learns from Tags, not Ratings; see read_tags and datasets.load_tags")
        return data if isinstance(data, Tags) else Tags(data)

    def _learn(self, tags: Tags) -> None:
        self.user_ids_, self.item_ids_, self.tag_ids_ = tags.user_ids, tags.item_ids, tags.tag_ids
        self.user_tags_, self.item_tags_ = tags.user_tag_counts(), tags.item_tag_counts()
        self.user_items_ = tags.matrix.with_values(tags.post_tags.degrees)
        self._fit(tags)

    def _in_own_tags(self, matrix: Csr, test: Tags) -> Csr:
        tags = take(self.tag_ids_.positions(test.tag_ids), matrix.indices)
        return matrix._replace(indices=tags, n_columns=len(self.tag_ids_))

    def _relevant(self, test: Tags, threshold: float | None, exclude_seen: bool) -> Csr:
        """A user reuses tags. Where lists leave those out, only the new ones can count."""
        if threshold is not None:
            raise ValueError("relevant= is a rating, and tags have none")
        used = self._in_own_tags(test.user_tag_counts(), test)
        if not exclude_seen:
            return used
        users = self.user_ids_.positions(test.user_ids)[used.row_of_entries]
        return used.keep(self.user_tags_.places(users, used.indices) < 0)

    def _rank_posts(self, test: Tags, n: int) -> tuple[Ranking, Csr]:
        """A list for each test post, given only its user and item, and the tags that the post really got."""
        users = self.user_ids_.positions(test.user_ids)[test.matrix.row_of_entries]
        items = self.item_ids_.positions(test.item_ids)[test.matrix.indices]

        def score(rows: Array) -> Scores:
            return self._score_posts(Posts(empty_csr(len(rows), len(self.tag_ids_)), users[rows], items[rows]))

        ranking = self._rank(score, np.arange(len(users)), n, self._user_filters(users, exclude_seen=False))
        return ranking, self._in_own_tags(test.post_tags, test)

    @cached_property
    def _item_tags_or_nothing(self) -> Csr:
        return self.item_tags_.with_empty_row()

    def _tags_of(self, posts: Posts) -> tuple[Csr, Csr]:
        """The counts of the tags that each post's user has used, and of those that its item has."""
        users, items = posts.users % (len(self.user_ids_) + 1), posts.items % (len(self.item_ids_) + 1)
        return self._seen_or_nothing.take_rows(users), self._item_tags_or_nothing.take_rows(items)

    @checked
    def suggest(self, tags: Any = (), n: Count = 10, *, user: Any = None, item: Any = None) -> pd.DataFrame:
        """More tags for a post that has ``tags`` so far, as a frame ``tag, score, rank``.

        The user's earlier tags may be among them. An unknown tag, user or item is passed over.
        """
        self._require_fit()
        known = np.setdiff1d(self.tag_ids_.positions(tags), [-1]).astype(np.int32)
        written = Csr(np.array([0, len(known)]), known, np.ones(len(known), np.float32), len(self.tag_ids_))
        users, items = (
            np.full(1, -1, np.int32) if value is None else ids.positions(value)
            for value, ids in ((user, self.user_ids_), (item, self.item_ids_))
        )
        if len(users) != 1 or len(items) != 1:
            raise ValueError("A post has one user and one item")
        return self._rank_newcomer(self._score_posts(Posts(written, users, items)), written, n, self._default_penalty)
