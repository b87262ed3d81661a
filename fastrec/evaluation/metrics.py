"""How well a fitted model, or any tool's lists, do on held-out data."""

import contextlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec._checks import Count, check, unknown_name
from fastrec._messages import Message, Option
from fastrec.core.estimator import serving
from fastrec.core.model import predict_pairs
from fastrec.core.recommender import Recommender
from fastrec.data.ratings import Ratings
from fastrec.data.tags import Tags
from fastrec.evaluation.lists import Lists, for_posts, for_users, from_frame
from fastrec_kernels.ranking.metrics import tally_hits
from fastrec_kernels.runtime.jit import Array
from fastrec_kernels.sparse.csr import take

ERRORS = ("rmse", "mae")
USUAL_RANKING = ("precision", "recall", "ndcg", "map", "coverage")
RANKING = (*USUAL_RANKING, "hit_rate", "mrr", "novelty")
_NEED_TRAINING = ("coverage", "novelty")


def check_metrics(metrics: str | Sequence[str]) -> list[str]:
    names = [metrics] if isinstance(metrics, str) else list(metrics)
    for name in names or [""]:
        if name not in ERRORS + RANKING:
            raise unknown_name("metric", name, ERRORS + RANKING)
    return names


class _Sample(NamedTuple):
    """A metric is the mean of ``values``, or its root. Each value belongs to one of ``users``."""

    values: Array
    users: Array
    is_root: bool = False

    def mean(self) -> float:
        return float(self.values.mean() ** (0.5 if self.is_root else 1))

    def by_user(self, n_users: int) -> Array:
        counts = np.bincount(self.users, minlength=n_users)
        means = np.bincount(self.users, self.values, n_users) / np.where(counts, counts, np.nan)
        return np.sqrt(means) if self.is_root else means

    def std_error(self) -> float:
        """Users count as independent, and a user's values do not."""
        error = np.linalg.norm(np.bincount(self.users, self.values - self.values.mean())) / len(self.values)
        return float(error / (2 * self.mean() or 1) if self.is_root else error)


def _rating_errors(state: Any, test: Ratings) -> dict[str, Any]:
    matrix, users = test.matrix, test.matrix.row_of_entries
    rows = np.repeat(state.user_ids_.positions(test.user_ids), matrix.degrees)
    columns = take(state.item_ids_.positions(test.item_ids), matrix.indices)
    errors = predict_pairs(state, rows, columns, test.times) - matrix.values
    return {"rmse": _Sample(np.square(errors), users, is_root=True), "mae": _Sample(np.abs(errors), users)}


def _novelty(lists: Lists, columns: Array) -> Array:
    """Each list's mean of -log₂ (the share of training users who have the item), and 0 for an empty one."""
    catalog = lists.catalog
    surprise = np.append(-np.log2(np.maximum(catalog.popularity, 1) / len(catalog.users)), 0)
    return surprise[columns].sum(axis=1) / np.maximum((columns >= 0).sum(axis=1), 1)


def _coverage(lists: Lists, columns: Array) -> float:
    is_listed, is_known = np.zeros(len(lists.catalog) + 1, bool), lists.catalog.counts > 0
    is_listed[columns] = True
    return is_listed[:-1][is_known].mean()


def _ranking_metrics(lists: Lists, n: int, names: list[str]) -> dict[str, Any]:
    counts, columns = lists.relevant.degrees[lists.rows], np.ascontiguousarray(lists.columns[:, :n])
    possible = np.minimum(counts, min(n, counts.max()))
    discounts = 1 / np.log2(np.arange(max(possible.max(), columns.shape[1])) + 2)
    hits, gain, precisions, reciprocal_ranks = tally_hits(columns, lists.rows, lists.relevant, discounts)
    formulas = {
        "precision": lambda: hits / n,
        "recall": lambda: hits / counts,
        "ndcg": lambda: gain / discounts.cumsum()[possible - 1],
        "map": lambda: precisions / possible,
        "hit_rate": lambda: np.minimum(hits, 1),
        "mrr": lambda: reciprocal_ranks,
        "novelty": lambda: _novelty(lists, columns),
    }
    return {
        name: _coverage(lists, columns) if name == "coverage" else _Sample(formulas[name](), lists.users)
        for name in names
    }


