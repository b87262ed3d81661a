"""How well a fitted model does on held-out data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, check, unknown_name
from fastrec._messages import Message, Option
from fastrec.core.estimator import serving
from fastrec.core.model import Model, predict_pairs
from fastrec.core.recommender import Recommender, rank_users
from fastrec.core.tag_model import TagModel, rank_posts
from fastrec.data.ids import Ids
from fastrec.data.ratings import Ratings
from fastrec.data.tags import Tags
from fastrec_kernels.ranking.metrics import tally_hits
from fastrec_kernels.ranking.scores import Ranking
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
    errors = predict_pairs(model, users, take(model.item_ids_.positions(test.item_ids), matrix.indices)) - matrix.values
    if not per_user:
        return {"rmse": np.sqrt(np.square(errors).mean()), "mae": np.abs(errors).mean()}
    squares, sizes = (_mean_by(matrix.row_of_entries, values, test.n_users) for values in (errors**2, np.abs(errors)))
    return {"rmse": np.sqrt(squares), "mae": sizes}


def _among(targets: Ids, matrix: Csr, columns: Ids) -> Csr:
    """With its columns as positions among the model's targets, and -1 for one that the model does not know."""
    return matrix._replace(indices=take(targets.positions(columns), matrix.indices), n_columns=len(targets))


def _relevant(model: Recommender, test: Any, threshold: float | None, exclude_seen: bool) -> Csr:
    """For each test user, the targets that a list should hold."""
    catalog = model.catalog_
    if not isinstance(test, Tags):
        matrix = test.matrix if threshold is None else test.matrix.keep(test.matrix.values >= np.float32(threshold))
        return _among(catalog.targets, matrix, test.item_ids)
    if threshold is not None:
        raise ValueError(Message(Option("relevant"), " is a rating, and tags have none"))
    used = _among(catalog.targets, test.user_tag_counts(), test.tag_ids)
    users = catalog.users.positions(test.user_ids)[used.row_of_entries]
    return used.keep(catalog.seen.places(users, used.indices) < 0) if exclude_seen else used


def _rank_test_users(model: Recommender, test: Any, n: int, relevant: float | None, exclude_seen: bool) -> _Lists:
    wanted = _relevant(model, test, relevant, exclude_seen)
    rows = np.flatnonzero(wanted.degrees)
    if not len(rows):
        raise ValueError(
            Message(
                "Nothing in the test data is relevant", *(() if relevant is None else ("; lower ", Option("relevant")))
            )
        )
    positions = model.user_ids_.positions(test.user_ids)[rows]
    return _Lists(rank_users(model, positions, n, model.catalog_.filters(positions, exclude_seen)), wanted, rows, rows)


def _rank_test_posts(model: Recommender, test: Any, n: int) -> _Lists:
    if not isinstance(model, TagModel):
        raise ValueError("per_post is for tag models")
    owners = test.matrix.row_of_entries
    users, items = (
        model.user_ids_.positions(test.user_ids)[owners],
        model.item_ids_.positions(test.item_ids)[test.matrix.indices],
    )
    given = _among(model.tag_ids_, test.post_tags, test.tag_ids)
    return _Lists(rank_posts(model, users, items, n), given, np.arange(len(owners)), owners)


def _ranking_metrics(model: Recommender, lists: _Lists, n: int, n_users: int | None) -> dict[str, Any]:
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
    is_listed = np.zeros(len(model.catalog_) + 1, bool)
    is_listed[lists.ranking.columns] = True
    coverage = np.count_nonzero(is_listed[:-1]) / np.count_nonzero(model.catalog_.popularity)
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
    if not isinstance(model, Recommender):
        raise TypeError(f"evaluate takes a fitted model first, not a {type(model).__name__}")
    with serving(model) as state:
        return _evaluate(state, test, n, relevant, metrics, exclude_seen, per_post, per_user)


def _evaluate(
    model: Recommender,
    test: Any,
    n: int,
    relevant: float | None,
    metrics: Any,
    exclude_seen: bool,
    per_post: bool,
    per_user: bool,
) -> Any:
    test = model.as_data(test)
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
