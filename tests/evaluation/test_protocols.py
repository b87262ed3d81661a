"""What counts as a hit, on which split, and for whose lists."""

import numpy as np
import pandas as pd
import pytest

import fastrec as fr
from tests.reference import dense

ALL = ["precision", "recall", "ndcg", "map", "coverage", "hit_rate", "mrr", "novelty"]


@pytest.fixture(scope="module")
def log():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {"user": rng.integers(60, size=1500), "item": rng.geometric(0.05, 1500), "time": np.arange(1500)}
    )


@pytest.mark.parametrize("exclude_seen", [True, False])
def test_only_what_a_list_may_hold_is_relevant(exclude_seen, log):
    early, late = log[:1200], log[1200:]
    model = fr.ItemKNN().fit(early)
    had, wanted = (part.groupby("user")["item"].agg(set) for part in (early, late))
    wanted = {user: items - had[user] if exclude_seen else items for user, items in wanted.items()}
    lists = model.recommend([user for user in wanted if wanted[user]], 7, exclude_seen=exclude_seen)
    each = pd.DataFrame(
        [dense.list_metrics(list(items), wanted[user], 7) for user, items in lists.groupby("user")["item"]]
    )
    surprise = -np.log2(early.groupby("item")["user"].nunique() / 60)
    expected = dict(each.mean()) | {"novelty": lists["item"].map(surprise).mean()}
    assert fr.evaluate(model, late, n=7, metrics=list(expected), exclude_seen=exclude_seen) == pytest.approx(expected)


def test_a_test_of_nothing_but_repeats(log):
    with pytest.raises(ValueError, match="exclude_seen=False"):
        fr.evaluate(fr.Popular().fit(log), log[:9])


def test_several_lengths(planted):
    model = fr.LFM().fit(planted[0])
    found = fr.evaluate(model, planted[1], n=[3, 20], metrics=["rmse", "mrr", "coverage"])
    assert list(found) == ["rmse", "mrr@3", "mrr@20", "coverage@3", "coverage@20"]
    for n in (3, 20):
        alone = fr.evaluate(model, planted[1], n=n, metrics=["mrr", "coverage"])
        assert {name: found[f"{name}@{n}"] for name in alone} == alone


@pytest.mark.parametrize("order", [["rank"], ["score"], []])
def test_any_tools_lists_are_judged_like_a_models(order, log):
    train, test = fr.split.by_time(log)
    model = fr.ALS(n_factors=4).fit(train)
    lists = model.recommend(n=30)[["user", "item", *order]]
    lists = lists.sample(frac=1, random_state=0) if order else lists
    assert fr.evaluate(lists, test, train=train, metrics=ALL) == pytest.approx(fr.evaluate(model, test, metrics=ALL))
    with pytest.raises(ValueError, match="train="):
        fr.evaluate(lists, test, metrics="novelty")


def test_lists_with_repeats_strangers_and_gaps():
    lists = {"user": [1, 1, 1, 9], "item": ["new", "a", "a", "a"]}
    found = fr.evaluate(lists, {"user": [1, 2], "item": ["a", "a"]}, n=3)
    assert found == pytest.approx({"precision": 1 / 6, "recall": 0.5, "ndcg": 0.5 / np.log2(3), "map": 0.25})


@pytest.mark.parametrize(
    ("name", "split"), [("time", "by_time"), ("last", "leave_last"), ("last-basket", "last_basket")]
)
def test_named_splits(name, split, log):
    log = log.assign(time=log["time"] // 100)
    expected = fr.compare(fr.ItemKNN(), splits=getattr(fr.split, split)(log))["ndcg"].item()
    assert fr.compare(fr.ItemKNN(), log, name)["ndcg"].item() == expected
    assert fr.tune(fr.ItemKNN(), {"n_neighbors": [200]}, log, splits=name).best_score == expected


def test_a_random_split_of_timed_data_says_so(log):
    assert "random" in (text := fr.compare(fr.Popular(), log, 1).attrs["split"]) and "came after" in text
    assert "came after" not in fr.compare(fr.Popular(), log[["user", "item"]], 1).attrs["split"]
    with pytest.raises(ValueError, match="Did you mean 'time'"):
        fr.compare(fr.Popular(), log, "times")


def test_gowalla_against_an_independent_calculation(real):
    paths = [real(f"gowalla/{name}.txt") for name in ("train", "test")]
    train, test = (fr.read_ratings(path, layout="lists") for path in paths)
    lists = fr.RandomWalkCF(popularity=0).fit(train).recommend(n=20)
    wanted = {int(user): set(map(int, items)) for user, *items in map(str.split, paths[1].read_text().splitlines())}
    ranked = lists["item"].to_numpy().reshape(-1, 20).tolist()
    each = pd.DataFrame([dense.list_metrics(ranked[user], items, 20) for user, items in wanted.items()]).mean()
    found = fr.evaluate(lists, test, train=train, n=20, metrics=["recall", "ndcg"])
    assert found == pytest.approx(dict(each[list(found)])) and found == pytest.approx(
        {"recall": 0.1852, "ndcg": 0.1561}, abs=1e-4
    )
