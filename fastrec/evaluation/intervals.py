"""95% confidence intervals."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from fastrec_kernels.runtime.forks import imported


class Interval(NamedTuple):
    estimate: float
    low: float
    high: float

    @property
    def radius(self) -> float:
        return (self.high - self.low) / 2


def around(estimate: float, std_error: float, degrees: float = np.inf) -> Interval:
    radius = float(imported("scipy.special").stdtrit(degrees, 0.975) * std_error)
    return Interval(estimate, estimate - radius, estimate + radius)


def of_mean(values: Any) -> Interval:
    """Student's interval. Missing values are left out, and the ends are NaN unless two remain."""
    values = np.asarray(values, float)
    values = values[~np.isnan(values)]
    if len(values) < 2:
        return Interval(float(values[0]) if len(values) else np.nan, np.nan, np.nan)
    return around(float(values.mean()), values.std(ddof=1) / len(values) ** 0.5, len(values) - 1)


def of_ratio(ratios: Any) -> Interval:
    """Of the geometric mean."""
    return Interval(*np.exp(of_mean(np.log(ratios))).tolist())


def of_slope(x: Any, y: Any) -> Interval:
    x, y = (np.asarray(values, float) - np.mean(values) for values in (x, y))
    slope = float(x @ y / (x @ x))
    if len(x) < 3:
        return Interval(slope, np.nan, np.nan)
    return around(slope, (np.square(y - slope * x).sum() / (len(x) - 2) / (x @ x)) ** 0.5, len(x) - 2)


def intervals_by_model(results: pd.DataFrame, name: str) -> dict[Any, Interval]:
    """For ``compare``: over a model's users if each has a row, else over its folds, or from its one fold's error."""
    errors, found = results.attrs.get("std_errors", {}), {}
    for model, rows in results.groupby("model", sort=False):
        values = rows.groupby("user" if "user" in rows and not name.endswith("_seconds") else "fold")[name].mean()
        found[model] = around(values.iloc[0], errors[model][name]) if name in errors.get(model, ()) else of_mean(values)
    return found
