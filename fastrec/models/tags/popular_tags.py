"""The baseline that every tag model should beat."""

from typing import Literal

from fastrec.core.explanation import Terms
from fastrec.core.tag_model import Posts, TagModel, earlier_tags
from fastrec_kernels.ranking.scores import Scores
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
            self.catalog_.votes(self.user_tags_.take_rows(users))
            if self.scope == "user"
            else self.catalog_.popular(users)
        )

    def _score_posts(self, posts: Posts) -> Scores:
        if self.scope == "everyone":
            return self.catalog_.popular(posts.users)
        return self.catalog_.votes(earlier_tags(self, posts)[self.scope == "item"])

    def _explain(self, user: int, tag: int) -> list[Terms]:
        if self.scope != "user":
            return [Terms("popularity", self.catalog_.popularity[tag])]
        tags, counts = self.user_tags_.row(user)
        return [Terms("own use", counts[tags == tag].sum())]
