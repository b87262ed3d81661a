"""A new user's history, in whatever form it comes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastrec.data.columns import pick_columns
from fastrec.data.ids import Ids
from fastrec.data.ratings import as_ratings
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr


def typical_like(values: Array) -> float:
    """The rating that stands for a listed item: the typical one among those above the median."""
    values = values[:: 1 + len(values) // 100_000]
    above = values[values > np.median(values)]
    return float(np.median(above)) if len(above) else float(values.max())


def history_row(history: Any, items: Ids, liked: float) -> Csr:
    """One row of ratings. Unknown items are passed over, and those without a rating get ``liked``."""
    ratings: Any = None
    if isinstance(history, pd.DataFrame):
        columns = pick_columns(history, {"item": None, "rating": None}) if len(history) else {"item": []}
        history, ratings = columns["item"], columns.get("rating")
    elif isinstance(history, pd.Series) and history.index.name is None and history.index.dtype.kind == "i":
        raise TypeError("This Series could hold items or ratings; pass history with .tolist() or .to_dict()")
    elif isinstance(history, Mapping | pd.Series):
        history, ratings = list(history.keys()), pd.Series([value for _, value in history.items()], dtype=object)
    positions = items.positions([] if history is None else history)
    values = np.full(len(positions), liked, np.float32) if ratings is None else as_ratings(ratings)
    positions, first = np.unique(positions, return_index=True)
    known = positions >= 0
    return Csr(np.array([0, known.sum()]), positions[known], values[first][known], len(items))
