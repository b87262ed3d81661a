"""How well a fitted model does on held-out data."""

from collections.abc import Sequence
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from fastrec._checks import Count, check, unknown_name
from fastrec.data.ids import Ids
from fastrec.data.ratings import Ratings
from fastrec.models.base import Model
from fastrec.models.ranker import Ranker
from fastrec_kernels.csr import Csr, take
from fastrec_kernels.jit import Array
from fastrec_kernels.metrics import tally_hits
from fastrec_kernels.topn import Ranking

ERRORS = ("rmse", "mae")
RANKING = ("precision", "recall", "ndcg", "map", "coverage")


def check_metrics(metrics: str | Sequence[str]) -> list[str]:
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names or [""]:
        if name not in ERRORS + RANKING:
            raise unknown_name("metric", name, ERRORS + RANKING)
    return names


def _rating_errors(model: Model, test: Ratings, per_user: bool) -> dict[str, Any]:
    matrix = test.matrix
    users = np.repeat(model.user_ids_.positions(test.user_ids), matrix.degrees)
    errors = model._predict(users, take(model.item_ids_.positions(test.item_ids), matrix.indices)) - matrix.values
    if not per_user:
        return {"rmse": np.sqrt(np.square(errors).mean()), "mae": np.abs(errors).mean()}
    rows, counts = matrix.row_of_entries, np.where(matrix.degrees > 0, matrix.degrees, np.nan)
    return {
        "rmse": np.sqrt(np.bincount(rows, errors**2, len(counts)) / counts),
        "mae": np.bincount(rows, np.abs(errors), len(counts)) / counts,
    }


def list_metrics(ranking: Ranking, rows: Array, relevant: Csr, n: int) -> dict[str, Array]:
    """The metrics of each list against its row of ``relevant``, which must not be empty."""
    counts = relevant.degrees[rows]
    possible = np.minimum(counts, min(n, counts.max()))
    discounts = 1 / np.log2(np.arange(max(possible.max(), ranking.columns.shape[1])) + 2)
    hits, gain, precisions = tally_hits(ranking.columns, rows, relevant, discounts)
    return {
        "precision": hits / n,
        "recall": hits / counts,
        "ndcg": gain / discounts.cumsum()[possible - 1],
        "map": precisions / possible,
    }


def _ranking_metrics(model: Ranker, users: Ids, relevant: Csr, n: int, exclude_seen: bool, per_user: bool) -> dict:
    rows = np.flatnonzero(relevant.degrees)
    if not len(rows):
        raise ValueError("Nothing in the test data is relevant; lower relevant=, or ask only for metrics=['rmse']")
    positions = model.user_ids_.positions(users)[rows]
    ranking = model._rank_users(positions, n, model._user_filters(positions, exclude_seen))
    metrics = list_metrics(ranking, rows, relevant, n)
    if per_user:
        return {name: pd.Series(values, rows).reindex(range(len(users))).to_numpy() for name, values in metrics.items()}
    is_listed = np.zeros(len(model._targets) + 1, bool)
    is_listed[ranking.columns] = True
    coverage = np.count_nonzero(is_listed[:-1]) / np.count_nonzero(model._popularity)
    return {**{name: values.mean() for name, values in metrics.items()}, "coverage": coverage}


@overload
def evaluate(model: Ranker, test: Any, *, per_user: Literal[False] = False, **options: Any) -> dict[str, float]: ...
@overload
def evaluate(model: Ranker, test: Any, *, per_user: Literal[True], **options: Any) -> pd.DataFrame: ...
def evaluate(  # type: ignore[misc]
    model: Any,
    test: Any,
    *,
    n: int = 10,
    relevant: float | None = None,
    metrics: str | Sequence[str] | None = None,
    exclude_seen: bool = True,
    per_user: bool = False,
) -> dict[str, float] | pd.DataFrame:
    """``rmse`` and ``mae`` where the model rates, and ``precision``, ``recall``, ``ndcg``, ``map`` and ``coverage``.

    The model ranks all training items that a user has not seen. A test rating of at least ``relevant``
    (by default, any) is relevant. Ranking metrics at ``n`` average over the users with a relevant item.
    ``metrics`` computes only those named. ``per_user`` gives a frame with a row for each test user.

    >>> import fastrec as fr
    >>> train, test = fr.split.random(fr.datasets.synthetic())
    >>> list(evaluate(fr.Popular().fit(train), test, n=5))
    ['precision', 'recall', 'ndcg', 'map', 'coverage']
    """
    check("n", n, Count)
    check("relevant", relevant, float | None)
    if not isinstance(model, Ranker):
        raise TypeError(f"evaluate takes a fitted model first, not a {type(model).__name__}")
    model._require_fit()
    test = model._as_data(test)
    can_rate = model.rates and not test.is_implicit
    names = [*(ERRORS if can_rate else ()), *RANKING] if metrics is None else check_metrics(metrics)
    results: dict[str, Any] = {}
    if set(names) & set(ERRORS):
        if not can_rate:
            lacks = "the test data has no ratings" if model.rates else f"{model!r} does not predict ratings"
            raise ValueError(f"There is no rmse or mae, because {lacks}")
        results |= _rating_errors(model, test, per_user)  # type: ignore[arg-type]
    if set(names) & set(RANKING):
        wanted = model._relevant(test, relevant, exclude_seen)
        results |= _ranking_metrics(model, test.user_ids, wanted, n, exclude_seen, per_user)
    if not per_user:
        return {name: float(results[name]) for name in names}
    if metrics is not None and "coverage" in names:
        raise ValueError("coverage belongs to all lists together, so there is none for each user")
    return pd.DataFrame({"user": test.users, **{name: results[name] for name in names if name in results}})
