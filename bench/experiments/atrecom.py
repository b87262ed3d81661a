"""ATRecom (Chen and Wang, 2018)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import FORMS, Study, curves, in_both_forms, lead, of, styles, sweep
from bench.verdicts import Finding, least_of
from bench.workloads import extra_file
from fastrec.evaluation.intervals import of_mean

GRIDS = {
    "Swallow": {"time": [1, 3, 10, 30], "max_length": [2, 3, 4]},
    "MAT": {"centrality": [0, 0.25, 0.5, 1], "n_rounds": [1, 2]},
    "KatzBM25": {"damping": [0.03, 0.1, 0.3, 1, 3, 10, 30], "max_length": [2, 3, 4, 5]},
}
PAPER = {"ATRecom": 0.59, "Swallow": 0.57, "MAT": 0.54, "KatzBM25": 0.50}
PROTOCOLS = {"new tags": {}, "reused tags count": {"exclude_seen": False}, "each post": {"per_post": True}}
NO_RULES = {"min_count": 10**9}


class WithItemShares(fr.TagModel):
    """A baseline with the default ATRecom's additions: the tags of the user's items, and popular tags to fill up."""

    base: Any = None
    weight: float = 0.5

    def _fit(self, tags: Any) -> None:
        self.scores = np.zeros((tags.n_users, tags.n_tags), np.float32)
        for model, weight in ((self.base, 1 - self.weight), (fr.ATRecom(**NO_RULES), self.weight)):
            lists = model.clone().fit(tags).recommend(n=100)
            shares = (lists["score"] / lists.groupby("user")["score"].transform("max")).fillna(0)
            self.scores[tags.users.get_indexer(lists["user"]), tags.tags.get_indexer(lists["tag"])] += weight * shares

    def _score_users(self, users: Any) -> Any:
        return self.catalog_.votes(self.scores[users])


def _forms(**params: Any) -> dict[str, Any]:
    return in_both_forms({"ATRecom": fr.ATRecom()}, **params)


def _measure(models: dict[str, Any], tags: Any, n: int = 5, **options: Any) -> pd.DataFrame:
    """There is one split in time, so a row is a test user."""
    splits, metrics = fr.split.leave_last(tags, 0.2), ["precision", "recall"]
    return fr.compare(models, splits=splits, n=n, metrics=metrics, per_user=True, **options).dropna()


def _tuned_baselines(tags: Any) -> dict[str, Any]:
    tuning = {"metric": "precision", "splits": fr.split.leave_last(fr.split.leave_last(tags, 0.2)[0], 0.2), "n": 5}
    plain = {name: fr.tune(fr.published(name), grid, **tuning).best_model for name, grid in GRIDS.items()}
    weights = {"weight": [0, 0.25, 0.5, 0.75]}
    better = {name: fr.tune(WithItemShares(base=model), weights, **tuning).best_model for name, model in plain.items()}
    return {f"{form} {name}": each[name] for form, each in zip(FORMS, (plain, better), strict=True) for name in each}


def _against_baselines(study: Study, name: str, tags: Any, models: dict[str, Any]) -> None:
    simple = {
        "default ATRecom, no rules": fr.ATRecom(**NO_RULES),
        "popular": fr.PopularTags(),
        "the user's commonest": fr.PopularTags(scope="user"),
    }
    plain = {label: model for label, model in models.items() if not isinstance(model, WithItemShares)}
    results = sweep(
        "protocol",
        PROTOCOLS,
        lambda key: _measure((plain if PROTOCOLS[key] else models) | simple, tags, **PROTOCOLS[key]),
    )
    study.table(results, "precision", "protocol")
    new = results[results["protocol"] == "new tags"]
    for rival in GRIDS:
        size = PAPER["ATRecom"] / PAPER[rival] - 1 if name == "Last.fm" else 0
        gains = (
            lead(new, form, ("ATRecom", rival), "precision") / of(new, f"{form} {rival}", "precision").mean()
            for form in FORMS
        )
        paper = f"by {size:.0%}" if size else "on CiteULike"
        study.claim(
            f"It beats {rival} on {name}", paper, *(Finding(of_mean(g), size / 2, format="+.0%") for g in gains)
        )
    gains = (
        of(new, "published ATRecom", "precision") - of(new, "popular", "precision"),
        lead(new, "default", ("ATRecom", "ATRecom, no rules"), "precision"),
    )
    study.claim(
        f"The rules add to popularity, or to the items' tags, on {name}",
        "implied",
        *(Finding(of_mean(g)) for g in gains),
    )


def _gain(results: pd.DataFrame, form: str, by: str, one: Any, other: Any) -> Any:
    return of_mean(np.subtract(*(of(results, f"{form} ATRecom", "precision", **{by: value}) for value in (one, other))))


def _windows(study: Study, name: str, tags: Any, models: dict[str, Any]) -> None:
    lengths = range(20, 100, 10)
    by_window = sweep("window", lengths, lambda days: _measure(_forms(window=f"{days}D"), tags))
    by_length = sweep("n", (1, 2, 3, 5, 10, 20), lambda n: _measure(models, tags, n))
    with study.figure(name.lower().replace(".", ""), 2) as (left, right):
        for model, style in styles(models).items():
            means = by_length[by_length["model"] == model].groupby("n")[["recall", "precision"]].mean()
            left.plot(means["recall"], means["precision"], **style)
        left.set(xlabel="recall", ylabel="precision", title="lists of 1 to 20 tags")
        curves(right, by_window, "window", "precision", "window length in days")
    leads = (least_of(_gain(by_window, form, "window", 50, days) for days in lengths if days != 50) for form in FORMS)
    study.claim(
        f"The best window is 50 days on {name}", "50", *(Finding(each, remark=" over the best other") for each in leads)
    )
    kinds = {
        "overlapping": {},
        "not overlapping": {"step": "50D"},
        "posts": {"window": None},
        "whole histories": {"window": "20000D", "step": "20000D"},
    }
    results = sweep("baskets", kinds, lambda kind: _measure(_forms(**kinds[kind]), tags))
    study.table(results, "precision", "baskets")
    for other in ("not overlapping", "whole histories"):
        findings = (Finding(_gain(results, form, "baskets", "overlapping", other)) for form in FORMS)
        study.claim(f"Overlapping windows beat {other} on {name}", "its central idea", *findings)


def _denser(tags: Any, least: int) -> Any:
    """Only the items, and then the users, with so many posts."""
    tags = tags.select(tags.matrix.column_degrees[tags.matrix.indices] >= least)
    return tags.select(np.repeat(tags.matrix.degrees >= least, tags.matrix.degrees))


def _density(study: Study, name: str, tags: Any, models: dict[str, Any]) -> None:
    parts = [_denser(tags, least) for least in ((1, 2, 3) if study.is_tiny else (1, 5, 10))]
    densities = {f"{len(part) / part.n_users / part.n_items:.4f}": part for part in parts}
    results = sweep("density", densities, lambda density: _measure(models, densities[density]))
    study.table(results, "precision", "density")
    by_user, keys = results.pivot_table("precision", "user", ["density", "model"]).dropna(), list(densities)
    changes = by_user[keys[-1]] - by_user[keys[0]]
    changes *= np.sign(changes.mean())
    gaps = (of_mean(changes[f"{form} KatzBM25"] - changes[f"{form} ATRecom"]) for form in FORMS)
    study.claim(f"It varies less with density than KatzBM25 on {name}", "less", *map(Finding, gaps))


def _on_one_set(study: Study, name: str, tags: Any) -> None:
    baselines = _tuned_baselines(tags)
    settings = ", ".join(f"`{baselines[f'published {each}']!r}`" for each in GRIDS)
    study.section(
        name,
        "Each user's last fifth of posts is held out, lists hold 5 tags, and intervals are over the test users. The "
        f"baselines are tuned on the last fifth of the training posts: {settings}. Their default forms get what "
        "the default ATRecom adds to its rules, at a tuned weight: the tags of the user's items, and popular tags.",
    )
    for part in (_against_baselines, _windows, _density):
        part(study, name, tags, _forms() | baselines)


def run(study: Study) -> None:
    study.claim("The precisions themselves, for which the paper gives no protocol", "0.50 to 0.66", None)
    study.claim("The results on CiteULike, whose extract is not public", "0.66 to 0.60", None)
    if study.is_tiny:
        _on_one_set(study, "Last.fm", fr.datasets.synthetic_tags((120, 80, 3000)))
        return
    _on_one_set(study, "Last.fm", fr.datasets.load_tags("lastfm-2k"))
    _on_one_set(study, "BibSonomy", fr.read_tags(extra_file("bibsonomy-sample/bib_sample.txt")))