def _lengths(n: Any) -> dict[str, int]:
    """Each length, by what it adds to a metric's name."""
    lengths = {f"@{length}": length for length in n} if pd.api.types.is_list_like(n) and len(n) else {"": n}
    for length in lengths.values():
        check("n", length, Count)
    return {suffix: int(length) for suffix, length in lengths.items()}


def _names(metrics: Any, state: Any, test: Any, has_training: bool, per_user: bool) -> list[str]:
    rates = state is not None and state.rates
    can_rate = rates and not test.is_implicit
    if metrics is None:
        return [
            *ERRORS[: 2 * can_rate],
            *(name for name in USUAL_RANKING if has_training or name not in _NEED_TRAINING),
        ]
    names = check_metrics(metrics)
    if set(names) & set(ERRORS) and not can_rate:
        lacks = "the test data has no ratings" if rates else f"{state or 'a frame of lists'} does not predict ratings"
        raise ValueError(f"There is no rmse or mae, because {lacks}")
    if set(names) & set(_NEED_TRAINING) and not has_training:
        raise ValueError(Message("coverage and novelty need the training data; pass ", Option("train")))
    if per_user and "coverage" in names:
        raise ValueError("coverage belongs to all lists together, so there is none for each user")
    return names


def evaluate(
    model: Any,
    test: Any,
    *,
    n: int | Sequence[int] = 10,
    relevant: float | None = None,
    metrics: str | Sequence[str] | None = None,
    exclude_seen: bool = True,
    per_post: bool = False,
    per_user: bool = False,
    std_errors: bool = False,
    train: Any = None,
) -> Any:
    """``rmse`` and ``mae`` where the model rates, and ``precision``, ``recall``, ``ndcg``, ``map`` and ``coverage``.

    ``metrics`` computes only those named, and may also name ``hit_rate``, ``mrr`` and ``novelty``. Ranking
    metrics average over the users with a relevant item: a test rating of at least ``relevant``, or by default
    any but a dislike. What a user has in training is neither listed nor relevant, unless ``exclude_seen=False``.
    Several lengths ``n`` give names such as ``ndcg@5``. ``per_user`` gives a frame with a row for each test user.
    ``std_errors`` adds keys such as ``ndcg_std_error``.

    ``model`` may be any tool's lists, as a frame ``user, item[, rank or score]``. Pass their training data as
    ``train`` to judge them exactly as a model is judged. For a tag model, ``per_post`` scores a list for each
    test post, given its user and item.

    >>> import fastrec as fr
    >>> train, test = fr.split.random(fr.datasets.synthetic())
    >>> list(evaluate(fr.Popular().fit(train), test, n=5))
    ['precision', 'recall', 'ndcg', 'map', 'coverage']
    """
    lengths, is_model = _lengths(n), isinstance(model, Recommender)
    check("relevant", relevant, float | None)
    if not (is_model or isinstance(model, dict) or hasattr(model, "columns")):
        raise TypeError(f"evaluate takes a fitted model or a frame of lists first, not a {type(model).__name__}")
    if is_model and train is not None:
        raise ValueError("train is for a frame of lists; a model knows its own training data")
    with serving(model) if is_model else contextlib.nullcontext() as state:
        read = state.as_data if state else lambda data: data if isinstance(data, Tags | Ratings) else Ratings(data)
        test, train, longest = read(test), None if train is None else read(train), max(lengths.values())
        names = _names(metrics, state, test, is_model or train is not None, per_user)
        found = _rating_errors(state, test) if set(names) & set(ERRORS) else {}
        if ranking_names := [name for name in names if name in RANKING]:
            if per_post:
                lists = for_posts(state, test, longest)
            elif state:
                lists = for_users(state, test, longest, relevant, exclude_seen)
            else:
                lists = from_frame(model, test, train, longest, relevant, exclude_seen)
            for suffix, length in lengths.items():
                at_length = _ranking_metrics(lists, length, ranking_names)
                found |= {name + suffix: values for name, values in at_length.items()}
    keys = [key for name in names for key in found if key.partition("@")[0] == name]
    samples = {key: found[key] for key in keys if isinstance(found[key], _Sample)}
    if per_user:
        return pd.DataFrame({"user": test.users, **{key: each.by_user(test.n_users) for key, each in samples.items()}})
    errors = {f"{key}_std_error": each.std_error() for key, each in samples.items() if std_errors}
    return {key: samples[key].mean() if key in samples else float(found[key]) for key in keys} | errors
