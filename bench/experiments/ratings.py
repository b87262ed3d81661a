"""Predicted ratings, beside the published records"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import fastrec as fr
from bench import workloads
from bench.experiments.study import Study
from fastrec_kernels.runtime.jit import timed

_SETTINGS = ((32, 100), (16, 400), (32, 400), (64, 300))


def _rmse(model: Any, train: fr.Ratings, test: fr.Ratings) -> float:
    return round(fr.evaluate(model.fit(train), test, metrics="rmse")["rmse"], 4)


def _bare(ratings: fr.Ratings) -> fr.Ratings:
    return fr.Ratings(ratings.to_frame(), time=False)


def _protocols(study: Study) -> dict[str, tuple[Any, str]]:
    if study.is_tiny:
        return {"synthetic": (fr.split.random(study.movielens()), "")}
    douban = [fr.read_ratings(workloads.extra_file(f"douban/{part}.csv")) for part in ("train", "test")]
    films = fr.read_ratings(workloads.extra_file("movietweetings/ratings.dat"))
    return {
        "ML-100k, u1": (fr.datasets.load_splits("ml-100k", "u")[0], "0.8808 (myFM); 0.8889 (GLocal-K, no times)"),
        "ML-1M, 90/10": (fr.split.random(study.movielens("ml-1m"), 0.1), "0.8140 (myFM); 0.8227 (GLocal-K, no times)"),
        "Douban": (douban, "0.7208 (GLocal-K)"),
        "MovieTweetings, 90/10": (fr.split.random(films, 0.1), ""),
        "ML-1M, the last tenth in time": (fr.split.by_time(study.movielens("ml-1m"), 0.1), ""),
    }


def _records(study: Study) -> None:
    study.section(
        "Published protocols",
        "RMSE on the test part. `BayesianLFM()` sees times and attributes where the data has them. *Tuned* is the best "
        f"of {len(_SETTINGS)} pairs of `n_factors` and `n_epochs` on a tenth of the training part. The 90/10 splits "
        "are our own draws, so a lead of a few thousandths over a published figure proves little.",
    )
    rows = []
    for name, ((train, test), published) in _protocols(study).items():
        default, seconds = timed(lambda: _rmse(fr.BayesianLFM(), train, test))  # noqa: B023
        row = {"protocol": name, "Bias": _rmse(fr.Bias(), train, test), "LFM": _rmse(fr.LFM(), train, test)}
        row |= {"ratings alone": _rmse(fr.BayesianLFM(), _bare(train), test), "BayesianLFM": default}
        row |= {"seconds": round(seconds, 1), "twice the sweeps": _rmse(fr.BayesianLFM(n_epochs=200), train, test)}
        if published:
            validation = fr.split.random(train, 0.1, random_state=5)
            best = min(_SETTINGS, key=lambda s: _rmse(fr.BayesianLFM(n_factors=s[0], n_epochs=s[1]), *validation))
            row["tuned"] = f"{_rmse(fr.BayesianLFM(n_factors=best[0], n_epochs=best[1]), train, test):.4f} {best}"
        rows.append({**row, "published": published})
    study.frame(pd.DataFrame(rows))


def _cold_users(study: Study) -> None:
    study.section(
        "Users without ratings",
        "A random fifth of the users keep their attributes and lose every rating. RMSE on those ratings, and the size "
        "of the saved model.",
    )
    rows = []
    for name in ["synthetic"] if study.is_tiny else ["ml-100k", "ml-1m"]:
        ratings = study.movielens(name)
        is_cold = np.repeat(np.random.default_rng(0).random(ratings.n_users) < 0.2, ratings.matrix.degrees)
        for model in (fr.Bias(), fr.LFM(), fr.BCF(), fr.BayesianLFM()):
            error = _rmse(model, ratings.select(~is_cold), ratings.select(is_cold))
            with tempfile.TemporaryDirectory() as folder:
                model.save(file := Path(folder, "model"))
                rows.append(
                    {"data": name, "model": repr(model), "RMSE": error, "MB": round(file.stat().st_size / 1e6, 1)}
                )
    study.frame(pd.DataFrame(rows))


def run(study: Study) -> None:
    _records(study)
    _cold_users(study)
