"""What an experiment measures with, and how it reports: tables, plots and computed verdicts."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench import workloads
from bench.race import once
from bench.time_claims import TimeClaim
from bench.verdicts import UNTESTED, Finding
from fastrec import plots
from fastrec.evaluation.intervals import of_mean, of_ratio
from fastrec.evaluation.pages import markdown

FORMS = ("published", "default")
_LONG_ENOUGH_SECONDS = 0.5


def with_interval(values: Any, digits: int = 4) -> str:
    mean = of_mean(values)
    return (
        ""
        if np.isnan(mean.estimate)
        else f"{mean.estimate:.{digits}f}" + f" ± {mean.radius:.{digits}f}" * (mean.radius >= 0)
    )


def of(results: pd.DataFrame, model: str, metric: str, **where: Any) -> np.ndarray:
    """One model's figures, a fold or a user each."""
    for name, value in {"model": model, **where}.items():
        results = results[results[name] == value]
    return results[metric].to_numpy(float)


def lead(results: pd.DataFrame, form: str, names: tuple[str, str], metric: str, **where: Any) -> np.ndarray:
    """By how much one model is better than another in the same form, fold by fold."""
    ours, theirs = (of(results, f"{form} {name}", metric, **where) for name in names)
    return theirs - ours if metric in ("mae", "rmse") else ours - theirs


def in_both_forms(defaults: dict[str, Any], **params: Any) -> dict[str, Any]:
    """The published models of these names, and our defaults of them."""
    published = {f"published {name}": fr.published(name, **params) for name in defaults}
    return published | {f"default {name}": model.clone(**params) for name, model in defaults.items()}


def sweep(name: str, values: Iterable[Any], measure: Callable[[Any], pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([measure(value).assign(**{name: value}) for value in values], ignore_index=True)


class Study:
    """Collects one paper's page."""

    def __init__(self, name: str, folder: Path, is_tiny: bool, seed: int | None) -> None:
        self.name, self.folder, self.is_tiny, self.seed = name, folder, is_tiny, seed
        self.parts: list[str] = []
        self.claims: list[dict[str, str]] = []

    def movielens(self, name: str = "ml-100k") -> Any:
        return fr.datasets.synthetic((300, 150, 9000)) if self.is_tiny else fr.datasets.load(name)

    def large(self, name: str) -> workloads.Workload:
        return workloads.load(workloads.TINY if self.is_tiny else workloads.real_or_synthetic(name))

    def folds(self, data: Any) -> list[Any]:
        """Random 80/20 splits."""
        return list(fr.split.kfold(data))[: 2 if self.is_tiny else 5]

    def section(self, title: str, method: str) -> None:
        self.parts.append(f"## {title}\n\n{method}")

    def frame(self, table: pd.DataFrame) -> None:
        self.parts.append(markdown(table))

    def table(self, results: pd.DataFrame, metrics: str | list[str], by: str | None = None, digits: int = 4) -> None:
        """A row for each model, and a column for each metric or for each value of ``by``."""
        groups = results.groupby(["model", by] if by else "model", sort=False)[metrics]
        cells = groups.agg(lambda values: with_interval(values, digits))
        if by:
            cells = cells.unstack().reindex(index=results["model"].unique(), columns=results[by].unique())
        self.frame(cells.rename_axis(f"{metrics} by {by}" if by else "model").reset_index())

    @contextmanager
    def figure(self, name: str, n_panels: int = 1) -> Iterator[list[Any]]:
        file = f"{self.name}-{name}.png"
        with plots.panels(self.folder / file, n_panels, (7.2, 3.8) if n_panels == 1 else (5.4, 3.8)) as all_axes:
            yield all_axes
            if (entries := all_axes[0].get_legend_handles_labels())[0]:
                all_axes[0].figure.legend(*entries, loc="outside right center", frameon=False, handlelength=3)
        self.parts.append(f"![{name}]({file})")

    def claim(self, text: str, paper: str, published: Finding | None, default: Finding | None = None) -> None:
        """None for the published form means that the claim cannot be tested."""
        forms = {"published form": str(published or UNTESTED), "our default": str(default or "")}
        self.claims.append({"claim": text, "the paper": paper, **forms})

    def time_claim(self, claim: TimeClaim, paper: str) -> None:
        self.claim(claim.text, paper, *(self._timed(claim, form) for form in FORMS))

    def _timed(self, claim: TimeClaim, form: str) -> Finding:
        """The two take turns on ever larger data, until the runs are long enough and the interval decides."""
        for entrant in claim.entrants(form, self.large("ml-1m")):
            entrant.run()
        for name in ("ml-1m", "ml-10m", "ml-32m"):
            entrants, rounds = claim.entrants(form, work := self.large(name)), []
            while len(rounds) < 3 or (len(rounds) < 9 and np.sum(rounds) < 15 and not self.is_tiny):
                rounds.append([once(entrant.run)[1] for entrant in entrants])
            remark = " times its time on {}, {:.2g} s against {:.2g}".format(work.name, *np.median(rounds, axis=0))
            finding = Finding(of_ratio(np.divide(*np.transpose(rounds))), claim.low, claim.high, ".2f", remark)
            if np.min(rounds) >= _LONG_ENOUGH_SECONDS and finding.verdict != "inconclusive":
                break
        return finding


def styles(models: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A method has one colour in both forms, and the published form is dashed."""
    methods = {model: model.removeprefix("published ").removeprefix("default ") for model in models}
    colours = list(dict.fromkeys(methods.values()))
    return {
        model: {
            "color": f"C{colours.index(method)}",
            "linestyle": "--" if model.startswith("published") else "-",
            "marker": "o",
            "markersize": 3,
            "label": model,
        }
        for model, method in methods.items()
    }


def curves(axes: Any, results: pd.DataFrame, x: str, metric: str, title: str = "") -> None:
    for model, style in styles(results["model"].unique()).items():
        points = {at: of_mean(values) for at, values in results[results["model"] == model].groupby(x)[metric]}
        means, radii = np.transpose([(each.estimate, each.radius) for each in points.values()])
        axes.errorbar(list(points), means, np.nan_to_num(radii), capsize=2, **style)
    axes.set(xlabel=x, ylabel=metric.replace("_", " "), title=title)
