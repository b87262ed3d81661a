"""ATRecom: tag recommendation by association rules over time windows."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from fastrec._checks import Count, Duration, NonNegative, Share
from fastrec.core.estimator import state_of
from fastrec.core.state import fitted
from fastrec.core.tag_model import Posts, TagModel, earlier_tags
from fastrec.data.baskets import Baskets
from fastrec.data.tags import Tags
from fastrec.mining.itemsets import frequent_itemsets
from fastrec.mining.rules import RuleIndex, RuleTable, association_rules
from fastrec.mining.similarity import as_dense
from fastrec_kernels.itemsets import rules
from fastrec_kernels.ranking.scores import Scores, only_positive
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.similarity.cooccurrence import Product
from fastrec_kernels.sparse.csr import Csr

_MAX_FREQUENT_TAGS = 3000  # so that pairs stay far below the mining budget, whatever the data
_ITEM_PRIOR = 5.0  # shares from few assignments shrink
# For a post: the weights of the user's own tags and of the item's, against 1 for rules from the tags so far.
_OWN_TAGS, _ITEM_TAGS, _RULES_FROM_CONTEXT = 1.0, 0.7, 0.1


class ATRecom(TagModel):
    """Rules X → Y among the tags that a user gives within one time window (Chen and Wang, 2018).

    Windows of length ``window`` begin every ``step``; with ``window=None``, or without times, a basket is a
    post. FP-growth finds the sets of up to ``max_len`` tags in ``min_count`` baskets (None chooses it from
    the data) of at least ``min_users`` users. A rule fires if X lies within the user's tags.

    With ``combine="sum"`` a tag scores the sum of its rules' shrunk confidences, each weighted by the share
    of the user's assignments that X has, plus ``item_weight`` × its share on the user's items. Popular tags
    fill short lists. With ``"best"``, as published, it scores its highest confidence, with ties by support.
    ``rules_`` is the frame of rules. Time is O(pairs of tags within baskets).

    >>> import fastrec as fr
    >>> list(fr.ATRecom().fit(fr.datasets.synthetic_tags()).recommend(1, n=3))
    ['user', 'tag', 'score', 'rank']
    """

    window: Duration | None = "50D"
    step: Duration | None = None
    min_count: Count | None = None
    max_len: Count | None = 2
    min_confidence: Share = 0.0
    max_consequent: Count | None = 1
    min_users: Count = 3
    combine: Literal["sum", "best"] = "sum"
    item_weight: NonNegative = 6.0

    min_count_: int = fitted("int64")
    n_baskets_: int = fitted("int64")
    sides_: Csr = fitted("csr", "sides", "tags")
    side_counts_: Array = fitted("int32", "sides")
    rule_sides_: Array = fitted("int32", "rules", 2, indexes="sides")
    rule_counts_: Array = fitted("int32", "rules")

    def _fit(self, tags: Tags) -> None:
        baskets, owners = tags.owned_baskets(*((None, None) if tags.times is None else (self.window, self.step)))
        self.min_count_, self.n_baskets_ = self.min_count or _choose_count(baskets), len(baskets)
        itemsets = frequent_itemsets(baskets, min_count=self.min_count_, max_len=self.max_len)
        found = association_rules(itemsets, min_confidence=self.min_confidence, max_consequent=self.max_consequent)
        if self.min_users > 1:
            is_shared = rules.have_owners(
                itemsets.members(np.arange(len(itemsets))), baskets.by_item, owners, self.min_users
            )
            found = type(found)(itemsets, found.triples[is_shared[found.triples[:, 0]]])
        self.sides_, self.side_counts_, self.rule_sides_, self.rule_counts_ = found.compact()

    def _check_state(self) -> None:
        if not self.sides_.degrees.all() or self.side_counts_.min(initial=1) < 1 or self.n_baskets_ < 1:
            raise ValueError("a rule has an empty side")

    @property
    def rules_(self) -> pd.DataFrame:
        """Columns ``antecedent, consequent, support, confidence, lift``, surest first."""
        return _frame_of(state_of(self), slice(None)).reset_index(drop=True)

    @derived
    def _index(self) -> RuleIndex:
        return RuleIndex(_table_of(self), keeps_best=self.combine == "best")

    def _fire(self, tags: Csr) -> Array:
        return self._index.fire(tags.normalized())

    @derived
    def _through_items(self) -> Product:
        return Product(by_column=self.item_tags_.normalized(_ITEM_PRIOR))

    def _item_scores(self, users: Array) -> Array:
        items = self.user_items_.take_rows(users).with_ones().normalized()
        return as_dense(self._through_items(items.with_values(self.item_weight * items.values)))

    def _block_size(self, n_users: int) -> int:
        return 32

    def _score_users(self, users: Array) -> Scores:
        scores = self._fire(self.user_tags_.take_rows(users))
        if self.item_weight:
            scores += self._item_scores(users)
        return self.catalog_.votes(scores) if self.combine == "sum" else only_positive(scores)

    def _score_posts(self, posts: Posts) -> Scores:
        own, of_item = earlier_tags(self, posts)
        if self.combine == "best":
            return only_positive(self._fire(posts.tags if len(posts.tags.indices) else own))
        scores = self._fire(posts.tags)
        for counts, weight in ((own, _OWN_TAGS), (of_item, _ITEM_TAGS)):
            scores += weight * (counts.normalized().to_dense() + _RULES_FROM_CONTEXT * self._fire(counts))
        return self.catalog_.votes(scores)

    def _explain(self, user: int, tag: int) -> pd.DataFrame:
        """The rules that fired. A row without an antecedent is the tag's share on the user's items."""
        users, leads_here = np.array([user], np.int32), self._index.targets == tag
        chosen, scores = self._index.chosen[leads_here], self._index.scores[leads_here]
        antecedents = self.sides_.take_rows(self.rule_sides_[chosen, 0])
        shares = self.user_tags_.take_rows(users).normalized().to_dense()[0, antecedents.indices]
        weights = np.minimum.reduceat(shares, antecedents.indptr[:-1])
        chosen, scores, weights = chosen[weights > 0], scores[weights > 0], weights[weights > 0]
        if self.combine == "best" and len(chosen):
            weights = np.arange(len(chosen)) == scores.argmax()
        frame = _frame_of(self, chosen).assign(contribution=pd.Series(weights * scores, dtype=float))
        if from_items := float(self._item_scores(users)[0, tag]):
            name = tuple(self.tag_ids_.values[[tag]].tolist())
            frame = pd.concat(
                [frame, pd.DataFrame({"antecedent": [()], "consequent": [name], "contribution": from_items})]
            )
        return frame.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)


def _table_of(state: ATRecom) -> RuleTable:
    return RuleTable(state.sides_, state.side_counts_, state.rule_sides_, state.rule_counts_)


def _frame_of(state: ATRecom, chosen: Any) -> pd.DataFrame:
    return _table_of(state).to_frame(state.tag_ids_.values, state.n_baskets_, chosen)


def _choose_count(baskets: Baskets) -> int:
    counts = np.sort(baskets.by_item.degrees)[::-1]
    return int(max(3, len(baskets) // 2000, counts[_MAX_FREQUENT_TAGS:].max(initial=0) + 1))
