"""Searching parameters on validation splits."""

import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from fastrec._checks import Count, check, checked
from fastrec.core.recommender import Recommender
from fastrec.evaluation.compare import compare
from fastrec.evaluation.metrics import ERRORS, check_metrics

_MAX_CANDIDATES = 10_000


class Tuning(NamedTuple):
    """The winning parameters and score, the model refitted with them, and every candidate, best first."""

    best_params: dict[str, Any]
    best_score: float
    best_model: Any
    results: pd.DataFrame


def _candidates(grid: Any) -> list[dict[str, Any]]:
    candidates: list[dict[str, Any]] = []
    for part in [grid] if isinstance(grid, Mapping) else grid:
        for name, values in part.items():
            if not pd.api.types.is_list_like(values) or not len(values):
                raise ValueError(f"The grid must list values for {name}, such as [{values!r}]")
        combinations = itertools.islice(itertools.product(*part.values()), _MAX_CANDIDATES + 1)
        candidates += [dict(zip(part, values, strict=True)) for values in combinations]
    if not 0 < len(candidates) <= _MAX_CANDIDATES:
        raise ValueError(f"The grid must hold from 1 to {_MAX_CANDIDATES:,} combinations")
    return candidates


@checked
def tune(
    model: Recommender, grid: Any, data: Any = None, metric: str | None = None, *, splits: Any = 3, **options: Any
) -> Tuning:
    """Try every combination in ``grid``, a dict of lists or a list of such dicts, and refit the best on ``data``.

    Pass training data only, so that the test data stays unseen. ``metric`` is by default ``rmse`` where the
    model rates, and ``ndcg`` otherwise. ``splits`` and other keywords go to ``compare``. With given splits
    and no data, the best model comes back unfitted.

    >>> import fastrec as fr
    >>> tune(fr.LFM(), {"n_epochs": [1, 20]}, fr.datasets.synthetic()).best_params
    {'n_epochs': 20}
    """
    data = None if data is None else model.clone().as_data(data)
    metric = metric or ("rmse" if model.rates and not (data is not None and data.is_implicit) else "ndcg")
    candidates = _candidates(grid)
    models = {number: model.clone(**params) for number, params in enumerate(candidates)}
    check("n", options.get("n", 1), Count)
    compared = compare(models, data, splits, metrics=check_metrics(metric), **options)
    folds = compared.groupby("model")
    results = pd.DataFrame(candidates, dtype=object).infer_objects()
    results[metric], results["std"] = folds[metric].mean(), folds[metric].std()
    results["fit_seconds"] = folds["fit_seconds"].mean()
    over_users = {number: errors.get(metric) for number, errors in compared.attrs.get("std_errors", {}).items()}
    results["std_error"] = pd.Series(over_users, dtype=float) if over_users else folds[metric].sem()
    results = results.sort_values(metric, ascending=metric in ERRORS, kind="stable")
    results.attrs = {
        "split": compared.attrs["split"],
        "setting": {"model": repr(model), **compared.attrs["setting"]},
        "n_folds": int(compared["fold"].nunique()),
    }
    best = models[results.index[0]]
    best_model = best if data is None else best.fit(data)
    return Tuning(
        candidates[results.index[0]], float(results[metric].iloc[0]), best_model, results.reset_index(drop=True)
    )
