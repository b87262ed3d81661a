"""K-LFM (Fan, Long and Wu, 2016)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import Study, curves, of, spread, sweep
from fastrec import plots

FORMS = ("published K-LFM", "KLFM")


def _models(**params: Any) -> dict[str, Any]:
    published = {f"published {name}": fr.published(name, **params) for name in ("LFM", "K-LFM")}
    return {**published, "LFM": fr.LFM(**{"n_factors": 45, **params}), "KLFM": fr.KLFM(**{"n_factors": 45, **params})}


def run(study: Study) -> None:
    ratings = study.movielens()
    folds = study.folds(ratings)

    def measure(models: dict[str, Any]) -> pd.DataFrame:
        return fr.compare(models, splits=folds, metrics="rmse")

    study.section(
        "Error against the factor count", "ML-100k, five 80/20 folds. A loss of up to 0.01 counts as not noticeable."
    )
    results = sweep(
        "factors", (45, 48) if study.is_tiny else (5, 15, 30, 45, 60, 90), lambda k: measure(_models(n_factors=k))
    )
    study.table(results, "rmse", "factors")
    with study.figure("factors") as (axes,):
        curves(axes, results, "factors", "rmse")
    losses = [
        of(results, form, "rmse", factors=45) - of(results, "published LFM", "rmse", factors=45) for form in FORMS
    ]
    study.claim(
        "K-LFM loses nothing noticeable to LFM",
        "a plot",
        *((f"RMSE changes by {spread(d)}", d.mean() <= 0.01) for d in losses),
    )

    study.section(
        "Time against epochs", "The same folds, with clustering included. Far faster means twice as fast at 100 epochs."
    )
    results = sweep("epochs", (1, 3, 10, 30, 100, 300), lambda n: measure(_models(n_epochs=n)))
    results["milliseconds"] = 1000 * results["fit_seconds"]
    study.table(results, "milliseconds", "epochs", 1)
    with study.figure("epochs") as (axes,):
        curves(axes, results, "epochs", "milliseconds")
        plots.log_axes(axes)
    times, findings = results.groupby(["epochs", "model"])["fit_seconds"].median().unstack(), []
    for form in FORMS:
        ratio = times["published LFM"] / times[form]
        crossover = np.interp(1, ratio.cummax(), ratio.index)
        findings.append(
            (f"level at {crossover:.0f} epochs, {ratio[100]:.1f}x at 100", ratio[1] < 1 and ratio[100] >= 2)
        )
    study.claim("K-LFM is slower at first, then far faster", "a plot", *findings)

    study.section(
        "The number of user classes", "The same folds. A count is as good as the best if it is within 0.005 of it."
    )
    results = sweep(
        "classes", (20, 40, 60, 80, 100), lambda n: measure({f: _models()[f].clone(n_clusters=n) for f in FORMS})
    )
    study.table(results, "rmse", "classes")
    means = results.groupby(["classes", "model"])["rmse"].mean().unstack()
    gaps = [means[form][60] - means[form].min() for form in FORMS]
    study.claim("60 user classes is a good choice", "60", *((f"{gap:.4f} from the best", gap <= 0.005) for gap in gaps))

    study.section(
        "The user classes",
        "All of ML-100k. A colour is a class, and colours repeat. The default's classes follow taste.",
    )
    people = ratings.user_attributes
    rows, occupations = pd.factorize(people["occupation"], sort=True)
    with study.figure("classes", 2) as all_axes:
        for axes, form in zip(all_axes, FORMS, strict=True):
            classes = _models()[form].fit(ratings).user_classes_
            axes.scatter(
                people["age"], rows + np.where(people["sex"] == "F", 0.18, -0.18), c=classes % 20, cmap="tab20", s=7
            )
            axes.set(
                title=f"{form} (women above men)", xlabel="age", yticks=range(len(occupations)), yticklabels=occupations
            )
