"""Frequent itemsets and association rules."""

import math
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pandas as pd

from fastrec._checks import Between, Count, Share, Threads, checked
from fastrec._messages import Message, Option
from fastrec._runtime import require_memory
from fastrec.data.baskets import Baskets
from fastrec_kernels.itemsets import fpgrowth, rules
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

Budget = Annotated[int, Between(1, 2**31 - 1)]
DEFAULT_BUDGET = 50_000_000


def as_tuples(rows: Csr, names: Array) -> Array:
    """Each row as a tuple of names. Rows of one length are zipped together, which keeps the loop in C."""
    require_memory(80 * rows.n_rows + 24 * len(rows.indices), f"A frame of {rows.n_rows:,} sets", "Mine fewer.")
    tuples, lengths, names = np.empty(rows.n_rows, object), rows.degrees, names.astype(object)
    for length in np.flatnonzero(np.bincount(lengths)):
        chosen = np.flatnonzero(lengths == length)
        columns = (names[rows.indices[rows.indptr[chosen] + place]].tolist() for place in range(length))
        tuples[chosen] = np.fromiter(zip(*columns, strict=True), object, len(chosen))
    return tuples


@dataclass(frozen=True, eq=False, repr=False)
class FrequentItemsets:
    """Itemsets as a prefix tree in arrays, at 9 bytes each. Tuples are made only by ``to_frame``."""

    tree: fpgrowth.Itemsets
    items: Array
    n_baskets: int
    min_count: int

    def __len__(self) -> int:
        return len(self.tree.items)

    def __repr__(self) -> str:
        return f"FrequentItemsets({len(self):,} sets in at least {self.min_count:,} of {self.n_baskets:,} baskets)"

    @derived
    def parents(self) -> Array:
        return rules.parents_of(self.tree)

    def members(self, chosen: Array) -> Csr:
        return rules.members(self.tree, self.parents, chosen.astype(np.int32), len(self.items))

    def to_frame(self) -> pd.DataFrame:
        """Columns ``itemset`` (a tuple, in the order of the items), ``count`` and ``support``, commonest first."""
        order = np.argsort(-self.tree.counts, kind="stable")
        counts = self.tree.counts[order].astype(np.int64)
        itemsets = pd.Series(as_tuples(self.members(order), self.items), dtype=object)
        return pd.DataFrame({"itemset": itemsets, "count": counts, "support": counts / self.n_baskets}, copy=False)


@dataclass(frozen=True, eq=False, repr=False)
class AssociationRules:
    """Rules, each as the numbers of three itemsets: the whole, the antecedent and the consequent."""

    itemsets: FrequentItemsets
    triples: Array

    def __len__(self) -> int:
        return len(self.triples)

    def __repr__(self) -> str:
        return f"AssociationRules({len(self):,} rules from {len(self.itemsets):,} itemsets)"

    def compact(self) -> tuple[Csr, Array, Array]:
        """The itemsets that are a side of some rule, their counts, and rows of (antecedent, consequent, count)."""
        is_side, counts = np.zeros(len(self.itemsets), bool), self.itemsets.tree.counts
        is_side[self.triples[:, 1:]] = True
        numbers = (np.cumsum(is_side, dtype=np.int32) - 1)[self.triples[:, 1:]]
        return (
            self.itemsets.members(np.flatnonzero(is_side)),
            counts[is_side],
            np.c_[numbers, counts[self.triples[:, 0]]],
        )

    def to_frame(self) -> pd.DataFrame:
        """Columns ``antecedent``, ``consequent``, ``support``, ``confidence`` and ``lift``, surest first."""
        require_memory(130 * len(self), f"A frame of {len(self):,} rules", "Raise min_confidence.")
        return rules_frame(*self.compact(), self.itemsets.items, self.itemsets.n_baskets).reset_index(drop=True)


def rules_frame(sides: Csr, side_counts: Array, table: Array, names: Array, n_baskets: int) -> pd.DataFrame:
    """The rules in ``table``, surest first, indexed by their rows in it."""
    confidence = table[:, 2] / side_counts[table[:, 0]]
    order = np.lexsort((-table[:, 2], -confidence))
    (antecedents, consequents, counts), confidence, tuples = table[order].T, confidence[order], as_tuples(sides, names)
    columns = {
        "antecedent": pd.Series(tuples[antecedents], order, dtype=object),
        "consequent": pd.Series(tuples[consequents], order, dtype=object),
        "support": counts / n_baskets,
        "confidence": confidence,
        "lift": confidence * n_baskets / side_counts[consequents],
    }
    return pd.DataFrame(columns, copy=False)


@checked
def frequent_itemsets(
    baskets: Any,
    *,
    min_support: Share | None = None,
    min_count: Count | None = None,
    max_len: Count | None = None,
    max_itemsets: Budget = DEFAULT_BUDGET,
    n_threads: Threads = None,
) -> FrequentItemsets:
    """The sets of items that are in at least a share (``min_support``) or a number of the baskets, by FP-growth.

    It takes what ``Baskets`` takes. The number of sets can explode, so mining stops past ``max_itemsets``.

    >>> frequent_itemsets([["tea", "jam"], ["tea", "jam"], ["tea"]], min_count=2).to_frame()
          itemset  count   support
    0      (tea,)      3  1.000000
    1      (jam,)      2  0.666667
    2  (jam, tea)      2  0.666667
    """
    if (min_support is None) == (min_count is None):
        raise ValueError(
            Message(
                "Pass either ",
                Option("min_support"),
                ", a share of the baskets, or ",
                Option("min_count"),
                ", a number",
            )
        )
    with threads.limit(n_threads):
        data = Baskets(baskets)
        # 7 in 25 meets 0.28, though 0.28 × 25 rounds to just above 7.
        count = min_count or max(1, math.ceil((min_support or 0) * len(data) * (1 - 1e-12)))
        try:
            tree = fpgrowth.mine(data.by_item, min(int(count), len(data) + 1), max_len, max_itemsets)
        except fpgrowth.TooMany:
            message = Message(
                f"There are more than {max_itemsets:,} itemsets in {count:,} or more baskets. Raise ",
                *(Option("min_count" if min_count else "min_support"), ", or bound their length with "),
                *(Option("max_len"), ", or raise ", Option("max_itemsets"), " if memory allows."),
            )
            raise ValueError(message) from None
    return FrequentItemsets(tree, data.items, len(data), count)


@checked
def association_rules(
    itemsets: FrequentItemsets,
    *,
    min_confidence: Share = 0.8,
    max_consequent: Count | None = 1,
    max_rules: Budget = DEFAULT_BUDGET,
    n_threads: Threads = None,
) -> AssociationRules:
    """The rules X → Y for which X ∪ Y is frequent, and count(X ∪ Y) / count(X) is at least ``min_confidence``.

    Y has up to ``max_consequent`` items; None gives every split.

    >>> association_rules(frequent_itemsets([["tea", "jam"], ["tea"]], min_count=1)).to_frame()
      antecedent consequent  support  confidence  lift
    0     (jam,)     (tea,)      0.5         1.0   1.0
    """
    if not isinstance(itemsets, FrequentItemsets):
        raise TypeError(f"Pass the result of frequent_itemsets itself, not a {type(itemsets).__name__}")
    try:
        with threads.limit(n_threads):
            triples = rules.derive(itemsets.tree, itemsets.parents, float(min_confidence), max_consequent, max_rules)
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
