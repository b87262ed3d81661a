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
from fastrec.evaluation.intervals import Interval, describe_intervals, intervals_by_model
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


def _comparison(page: Page, results: pd.DataFrame) -> None:
    page.text(f"{describe_intervals(results)} Times leave out compilation.")
    cells = {
        name: {m: with_radius(i) for m, i in intervals_by_model(results, name).items()} for name in _measures(results)
    }
    page.table(pd.DataFrame(cells).rename(columns=_TIMES).rename_axis("model").reset_index())
    with page.plot("Each model's figures, with intervals") as target:
        plot_comparison(results, target)
    page.heading("Models")
    described = results.attrs.get("models", {})
    page.table(
        pd.DataFrame([(name, described.get(name)) for name in results["model"].unique()], columns=["model", "is"])
    )


def _tuning(page: Page, results: pd.DataFrame) -> None:
    metric, *_ = _measures(results)
    settings = results.iloc[:, : results.columns.get_loc(metric)]
    labels = [each or "the defaults" for each in results.attrs["candidates"]]
    found = [Interval(*results.attrs["intervals"][row]) for row in results.index]
    page.text(f"The best is {labels[results.index[0]]}. {results.attrs['method']} The winner's is a little flattering.")
    page.table(settings.assign(**{metric: list(map(with_radius, found)), "fit (s)": results["fit_seconds"]}))
    best = {labels[row]: interval for row, interval in zip(results.index[:_MOST_PLOTTED], found, strict=False)}
    with page.plot("The best settings, with intervals") as target:
        plots.intervals({_title(metric): best}, target)


def _scaling(page: Page, results: pd.DataFrame) -> None:
    page.text("Each point ran in a process of its own. An exponent is a slope on these log axes, with a 95% interval.")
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
    columns = set(results)
    if "intervals" in results.attrs and "std" in columns:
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
