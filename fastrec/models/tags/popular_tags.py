"""The baseline that every tag model should beat."""

from typing import Literal

from fastrec.core.ranker import Part
from fastrec.core.tag_model import Posts, TagModel
from fastrec_kernels.ranking.topn import Scores
from fastrec_kernels.runtime.jit import Array


class PopularTags(TagModel):
    """Ranks tags by how many users have used them. Time and memory are O(assignments).

    With ``scope="user"`` the user's own commonest tags come first, which is hard to beat where reused tags
    count (``exclude_seen=False``). With ``scope="item"`` a post gets its item's commonest first.

    >>> PopularTags().fit({"user": [1, 2, 2], "item": [7, 7, 7], "tag": ["a", "a", "b"]}).suggest()["tag"].tolist()
    ['a', 'b']
    """

    scope: Literal["everyone", "user", "item"] = "everyone"

    def _score_users(self, users: Array) -> Scores:
        return (
            self._votes(self.user_tags_.take_rows(users)) if self.scope == "user" else self._score_by_popularity(users)
        )

    def _score_posts(self, posts: Posts) -> Scores:
        if self.scope == "everyone":
            return self._score_by_popularity(posts.users)
        return self._votes(self._tags_of(posts)[self.scope == "item"])

    def _explain(self, user: int, tag: int) -> list[Part]:
        if self.scope != "user":
            return [Part("popularity", self._popularity[tag])]
        tags, counts = self.user_tags_.row(user)
        return [Part("own use", counts[tags == tag].sum())]
