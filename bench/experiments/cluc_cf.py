"""CluC-CF (Wang, Zhang, Wu and Pan, 2016)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import FORMS, Study, curves, in_both_forms, lead, of, sweep
from bench.time_claims import CLAIMS
from bench.verdicts import Finding
from bench.workloads import extra_file
from fastrec.evaluation.intervals import of_mean, of_slope

BEST_RATERS = "Per-CF, best raters"


def _models(k: int = 40) -> dict[str, Any]:
    return in_both_forms({"Per-CF": fr.UserKNN(), "Ck-CF": fr.KMeansCF()}, n_neighbors=k) | {
        f"published {BEST_RATERS}": fr.published("Per-CF", n_neighbors=k, neighbors="raters"),
        "published CluC-CF": fr.published("CluC-CF"),
        "default CluC-CF": fr.CluCCF(n_neighbors=k),
    }


def _lead(results: pd.DataFrame, form: str, rival: str = "Per-CF", **where: Any) -> np.ndarray:
    return lead(results, form, ("CluC-CF", rival), "mae", **where)


def _measure(study: Study, data: Any, k: int = 40) -> pd.DataFrame:
    return fr.compare(_models(k), splits=study.folds(data), metrics="mae")


def _neighbours(study: Study, ratings: Any) -> None:
    study.section(
        "Error against the number of neighbours",
        "ML-100k, five 80/20 folds. The published CluC-CF has no such number, so its flat line shows nothing. The "
        "published Per-CF has fixed neighbours, unless it takes the best among each item's raters. The defaults are "
        "`CluCCF`, `UserKNN` for Per-CF and `KMeansCF` for Ck-CF.",
    )
    results = sweep("neighbours", (5, 30, 40, 50, 70), lambda k: _measure(study, ratings, k))
    study.table(results, "mae", "neighbours")
    with study.figure("neighbours") as (axes,):
        curves(axes, results, "neighbours", "mae")
    for rival, paper, size in (
        ("Per-CF", "by about 0.035", 0.035),
        ("Ck-CF", "lower", 0),
        (BEST_RATERS, "not compared", 0),
    ):
        leads = [
            of_mean(_lead(results, form, rival, neighbours=40)) for form in FORMS[: 1 if rival == BEST_RATERS else 2]
        ]
        study.claim(f"Its MAE is below that of {rival}", paper, *(Finding(each, size / 2) for each in leads))


def _sparser(study: Study, ratings: Any) -> None:
    study.section("Sparser data", "A random share of ML-100k's ratings, with 40 neighbours; then Netflix-3m1k.")
    results = sweep(
        "share",
        (1.0, 0.75, 0.5, 0.25),
        lambda share: _measure(study, ratings.sample(ratings=round(share * len(ratings)))),
    )
    study.table(results, "mae", "share")
    sparser = {"a quarter of ML-100k": results[results["share"] == 0.25]}
    try:
        netflix = (
            ratings.sample(ratings=0.3)
            if study.is_tiny
            else fr.read_ratings(extra_file("netflix-3m1k/netflix_3m1k.arff"))
        )
    except FileNotFoundError:
        study.claim("Its lead over Per-CF is larger on Netflix-3m1k", "larger", None)
    else:
        sparser["Netflix-3m1k"] = _measure(study, netflix)
        study.table(sparser["Netflix-3m1k"], ["mae"])
    for name, found in sparser.items():
        changes = (of_mean(_lead(found, form) - _lead(results, form, share=1.0)) for form in FORMS)
        study.claim(f"Its lead over Per-CF is larger on {name}", "larger", *map(Finding, changes))
    study.claim("The same on Netflix-5m3k, which is not public", "larger", None)


def _more_users(study: Study) -> None:
    large = study.large("ml-10m")
    study.section(
        "More users",
        f"Random users, which keeps the catalogue and the density as they are: of ML-1M for the error, and of "
        f"{large.name} for the time. Neighbours are found when they are asked for, so the time is that of fitting and "
        "predicting a fifth. Quadratic means an exponent from 1.7 to 2.3.",
    )
    million, models = study.movielens("ml-1m"), {name: model for name, model in _models().items() if "CluC" in name}
    sizes = [million.n_users // part for part in (16, 8, 4, 2, 1)]
    results = sweep("users", sizes, lambda size: _measure(study, million.sample(users=size)))
    study.table(results, "mae", "users")
    gains = (of(results, name, "mae", users=sizes[0]) - of(results, name, "mae", users=sizes[-1]) for name in models)
    study.claim("It is better with more users", "better", *(Finding(of_mean(gain)) for gain in gains))
    times = sweep(
        "users",
        [round(large.ratings.n_users / 2**half) for half in (2, 1.5, 1, 0.5, 0)],
        lambda size: fr.compare(models, splits=study.folds(large.ratings.sample(users=size))[:2], metrics="mae"),
    ).eval("seconds = fit_seconds + predict_seconds")
    with study.figure("users") as (axes,):
        curves(axes, results, "users", "mae")
    slopes = (of_slope(np.log(of(times, name, "users")), np.log(of(times, name, "seconds"))) for name in models)
    study.claim(
        "Its time is quadratic in users",
        "2",
        *(Finding(slope, 1.7, 2.3, ".2f", f" on {large.name}") for slope in slopes),
    )


def run(study: Study) -> None:
    _neighbours(study, study.movielens())
    _sparser(study, study.movielens())
    _more_users(study)
    study.time_claim(CLAIMS["per-cf"], "a little; we allow 1.5 times")
    study.time_claim(CLAIMS["ck-cf"], "faster")
