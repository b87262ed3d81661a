"""Defaults on data unlike MovieLens must not fall behind the plain baselines."""

import numpy as np
import pandas as pd
import pytest

import fastrec as fr


@pytest.fixture(scope="module")
def without_taste():
    """Few ratings a user, made of two biases and noise."""
    rng = np.random.default_rng(0)
    users, items = np.repeat(np.arange(4000), 8), rng.geometric(0.003, 32_000)
    frame = pd.DataFrame({"user": users, "item": items}).drop_duplicates()
    level = rng.normal(3, 0.5, 4000)[frame["user"]] + rng.normal(0, 0.4, items.max() + 1)[frame["item"]]
    return fr.split.random(fr.Ratings(frame.assign(rating=level + rng.normal(0, 0.8, len(frame)))), 0.2)


@pytest.fixture(scope="module")
def nearly_full():
    return fr.split.random(fr.datasets.synthetic((3000, 100, 216_000)), 0.1)


def score(model, split, metric):
    return fr.evaluate(model.fit(split[0]), split[1], metrics=metric)[metric]


@pytest.mark.parametrize("name", ["LFM", "KLFM", "UserKNN", "RandomWalkCF", "KMeansCF", "CluCCF", "BCF"])
def test_noise_is_not_taken_for_taste(name, without_taste):
    assert score(getattr(fr, name)(), without_taste, "rmse") < score(fr.Bias(), without_taste, "rmse") + 0.003


@pytest.mark.parametrize(("of_users", "of_items"), [(0, 0), (0.1, 0.8), (0.8, 0.1)])
def test_lfm_keeps_up_with_bias_where_most_items_are_rated_once(of_users, of_items):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"user": rng.integers(4000, size=50_000), "item": (40_000 * rng.random(50_000) ** 2).astype(int)}
    )
    level = rng.normal(4.2, of_users, 4000)[frame["user"]] + rng.normal(0, of_items, 40_000)[frame["item"]]
    stars = frame.assign(rating=np.rint(rng.normal(level, 0.6)).clip(1, 5)).drop_duplicates(["user", "item"])
    split = fr.split.random(stars)
    assert score(fr.LFM(), split, "rmse") < score(fr.Bias(), split, "rmse")


def test_a_model_that_does_not_adapt_is_misled_by_that_noise(without_taste):
    assert score(fr.UserKNN(adaptive=False), without_taste, "rmse") > score(fr.Bias(), without_taste, "rmse") + 0.01


@pytest.mark.parametrize("model", [fr.UserKNN(), fr.CluCCF(), fr.EASE(), fr.LFM(feedback="implicit")], ids=repr)
def test_lists_for_users_who_have_most_items(model, nearly_full):
    assert score(model, nearly_full, "ndcg") > score(fr.Popular(), nearly_full, "ndcg")


@pytest.mark.parametrize("vote", ["count", "rating"])
def test_everyones_say_is_a_part_of_the_explanation(vote, nearly_full):
    model = fr.UserKNN(vote=vote).fit(nearly_full[0])
    user, item, expected, _ = next(model.recommend(n=1).itertuples(index=False))
    parts = model.explain(user, item)
    assert parts["source"][0] == "popularity"
    assert parts["contribution"].sum() == pytest.approx(expected, rel=1e-5)
