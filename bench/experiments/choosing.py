"""Every default, side by side"""

import numpy as np
import pandas as pd

import fastrec as fr
from bench import workloads
from bench.experiments.study import Study, of
from fastrec.evaluation.intervals import of_mean
from fastrec.models.papers import by_name

# Factors that were fitted to ratings say how much a user would like an item, not whether the user would choose it.
NOT_FOR_LISTS = ("Popular", "Bias", "LFM", "BayesianLFM", "KLFM")


def _models(ratings: fr.Ratings) -> dict[str, fr.Model]:
    models = {name: model for name in fr.MODELS if isinstance(model := by_name(name), fr.Model)}
    left_out = ["CategoryCF"] * (ratings.item_attributes is None or "genres" not in ratings.item_attributes)
    left_out += ["EASE"] * (ratings.n_items > 20_000)
    left_out += ["Bias", "BayesianLFM", "KLFM"] * ratings.is_implicit
    return {
        name: model
        for name, model in {**models, "implicit LFM": fr.LFM(feedback="implicit")}.items()
        if name not in left_out
    }


def _public_sets(study: Study) -> None:
    study.section(
        "Public data",
        "ML-100k's error is the mean over its folds u1 to u5, and its lists are on the split ua. ML-1M is split "
        "90/10 at random, and Last.fm's play counts 80/20 for each user. Lists hold 10 items, and on MovieLens "
        "ratings of 3 and more are relevant.",
    )
    million, columns = study.movielens("ml-1m"), {}
    jobs = {
        "ML-1M": ([fr.split.random(million, 0.1)], 3, ["rmse", "mae", "precision", "fit_seconds", "predict_seconds"])
    }
    if not study.is_tiny:
        u, ua = (fr.datasets.load_splits("ml-100k", name) for name in ("u", "ua"))
        plays = [fr.split.per_user(fr.datasets.load("lastfm-2k"))]
        jobs = {
            "u1-u5": (u, 3, ["rmse", "mae"]),
            "ua": (ua, 3, ["precision", "recall"]),
            **jobs,
            "Last.fm": (plays, None, ["precision"]),
        }
    for name, (splits, relevant, metrics) in jobs.items():
        means = fr.compare(_models(splits[0][0]), splits=splits, relevant=relevant).groupby("model", sort=False).mean()
        for metric in metrics:
            label = {"fit_seconds": "fit (s)", "predict_seconds": "evaluate (s)"}.get(metric, metric)
            columns[f"{name} {label}"] = means[metric].round(3 if "seconds" in metric else 4)
    study.frame(pd.DataFrame(columns).reset_index())


def _other_shapes(study: Study) -> None:
    study.section(
        "Other shapes",
        "Synthetic inputs, split 90/10: RMSE / nDCG at 10, as means over users. Defaults were mended against the "
        "awkward ones; the fresh ones are drawn from `--seed`. A figure is marked WORSE if its 95% interval trails "
        "`Bias`, or for lists `Popular`. A blank does not apply or does not fit.",
    )
    columns = {}
    for name in (
        ["awkward:500-ratings"] if study.is_tiny else [*workloads.AWKWARD, *workloads.expanded("fresh", study.seed)]
    ):
        work, cells = workloads.load(name), {}
        results = fr.compare(_models(work.train), splits=[(work.train, work.test)], per_user=True)
        for model in results["model"].unique():
            figures = []
            for metric, baseline, sign in (("rmse", "Bias", 1), ("ndcg", "Popular", -1)):
                own = of(results, model, metric) if metric in results else np.full(1, np.nan)
                applies = not pd.isna(own).all() and (metric == "rmse" or model not in NOT_FOR_LISTS[1:])
                gaps = sign * (own - of(results, baseline, metric)) if applies else []  # NaN for a user with no target
                is_worse = applies and of_mean(gaps).low > 0
                figures.append(f"{np.nanmean(own):.3f}{' WORSE' * is_worse}" if applies else "-")
            cells[model] = " / ".join(figures)
        columns[name] = cells
    study.frame(pd.DataFrame(columns).rename_axis("model").reset_index())


def run(study: Study) -> None:
    _public_sets(study)
    _other_shapes(study)
