"""What an experiment measures with, and how it reports: tables, plots and computed verdicts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench import report
from fastrec import plots


def spread(values: Any, digits: int = 4) -> str:
    """The mean and standard deviation over folds."""
    values = np.asarray(values, float)
    if np.isnan(values).any():
        return ""
    return f"{values.mean():.{digits}f}" + (f" ± {values.std(ddof=1):.{digits}f}" if len(values) > 1 else "")


def is_positive(differences: Any) -> bool:
    """Whether paired differences are above 0 by more than two standard errors."""
    values = np.asarray(differences, float)
    return bool(values.mean() > 2 * values.std(ddof=1) / len(values) ** 0.5)


def of(results: pd.DataFrame, model: str, metric: str, **where: Any) -> np.ndarray:
    """One model's figures, a fold each."""
    for name, value in {"model": model, **where}.items():
        results = results[results[name] == value]
    return results[metric].to_numpy(float)


def sweep(name: str, values: Iterable[Any], measure: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([measure(value).assign(**{name: value}) for value in values], ignore_index=True)


class Study:
    """Collects one paper's page."""

    def __init__(self, name: str, folder: Path, is_tiny: bool) -> None:
        self.name, self.folder, self.is_tiny = name, folder, is_tiny
        self.parts: list[str] = []
        self.claims: list[dict[str, str]] = []

    def movielens(self, name: str = "ml-100k") -> Any:
        return fr.datasets.synthetic((300, 150, 9000)) if self.is_tiny else fr.datasets.load(name)

    def folds(self, data: Any) -> list[Any]:
        """Random 80/20 splits."""
        return list(fr.split.kfold(data))[: 2 if self.is_tiny else 5]

    def section(self, title: str, method: str) -> None:
        self.parts.append(f"## {title}\n\n{method}")

    def frame(self, table: pd.DataFrame) -> None:
        self.parts.append(report.markdown(table))

    def table(self, results: pd.DataFrame, metrics: str | list[str], by: str | None = None, digits: int = 4) -> None:
        """A row for each model, and a column for each metric or for each value of ``by``."""
        groups = results.groupby(["model", by] if by else "model", sort=False)[metrics]
        cells = groups.agg(lambda values: spread(values, digits))
        if by:
            cells = cells.unstack().reindex(index=results["model"].unique(), columns=results[by].unique())
        self.parts.append(report.markdown(cells.rename_axis(f"{metrics} by {by}" if by else "model").reset_index()))

    @contextmanager
    def figure(self, name: str, n_panels: int = 1) -> Iterator[list[Any]]:
        file = f"{self.name}-{name}.png"
        with plots.panels(self.folder / file, n_panels, (6.4, 3.6) if n_panels == 1 else (4.8, 3.6)) as all_axes:
            yield all_axes
            if (entries := all_axes[0].get_legend_handles_labels())[0]:
                all_axes[0].figure.legend(*entries, loc="outside right center", frameon=False)
        self.parts.append(f"![{name}]({file})")

    def claim(
        self, text: str, paper: str, published: tuple[str, bool] | None, default: tuple[str, bool] | None = None
    ) -> None:
        """Each form has its measured figure and whether the claim holds for it; None cannot be tested."""

        def verdict(finding: tuple[str, bool] | None, otherwise: str) -> str:
            return otherwise if finding is None else f"{'holds' if finding[1] else 'FAILS'}: {finding[0]}"

        forms = {"published form": verdict(published, "cannot be tested here"), "our default": verdict(default, "")}
        self.claims.append({"claim": text, "the paper": paper, **forms})


def curves(axes: Any, results: pd.DataFrame, x: str, metric: str, title: str = "") -> None:
    for model, points in results.groupby("model", sort=False):
        values = points.groupby(x)[metric]
        axes.errorbar(
            values.mean().index, values.mean(), values.std().fillna(0), fmt="o-", markersize=3, capsize=2, label=model
        )
    axes.set(xlabel=x, ylabel=metric.replace("_", " "), title=title)
