"""ATRecom (Chen and Wang, 2018)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import Study, curves, is_positive, of, spread, sweep
from bench.workloads import extra_file

FORMS = ("ATRecom", "default ATRecom")
GRIDS = {
    "Swallow": {"time": [1, 3, 10, 30], "max_length": [2, 3, 4]},
    "MAT": {"centrality": [0, 0.25, 0.5, 1], "n_rounds": [1, 2]},
    "KatzBM25": {"damping": [0.03, 0.1, 0.3, 1, 3, 10, 30], "max_length": [2, 3, 4, 5]},
}
PAPER = {"ATRecom": 0.59, "Swallow": 0.57, "MAT": 0.54, "KatzBM25": 0.50}
PROTOCOLS = {"new tags": {}, "reused tags count": {"exclude_seen": False}, "each post": {"per_post": True}}


def _forms(**params: Any) -> dict[str, Any]:
    return dict(zip(FORMS, (fr.published("ATRecom", **params), fr.ATRecom(**params)), strict=True))


def _measure(models: dict[str, Any], tags: Any, n: int = 5, **options: Any) -> pd.DataFrame:
    """There is one split in time, so the spread is over five equal groups of its test users."""
    users = fr.compare(models, splits=fr.split.leave_last(tags, 0.2), n=n, per_user=True, **options).dropna()
    users["fold"] = users.groupby("model").cumcount() % 5
    return users.groupby(["model", "fold"], sort=False, as_index=False)[["precision", "recall"]].mean()


def _tuned_baselines(tags: Any) -> dict[str, Any]:
    validation = fr.split.leave_last(fr.split.leave_last(tags, 0.2)[0], 0.2)
    return {
        name: fr.tune(fr.published(name), grid, metric="precision", splits=validation, n=5).best_model
        for name, grid in GRIDS.items()
    }


def _denser(tags: Any, least: int) -> Any:
    """Only the items, and then the users, with so many posts."""
    tags = tags.select(tags.matrix.column_degrees[tags.matrix.indices] >= least)
    return tags.select(np.repeat(tags.matrix.degrees >= least, tags.matrix.degrees))


def _on_one_set(study: Study, name: str, tags: Any) -> None:
    baselines = _tuned_baselines(tags)
    settings = ", ".join(map(repr, baselines.values()))
    study.section(
        name,
        "Each user's last fifth of posts is held out, and lists hold 5 tags. The spread is over five groups of test "
        "users, and each user counts once. The baselines are tuned on the last fifth of the training posts: "
        f"{settings}.",
    )
    models = {
        **_forms(),
        **baselines,
        "popular": fr.PopularTags(),
        "the user's commonest": fr.PopularTags(scope="user"),
    }
    results = sweep("protocol", PROTOCOLS, lambda protocol: _measure(models, tags, **PROTOCOLS[protocol]))
    study.table(results, "precision", "protocol")
    new = results[results["protocol"] == "new tags"]
    for rival in baselines:
        leads = [of(new, form, "precision") - of(new, rival, "precision") for form in FORMS]
        paper = f"{PAPER['ATRecom']} to {PAPER[rival]}" if name == "Last.fm" else "on CiteULike"
        study.claim(f"It beats {rival} on {name}", paper, *((f"lead {spread(d)}", is_positive(d)) for d in leads))

    by_window = sweep("window", range(20, 100, 10), lambda days: _measure(_forms(window=f"{days}D"), tags))
    by_length = sweep("n", (1, 2, 3, 5, 10, 20), lambda n: _measure(models, tags, n))
    with study.figure(name.lower().replace(".", ""), 2) as (left, right):
        for model, points in by_length[by_length["model"] != "the user's commonest"].groupby("model", sort=False):
            means = points.groupby("n")[["recall", "precision"]].mean()
            left.plot(means["recall"], means["precision"], "o-", markersize=3, label=model)
        left.set(xlabel="recall", ylabel="precision", title="lists of 1 to 20 tags")
        curves(right, by_window, "window", "precision", "window length in days")
    means = by_window.groupby(["window", "model"])["precision"].mean().unstack()
    findings: Any = []
    for form in FORMS:
        best, worst = means[form].idxmax(), means[form].idxmin()
        lead = of(by_window, form, "precision", window=50) - of(by_window, form, "precision", window=worst)
        findings.append((f"best at {best}; 50 leads the worst by {spread(lead)}", best == 50 and is_positive(lead)))
    study.claim(f"The best window is 50 on {name}", "50", *findings)

    kinds = {
        "overlapping": {},
        "not overlapping": {"step": "50D"},
        "posts": {"window": None},
        "whole histories": {"window": "20000D", "step": "20000D"},
    }
    results = sweep("baskets", kinds, lambda kind: _measure(_forms(**kinds[kind]), tags))
    study.table(results, "precision", "baskets")
    for other in ("not overlapping", "whole histories"):
        leads = [
            of(results, f, "precision", baskets="overlapping") - of(results, f, "precision", baskets=other)
            for f in FORMS
        ]
        study.claim(
            f"Overlapping windows beat {other} on {name}",
            "its central idea",
            *((f"lead {spread(d)}", is_positive(d)) for d in leads),
        )

    parts = [_denser(tags, least) for least in ((1, 2, 3) if study.is_tiny else (1, 5, 10))]
    densities = {f"{len(part) / part.n_users / part.n_items:.4f}": part for part in parts}
    results = sweep("density", densities, lambda density: _measure({**_forms(), **baselines}, densities[density]))
    study.table(results, "precision", "density")
    ranges = results.groupby(["model", "density"])["precision"].mean().groupby("model").agg(np.ptp)
    findings = (
        (f"range {ranges[form]:.4f} against {ranges['KatzBM25']:.4f}", ranges[form] < ranges["KatzBM25"])
        for form in FORMS
    )
    study.claim(f"It varies less with density than KatzBM25 on {name}", "less", *findings)


def run(study: Study) -> None:
    study.claim("The precisions themselves, for which the paper gives no protocol", "0.50 to 0.66", None)
    study.claim("The results on CiteULike, whose extract is not public", "0.66 to 0.60", None)
    _on_one_set(
        study,
        "Last.fm",
        fr.datasets.synthetic_tags((120, 80, 3000)) if study.is_tiny else fr.datasets.load_tags("lastfm-2k"),
    )
    try:
        bibsonomy = None if study.is_tiny else fr.read_tags(extra_file("bibsonomy-sample/bib_sample.txt"))
    except FileNotFoundError:
        bibsonomy = None
    if bibsonomy is None:
        study.claim("The results on BibSonomy, which is not on this machine", "", None)
    else:
        _on_one_set(study, "BibSonomy", bibsonomy)
