"""The results of ``compare``, ``tune`` and ``scale`` as a page to share."""

import datetime
import importlib.metadata
import platform
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fastrec import plots
from fastrec._files import PathLike
from fastrec._version import __version__
from fastrec.data.columns import as_frame
from fastrec.evaluation.intervals import Interval, around, intervals_by_model
from fastrec.evaluation.metrics import ERRORS, RANKING
from fastrec.evaluation.pages import Page, check_destination, text_of
from fastrec.evaluation.scale import MEASURES, growth
from fastrec.evaluation.tune import Tuning
from fastrec_kernels.runtime.machine import describe_machine

_TIMES = {"fit_seconds": "fit (s)", "predict_seconds": "evaluate (s)"}
_MOST_PLOTTED = 30


def environment() -> dict[str, str]:
    libraries = [f"{name} {importlib.metadata.version(name)}" for name in ("Numba", "NumPy", "pandas")]
    return {
        "versions": ", ".join([f"fastrec {__version__}", f"Python {platform.python_version()}", *libraries]),
        "hardware": describe_machine(),
        "written": datetime.date.today().isoformat(),
    }


def add_setting(page: Page, facts: Mapping[str, Any]) -> None:
    page.heading("Setting")
    page.table(pd.DataFrame([*facts.items(), *environment().items()], columns=["what", "was"], dtype=object))


def with_radius(interval: Interval) -> str:
    if not interval.radius > 0:
        return text_of(interval.estimate)
    digits = int(np.clip(1 - np.floor(np.log10(interval.radius)), 0, 5))
    return f"{interval.estimate:.{digits}f} ± {interval.radius:.{digits}f}"


def _measures(results: pd.DataFrame) -> list[str]:
    return [name for name in results if str(name).partition("@")[0] in (*ERRORS, *RANKING, *_TIMES)]


def _title(name: str) -> str:
    is_cost = name in (*ERRORS, *_TIMES)
    return f"{_TIMES.get(name, name)} ({'lower' if is_cost else 'higher'} is better)"


def plot_comparison(results: pd.DataFrame, target: Any) -> None:
    """A panel for each main figure of ``compare``."""
    names = _measures(results)
    main = [name for name in names if name.partition("@")[0] in ("rmse", "precision", "ndcg")] or names[:-2]
    plots.intervals({_title(name): intervals_by_model(results, name) for name in [*main, "fit_seconds"]}, target)


def _method(n_folds: int) -> str:
    return f"A figure is a mean, and ± its 95% interval over the {'folds' if n_folds > 1 else 'test users'}."


def _comparison(page: Page, results: pd.DataFrame) -> None:
    if results.duplicated([name for name in ("model", "fold", "user") if name in results]).any():
        raise ValueError("A model has two rows for one fold; give the models of each comparison names of their own")
    figures = {name: intervals_by_model(results, name) for name in _measures(results)}
    if any(interval.radius > 0 for column in figures.values() for interval in column.values()):
        page.text(_method(1 if "user" in results else results["fold"].nunique()) + " Times leave out compilation.")
    cells = {name: {model: with_radius(each) for model, each in column.items()} for name, column in figures.items()}
    page.table(pd.DataFrame(cells).rename(columns=_TIMES).rename_axis("model").reset_index())
    with page.plot("Each model's figures, with intervals") as target:
        plot_comparison(results, target)
    if described := [pair for pair in results.attrs.get("models", {}).items() if pair[0] in set(results["model"])]:
        page.heading("Models")
        page.table(pd.DataFrame(described, columns=["model", "is"]))


def _tuning(page: Page, results: pd.DataFrame) -> None:
    metric, n_folds = _measures(results)[0], results.attrs.get("n_folds", 1)
    results = results.sort_values(metric, ascending=metric in ERRORS, kind="stable")
    settings = results.iloc[:, : results.columns.get_loc(metric)]
    rows = settings.astype(object).to_numpy().tolist()
    labels = [
        ", ".join(f"{name}={value}" for name, value in zip(settings, row, strict=True)) or "the defaults"
        for row in rows
    ]
    found = [around(mean, error, n_folds - 1 or np.inf) for mean, error in results[[metric, "std_error"]].to_numpy()]
    page.text(f"The best is {labels[0]}, whose figure is a little flattering. {_method(n_folds)}")
    page.table(
        results.drop(columns=["std", "std_error"])
        .assign(**{metric: list(map(with_radius, found))})
        .rename(columns=_TIMES)
    )
    with page.plot("The best settings, with intervals") as target:
        plots.intervals({_title(metric): dict(zip(labels[:_MOST_PLOTTED], found, strict=False))}, target)


def _scaling(page: Page, results: pd.DataFrame) -> None:
    page.text(
        "Each point ran in a process of its own. The table has exponents: slopes on these log axes, with 95% intervals."
    )
    slopes = growth(results)
    page.table(slopes.assign(**{name: slopes[name].map(with_radius) for name in slopes.columns[2:]}))
    if results[list(MEASURES)].gt(0).any(axis=None):
        with page.plot("Time and memory against the number of ratings") as target:
            plots.scaling(results, target)
    page.heading("Points")
    page.table(results.drop(columns="family"))


def write_report(results: Any, path: PathLike, *, title: str | None = None) -> None:
    """Write the result of ``compare``, ``tune`` or ``scale`` as one self-contained ``.html`` page, or as ``.md``.

    It has the tables, plots with 95% intervals, and the data, split, list length, seed, versions and hardware. Any
    other frame is shown as a table. This needs the extra ``plot``.
    """
    check_destination(path)
    results = results.results if isinstance(results, Tuning) else as_frame(results)
    columns = set(results) if len(results) else set()
    if columns >= {"std", "std_error"} and columns & {*ERRORS, *RANKING}:
        heading, add = "Tuning", _tuning
    elif columns >= {"model", "fold", "fit_seconds"}:
        heading, add = "Comparison", _comparison
    elif columns >= {"model", "family", *MEASURES}:
        heading, add = "Scaling", _scaling
    else:
        heading, add = "Results", Page.table  # type: ignore[assignment]
    add(page := Page(title or heading), results)
    add_setting(page, results.attrs.get("setting", {}))
    page.write(path)
