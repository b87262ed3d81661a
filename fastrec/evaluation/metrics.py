"""How well a fitted model does on held-out data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, check, unknown_name
from fastrec.core.model import Model
from fastrec.core.ranker import Ranker
from fastrec.core.tag_model import TagModel
from fastrec.data.ratings import Ratings
from fastrec_kernels.ranking.metrics import tally_hits
from fastrec_kernels.ranking.topn import Ranking
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import Csr, take

ERRORS = ("rmse", "mae")
RANKING = ("precision", "recall", "ndcg", "map", "coverage")


def check_metrics(metrics: str | Sequence[str]) -> list[str]:
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names or [""]:
        if name not in ERRORS + RANKING:
            raise unknown_name("metric", name, ERRORS + RANKING)
    return names


class _Lists(NamedTuple):
    """Ranked lists, each with its row of ``relevant`` and its test user."""

    ranking: Ranking
    relevant: Csr
    rows: Array
    users: Array


def _mean_by(users: Array, values: Array, n_users: int) -> Array:
    counts = np.bincount(users, minlength=n_users)
    return np.bincount(users, values, n_users) / np.where(counts, counts, np.nan)


def _rating_errors(model: Model, test: Ratings, per_user: bool) -> dict[str, Any]:
    matrix = test.matrix
    users = np.repeat(model.user_ids_.positions(test.user_ids), matrix.degrees)
    errors = model._predict(users, take(model.item_ids_.positions(test.item_ids), matrix.indices)) - matrix.values
    if not per_user:
        return {"rmse": np.sqrt(np.square(errors).mean()), "mae": np.abs(errors).mean()}
    squares, sizes = (_mean_by(matrix.row_of_entries, values, test.n_users) for values in (errors**2, np.abs(errors)))
    return {"rmse": np.sqrt(squares), "mae": sizes}


def _rank_test_users(model: Ranker, test: Any, n: int, relevant: float | None, exclude_seen: bool) -> _Lists:
    wanted = model._relevant(test, relevant, exclude_seen)
    rows = np.flatnonzero(wanted.degrees)
    if not len(rows):
        raise ValueError("Nothing in the test data is relevant" + ("" if relevant is None else "; lower relevant="))
    positions = model.user_ids_.positions(test.user_ids)[rows]
    return _Lists(model._rank_users(positions, n, model._user_filters(positions, exclude_seen)), wanted, rows, rows)


def _rank_test_posts(model: Ranker, test: Any, n: int) -> _Lists:
    if not isinstance(model, TagModel):
        raise ValueError("per_post is for tag models")
    return _Lists(*model._rank_posts(test, n), np.arange(len(test.matrix.indices)), test.matrix.row_of_entries)


def _ranking_metrics(model: Ranker, lists: _Lists, n: int, n_users: int | None) -> dict[str, Any]:
    """Means over all lists or, given the number of test users, over each user's."""
    counts = lists.relevant.degrees[lists.rows]
    possible = np.minimum(counts, min(n, counts.max()))
    discounts = 1 / np.log2(np.arange(max(possible.max(), lists.ranking.columns.shape[1])) + 2)
    hits, gain, precisions = tally_hits(lists.ranking.columns, lists.rows, lists.relevant, discounts)
    metrics = {
        "precision": hits / n,
        "recall": hits / counts,
        "ndcg": gain / discounts.cumsum()[possible - 1],
        "map": precisions / possible,
    }
    if n_users:
        return {name: _mean_by(lists.users, values, n_users) for name, values in metrics.items()}
    is_listed = np.zeros(len(model._targets) + 1, bool)
    is_listed[lists.ranking.columns] = True
    coverage = np.count_nonzero(is_listed[:-1]) / np.count_nonzero(model._popularity)
    return {**{name: values.mean() for name, values in metrics.items()}, "coverage": coverage}


def evaluate(
    model: Any,
    test: Any,
    *,
    n: int = 10,
    relevant: float | None = None,
    metrics: str | Sequence[str] | None = None,
    exclude_seen: bool = True,
    per_post: bool = False,
    per_user: bool = False,
) -> Any:
    """``rmse`` and ``mae`` where the model rates, and ``precision``, ``recall``, ``ndcg``, ``map`` and ``coverage``.

    The model ranks all training items that a user has not seen. A test rating of at least ``relevant``
    (by default, any) is relevant. Ranking metrics at ``n`` average over the users with a relevant item.
    ``metrics`` computes only those named. ``per_user`` gives a frame with a row for each test user.

    For a tag model, the relevant tags are those new to the user, or all with ``exclude_seen=False``.
    ``per_post`` scores a list for each test post instead, given its user and item.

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
        lists = (
            _rank_test_posts(model, test, n) if per_post else _rank_test_users(model, test, n, relevant, exclude_seen)
        )
        results |= _ranking_metrics(model, lists, n, test.n_users if per_user else None)
    if not per_user:
        return {name: float(results[name]) for name in names}
    if metrics is not None and "coverage" in names:
        raise ValueError("coverage belongs to all lists together, so there is none for each user")
    return pd.DataFrame({"user": test.users, **{name: results[name] for name in names if name in results}})
