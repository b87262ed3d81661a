import numpy as np
import pandas as pd
import pytest

import fastrec as fr


@pytest.fixture(scope="module")
def planted_moods():
    """Rank 3, a mood for each user's day, a bias for each side of town, and noise of 0.3."""
    rng = np.random.default_rng(0)
    users, items = np.nonzero(rng.random((300, 150)) < 0.4)
    days, tastes = rng.integers(3, size=len(users)), rng.normal(size=(300, 3)) @ rng.normal(size=(3, 150)) / 2
    values = (
        tastes[users, items]
        + rng.normal(0, 0.5, (300, 3))[users, days]
        + 2 * (users % 2)
        + rng.normal(0, 0.3, len(users))
    )
    times = 86_400 * (20_000 + days) + rng.integers(86_400, size=len(users))
    sides = pd.DataFrame({"side": ["east", "west"] * 151})
    data = {"user": users, "item": items, "rating": values, "time": times}
    train, test = fr.split.random(fr.Ratings(data, user_attributes=sides))
    return fr.BayesianLFM(n_factors=6).fit(train), test


def test_it_recovers_a_planted_model(planted_moods):
    model, test = planted_moods
    pairs = test.to_frame()
    dated = model.predict(pairs["user"], pairs["item"], pd.to_datetime(pairs["time"], unit="s"))
    assert np.std(dated - pairs["rating"]) == pytest.approx(fr.evaluate(model, test)["rmse"], abs=1e-3)
    assert (
        np.std(dated - pairs["rating"])
        < 0.35
        < 0.45
        < np.std(model.predict(pairs["user"], pairs["item"]) - pairs["rating"])
    )
    assert model.predict(1, [1, 2], 5).tolist() == model.predict(1, [1, 2]).tolist()
    with pytest.raises(ValueError, match="3 times for 2 pairs"):
        model.predict(1, [1, 2], [1, 2, 3])


def test_attributes_place_users_without_ratings(planted_moods):
    model = planted_moods[0]
    assert 1.2 < np.mean(model.predict(301, range(150)) - model.predict(300, range(150))) < 2.2
    pd.testing.assert_frame_equal(
        model.recommend_for(None, {"side": "west"}), model.recommend(301).drop(columns="user")
    )


def test_a_user_without_ratings_rates_an_item_as_those_who_choose_it_do():
    rng = np.random.default_rng(0)
    tastes = rng.normal(size=(600, 2)) @ rng.normal(size=(2, 80))
    users, items = np.nonzero(tastes + rng.normal(size=tastes.shape) > 1)
    data = {"user": users, "item": items, "rating": tastes[users, items] + rng.normal(0, 0.3, len(users))}
    train, test = fr.split.cold_users(fr.Ratings(data, user_attributes=pd.DataFrame({"side": ["east", "west"] * 300})))
    bayesian, bias = (fr.evaluate(model.fit(train), test)["rmse"] for model in (fr.BayesianLFM(n_factors=4), fr.Bias()))
    assert bayesian < 1.02 * bias


def test_erratic_users_are_not_mistaken_for_tastes_by_a_long_chain():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"user": rng.integers(1500, size=12_000), "item": rng.geometric(0.005, 12_000)})
    level = rng.normal(0, 0.5, 1500)[frame["user"]] + rng.normal(0, 0.5, 10_000)[frame["item"]]
    noise = rng.choice([0.3, 0.5, 2], 1500)[frame["user"]]
    train, test = fr.split.random(frame.assign(rating=rng.normal(level, noise)).drop_duplicates(["user", "item"]))
    short, long = (fr.evaluate(fr.BayesianLFM(n_factors=4, n_epochs=n).fit(train), test)["rmse"] for n in (50, 600))
    assert long < 1.003 * short


def test_updates_keep_times_and_attributes(planted_moods, tmp_path):
    model, test = planted_moods
    model.save(tmp_path / "model")
    model, pairs = fr.load(tmp_path / "model"), test.to_frame()
    before = model.predict(pairs["user"], pairs["item"], pairs["time"])
    own = pairs[pairs["user"] == 9]
    twin = own.assign(user=-1, item=own["item"].replace(own["item"].iloc[0], -1))
    model.partial_fit(fr.Ratings(twin, user_attributes=pd.DataFrame({"user": [-1], "side": ["west"]})))
    assert model.drift_ > 0
    np.testing.assert_allclose(model.predict(pairs["user"], pairs["item"], pairs["time"]), before, atol=1e-5)
    assert np.corrcoef(model.predict(-1, range(150)), model.predict(9, range(150)))[0, 1] > 0.8
    model.partial_fit(pairs[::2])
    assert model.drift_ == 0 and fr.evaluate(model, fr.Ratings(pairs[1::2]))["rmse"] < 0.35
    assert np.mean(model.predict(301, range(150)) - model.predict(300, range(150))) > 1.2
