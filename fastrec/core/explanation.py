"""The terms of a score."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd


class Terms(NamedTuple):
    """What kind of thing some terms come from, what each adds to the score, and the id of each."""

    source: str
    contributions: Any
    ids: Any = None

    def times(self, factor: float) -> "Terms":
        return self._replace(contributions=factor * self.contributions)


def sum_of(terms: list[Terms]) -> float:
    return float(sum(np.sum(each.contributions) for each in terms))


def explanation(terms: list[Terms]) -> pd.DataFrame:
    """Columns ``source, id, contribution``, the largest first. Ids that add nothing are left out."""
    rows = [
        (each.source, None if each.ids is None else each.ids[place], float(value))
        for each in terms
        for place, value in enumerate(np.atleast_1d(each.contributions))
        if value or each.ids is None
    ]
    frame = pd.DataFrame(rows, columns=["source", "id", "contribution"], dtype=object)
    frame = frame.astype({"source": str, "contribution": float})
    return frame.sort_values("contribution", ascending=False, kind="stable", ignore_index=True)
