"""BCF (Wang and Liu, 2017)"""

from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench.experiments.study import FORMS, Study, curves, in_both_forms, lead, of, sweep
from bench.verdicts import Finding, exactly, least_of
from fastrec.evaluation.intervals import of_mean

PAPER = pd.DataFrame(
    [
        ["CF", 0.8415, 0.1, 0.1172],
        ["ICP", 0.8377, 0.1, 0.118],
        ["NCF", 2.589, 0.1246, 0.1479],
        ["BCF", 0.8054, 0.1323, 0.1586],
    ],
    columns=["the paper", "mae", "precision", "recall"],
)
DEFAULTS = {"CF": fr.UserKNN(), "ICP": fr.CategoryCF(), "NCF": fr.RandomWalkCF()}


def _main_table(study: Study, ratings: Any) -> None:
    study.section(
        "The main table",
        "ML-100k, ten splits with 10 random test ratings a user. Lists hold 10 items, and ratings of 3 and more are "
        "relevant. The paper's precisions of exactly 0.1 suggest that it averages over only the users with a hit, so "
        "both averages are given, and both ways to rank. The defaults of CF, ICP and NCF are `UserKNN`, `CategoryCF` "
        "and `RandomWalkCF`, which have every improvement of `BCF` but its communities and its cold start.",
    )
    splits = [fr.split.per_user(ratings, 10, random_state=seed) for seed in range(2 if study.is_tiny else 10)]
    models = in_both_forms(DEFAULTS | {"BCF": fr.BCF()})
    models |= {f"{name}, ranked by rating": model.clone(rank_by="rating") for name, model in list(models.items())[:4]}
    users, metrics = fr.compare(models, splits=splits, relevant=3, per_user=True), ["mae", "precision", "recall"]
    with_hit = users[metrics[1:]].where(users["precision"] > 0).add_suffix(", users with a hit")
    results = (
        users[["model", "fold", *metrics]].join(with_hit).groupby(["model", "fold"], sort=False, as_index=False).mean()
    )
    study.frame(PAPER)
    study.table(results, [*metrics, *with_hit])
    paper = PAPER.set_index("the paper")
    for metric, rival in (("mae", "CF"), ("mae", "ICP"), ("precision", "CF"), ("precision", "NCF"), ("recall", "NCF")):
        size = abs(paper[metric]["BCF"] - paper[metric][rival])
        findings = (Finding(of_mean(lead(results, form, ("BCF", rival), metric)), size / 2) for form in FORMS)
        study.claim(f"BCF beats {rival} in {metric.replace('mae', 'MAE')}", f"by {size:.4f}", *findings)


def _communities(study: Study, ratings: Any) -> None:
    study.section(
        "Communities and their features",
        "All of ML-100k. A count holds if it is within a quarter of the paper's. For the correlation, each of 20 "
        "draws takes 1,000 random pairs (u, v), and sets the cosine of their ratings against S_a of u and v's "
        "smallest community with five features. It holds within 0.1.",
    )
    with study.figure("density") as (axes,):
        curve = fr.link_communities(ratings).curve
        axes.step(curve["threshold"], curve["density"], where="post")
        axes.set(xlabel="similarity threshold", ylabel="partition density")
    model = fr.published("BCF-attr", min_features=1 if study.is_tiny else 5).fit(ratings)
    communities = model.communities_
    featured = communities[communities["features"].map(len) >= model.min_features].reset_index()
    for text, paper, count in (
        ("communities", 257, len(communities)),
        ("communities with five features", 162, len(featured)),
    ):
        study.claim(f"The number of {text}", str(paper), Finding(exactly(count), 0.75 * paper, 1.25 * paper, ".0f"))
    home = featured["users"].explode().reset_index().groupby("users")["index"].min()
    rows = ratings.to_csr().toarray()
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    match, rng, correlations = (
        model.match_.similarity(model.user_leaves_.astype(np.float32)),
        np.random.default_rng(0),
        [],
    )
    for _ in range(20):
        u, v = rng.integers(len(rows), size=1000), rng.choice(home.index, 1000)
        others = ratings.users.get_indexer(v)
        cosines, matches = (rows[u] * rows[others]).sum(axis=1), match[u, home[v]]
        correlations.append(np.corrcoef(cosines[u != others], matches[u != others])[0, 1])
    study.claim(
        "Attribute similarity follows rating similarity",
        "0.472",
        Finding(of_mean(correlations), 0.372, 0.572, ".3f"),
    )


