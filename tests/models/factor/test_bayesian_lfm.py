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
