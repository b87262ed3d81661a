"""Ones, zeros, dislikes and counts, and later tables in the columns of the first."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse

import fastrec as fr
from fastrec.models.papers import by_name

FOR_LISTS = [
    name
    for name in fr.MODELS
    if isinstance(by_name(name), fr.Model) and name not in ("Bias", "BayesianLFM", "KLFM", "CategoryCF")
]


def list_model(name):
    return fr.LFM(feedback="implicit") if name == "LFM" else by_name(name)


def table(text):
    return pd.DataFrame([row.split() for row in text.split(",")], columns=["user", "item", "rating"]).astype(
        {"rating": float}
    )


def test_nothing_but_ones_is_implicit(planted):
    clicks = planted[0].to_frame()[["user", "item"]]
    expected = fr.LFM().fit(clicks).recommend()
    for ones in (clicks.assign(rating=1), fr.Ratings(clicks).to_frame()):
        assert fr.LFM().fit(ones).recommend().equals(expected)
    assert not fr.LFM().fit(scipy.sparse.csr_matrix(fr.Ratings(clicks).to_csr())).rates


def test_a_test_part_or_an_update_of_one_star_ratings_stays_explicit(planted):
    model, ones = fr.LFM().fit(planted[0]), planted[1].to_frame().query("rating == 1")
    assert fr.evaluate(model, ones)["mae"] == pytest.approx(model.predict(ones["user"], ones["item"]).mean() - 1)
    assert model.partial_fit(ones).rates and (model.ratings_.values == 1).sum() == (
        planted[0].matrix.values == 1
    ).sum() + len(ones)


@pytest.mark.parametrize("name", [*FOR_LISTS, "Bias"])
def test_among_zeros_and_ones_a_zero_is_nothing(name):
    data = table("ann tea 1,ann jam 1,ann gin 0,bob tea 1,bob jam 0,bob gin 0,cy tea 1,cy jam 1,cy gin 0")
    model = list_model(name).fit(data)
    assert model.recommend("bob")["item"].tolist() == ["jam", "gin"]
    assert model.recommend_for({"tea": 1, "jam": 0})["item"][0] == "jam"
    assert fr.evaluate(model, table("bob jam 1,bob gin 0,ann gin 0"), n=2, metrics="precision") == {"precision": 0.5}


@pytest.mark.parametrize("name", FOR_LISTS)
def test_a_dislike_is_seen_and_is_no_evidence(name):
    data = table("ann horror1 1,ann horror2 1,bob comedy1 1,bob comedy2 1,cy comedy1 1,zed horror1 -1")
    listed = list_model(name).fit(data).recommend("zed")["item"].tolist()
    assert listed[0] == "comedy1" and "horror1" not in listed


@pytest.mark.parametrize("name", ["Popular", "EASE", "ItemKNN", "ALS", "UserKNN"])
def test_dislikes_teach_a_list_model_nothing(name, planted):
    frame = planted[0].to_frame().assign(rating=lambda rows: np.where(rows["rating"] < 3, -1, 1))
    likes = frame[frame["rating"] > 0]
    expected = list_model(name).fit(likes).recommend(exclude=frame)
    assert list_model(name).fit(frame).recommend()["item"].equals(expected["item"])


def test_a_dislike_is_no_hit_and_published_forms_count_every_value():
    data = table("ann a 1,ann b 1,bob a 1,cy b -1,cy c 1,di b -1")
    assert fr.Popular().fit(data).recommend("nobody")["score"].tolist() == [2, 1, 1]
    assert fr.Popular(dislikes=False).fit(data).recommend("nobody")["score"].tolist() == [3, 2, 1]
    assert fr.published("NCF").fit(data).recommend("di", items=["c"])["score"].item() == 0.5
    assert fr.evaluate(fr.Popular().fit(data), table("bob b -1,bob c 1"), metrics="precision", n=2) == {
        "precision": 0.5
    }


@pytest.mark.parametrize("name", ["ALS", "EASE", "ItemKNN", "UserKNN", "LFM"])
def test_a_low_rating_in_a_history_is_no_evidence(name, planted):
    model = list_model(name).fit(planted[0])
    assert model.recommend_for({3: 5, 4: 3, 8: 2}).equals(model.recommend_for({3: 5, 4: 3}, exclude=[8]))
    assert model.recommend_for({8: 1}).equals(model.recommend_for(exclude=[8]))
    assert not model.recommend_for({3: 5, 4: 3}).equals(model.recommend_for({3: 5}, exclude=[4]))


def test_counts_have_no_middle(planted):
    plays = planted[0].to_frame().assign(rating=lambda rows: np.random.default_rng(0).pareto(1, len(rows)) // 1 + 1)
    model = fr.EASE().fit(plays)
    assert model.recommend_for({3: 1, 8: 2}).equals(model.recommend_for([3, 8]))


@pytest.mark.parametrize("name", FOR_LISTS)
def test_without_evidence_the_popular_come_first(name):
    data = {"user": range(1, 8), "item": ["zinc"] * 3 + ["yarn"] * 2 + ["acorn", "bead"]}
    assert list_model(name).fit(data).recommend(7)["item"].tolist() == ["zinc", "yarn", "acorn"]


def test_counts_add_up_across_updates(tmp_path):
    clicks, one = {"user": [1] * 50 + [2], "item": ["tea"] * 50 + ["jam"]}, {"user": [1], "item": ["tea"]}
    fr.ALS(confidence="log").fit(fr.Ratings(clicks, duplicates="sum")).save(tmp_path / "model")
    assert fr.load(tmp_path / "model").partial_fit(one).partial_fit(one).ratings_.values.tolist() == [52, 1]
    with pytest.raises(ValueError, match="duplicates='sum'"):
        fr.ALS().fit({"user": [1, 2], "item": ["tea", "jam"], "count": [50, 1]}).partial_fit(one)
    assert fr.ALS().fit(clicks).partial_fit(one).ratings_.values.tolist() == [1, 1]


@pytest.mark.filterwarnings("error")
def test_later_frames_may_have_the_columns_of_the_first(planted, tmp_path):
    frame = planted[0].to_frame().set_axis(["who", "what", "amount", "when"], axis=1)
    fr.ALS().fit(fr.Ratings(frame, user="who", item="what", rating=False)).save(tmp_path / "model")
    model = fr.load(tmp_path / "model")
    best = model.recommend(1, 2)["item"].tolist()
    more = frame[:1].assign(what=best[0])
    assert model.recommend(1, 1, exclude=more)["item"].item() == best[1]
    assert fr.evaluate(model, more, metrics="mrr") == {"mrr": 1}
    assert model.recommend_for(pl.from_pandas(more)).equals(model.recommend_for(best[:1]))
    assert best[0] not in model.partial_fit(more).recommend(1)["item"].tolist()
