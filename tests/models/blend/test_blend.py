"""Each signal finds what is planted for it, and every kind of pair has one score that its explanation adds up to."""

import numpy as np
import pandas as pd
import pytest

import fastrec as fr
from fastrec.models.blend.scoring import Candidates
from fastrec_kernels.ranking.scores import Ranking

DAY = 86_400
KINDS = ["green tea", "dark coffee", "plum jam", "rye bread"]


@pytest.fixture(scope="module")
def shop():
    """Users keep to the kind that their town likes, buy three staples again and again, and all want the latest hit."""
    rng, rows = np.random.default_rng(0), []
    for user in range(400):
        own = np.arange(user % 4, 600, 4)
        staples = rng.choice(own, 3, replace=False)
        for day in np.sort(rng.choice(100, 12, replace=False)):
            items = [rng.choice(staples), rng.choice(own), *[600 + day // 40] * (rng.random() < 0.3)]
            rows += [(user, item, 1_700_000_000 + day * DAY + user) for item in items]
    titles = [f"{KINDS[item % 4]} no{item}" if item // 100 != 6 else f"hit of{item}" for item in range(708)]
    items = pd.DataFrame({"title": titles}).drop(range(603, 700))
    users = pd.DataFrame({"town": [f"town{user % 4}" for user in range(404)]})
    return fr.Ratings(
        pd.DataFrame(rows, columns=["user", "item", "time"]), user_attributes=users, item_attributes=items
    )


@pytest.fixture(scope="module")
def model(shop):
    return fr.Blend().fit(shop)


def test_staples_come_first_when_buying_again_counts(model, shop):
    counts = shop.events().value_counts(["user", "item"])
    first = model.recommend(shop.users, n=1, exclude_seen=False, exclude=[600, 601, 602])
    assert np.mean(counts.reindex(pd.MultiIndex.from_frame(first[["user", "item"]])) >= 2) > 0.9


def test_strangers_get_what_is_trending(model, shop):
    assert model.recommend(-1, n=1)["item"][0] == model.recommend_for(n=1)["item"][0] == 602
    assert fr.Popular().fit(shop).recommend(-1, n=1)["item"][0] != 602
    assert fr.Popular(half_life="3D").fit(shop).recommend(-1, n=1)["item"][0] == 602


def test_new_items_are_ranked_by_their_words(model):
    lists = model.recommend(range(40), n=2, items=range(700, 708))
    assert len(lists) == 80 and (lists["item"] % 4 == lists["user"] % 4).all()
    assert model.recommend(n=700)["item"].max() == 602
    assert (model.similar_items(701, 5)["similar"] % 4 == 1).all()


def test_new_users_are_placed_by_their_attributes(model):
    for found in (model.recommend(402, exclude=[600, 601, 602]), model.recommend_for(None, {"town": "town2"})):
        assert np.mean(found["item"] % 4 == 2) >= 0.8
    with pytest.raises(ValueError, match="Did you mean 'town'"):
        model.recommend_for(attributes={"twon": "town2"})


@pytest.mark.parametrize("user", [5, 402])
def test_a_pair_has_one_score_and_an_exact_explanation(model, user):
    everything = model.recommend(user, n=1000, exclude_seen=False, items=model.items_).set_index("item")["score"]
    assert len(everything) == len(model.items_)
    for options in ({}, {"exclude_seen": False}, {"items": [3, 701, 702]}):
        found = model.recommend(user, n=3, **options)
        assert found["score"].tolist() == pytest.approx(everything[found["item"]].tolist(), abs=1e-5)
        for item, score in zip(found["item"], found["score"], strict=True):
            assert model.explain(user, item)["contribution"].sum() == pytest.approx(score, abs=1e-4)


def test_an_explanation_names_signals_and_the_users_items(model, shop):
    terms, frame = model.explain(5, model.recommend(5, items=range(600))["item"][0]), shop.to_frame()
    assert {"walk", "taste", "ridge", "content", "trend", "peers"} <= set(terms["source"])
    assert set(terms["id"].dropna()) == set(frame["item"][frame["user"] == 5])
    assert model.weights_.loc["again", "seen item"].sum() > 0 and not model.weights_.loc["again", "unseen item"].any()


def test_a_history_with_times_gives_the_known_users_list(model, shop):
    events = shop.events().query("user == 7")
    found = model.recommend_for(
        events[["item", "time"]].sort_values("time", ascending=False, kind="stable"),
        {"town": "town3"},
        exclude_seen=False,
    )
    pd.testing.assert_frame_equal(found, model.recommend(7, exclude_seen=False).drop(columns="user"), atol=1e-4)


def test_the_order_of_a_history_counts():
    starts = np.random.default_rng(0).integers(300, size=900)
    rows = [(user, (start + step) % 300, step) for user, start in enumerate(starts) for step in range(6)]
    model = fr.Blend().fit(pd.DataFrame(rows, columns=["user", "item", "time"]))
    assert model.holdout_ == "last"
    assert [model.recommend_for(history, n=1)["item"][0] for history in ([50, 200], [200, 50])] == [201, 51]


def test_the_holdout_follows_the_split(shop):
    small = shop.sample(users=40)
    splits = fr.split.random, fr.split.leave_last, fr.split.last_basket, fr.split.by_time
    found = [fr.Blend().fit(data).holdout_ for data in (*(split(small)[0] for split in splits), small, small.to_csr())]
    assert found == ["random", "last", "last-basket", "time", "time", "random"]
    with pytest.raises(ValueError, match="holdout='time' needs times"):
        fr.Blend(holdout="time").fit(small.to_csr())


@pytest.mark.parametrize("holdout", ["auto", "random", "last", "last-basket", "time"])
@pytest.mark.parametrize("times", [[5] * 10, range(10), [1] + [9] * 9], ids=["equal", "rising", "two"])
@pytest.mark.parametrize("users", [[1] * 10, [1, 2, 3, 4, 5] * 2], ids=["one user", "five"])
def test_ten_events_give_a_sensible_list(users, times, holdout):
    model = fr.Blend(holdout=holdout).fit({"user": users, "item": [*"aabcdbbeaf"], "time": list(times)})
    found = model.recommend_for(["a"])
    assert sorted(found["item"]) == [*"bcdef"] and np.isfinite(found["score"]).all()
    assert len(set(users)) == 1 or found["item"][0] == "b"


def test_updates(shop, tmp_path):
    early, late = fr.split.by_time(shop, 0.1)
    fr.Blend().fit(early).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    weights = model.coefficients_
    model.partial_fit({"user": [999] * 3, "item": [2, 6, 10]})
    assert np.mean(model.recommend(999, items=range(600))["item"] % 4 == 2) >= 0.8
    words = pd.DataFrame({"title": ["plum jam deluxe", "a hit"]}, [900, 602])
    model.partial_fit(fr.Ratings(late.events(), item_attributes=words))
    assert model.recommend(2, n=1, items=[700, 701, 900])["item"][0] == 900 and (model.coefficients_ == weights).all()
    assert model.events_.lengths.sum() == len(shop.events()) + 3
    grown = fr.Blend().fit(shop.events().iloc[:2]).partial_fit(shop.events().iloc[2:])
    refit = fr.Blend().fit(shop.events())
    pd.testing.assert_frame_equal(grown.recommend(n=3), refit.recommend(n=3))


def test_trending_counts():
    data = {"user": [1, 2, 3, 1, 4], "item": [*"aabcd"], "time": [0, 2 * DAY, 4 * DAY, -9000 * DAY, -8000 * DAY]}
    found = fr.Popular(half_life="2D").fit(data).recommend(-1)
    assert found["item"].tolist() == [*"badc"] and found["score"].tolist() == [1, 0.75, 0, 0]
    with pytest.raises(ValueError, match=r"half_life.* needs times"):
        fr.Popular(half_life="2D").fit({"user": [1], "item": [1]})


@pytest.mark.parametrize("name", ["ALS", "ItemKNN", "UserKNN", "RandomWalkCF", "Blend"])
def test_no_default_trails_popularity_on_grocery_orders(name, real):
    orders = real("fimi/retail.dat").read_text().splitlines()[20_000:30_000]
    rows = [(order, item) for order, line in enumerate(orders) for item in line.split()]
    train, test = fr.split.per_user(pd.DataFrame(rows, columns=["user", "item"]))
    found, popular = (fr.evaluate(model.fit(train), test)["ndcg"] for model in (getattr(fr, name)(), fr.Popular()))
    assert found > 0.98 * popular


def test_each_items_features_add_up_to_the_histories(model):
    evidence = model._state.evidence_
    block = Candidates(model.signals_, evidence, evidence.of_users(np.array([5], np.int32)))
    singles = block.users.item_by_item()
    for name, signal in model.signals_.present.items():
        if signal.is_by_item:
            favourites = [Ranking(*(a.repeat(len(singles), 0) for a in each)) for each in block.favourites[name]]
            parts = signal.values(evidence, singles, block.usual.repeat(len(singles), 0), favourites)
            whole = signal.values(evidence, block.users, block.usual, block.favourites[name])
            np.testing.assert_allclose(parts.sum(axis=0), whole[0], rtol=1e-3, atol=1e-4, err_msg=name)


def test_the_publishers_splits_count_as_random(ua):
    assert fr.evaluate(fr.Blend().fit(ua[0]), ua[1], relevant=3)["precision"] > 0.24
