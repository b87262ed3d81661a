"""Whether models really differ from a baseline."""

from typing import Annotated, Any

import numpy as np
import pandas as pd

from fastrec._checks import Between, Fraction, Seed, checked, unknown_name
from fastrec.evaluation.metrics import check_metrics
from fastrec_kernels.runtime.jit import Array


def _holm(p_values: Array) -> Array:
    """Holm's step-down correction, which holds however the tests depend on each other."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(corrected, 1)


def _paired(differences: Array, confidence: float, n_resamples: int, rng: np.random.Generator) -> dict[str, float]:
    n, observed = len(differences), differences.mean()
    step = 1 + 2**16 // n
    shapes = [(min(step, n_resamples - start), n) for start in range(0, n_resamples, step)]
    means = np.concatenate([differences.take(rng.integers(n, size=shape)).mean(axis=1) for shape in shapes])
    low, high = np.quantile(means, [(1 - confidence) / 2, (1 + confidence) / 2])
    # Were the models alike, each user's difference could as well have had the other sign.
    flipped = (
        np.concatenate([np.einsum("ij,j->i", np.sign(0.5 - rng.random(shape)), differences) for shape in shapes]) / n
    )
    p_value = (1 + np.count_nonzero(np.abs(flipped) >= abs(observed) * (1 - 1e-12))) / (1 + n_resamples)
    error = differences.std(ddof=1) / n**0.5
    return {"difference": observed, "std_error": error, "low": low, "high": high, "p_value": p_value, "n_users": n}


@checked
def significance(
    results: pd.DataFrame,
    baseline: Any,
    metric: str = "ndcg",
    *,
    confidence: Fraction = 0.95,
    n_resamples: Annotated[int, Between(100, 1_000_000)] = 2000,
    random_state: Seed = 0,
) -> pd.DataFrame:
    """Set each model against ``baseline``, from the frame of ``compare(..., per_user=True)``.

    A user's folds are averaged first, so every user counts once. A row has the model's mean, its paired
    ``difference`` from the baseline with a bootstrap interval (``low``, ``high``), the ``p_value`` of a
    sign-flip test, and ``p_corrected`` for the number of models, by Holm's method.

    >>> import fastrec as fr
    >>> models = {"popular": fr.Popular(), "lfm": fr.LFM(feedback="implicit")}
    >>> results = fr.compare(models, fr.datasets.synthetic(), splits=1, per_user=True)
    >>> bool(significance(results, "popular")["low"].item() > 0)
    True
    """
    check_metrics(metric.partition("@")[0])
    if not isinstance(results, pd.DataFrame) or not {"model", "user", metric} <= set(results):
        raise ValueError(f"Pass the frame of compare(..., per_user=True), with a column {metric!r}")
    scores = results.groupby(["user", "model"], sort=False)[metric].mean().unstack()
    if baseline not in scores:
        raise unknown_name("baseline", baseline, scores.columns)
    rng, rows = np.random.default_rng(random_state), []
    for name in results["model"].unique():
        if name != baseline:
            both = scores[[name, baseline]].dropna().to_numpy()
            if len(both) < 2:
                raise ValueError(f"{name} and {baseline} do not both have a {metric} for two users or more")
            paired = _paired(both[:, 0] - both[:, 1], confidence, n_resamples, rng)
            rows.append({"model": name, metric: both[:, 0].mean(), **paired})
    if not rows:
        raise ValueError("There is no model beside the baseline")
    table = pd.DataFrame(rows)
    table.insert(table.shape[1] - 1, "p_corrected", _holm(table["p_value"].to_numpy()))
    return table
