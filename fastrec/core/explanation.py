"""The terms of a score."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec.data.ids import Ids
from fastrec_kernels.runtime.jit import Array


class Terms(NamedTuple):
    """What kind of thing some terms come from, what each adds to the score, and the id of each."""

    source: str
    contributions: Any
    ids: Any = None
    are_items: bool = False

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
    rows.sort(key=lambda row: -row[2])
    sources, ids, values = zip(*rows, strict=True) if rows else ((), (), ())
    columns = {
        "source": np.array(sources, object),
        "id": pd.Series(np.fromiter(ids, object, len(ids)), dtype=object, copy=False),
        "contribution": np.array(values, float),
    }
    return pd.DataFrame(columns, copy=False)


def items_named(frame: pd.DataFrame, terms: list[Terms] | pd.DataFrame, items: Ids) -> Array:
    """The position of the item that each row of an explanation names, or -1."""
    sources = ["rated item"] if isinstance(terms, pd.DataFrame) else [each.source for each in terms if each.are_items]
    positions = np.full(len(frame), -1)
    if {"source", "id"} <= set(frame):
        names_one = (frame["source"].isin(sources) & frame["id"].notna()).to_numpy()
        positions[names_one] = items.positions(frame["id"][names_one])
    return positions
