"""K-LFM (Fan, Long and Wu, 2016)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import FORMS, Study, curves, in_both_forms, lead, of, sweep
from bench.time_claims import CLAIMS
from bench.verdicts import Finding, least_of
from fastrec import plots
from fastrec.evaluation.intervals import of_mean


def _models(**params: Any) -> dict[str, Any]:
    return in_both_forms({"LFM": fr.LFM(n_factors=45), "K-LFM": fr.KLFM(n_factors=45)}, **params)


def _picture_classes(study: Study, ratings: Any) -> None:
    study.section(
        "The user classes",
        "All of ML-100k. A colour is a class, and colours repeat. The default's classes follow taste.",
    )
    people = ratings.user_attributes
    rows, occupations = pd.factorize(people["occupation"], sort=True)
    with study.figure("classes", 2) as all_axes:
        for axes, form in zip(all_axes, FORMS, strict=True):
            classes = _models()[f"{form} K-LFM"].fit(ratings).user_classes_
            axes.scatter(
                people["age"], rows + np.where(people["sex"] == "F", 0.18, -0.18), c=classes % 20, cmap="tab20", s=7
            )
            axes.set(
                title=f"{form} K-LFM (women above men)",
                xlabel="age",
                yticks=range(len(occupations)),
                yticklabels=occupations,
            )


def run(study: Study) -> None:
    ratings = study.movielens()
    folds = study.folds(ratings)

    def measure(models: dict[str, Any], splits: Any = folds) -> pd.DataFrame:
        return fr.compare(models, splits=splits, metrics="rmse")

    study.section(
        "Error against the factor count", "ML-100k, five 80/20 folds. A loss of up to 0.01 counts as not noticeable."
    )
    results = sweep(
        "factors", (45, 48) if study.is_tiny else (5, 15, 30, 45, 60, 90), lambda k: measure(_models(n_factors=k))
    )
    study.table(results, "rmse", "factors")
    with study.figure("factors") as (axes,):
        curves(axes, results, "factors", "rmse")
    losses = (of_mean(-lead(results, form, ("K-LFM", "LFM"), "rmse", factors=45)) for form in FORMS)
    study.claim(
        "K-LFM loses nothing noticeable to LFM",
        "a plot",
        *(Finding(loss, -np.inf, 0.01, remark=" in RMSE") for loss in losses),
    )

    study.section(
        "Time against epochs",
        "ML-1M, five folds, with clustering included. Verdicts come from larger data. Far faster means half the time.",
    )
    million = study.folds(study.movielens("ml-1m"))
    results = sweep("epochs", (1, 3, 10, 30, 100), lambda n: measure(_models(n_epochs=n), million))
    results["milliseconds"] = 1000 * results["fit_seconds"]
    study.table(results, "milliseconds", "epochs", 0)
    with study.figure("epochs") as (axes,):
        curves(axes, results, "epochs", "milliseconds")
        plots.log_axes(axes)
    for name in ("k-lfm-first", "k-lfm-later"):
        study.time_claim(CLAIMS[name], "a plot")

    study.section(
        "The number of user classes", "ML-100k. A count is a good choice if no other has an RMSE that is 0.005 lower."
    )
    counts, names = (20, 40, 60, 80, 100), [f"{form} K-LFM" for form in FORMS]
    results = sweep("classes", counts, lambda n: measure({name: _models()[name].clone(n_clusters=n) for name in names}))
    study.table(results, "rmse", "classes")
    gaps = (
        least_of(
            of_mean(of(results, name, "rmse", classes=n) - of(results, name, "rmse", classes=60))
            for n in counts
            if n != 60
        )
        for name in names
    )
    study.claim(
        "60 user classes is a good choice",
        "60",
        *(Finding(gap, -0.005, remark=" at the best other count") for gap in gaps),
    )
    _picture_classes(study, ratings)