def _deletion(study: Study, ratings: Any) -> None:
    study.section(
        "Deleting users' ratings",
        "ML-100k. Each of 100 rounds holds out 10 ratings a user, deletes a share of the rest from 50 random users, "
        "and tests on those users. ICP counts as flat if a figure moves by less than a tenth.",
    )
    models = in_both_forms(DEFAULTS | {"BCF-attr": fr.BCF()})

    def thinned(seed: int, share: float) -> Any:
        rng, (train, test) = np.random.default_rng(seed), fr.split.per_user(ratings, 10, random_state=seed)
        chosen = rng.choice(ratings.n_users, 50, replace=False)
        is_deleted = np.isin(train.matrix.row_of_entries, chosen) & (rng.random(len(train)) < share)
        return train.select(~is_deleted), test.select(np.isin(test.matrix.row_of_entries, chosen))

    def measure(percent: int) -> pd.DataFrame:
        splits = [thinned(seed, percent / 100) for seed in range(2 if study.is_tiny else 100)]
        return fr.compare(models, splits=splits, relevant=3, metrics=["mae", "precision"])

    percents = (0, 80) if study.is_tiny else (0, 5, 10, 20, 40, 60, 80)
    results = sweep("deleted", percents, measure)
    study.table(results, "precision", "deleted", 3)
    with study.figure("deletion", 2) as all_axes:
        for axes, metric in zip(all_axes, ("mae", "precision"), strict=True):
            curves(axes, results, "deleted", metric)
            axes.set_xlabel("ratings deleted (%)")
    for metric, rival in (("mae", "CF"), ("precision", "CF"), ("precision", "NCF")):
        leads = (
            least_of(of_mean(lead(results, form, ("BCF-attr", rival), metric, deleted=p)) for p in percents)
            for form in FORMS
        )
        findings = (Finding(each, remark=" at the worst share") for each in leads)
        study.claim(
            f"BCF-attr beats {rival} in {metric.replace('mae', 'MAE')} as ratings are deleted", "throughout", *findings
        )
    falls = (
        np.subtract(*(lead(results, form, ("BCF-attr", "NCF"), "precision", deleted=p) for p in (0, 80)))
        for form in FORMS
    )
    study.claim("Its precision falls faster than NCF's", "faster", *(Finding(of_mean(fall)) for fall in falls))
    for metric in ("mae", "precision"):
        pairs = ([of(results, f"{form} ICP", metric, deleted=p) for p in (0, 80)] for form in FORMS)
        findings = (Finding(of_mean((after - before) / before.mean()), -0.1, 0.1, "+.0%") for before, after in pairs)
        study.claim(f"ICP's {metric.replace('mae', 'MAE')} stays flat", "flat", *findings)


def _cold_users(study: Study) -> None:
    study.section(
        "Users with attributes only",
        "Five folds of users are held out whole. Shuffling gives each user another's attributes. The paper has no "
        "such test.",
    )
    for name in ("ml-100k", "ml-1m"):
        ratings = study.movielens(name)
        people, splits = ratings.user_attributes, list(fr.split.kfold(ratings, by_user=True))
        shuffled = people.sample(frac=1, random_state=0).set_axis(people.index)
        models = {"Popular": fr.Popular(), **in_both_forms({"BCF-attr": fr.BCF()})}
        mixed = [(fr.Ratings(train, user_attributes=shuffled), test) for train, test in splits]
        frames = [(train.to_frame(), test.to_frame()) for train, test in splits]
        errors = [
            (b["item"].map(a.groupby("item")["rating"].mean()).fillna(a["rating"].mean()) - b["rating"]).abs().mean()
            for a, b in frames
        ]
        results = pd.concat(
            [
                pd.DataFrame({"model": "item means", "mae": errors}),
                fr.compare(models, splits=splits, relevant=3),
                fr.compare({"default BCF-attr, shuffled": fr.BCF()}, splits=mixed, relevant=3),
            ]
        )
        study.parts.append(f"{name}:")
        study.table(results, ["mae", "precision"])
        gains = (
            of(results, f"{form} BCF-attr", "precision") / of(results, "Popular", "precision") - 1 for form in FORMS
        )
        study.claim(
            f"Attributes alone beat popularity on {name}",
            "implied",
            *(Finding(of_mean(g), format="+.1%") for g in gains),
        )


def run(study: Study) -> None:
    ratings = study.movielens()
    _main_table(study, ratings)
    _communities(study, ratings)
    _deletion(study, ratings)
    _cold_users(study)
