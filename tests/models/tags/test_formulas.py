import math

import numpy as np
import pandas as pd
import pytest

import fastrec as fr
from tests.reference import sets

DAY = 86_400


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    columns = {
        "user": rng.integers(30, size=400),
        "item": rng.integers(20, size=400),
        "tag": rng.geometric(0.15, 400) - 1,
    }
    table = pd.DataFrame(columns).drop_duplicates()
    return table.assign(tag=pd.factorize(table["tag"], sort=True)[0], time=rng.integers(100 * DAY, size=len(table)))


def baskets_of(frame):
    return sets.windows(frame[["user", "tag", "time"]].to_numpy().tolist(), 50 * DAY, 25 * DAY)


def test_published_atrecom(frame):
    counts = sets.itemsets([tags for _, tags in baskets_of(frame)], 4, 3)
    rules, model = sets.rules(counts, 0), fr.published("ATRecom", min_count=4).fit(frame)
    assert {(row.antecedent, row.consequent): row.confidence for row in model.rules_.itertuples()} == rules
    for user, used in frame.groupby("user")["tag"].agg(set).items():
        best = {}
        for (antecedent, consequent), confidence in rules.items():
            for tag in set(consequent) - used if used >= set(antecedent) else ():
                best[tag] = max(best.get(tag, (0, 0)), (confidence, counts[tuple(sorted(antecedent + consequent))]))
        expected = sorted(best, key=lambda tag: (-best[tag][0], -best[tag][1], tag))
        assert model.recommend(user, n=99)["tag"].tolist() == expected


def test_rules_need_several_users(frame):
    baskets, model = baskets_of(frame), fr.ATRecom(min_users=5).fit(frame)
    pairs = [pair for pair in sets.itemsets([tags for _, tags in baskets], 3, 2) if len(pair) == 2]
    shared = {pair for pair in pairs if len({user for user, tags in baskets if set(pair) <= set(tags)}) >= 5}
    assert {tuple(sorted(row.antecedent + row.consequent)) for row in model.rules_.itertuples()} == shared < set(pairs)


def test_graph_models(frame):
    sizes = frame[["tag", "item", "user"]].max().to_numpy() + 1
    nodes, graph = frame[["tag", "item", "user"]].to_numpy() + np.cumsum(sizes) - sizes, np.zeros((sizes.sum(),) * 2)
    for a, b in ((2, 0), (1, 0), (2, 1)):
        np.add.at(graph, (nodes[:, a], nodes[:, b]), 1)
    tags, items, users = (slice(stop - size, stop) for size, stop in zip(sizes, np.cumsum(sizes), strict=True))
    weighted = np.zeros_like(graph)
    for block in ((users, tags), (items, tags), (users, items)):
        counts, lengths = graph[block], graph[block].sum(axis=1, keepdims=True)
        idf = np.log(1 + (len(counts) - (counts > 0).sum(axis=0) + 0.5) / ((counts > 0).sum(axis=0) + 0.5))
        weighted[block] = (
            idf * 2.2 * counts / (counts + 1.2 * (0.25 + 0.75 * lengths * lengths.sum() / (lengths**2).sum()))
        )
    weighted, graph = weighted + weighted.T, graph + graph.T
    katz, walk = weighted / weighted.sum(axis=1).mean(), graph / graph.sum(axis=1, keepdims=True)
    seeds, to_items, to_tags = (
        graph[b] / graph[b].sum(axis=1, keepdims=True) for b in ((users, tags), (tags, items), (items, tags))
    )
    power = np.linalg.matrix_power
    for model, expected in [
        (fr.KatzBM25(damping=0.5), sum(power(0.5 * katz, n) for n in (1, 2, 3))[users, tags]),
        (
            fr.HeatDiffusion(time=2),
            sum(power(2 * walk, n) / math.factorial(n) for n in (1, 2, 3))[users, tags] / math.e**2,
        ),
        (fr.TagNetworkDiffusion(centrality=0), seeds @ to_items @ to_tags),
    ]:
        lists = model.fit(frame).recommend(exclude_seen=False)
        np.testing.assert_allclose(lists["score"], expected[lists["user"], lists["tag"]], rtol=1e-4)


@pytest.mark.parametrize(
    "model",
    [fr.ATRecom(), fr.published("ATRecom", min_count=2), fr.KatzBM25(), fr.HeatDiffusion(), fr.TagNetworkDiffusion()],
    ids=repr,
)
def test_suggest(model):
    topics = [("jazz", "sax"), ("rock", "guitar"), ("rock", "guitar")]
    rows = [(user, user % 3, tag) for user in range(12) for tag in topics[user % 3]]
    model.fit(pd.DataFrame(rows, columns=["user", "item", "tag"]))
    assert model.suggest(["jazz", "unheard of"], n=1)["tag"].tolist() == ["sax"]
    assert set(model.suggest(user=0, item=0, n=2)["tag"]) == {"jazz", "sax"}
    assert list(model.suggest(user=99, item=99)) == ["tag", "score", "rank"]


def test_nothing_frequent_and_very_long_posts():
    long_posts = {"user": np.repeat(range(4), 400), "item": 1, "tag": np.tile(range(400), 4)}
    assert len(fr.ATRecom().fit(long_posts).rules_) == 400 * 399
    model = fr.ATRecom().fit({"user": [1, 2], "item": [1, 2], "tag": ["a", "b"]})
    assert model.rules_.empty and model.recommend(1)["tag"].tolist() == ["b"] and model.explain(1, "b").empty


def test_protocols():
    train = {"user": [1, 1, 2, 2, 3], "item": [1, 2, 1, 1, 2], "tag": list("aaabb")}
    test = {"user": [1, 1, 2], "item": [3, 3, 3], "tag": list("aba")}
    model = fr.PopularTags(scope="user").fit(train)
    assert fr.evaluate(model, test, n=1, per_user=True)["precision"].fillna(-1).tolist() == [1, -1]
    assert fr.evaluate(model, test, n=1, exclude_seen=False)["recall"] == 0.75
    assert fr.evaluate(model, test, n=2, per_post=True)["precision"] == 0.75
