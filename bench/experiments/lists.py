"""Lists on real logs, beside the published records"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

import fastrec as fr
from bench import workloads
from bench.experiments.study import Study
from fastrec.data.times import to_seconds
from fastrec.models.papers import by_name
from fastrec_kernels.runtime.forks import imported
from fastrec_kernels.runtime.jit import timed
from fastrec_kernels.runtime.threads import available

_MODELS = ("Popular", "Blend", "EASE", "ALS", "ItemKNN", "UserKNN", "RandomWalkCF", "KMeansCF", "CluCCF", "BCF")
_DAY = 86_400


def _of_known_users(train: fr.Ratings, test: fr.Ratings) -> tuple[fr.Ratings, fr.Ratings]:
    return train, test.select(np.repeat(test.users.isin(train.users), test.matrix.degrees))


def _last_days(ratings: fr.Ratings, days: int) -> tuple[fr.Ratings, fr.Ratings]:
    return fr.split.by_time(ratings, cutoff=float(to_seconds(ratings.times).max() - days * _DAY))  # type: ignore[arg-type]


def _read(relative: str) -> fr.Ratings:
    return fr.read_ratings(workloads.extra_file(relative))


def _next_film() -> Any:
    ratings = fr.datasets.load("ml-1m")
    return fr.split.leave_last(ratings.select(ratings.matrix.column_degrees[ratings.matrix.indices] >= 5))


def _groceries() -> fr.Ratings:
    orders = workloads.extra_file("fimi/retail.dat").read_text().splitlines()[-10_000:]
    rows = [(order, item) for order, line in enumerate(orders) for item in line.split()]
    return fr.Ratings(pd.DataFrame(rows, columns=["user", "item"]))


def _records(study: Study) -> None:
    study.section(
        "Published protocols",
        "Every unseen item is ranked. Gowalla has the split of Wang et al. (2019). For the next item, each user's last "
        "event is hidden, and recall is the hit rate; ML-1M keeps the items with five ratings. `Blend` also sees the "
        "attributes that come with Beauty and ML-1M, which the published models do not. Figures are recall / nDCG, "
        "and seconds cover the fit and all lists. Many published figures were tuned on the test split.",
    )
    protocols: dict[str, tuple[Callable[[], Any], int, str]] = {
        "Gowalla, at 20": (
            workloads.gowalla_split,
            20,
            "ChebyCF 0.194 / 0.162 (Kim et al., 2025); BSPM 0.192 / 0.160 (Choi et al., 2023); "
            "LightGCN 0.183 / 0.155 (He et al., 2020)",
        ),
        "Beauty, next item, at 10": (
            lambda: fr.split.leave_last(workloads.LOGS["beauty"]()),
            10,
            "BSARec 0.101 / 0.061 (Shin et al., 2024); SASRec 0.092 / 0.053",
        ),
        "ML-1M, next item, at 10": (
            _next_film,
            10,
            "SASRec+ 0.316 / 0.186, BERT4Rec 0.284 / 0.154 (Klenitskiy and Vasilev, 2023)",
        ),
    }
    tiny = {"synthetic": (lambda: fr.split.leave_last(study.movielens()), 10, "")}
    rows = []
    for name, (split, n, published) in (tiny if study.is_tiny else protocols).items():
        train, test = split()
        row = {"protocol": name}
        bare = train.select(np.ones(len(train), bool))
        bare.user_attributes = bare.item_attributes = None
        has_attributes = train.item_attributes is not None
        for label, data in {"Blend": train, **({"without attributes": bare} if has_attributes else {})}.items():
            found, seconds = timed(lambda: fr.evaluate(fr.Blend().fit(data), test, n=n, metrics=["recall", "ndcg"]))  # noqa: B023
            row[label] = f"{found['recall']:.4f} / {found['ndcg']:.4f} in {seconds:.1f} s"
        rows.append({"without attributes": "", **row, "published": published})
    study.frame(pd.DataFrame(rows)[["protocol", "Blend", "without attributes", "published"]])


def _by_time(study: Study) -> None:
    study.section(
        "Tomorrow's purchases",
        "nDCG at 10 for known users. Online Retail's test is its last 30 days, of the rows with a customer and a "
        "positive quantity, and MovieTweetings' its last 14. "
        "*Last fortnight* ranks by the events of training's last 14 days. "
        "*Own most frequent* ranks a user's items by their events, and breaks ties by the last fortnight.",
    )
    if study.is_tiny:
        jobs = {"synthetic": (fr.split.by_time(study.movielens()), False)}
    else:
        shop, films = (
            _last_days(workloads.LOGS["online-retail"](), 30),
            _last_days(_read("movietweetings/ratings.dat"), 14),
        )
        jobs = {"Online Retail, repeats count": (shop, False), "Online Retail, new items": (shop, True)}
        jobs["MovieTweetings"] = films, True
    columns = {}
    for name, (parts, exclude_seen) in jobs.items():
        train, test = _of_known_users(*parts)
        recent = _last_days(train, 14)[1].events()["item"].value_counts()
        own = train.events().value_counts(["user", "item"]).rename("score").reset_index()
        own["score"] += own["item"].map(recent).fillna(0) / (recent.max() + 1)
        everyone = pd.DataFrame({"user": test.users}).merge(recent[:2000].rename("score").reset_index(), how="cross")
        if exclude_seen:
            everyone = everyone.merge(own[["user", "item"]], how="left", indicator=True).query("_merge == 'left_only'")
        scoring: dict[str, Any] = {"metrics": "ndcg", "exclude_seen": exclude_seen}
        lists = {
            "last fortnight": everyone[["user", "item", "score"]],
            **({} if exclude_seen else {"own most frequent": own}),
        }
        models = [fr.Blend(), fr.Popular(half_life="7D"), fr.Popular(), fr.EASE(), fr.ALS()]
        found = {repr(model): fr.evaluate(model.fit(train), test, **scoring) for model in models}
        found |= {label: fr.evaluate(frame, test, train=train, **scoring) for label, frame in lists.items()}
        columns[name] = {label: round(scores["ndcg"], 4) for label, scores in found.items()}
    study.frame(pd.DataFrame(columns).rename_axis("model").reset_index())


def _every_set(study: Study) -> None:
    study.section(
        "Every default",
        "nDCG at 10 with a random fifth of each user's items hidden, or on Gowalla with its own split. Groceries are "
        "the last 10,000 orders of FIMI's retail, taken as users. `EASE` is left out past 20,000 items.",
    )
    sources: dict[str, Callable[[], fr.Ratings]] = {
        **{
            name: lambda name=name: fr.datasets.load(name)
            for name in ("ml-100k", "ml-1m", "ml-latest-small", "lastfm-2k")
        },  # type: ignore[misc]
        "Netflix-3m1k": lambda: _read("netflix-3m1k/netflix_3m1k.arff"),
        "Douban": lambda: _read("douban/train.csv"),
        "MovieTweetings": lambda: _read("movietweetings/ratings.dat"),
        "Beauty": workloads.LOGS["beauty"],
        "Online Retail": workloads.LOGS["online-retail"],
        "groceries": _groceries,
    }
    splits = {
        name: fr.split.per_user(load())
        for name, load in ({"synthetic": study.movielens} if study.is_tiny else sources).items()
    }
    rows = []
    for name, (train, test) in (splits if study.is_tiny else splits | {"Gowalla": workloads.gowalla_split()}).items():
        models = {each: by_name(each) for each in _MODELS if each != "EASE" or train.n_items <= 20_000}
        models["implicit LFM"] = fr.LFM(feedback="implicit")
        found = {label: fr.evaluate(model.fit(train), test, metrics="ndcg")["ndcg"] for label, model in models.items()}
        rows.append({"data": name, **found})
    study.frame(pd.DataFrame(rows).round(4))


def _new_items(study: Study) -> None:
    study.section(
        "New items",
        "A random tenth of the items is hidden whole, and ranked among themselves for each known user, by nDCG at 10. "
        "*TF-IDF* adds up the cosines to the user's items. LightFM has the same TF-IDF rows as its only item features, "
        "WARP loss and 64 components, and gets its best of 10, 30 and 60 epochs.",
    )
    names, columns = ["synthetic"] if study.is_tiny else ["beauty", "online-retail"], {}
    for name in names:
        ratings = study.movielens() if study.is_tiny else workloads.LOGS[name]()
        is_new = np.random.default_rng(0).random(ratings.n_items) < 0.1
        is_hidden = is_new[ratings.matrix.indices]
        columns[name] = _ranking_new(
            *_of_known_users(ratings.select(~is_hidden), ratings.select(is_hidden)), ratings.items[is_new]
        )
    study.frame(pd.DataFrame(columns).round(4).rename_axis("model").reset_index())


def _ranking_new(train: fr.Ratings, test: fr.Ratings, new: pd.Index) -> dict[str, float]:
    def judged(scores: np.ndarray) -> float:
        top = np.argsort(-scores, axis=1, kind="stable")[:, :10]
        lists = pd.DataFrame({"user": train.users.repeat(top.shape[1]), "item": new[top.ravel()]})
        return fr.evaluate(lists, test, metrics="ndcg")["ndcg"]

    assert train.item_attributes is not None
    texts = train.item_attributes.iloc[:, 0].reindex(train.items.append(new)).map(str)
    words = (
        imported("sklearn.feature_extraction.text")
        .TfidfVectorizer(token_pattern=r"\w+", dtype=np.float32)
        .fit_transform(texts)
    )
    known, matrix = words[: train.n_items], train.to_csr().sign()
    lightfm, by_epochs = imported("lightfm").LightFM(no_components=64, loss="warp", random_state=0), []
    for more in (10, 20, 30):
        lightfm.fit_partial(scipy.sparse.coo_matrix(matrix), item_features=known, epochs=more, num_threads=available())
        biases, vectors = lightfm.get_item_representations(words[train.n_items :])
        by_epochs.append(judged(lightfm.user_embeddings @ vectors.T + biases))
    return {
        "Blend": fr.evaluate(fr.Blend().fit(train).recommend(test.users, items=new), test, metrics="ndcg")["ndcg"],
        "TF-IDF": judged((matrix @ known @ words[train.n_items :].T).toarray()),
        "LightFM": max(by_epochs),
    }


def run(study: Study) -> None:
    for part in (_records, _by_time, _every_set, _new_items):
        part(study)
