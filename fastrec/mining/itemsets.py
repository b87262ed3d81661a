"""Frequent itemsets: all of them, the closed or the maximal."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd

from fastrec._checks import Between, Count, Share, Threads, checked
from fastrec._messages import Message, Option
from fastrec._runtime import require_memory
from fastrec.data.baskets import Baskets
from fastrec_kernels.itemsets import closed, fpgrowth, rules
from fastrec_kernels.runtime import threads
from fastrec_kernels.runtime.forks import derived
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr

Budget = Annotated[int, Between(1, 2**31 - 1)]
Kind = Literal["all", "closed", "maximal"]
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
    """Itemsets in arrays: a prefix tree at 9 bytes a set, if they are all. Tuples are made only by ``to_frame``."""

    sets: fpgrowth.Itemsets | closed.Listed
    items: Array
    n_baskets: int
    min_count: int
    kind: Kind

    def __len__(self) -> int:
        return len(self.sets.counts)

    def __repr__(self) -> str:
        sets = "sets" if self.kind == "all" else f"{self.kind} sets"
        return f"FrequentItemsets({len(self):,} {sets} in at least {self.min_count:,} of {self.n_baskets:,} baskets)"

    @derived
    def parents(self) -> Array:
        return rules.parents_of(self.sets.lengths)

    def members(self, chosen: Array) -> Csr:
        if isinstance(self.sets, closed.Listed):
            return closed.members(self.sets, chosen, len(self.items))
        return rules.members(self.sets, self.parents, chosen.astype(np.int32), len(self.items))

    def to_frame(self) -> pd.DataFrame:
        """Columns ``itemset`` (a tuple, in the order of the items), ``count`` and ``support``, commonest first."""
        order = np.argsort(-self.sets.counts, kind="stable")
        counts = self.sets.counts[order].astype(np.int64)
        itemsets = pd.Series(as_tuples(self.members(order), self.items), dtype=object)
        return pd.DataFrame({"itemset": itemsets, "count": counts, "support": counts / self.n_baskets}, copy=False)


def _mine(by_item: Csr, min_count: int, max_len: int | None, kind: Kind, budget: int) -> Any:
    def on_growth(n_sets: int, n_items: int) -> None:
        if n_sets > budget:
            raise fpgrowth.TooMany
        require_memory(4 * n_items + 8 * n_sets, f"Holding over {n_sets:,} itemsets", "Raise the threshold.")

    if kind == "all":
        return fpgrowth.mine(by_item, min_count, max_len, budget)
    return closed.mine(by_item, min_count, max_len, kind == "maximal", on_growth)


@checked
def frequent_itemsets(
    baskets: Any,
    *,
    min_support: Share | None = None,
    min_count: Count | None = None,
    max_len: Count | None = None,
    kind: Kind = "all",
    max_itemsets: Budget = DEFAULT_BUDGET,
    n_threads: Threads = None,
) -> FrequentItemsets:
    """The sets of items that are in at least a share (``min_support``) or a number of the baskets, by FP-growth.

    It takes what ``Baskets`` takes. The number of sets can explode, so mining stops past ``max_itemsets``.
    ``kind="closed"`` gives those that no larger set matches in count, and ``"maximal"`` those that are in no larger
    frequent set. ``max_len`` then leaves out the longer of these.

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
            sets = _mine(data.by_item, min(int(count), len(data) + 1), max_len, kind, max_itemsets)
        except fpgrowth.TooMany:
            message = Message(
                f"There are more than {max_itemsets:,} itemsets in {count:,} or more baskets. Raise ",
                *(Option("min_count" if min_count else "min_support"), ", or bound their length with "),
                *(
                    Option("max_len"),
                    *(", or pass ", Option("kind", "closed")) * (kind == "all"),
                    ", or raise ",
                    Option("max_itemsets"),
                    " if memory allows.",
                ),
            )
            raise ValueError(message) from None
    return FrequentItemsets(sets, data.items, len(data), count, kind)
