"""Association rules, and the index that finds those which a cart or a user's tags set off."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, NonNegative, Share, Threads, checked
from fastrec._messages import Message, Option
from fastrec._runtime import require_memory
from fastrec.core.ranking import one_list
from fastrec.data.ids import Ids, as_column
from fastrec.mining.itemsets import DEFAULT_BUDGET, Budget, FrequentItemsets, as_tuples
from fastrec_kernels.itemsets import fpgrowth, rules
from fastrec_kernels.ranking.rules import Rules
from fastrec_kernels.ranking.scores import no_filters, only_positive
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, group, places_of

_CONFIDENCE_PRIOR = 10.0  # in a sum, a share from few baskets shrinks


class RuleTable(NamedTuple):
    """The itemsets that are a side of some rule and their counts; each rule's two sides, and its count."""

    sides: Csr
    side_counts: Array
    rule_sides: Array
    counts: Array

    def to_frame(self, names: Array, n_baskets: int, chosen: Any = slice(None)) -> pd.DataFrame:
        """The chosen rules, surest first, indexed by their places among the chosen."""
        sides, counts = self.rule_sides[chosen], self.counts[chosen]
        confidence = counts / self.side_counts[sides[:, 0]]
        order = np.lexsort((-counts, -confidence))
        (antecedents, consequents), confidence, tuples = sides[order].T, confidence[order], as_tuples(self.sides, names)
        columns = {
            "antecedent": pd.Series(tuples[antecedents], order, dtype=object),
            "consequent": pd.Series(tuples[consequents], order, dtype=object),
            "support": counts[order] / n_baskets,
            "confidence": confidence,
            "lift": confidence * n_baskets / self.side_counts[consequents],
        }
        return pd.DataFrame(columns, copy=False)


class RuleIndex:
    """The ``chosen`` rules, with their ``targets`` and ``scores``. They have one consequent; a longer is never surer.

    A target gets its best rule's confidence, or the sum of its rules' shrunk ones.
    """

    def __init__(self, table: RuleTable, keeps_best: bool) -> None:
        sides, firsts = table.sides, table.sides.indices[table.sides.indptr[:-1]]
        self.keeps_best, self.chosen = keeps_best, np.flatnonzero(sides.degrees[table.rule_sides[:, 1]] == 1)
        (antecedents, consequents), counts = table.rule_sides[self.chosen].T.copy(), table.counts[self.chosen]
        bases, self.targets = table.side_counts[antecedents], firsts[consequents]
        self.scores = (
            _in_order(counts, bases) if keeps_best else (counts / (bases + _CONFIDENCE_PRIOR)).astype(np.float32)
        )
        indptr, order = group(antecedents, sides.n_rows)
        by_antecedent = Csr(indptr, self.targets[order], self.scores[order], sides.n_columns)
        self.matcher = rules.Matcher(places_of(firsts, sides.n_columns), sides, by_antecedent)

    def fire(self, queries: Csr) -> Array:
        scores = np.zeros((queries.n_rows, queries.n_columns), np.float32)
        rules.fire(self.matcher, queries, self.keeps_best, np.zeros(queries.n_columns, np.float32), scores)
        return scores


def _in_order(counts: Array, bases: Array) -> Array:
    """Confidences. One float must order by confidence and then support, so ties are parted by its last bits."""
    keys, key_of = np.unique(counts / bases + 1j * counts, return_inverse=True)
    steps = np.arange(len(keys), dtype=np.int32)
    bits = np.maximum.accumulate(keys.real.astype(np.float32).view(np.int32) - steps) + steps
    return bits.view(np.float32)[key_of]


