"""A new user's history, in whatever form it comes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastrec.core.source import remembered
from fastrec.data.columns import as_frame, pick_columns
from fastrec.data.ids import Ids
from fastrec.data.ratings import as_ratings
from fastrec_kernels.sparse.csr import Csr


def history_row(history: Any, items: Ids, liked: float, names: Mapping[str, Any]) -> Csr:
    """One row of ratings. Unknown items are passed over, and those without a rating get ``liked``."""
    ratings: Any = None
    if hasattr(history, "columns"):
        history = as_frame(history)
        columns = pick_columns(history, remembered(history, names, "item", "rating")) if len(history) else {"item": []}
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
