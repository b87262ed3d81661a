"""CluC-CF (Wang, Zhang, Wu and Pan, 2016)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import Study, curves, is_positive, of, spread, sweep
from bench.workloads import extra_file
from fastrec import plots

FORMS = ("CluC-CF", "CluCCF")
BEST_RATERS = "Per-CF, best raters"


def _models(k: int = 40) -> dict[str, Any]:
    return {
        "Per-CF": fr.published("Per-CF", n_neighbors=k),
        BEST_RATERS: fr.published("Per-CF", n_neighbors=k, neighbors="raters"),
        "Ck-CF": fr.published("Ck-CF", n_neighbors=k),
        "CluC-CF": fr.published("CluC-CF"),
        "CluCCF": fr.CluCCF(n_neighbors=k),
    }


def _lead(results: pd.DataFrame, form: str, rival: str = "Per-CF", **where: Any) -> np.ndarray:
    return of(results, rival, "mae", **where) - of(results, form, "mae", **where)


def run(study: Study) -> None:
    ratings = study.movielens()

    def measure(data: Any, k: int = 40) -> pd.DataFrame:
        results = fr.compare(_models(k), splits=study.folds(data), metrics="mae")
        return results.assign(milliseconds=1000 * (results["fit_seconds"] + results["predict_seconds"]))

    study.section(
        "Error against the number of neighbours",
        "ML-100k, five 80/20 folds. CluC-CF is the published form, which has no such number, and CluCCF our default. "
        "Per-CF has fixed neighbours; the second row takes the best among each item's raters.",
    )
    results = sweep("neighbours", (5, 30, 40, 50, 70), lambda k: measure(ratings, k))
    study.table(results, "mae", "neighbours")
    with study.figure("neighbours") as (axes,):
        curves(axes, results, "neighbours", "mae")
    for rival, paper, margin in (
        ("Per-CF", "about 0.035 lower", 0.03),
        ("Ck-CF", "lower", 0),
        (BEST_RATERS, "not compared", 0),
    ):
        leads = [_lead(results, form, rival, neighbours=40) for form in FORMS]
        study.claim(
            f"Its MAE is below {rival}", paper, *((f"lead {spread(d)}", is_positive(d - margin)) for d in leads)
        )
    ranges = [np.ptp(results[results["model"] == form].groupby("neighbours")["mae"].mean()) for form in FORMS]
    study.claim("It does not depend on a neighbour count", "flat", *((f"range {r:.4f}", r < 0.005) for r in ranges))

    study.section("Sparser data", "A random share of ML-100k's ratings, with 40 neighbours; then Netflix-3m1k.")
    results = sweep(
        "share", (1.0, 0.75, 0.5, 0.25), lambda share: measure(ratings.sample(ratings=round(share * len(ratings))))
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
        sparser["Netflix-3m1k"] = measure(netflix)
        study.table(sparser["Netflix-3m1k"], ["mae"])
    for name, found in sparser.items():
        pairs = [(_lead(found, form), _lead(results, form, share=1.0)) for form in FORMS]
        findings = ((f"lead {a.mean():.4f} against {b.mean():.4f}", is_positive(a - b)) for a, b in pairs)
        study.claim(f"Its lead over Per-CF is larger on {name}", "larger", *findings)
    study.claim("The same on Netflix-5m3k, which is not public", "larger", None)

    study.section(
        "More users",
        "Random users of ML-1M, which keeps the catalogue and the density as they are. Neighbours are found when "
        "they are asked for, so the time is that of fitting and predicting together. Quadratic means an exponent "
        "from 1.7 to 2.3.",
    )
    million = study.movielens("ml-1m")
    sizes = [million.n_users // part for part in (16, 8, 4, 2, 1)]
    results = sweep("users", sizes, lambda size: measure(million.sample(users=size)))
    study.table(results, "mae", "users")
    with study.figure("users", 2) as (left, right):
        curves(left, results, "users", "mae")
        curves(right, results, "users", "milliseconds")
        plots.log_axes(right)
    gains = [of(results, form, "mae", users=sizes[0]) - of(results, form, "mae", users=sizes[-1]) for form in FORMS]
    study.claim(
        "It is better with more users", "better", *((f"MAE falls by {spread(g)}", is_positive(g)) for g in gains)
    )
    times = results.groupby(["users", "model"])["milliseconds"].median().unstack()
    for rival, text, low, high in (("Per-CF", "a little above", 1, 1.5), ("Ck-CF", "below", 0, 1)):
        ratios = [times[form].iloc[-1] / times[rival].iloc[-1] for form in FORMS]
        study.claim(f"Its time is {text} {rival}'s", text, *((f"{r:.2f} times", low < r < high) for r in ratios))
    slopes = [np.polyfit(np.log(sizes[-3:]), np.log(times[form].iloc[-3:]), 1)[0] for form in FORMS]
    study.claim("Its time is quadratic in users", "2", *((f"exponent {s:.2f}", 1.7 <= s <= 2.3) for s in slopes))