@dataclass(frozen=True, eq=False, repr=False)
class AssociationRules:
    """Rules, each as the numbers of three itemsets: the whole, the antecedent and the consequent."""

    itemsets: FrequentItemsets
    triples: Array

    def __len__(self) -> int:
        return len(self.triples)

    def __repr__(self) -> str:
        return f"AssociationRules({len(self):,} rules from {len(self.itemsets):,} itemsets)"

    def compact(self) -> RuleTable:
        is_side, counts = np.zeros(len(self.itemsets), bool), self.itemsets.sets.counts
        is_side[self.triples[:, 1:]] = True
        numbers = (np.cumsum(is_side, dtype=np.int32) - 1)[self.triples[:, 1:]]
        return RuleTable(
            self.itemsets.members(np.flatnonzero(is_side)), counts[is_side], numbers, counts[self.triples[:, 0]]
        )

    def to_frame(self) -> pd.DataFrame:
        """Columns ``antecedent``, ``consequent``, ``support``, ``confidence`` and ``lift``, surest first."""
        require_memory(130 * len(self), f"A frame of {len(self):,} rules", "Raise min_confidence.")
        return self.compact().to_frame(self.itemsets.items, self.itemsets.n_baskets).reset_index(drop=True)

    @derived
    def _index(self) -> RuleIndex:
        return RuleIndex(self.compact(), keeps_best=True)

    @derived
    def _names(self) -> tuple[Ids, dict[Any, int]]:
        """A one-hot frame's columns may be of any type and in any order, so they are looked up as they are."""
        return Ids(self.itemsets.items, "item"), {
            item: place for place, item in enumerate(self.itemsets.items.tolist())
        }

    @checked
    def recommend(self, cart: Any, n: Count = 10) -> pd.DataFrame:
        """What the rules add to a cart, as a frame ``item, score, rank``.

        An item scores the highest confidence among its rules whose antecedent is in the cart; ties go to the higher
        support. Unknown items are passed over, and if no rule applies the frame is empty.

        >>> from fastrec.mining.itemsets import frequent_itemsets
        >>> association_rules(frequent_itemsets([["tea", "jam"], ["tea"]], min_count=1)).recommend(["jam", "gin"])
          item  score  rank
        0  tea    1.0     1
        """
        (ids, places), cart = self._names, as_column(cart)
        known = np.array(sorted({places[item] for item in cart.tolist() if item in places}), np.int32)
        if not len(known) and pd.api.types.infer_dtype(ids.values) in ("integer", "string"):
            ids.same_kind(np.asarray(cart))
        query = Csr(np.array([0, len(known)]), known, np.ones(len(known), np.float32), len(ids))
        filters = no_filters(1, len(ids))._replace(seen=query)
        return one_list(only_positive(self._index.fire(query)), ids, n, Rules(filters))


@checked
def association_rules(
    itemsets: FrequentItemsets,
    *,
    min_confidence: Share = 0.8,
    min_lift: NonNegative = 0.0,
    max_consequent: Count | None = 1,
    max_rules: Budget = DEFAULT_BUDGET,
    n_threads: Threads = None,
) -> AssociationRules:
    """The rules X → Y for which X ∪ Y is frequent, and count(X ∪ Y) / count(X) is at least ``min_confidence``.

    A rule's lift, its confidence over Y's share of the baskets, is at least ``min_lift``.
    Y has up to ``max_consequent`` items; None gives every split.

    >>> from fastrec.mining.itemsets import frequent_itemsets
    >>> association_rules(frequent_itemsets([["tea", "jam"], ["tea"]], min_count=1)).to_frame()
      antecedent consequent  support  confidence  lift
    0     (jam,)     (tea,)      0.5         1.0   1.0
    """
    if not isinstance(itemsets, FrequentItemsets):
        raise TypeError(f"Pass the result of frequent_itemsets itself, not a {type(itemsets).__name__}")
    if not isinstance(itemsets.sets, fpgrowth.Itemsets):
        raise ValueError(
            Message(
                f"Rules need the counts of subsets, which {itemsets.kind} sets lack; mine with ", Option("kind", "all")
            )
        )
    bars = float(min_confidence), min_lift / itemsets.n_baskets
    try:
        with threads.limit(n_threads):
            triples = rules.derive(itemsets.sets, itemsets.parents, bars, max_consequent, max_rules)
    except fpgrowth.TooMany:
        message = Message(
            *(f"There are more than {max_rules:,} rules. Raise ", Option("min_confidence"), ", or lower "),
            *(
                Option("max_consequent"),
                ", or mine fewer itemsets, or raise ",
                Option("max_rules"),
                " if memory allows.",
            ),
        )
        raise ValueError(message) from None
    return AssociationRules(itemsets, triples)
