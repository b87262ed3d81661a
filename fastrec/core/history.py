"""A new user's history, in whatever form it comes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec.core.catalog import Catalog
from fastrec.core.source import remembered
from fastrec.data.columns import as_frame, pick_columns
from fastrec.data.ratings import as_ratings
from fastrec.data.times import times_of, to_seconds
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr


class Newcomer(NamedTuple):
    """One row each of all values, of what counts as seen, and of likes; and the items in order, with any times."""

    rated: Csr
    seen: Csr
    likes: Csr
    items: Array
    seconds: Array


def read_history(history: Any, catalog: Catalog, names: Mapping[str, Any], uses_times: bool) -> Newcomer:
    """Unknown items are passed over, and those without a rating get a typical like's."""
    ratings: Any = None
    times, feedback = None, catalog.feedback
    if hasattr(history, "columns"):
        history, roles = as_frame(history), ("item", "rating", *["time"] * uses_times)
        columns = pick_columns(history, remembered(history, names, *roles)) if len(history) else {"item": []}
        history, ratings, times = columns["item"], columns.get("rating"), times_of(columns, None)
    elif isinstance(history, pd.Series) and history.index.name is None and history.index.dtype.kind == "i":
        raise TypeError("This Series could hold items or ratings; pass history with .tolist() or .to_dict()")
    elif isinstance(history, Mapping | pd.Series):
        history, ratings = list(history.keys()), pd.Series([value for _, value in history.items()], dtype=object)
    positions = catalog.targets.positions([] if history is None else history)
    values = np.full(len(positions), feedback.typical_like, np.float32) if ratings is None else as_ratings(ratings)
    order = np.flatnonzero(positions >= 0)
    order = order if times is None else order[np.argsort(times[order], kind="stable")]
    distinct, first = np.unique(positions[order], return_index=True)
    row = Csr(np.array([0, len(distinct)]), distinct, values[order[first]], len(catalog))
    seconds = np.empty(0) if times is None else to_seconds(times)[order]
    return Newcomer(row, feedback.newcomers_seen(row), feedback.newcomers_likes(row), positions[order], seconds)
