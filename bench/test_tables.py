"""Splits, tables and other functions

Each is raced against a few lines of pandas or SciPy.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats

import fastrec as fr
from bench import peers
from bench.race import Entrant, Race, on, peer
from bench.workloads import Workload

pytestmark = [pytest.mark.full, on("ml-1m", full=["fresh"])]


def _two(frame: pd.DataFrame, is_test: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
    return frame[~is_test], frame[is_test]


def _folds(frame: pd.DataFrame) -> list[Any]:
    labels = np.random.default_rng(0).permutation(len(frame)) % 5
    return [_two(frame, labels == fold) for fold in range(5)][-1]


SPLITS: dict[str, Callable[[pd.DataFrame], Any]] = {
    "random": lambda frame: _two(frame, np.random.default_rng(0).permutation(len(frame)) < len(frame) // 5),
    "per_user": lambda frame: _two(frame, frame.index.isin(frame.groupby("user").sample(frac=0.2).index)),
    "cold_users": lambda frame: _two(frame, frame["user"].isin(frame["user"].drop_duplicates().sample(frac=0.2))),
    "kfold": _folds,
    "by_time": lambda frame: _two(frame, frame["time"] >= frame["time"].quantile(0.8)),
    "leave_last": lambda frame: _two(frame, frame.index.isin(frame.groupby("user")["time"].idxmax())),
    "last_basket": lambda frame: _two(frame, frame["time"] == frame.groupby("user")["time"].transform("max")),
}


@pytest.mark.parametrize("name", SPLITS)
def test_splits(race: Race, work: Workload, name: str) -> None:
    if not work.ratings.has_times and name in ("by_time", "leave_last", "last_basket"):
        pytest.skip("this data has no times")
    frame, split = work.ratings.events(), getattr(fr.split, name)
    ours = (lambda: list(split(work.ratings))[-1]) if name == "kfold" else lambda: split(work.ratings)
    entrants = [Entrant(call, lambda parts: len(parts[1])) for call in (ours, lambda: SPLITS[name](frame))]
    race(f"split.{name}", entrants[0], "pandas", entrants[1], "test rows", 1)


def _as_matrix(frame: pd.DataFrame) -> scipy.sparse.csr_matrix:
    users, items = (pd.factorize(frame[name])[0] for name in ("user", "item"))
    return scipy.sparse.csr_matrix((frame["rating"].to_numpy("float32"), (users, items)))


def _as_frame(matrix: scipy.sparse.csr_matrix, ratings: fr.Ratings, times: Any) -> pd.DataFrame:
    pairs = matrix.tocoo()
    return pd.DataFrame(
        {"user": ratings.users[pairs.row], "item": ratings.items[pairs.col], "rating": pairs.data, "time": times}
    )


def _biases(frame: pd.DataFrame) -> Any:
    left = frame["rating"] - frame["rating"].mean()
    by_item = left.groupby(frame["item"])
    return (left - by_item.transform("sum") / (by_item.transform("size") + 5)).groupby(frame["user"]).mean()


@pytest.mark.parametrize(
    "job", ["Ratings from a frame", "to_frame", "events", "sample", "Baskets from lists", "Popular fit", "Bias fit"]
)
def test_tables(race: Race, work: Workload, job: str) -> None:
    ratings, matrix, times = work.ratings, work.ratings.to_csr(), work.ratings.times
    frame, lists = ratings.to_frame().sample(frac=1, random_state=0), list(fr.Baskets(ratings))
    if job == "Bias fit" and ratings.is_implicit:
        pytest.skip("this race needs ratings")
    ours, theirs = {
        "Ratings from a frame": (lambda: fr.Ratings(frame, time=False), lambda: _as_matrix(frame)),
        "to_frame": (ratings.to_frame, lambda: _as_frame(matrix, ratings, times)),
        "events": (ratings.events, lambda: frame.sort_values([name for name in ("user", "time") if name in frame])),
        "sample": (lambda: ratings.sample(ratings=0.5), lambda: frame.sample(frac=0.5)),
        "Baskets from lists": (lambda: fr.Baskets(lists), lambda: pd.factorize(pd.Series(lists).explode())),
        "Popular fit": (lambda: fr.Popular().fit(ratings), frame["item"].value_counts),
        "Bias fit": (lambda: fr.Bias().fit(ratings), lambda: _biases(frame)),
    }[job]
    race(job, Entrant(ours), "pandas", Entrant(theirs), goal=1)


def test_genre_profiles(race: Race, work: Workload) -> None:
    if (attributes := work.ratings.item_attributes) is None or "genres" not in attributes:
        pytest.skip("this race needs genres")
    frame = work.ratings.to_frame()

    def plain() -> Any:
        return (
            frame.merge(attributes["genres"].explode(), left_on="item", right_index=True)
            .groupby(["user", "genres"])["rating"]
            .mean()
        )

    race("genre_profiles", Entrant(lambda: fr.genre_profiles(work.ratings)), "pandas", Entrant(plain), goal=1)


def test_judging_a_frame_of_lists(race: Race, work: Workload) -> None:
    lists, truth = fr.Popular().fit(work.train).recommend(), work.test.to_frame()

    def plain() -> float:
        return len(lists.merge(truth, on=["user", "item"])) / 10 / truth["user"].nunique()

    ours = Entrant(lambda: fr.evaluate(lists, work.test, metrics="precision")["precision"], float)
    race("evaluate a frame of lists", ours, "pandas", Entrant(plain, float), "precision", 1)


def test_significance(race: Race, work: Workload) -> None:
    results = fr.compare({"a": fr.Popular(), "b": fr.ItemKNN()}, splits=[(work.train, work.test)], per_user=True)

    def plain() -> float:
        gaps = results.pivot_table("ndcg", "user", "model").eval("b - a").dropna().to_numpy()
        for signs in np.random.default_rng(0).spawn(20):
            signs.choice([-1.0, 1.0], (100, len(gaps))) @ gaps
        return scipy.stats.bootstrap(
            [gaps], np.mean, n_resamples=2000, batch=100, method="percentile"
        ).confidence_interval.low

    ours = Entrant(lambda: fr.significance(results, "a")["low"].item(), float)
    race("significance", ours, "SciPy", Entrant(plain, float), "lower end", 1)


@on("ml-100k", full=["fresh"])
def test_tune(race: Race, rated: Workload) -> None:
    if len(rated.ratings) > 200_000:
        pytest.skip("Surprise takes minutes at this size")
    surprise, data = peer("scikit-surprise", "surprise"), peers.surprise_dataset(rated.ratings)
    search = peer("scikit-surprise", "surprise.model_selection").GridSearchCV(
        surprise.SVD, {"n_factors": [8, 32]}, ["rmse"], 3, True, n_jobs=-1
    )
    ours = Entrant(lambda: fr.tune(fr.LFM(), {"n_factors": [8, 32]}, rated.ratings), lambda tuning: tuning.best_score)
    race("tune", ours, "Surprise", Entrant(lambda: search.fit(data), lambda _: search.best_score["rmse"]), "RMSE")


def test_write_report(race: Race, work: Workload, tmp_path: Path) -> None:
    results = fr.compare([fr.Popular(), fr.Popular(dislikes=False)], work.ratings, 2, metrics="ndcg")

    def plain() -> None:
        groups, figure = (
            results.groupby("model")[["ndcg", "fit_seconds"]],
            peer("matplotlib.figure").Figure(layout="constrained"),
        )
        groups.mean().plot.barh(xerr=groups.sem(), subplots=True, ax=figure.subplots(1, 2))
        figure.savefig(tmp_path / "plot.svg")
        groups.agg(["mean", "sem"]).to_html(tmp_path / "plain.html")

    race(
        "write_report",
        Entrant(lambda: fr.write_report(results, tmp_path / "page.html")),
        "pandas",
        Entrant(plain),
        goal=1,
    )


def _as_tags(work: Workload) -> pd.DataFrame:
    """One or two tags for each of up to 300,000 pairs, which follow from the item."""
    frame = work.ratings.to_frame()[["user", "item"]][:300_000]
    codes = pd.factorize(frame["item"])[0]
    both = [frame.assign(tag=codes % 997), frame.assign(tag=1000 + codes % 89)[::2]]
    return pd.concat(both, ignore_index=True).assign(tag=lambda rows: "tag " + rows["tag"].astype(str))


@pytest.mark.parametrize(
    "job", ["read_tags", "read_attributes", "read_baskets, long", "PopularTags fit", "suggest", "frequent_by_user"]
)
def test_tags_and_other_readers(race: Race, work: Workload, job: str, tmp_path: Path) -> None:
    frame, path = _as_tags(work), tmp_path / "file.csv"
    items = frame.groupby("item")["tag"].agg(genres=lambda tags: "|".join(tags[:2]), title="first", price="size")
    {"read_attributes": items.reset_index(), "read_tags": frame}.get(
        job, frame[["user", "item"]].rename(columns={"user": "basket"})
    ).to_csv(path, index=False)
    tags, tag = fr.Tags(frame), frame["tag"][0]
    model = fr.ATRecom().fit(tags)

    def read() -> pd.DataFrame:
        return pd.read_csv(path, engine="pyarrow")

    def with_it() -> Any:
        return frame[frame["tag"] == tag][["user", "item"]].merge(frame)["tag"].value_counts()[:10]

    ours, theirs = {
        "read_tags": (lambda: fr.read_tags(path), lambda: read().drop_duplicates().astype("category")),
        "read_attributes": (
            lambda: fr.read_attributes(path),
            lambda: read().set_index("item")["genres"].str.split("|"),
        ),
        "read_baskets, long": (lambda: fr.read_baskets(path), lambda: read().groupby("basket")["item"].agg(list)),
        "PopularTags fit": (lambda: fr.PopularTags().fit(tags), lambda: frame.value_counts(["user", "tag"])),
        "suggest": (lambda: model.suggest([tag]), with_it),
        "frequent_by_user": (
            tags.frequent_by_user,
            lambda: frame.value_counts(["user", "tag"]).groupby("user").head(5),
        ),
    }[job]
    race(job, Entrant(ours), "pandas", Entrant(theirs), goal=1)
